/*
 * The bytes of a file in the inbox. Those of a small entry stay in memory, so that it needs no
 * disk. All others go to the spool, or to a bounded amount of memory while the spool takes nothing.
 * An int result is 0 or an errno.
 */
#pragma once

#include "spool.h"

/* What the files of one mount share. */
struct content_storage {
    struct spool *spool;
    size_t memory; /* the bytes that are not spooled */
};

/* Starts as zeros. Whatever is not stored reads as zeros too, so a file may be sparse. */
struct content {
    size_t size;
    union {
        char *bytes;   /* the start of the file */
        off_t *chunks; /* if it is spooled: their positions, with 0 for a hole */
    };
    uint32_t count; /* of bytes or of chunks */
    bool is_spooled;
};

/* The range must be within the size. */
int content_read(struct content_storage *storage, const struct content *content, size_t offset,
                 char *bytes, size_t length);
/* If `bytes` is NULL, this reserves room and extends the size. A failure leaves the size alone. */
int content_write(struct content_storage *storage, struct content *content, size_t offset,
                  const char *bytes, size_t length, bool in_small_entry);
int content_zero(struct content_storage *storage, struct content *content, size_t offset,
                 size_t length);
int content_resize(struct content_storage *storage, struct content *content, size_t size);
void content_clear(struct content_storage *storage, struct content *content);

/* How many more bytes memory would take if the spool took none. */
size_t content_memory_room(const struct content_storage *storage);
