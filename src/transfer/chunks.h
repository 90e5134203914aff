/* Moves a file's bytes a chunk at a time, so that memory does not grow with the file. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/limits.h"

enum {
    CHUNK_BYTES = 256 * KIB
};

/* Of an archive as it is stored or downloaded: its headers come on top of its files. */
#define LIMIT_ARCHIVE_BYTES (3 * GIB)

typedef bool chunk_fn(void *context, const void *bytes, size_t length, GError **error);

/* A stretch of an open file. */
struct extent {
    int fd;
    int64_t offset;
    int64_t size;
    bool ends_file;   /* it is a failure if more follows */
    const char *name; /* for messages */
};

/* Gives the extent to `take`, which may not call this again. Its bytes count as progress. */
bool chunks_read(const struct extent *extent, chunk_fn *take, void *context, GError **error);
/* The same for a whole file, whose size becomes the total of the job. */
bool chunks_read_file(int fd, const char *name, chunk_fn *take, void *context, GError **error);
/* A chunk_fn whose context is a GByteArray. */
bool chunks_append(void *array, const void *bytes, size_t length, GError **error);
