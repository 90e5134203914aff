/* Reads a tar or zip archive, whose content gives its type, and refuses one that is damaged. */
#pragma once

#include "manifest.h"

struct archive_reader;

/* The member lasts until it returns. It may copy a file's bytes, or leave them to be skipped. */
typedef bool member_fn(void *context, struct archive_reader *reader, const struct member *member,
                       GError **error);

/* Calls `visit` for each member. The bytes of the archive's own file count as progress. */
bool archive_reader_run(int fd, member_fn *visit, void *context, GError **error);

/* Writes the current file to `fd` at `offset`, past its end. `name` is for messages. */
bool archive_reader_copy(struct archive_reader *reader, int fd, int64_t offset, const char *name,
                         GError **error);
