/* Local files, with failures that name the path. */
#pragma once

#include "topofs/base/error.h"

#include <sys/types.h>

/* Closes a descriptor at the end of its scope, unless it is negative. */
#define AUTO_CLOSE __attribute__((cleanup(files_close)))
void files_close(int *fd);

/* Makes the folder and its parents, and gives the folder exactly `mode`, whatever the umask. */
bool files_make_folder(const char *path, mode_t mode, GError **error);
/* Makes it if it is missing. One that is there keeps its mode, and must be ours alone to write. */
bool files_make_state_dir(const char *path, GError **error);

/* Replaces a file atomically. Only a `durable` one is sure to outlast a power cut. */
bool files_replace(const char *path, const char *text, mode_t mode, bool durable, GError **error);
bool files_write_all(int fd, const void *bytes, size_t length);

/* "the disk of PATH has only ...", for the caller to free; or NULL unless it is nearly full. */
char *files_describe_full_disk(const char *path);

/* Removes a file or a tree, following no link even if the tree changes meanwhile. */
bool files_remove_tree(const char *path, GError **error);

/*
 * Takes an exclusive lock that lasts until every copy of the descriptor is closed. Returns the
 * descriptor, or -1; FAULT_BUSY means that another process holds it.
 */
int files_lock(const char *path, bool wait, GError **error);
