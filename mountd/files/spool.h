/*
 * The spool: one sparse file in the state-dir, which holds the bytes of the inbox's files. It has
 * no name, so nobody else can open it, and the kernel frees it however the daemon ends. It exists
 * only while it holds something.
 *
 * It is handed out in chunks of a few sizes. A chunk reads as zeros until it is written, and only
 * what is written takes room on the disk. An int result is 0 or an errno, whose cause is logged.
 */
#pragma once

#include "../mount.h"

enum {
    SPOOL_SIZE_CLASSES = 11
};

/* From 4 KiB to 4 MiB, each twice the last. */
size_t spool_chunk_size(unsigned size_class);

struct spool *spool_new(struct mount *mount);
void spool_free(struct spool *spool);

/* Sets `chunk` to the chunk's position in the spool, which is never 0. */
int spool_allocate(struct spool *spool, unsigned size_class, off_t *chunk);
/* The disk gets the room back soon afterwards. */
void spool_release(struct spool *spool, unsigned size_class, off_t chunk);

/* `bytes` must start as zeros, because the file may end within the range. */
int spool_read(struct spool *spool, off_t position, char *bytes, size_t length);
/* If `bytes` is NULL, this only reserves room on the disk. */
int spool_write(struct spool *spool, off_t position, const char *bytes, size_t length);
int spool_zero(struct spool *spool, off_t position, size_t length);
