#include "spool_reclaim.h"

#include "topofs/base/limits.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum {
    LONGEST_HOLE = 4 * MIB /* a write to the spool waits while a hole is punched */
};

struct spool_reclaim {
    pthread_t thread;
    int file;
    GArray *chunks; /* or NULL, to close the file */
};

static int compare_positions(const void *a, const void *b)
{
    off_t first = ((const struct spool_chunk *)a)->position;
    off_t second = ((const struct spool_chunk *)b)->position;
    return (first > second) - (first < second);
}

/* Neighbours share a hole, because a short hole costs nearly as much as a long one. */
static void punch_all(int file, GArray *array)
{
    g_array_sort(array, compare_positions);
    struct spool_chunk *chunks = &g_array_index(array, struct spool_chunk, 0);
    for (size_t first = 0, next = 0; first < array->len;) {
        off_t start = chunks[first].position;
        off_t length = 0;
        while (next < array->len && chunks[next].position == start + length &&
               length < LONGEST_HOLE)
            length += chunks[next++].size;
        int result = fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, length);
        while (first < next)
            chunks[first++].is_blank = result == 0;
    }
}

static void *run(void *context)
{
    const struct spool_reclaim *reclaim = context;
    if (reclaim->chunks)
        punch_all(reclaim->file, reclaim->chunks);
    else
        close(reclaim->file);
    return NULL;
}

struct spool_reclaim *spool_reclaim_chunks(int file, GArray *chunks)
{
    struct spool_reclaim *reclaim = g_new(struct spool_reclaim, 1);
    *reclaim = (struct spool_reclaim){ .file = file, .chunks = chunks };
    if (pthread_create(&reclaim->thread, NULL, run, reclaim) == 0)
        return reclaim;
    /* With no thread to be had, the loop has to wait after all. */
    run(reclaim);
    reclaim->thread = pthread_self();
    return reclaim;
}

struct spool_reclaim *spool_reclaim_file(int file)
{
    return spool_reclaim_chunks(file, NULL);
}

bool spool_reclaim_join(struct spool_reclaim *reclaim, msec patience)
{
    msec end = clock_wall() + patience;
    struct timespec deadline = { end / SECOND, end % SECOND * (1000 * 1000) };
    bool had_no_thread = pthread_equal(reclaim->thread, pthread_self());
    if (!had_no_thread && pthread_timedjoin_np(reclaim->thread, NULL, &deadline) != 0)
        return false;
    g_free(reclaim);
    return true;
}
