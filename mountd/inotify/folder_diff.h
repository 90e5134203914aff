/* Finds the files whose content has changed, by rendering them before and after at one moment. */
#pragma once

#include "../fs/node.h"

struct changes;

struct changes *changes_begin(const struct node *folder, const struct view *before);
/* `after` has the same time as `before`, so that a clock's ticking is no change. Frees. */
void changes_publish(struct changes *changes, struct mount *mount, const struct view *after);
void changes_free(struct changes *changes);
