/* Finds the files whose content has changed, by rendering them before and after at one moment. */
#pragma once

#include "../fs/node.h"

struct folder_diff;

struct folder_diff *folder_diff_begin(const struct node *folder, const struct view *before);
/* `after` has the same time as `before`, so that a clock's ticking is no change. Frees. */
void folder_diff_notify(struct folder_diff *diff, struct mount *mount, const struct view *after);
void folder_diff_free(struct folder_diff *diff);
