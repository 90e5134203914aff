/* Local files, with failures that name the path. */
#pragma once

#include "topofs/base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* Closes a descriptor at the end of its scope, unless it is negative. */
#define AUTO_CLOSE __attribute__((cleanup(files_close)))
void files_close(int *fd);

/* Makes the folder and its parents, and gives the folder exactly `mode`, whatever the umask. */
bool files_make_folder(const char *path, mode_t mode, GError **error);
/*
 * Makes the state-dir if it is missing. One that exists keeps its mode, but we must own it, and it
 * must not be writable by all.
 */
bool files_make_state_dir(const char *path, GError **error);

/* A small file's text without the spaces around it, or "" on any failure. The caller frees it. */
char *files_read_trimmed(const char *path);

/* Replaces a file atomically. Only a `durable` one is sure to outlast a power cut. */
bool files_replace(const char *path, const char *text, mode_t mode, bool durable, GError **error);
bool files_write_all(int fd, const void *bytes, size_t length);
/* The same at an offset. A failure leaves errno set. */
bool files_write_at(int fd, int64_t offset, const void *bytes, size_t length);

/*
 * If the disk of `path` is nearly full, a message that says so, which the caller frees. Otherwise
 * NULL.
 */
char *files_describe_full_disk(const char *path);

/* Removes a file or a tree, following no link even if the tree changes meanwhile. */
bool files_remove_tree(const char *path, GError **error);

/*
 * Takes an exclusive lock that lasts until every copy of the descriptor is closed. Returns the
 * descriptor, or -1. FAULT_BUSY means that another process has the lock.
 */
int files_lock(const char *path, bool wait, GError **error);
