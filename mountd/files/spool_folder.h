/*
 * The state-dir, as the place of the spool. The loop would wait for itself if it used a path that
 * leads through its own mount, so these functions refuse such a state-dir.
 */
#pragma once

#include "../mount.h"

/* Opens a new file that has no name, and makes the state-dir if it is missing. Returns -1 or it. */
int spool_folder_open_file(const struct mount *mount, GError **error);
/* The bytes that such a file could take, which is 0 if we may not make one. */
size_t spool_folder_room(const struct mount *mount);
