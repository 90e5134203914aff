#include "spool.h"

#include "../timeout.h"
#include "spool_folder.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define RECLAIM_SLICE ((msec)2)
#define WARNING_INTERVAL (60 * SECOND)

enum {
    SMALLEST_CHUNK = 16 * KIB,
    LARGEST_CLASS = SPOOL_SIZE_CLASSES - 1,
};

struct spool {
    struct mount *mount;
    int file;  /* or -1 */
    off_t end; /* no chunk has begun here or later */
    size_t chunks_in_use;
    /* Both hold positions. A released chunk has its old bytes until it is reclaimed as blank. */
    GArray *released[SPOOL_SIZE_CLASSES];
    GArray *blank[SPOOL_SIZE_CLASSES];
    off_t abandoned; /* all below this position is to be reclaimed, and is not used again */
    struct timeout reclaim;
    msec next_warning;
};

size_t spool_chunk_size(unsigned size_class)
{
    return (size_t)SMALLEST_CHUNK << (2 * size_class);
}

static void warn(struct spool *spool, const char *cause)
{
    if (clock_steady() < spool->next_warning)
        return;
    spool->next_warning = clock_steady() + WARNING_INTERVAL;
    log_warning("the inbox takes only small entries: %s: mend that, or choose another state-dir",
                cause);
}

/* Logs errno, and returns what the user is to get. EFBIG would point at inbox-size instead. */
static int report_failure(struct spool *spool, const char *action)
{
    int error = errno;
    g_autofree char *cause = g_strdup_printf("cannot %s its spool in %s: %s", action,
                                             spool->mount->settings->state_dir, g_strerror(error));
    warn(spool, cause);
    return error == EFBIG ? ENOSPC : error;
}

static void forget_chunks(struct spool *spool)
{
    for (unsigned size_class = 0; size_class < SPOOL_SIZE_CLASSES; size_class++) {
        g_free(g_array_steal(spool->released[size_class], NULL));
        g_free(g_array_steal(spool->blank[size_class], NULL));
    }
}

static off_t pop(GArray *positions)
{
    off_t last = g_array_index(positions, off_t, positions->len - 1);
    g_array_set_size(positions, positions->len - 1);
    return last;
}

int spool_zero(struct spool *spool, off_t position, size_t length)
{
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return fallocate(spool->file, mode, position, (off_t)length) == 0
               ? 0
               : report_failure(spool, "free a part of");
}

/* Gives one chunk's room back to the disk. Returns false if there is none to give. */
static bool reclaim_one(struct spool *spool)
{
    if (spool->abandoned > 0) {
        size_t length = MIN((size_t)spool->abandoned, spool_chunk_size(LARGEST_CLASS));
        spool->abandoned -= (off_t)length;
        spool_zero(spool, spool->abandoned, length);
        return true;
    }
    for (unsigned size_class = SPOOL_SIZE_CLASSES; size_class-- > 0;) {
        if (spool->released[size_class]->len == 0)
            continue;
        off_t chunk = pop(spool->released[size_class]);
        if (spool_zero(spool, chunk, spool_chunk_size(size_class)) == 0)
            g_array_append_val(spool->blank[size_class], chunk);
        return true;
    }
    return false;
}

static void reclaim_soon(struct spool *spool)
{
    if (!timeout_is_set(&spool->reclaim))
        timeout_set(spool->mount->timeouts, &spool->reclaim, clock_steady() + RECLAIM_SLICE);
}

/* The kernel needs a second to free gigabytes, even in close(), so this works in slices. */
static void reclaim_slice(void *context)
{
    struct spool *spool = context;
    for (msec end = clock_steady() + RECLAIM_SLICE; reclaim_one(spool);) {
        if (clock_steady() >= end) {
            reclaim_soon(spool);
            return;
        }
    }
    if (spool->chunks_in_use == 0)
        files_close(&spool->file);
}

static bool open_file(struct spool *spool)
{
    g_autoptr(GError) error = NULL;
    spool->file = spool_folder_open_file(spool->mount, &error);
    spool->end = SMALLEST_CHUNK;
    if (error)
        warn(spool, error->message);
    return spool->file >= 0;
}

int spool_allocate(struct spool *spool, unsigned size_class, off_t *chunk)
{
    if (spool->file < 0 && !open_file(spool))
        return ENOSPC;
    spool->chunks_in_use++;
    if (spool->blank[size_class]->len > 0) {
        *chunk = pop(spool->blank[size_class]);
        return 0;
    }
    *chunk = spool->end;
    spool->end += (off_t)spool_chunk_size(size_class);
    return 0;
}

void spool_release(struct spool *spool, unsigned size_class, off_t chunk)
{
    g_array_append_val(spool->released[size_class], chunk);
    /* A few long holes are punched much faster than many short ones. */
    if (--spool->chunks_in_use == 0) {
        forget_chunks(spool);
        spool->abandoned = spool->end;
    }
    reclaim_soon(spool);
}

int spool_read(struct spool *spool, off_t position, char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = pread(spool->file, bytes + done, length - done, position + (off_t)done);
        if (count < 0)
            return report_failure(spool, "read");
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return 0;
}

static bool try_write(int file, off_t position, const char *bytes, size_t length)
{
    if (!bytes)
        return fallocate(file, 0, position, (off_t)length) == 0;
    for (size_t done = 0; done < length;) {
        ssize_t count = pwrite(file, bytes + done, length - done, position + (off_t)done);
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

int spool_write(struct spool *spool, off_t position, const char *bytes, size_t length)
{
    while (!try_write(spool->file, position, bytes, length)) {
        if ((errno != ENOSPC && errno != EDQUOT) || !reclaim_one(spool))
            return report_failure(spool, "write");
    }
    return 0;
}

struct spool *spool_new(struct mount *mount)
{
    /* Under `ulimit -f`, a write must fail instead of ending the daemon. */
    (void)signal(SIGXFSZ, SIG_IGN);
    struct spool *spool = g_new(struct spool, 1);
    *spool = (struct spool){
        .mount = mount,
        .file = -1,
        .reclaim = { .callback = reclaim_slice, .context = spool },
    };
    for (unsigned size_class = 0; size_class < SPOOL_SIZE_CLASSES; size_class++) {
        spool->released[size_class] = g_array_new(false, false, sizeof(off_t));
        spool->blank[size_class] = g_array_new(false, false, sizeof(off_t));
    }
    return spool;
}

void spool_free(struct spool *spool)
{
    g_assert(spool->chunks_in_use == 0);
    timeout_cancel(&spool->reclaim);
    files_close(&spool->file);
    for (unsigned size_class = 0; size_class < SPOOL_SIZE_CLASSES; size_class++) {
        g_array_unref(spool->released[size_class]);
        g_array_unref(spool->blank[size_class]);
    }
    g_free(spool);
}
