/* Finds which files of a folder an update changes, by rendering them before and after it. */
#pragma once

#include "../fs/node.h"

struct folder_diff;

struct folder_diff *folder_diff_begin(struct node *folder, const struct view *before);
/*
 * Calls notify_change for each file that differs, and frees the diff. `after` must have the same
 * time as `before`, so that the passing of time is not seen as a change.
 */
void folder_diff_notify(struct folder_diff *diff, struct mount *mount, const struct view *after);
void folder_diff_free(struct folder_diff *diff);
