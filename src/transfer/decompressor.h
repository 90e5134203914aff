/* The bytes of a file that may be compressed with gzip, xz or zstd, with its checksums verified. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

#include <archive.h>

struct decompressor;

/* Reads `fd` from its offset, and does not own it. */
struct decompressor *decompressor_new(int fd, GError **error);
void decompressor_free(struct decompressor *decompressor);
DEFINE_SCOPED(decompressor)

/* The length of the next bytes, which last until the next call; 0 at the end, or -1. */
ssize_t decompressor_read(struct decompressor *decompressor, const void **bytes, GError **error);

/* Both set *error to say why an archive cannot be read, and return false. */
bool refuse_damaged(GError **error, const char *cause);
bool refuse_unreadable(GError **error, struct archive *archive);
