/*
 * A thread that gives parts of the spool back to the disk. The kernel may need seconds for that,
 * even in close(), and the loop must not wait so long.
 */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct spool_chunk {
    off_t position;
    uint32_t size;
    bool is_blank; /* the thread has punched it out */
};

/* Punches these chunks out of the file. The thread owns the array until it has ended. */
struct spool_reclaim *spool_reclaim_chunks(int file, GArray *chunks);
/* Takes the descriptor, and closes it. */
struct spool_reclaim *spool_reclaim_file(int file);
/* If the thread ends within `patience`, this frees `reclaim` and returns true. */
bool spool_reclaim_join(struct spool_reclaim *reclaim, msec patience);
