#include "spool.h"

#include "../timeout.h"
#include "spool_folder.h"
#include "spool_reclaim.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define RECLAIM_INTERVAL ((msec)20)
#define WARNING_INTERVAL (60 * SECOND)

enum {
    /* One block, so that small files leave no holes: each hole makes the file slower to free. */
    SMALLEST_CHUNK = 4 * KIB,
};

struct spool {
    struct mount *mount;
    int file;  /* or -1 */
    off_t end; /* no chunk has begun here or later */
    size_t chunks_in_use;
    /* A chunk that is no longer in use passes through these three. */
    GArray *released;                  /* of struct spool_chunk */
    GArray *reclaiming;                /* the same, while `thread` has them */
    GArray *blank[SPOOL_SIZE_CLASSES]; /* of positions */
    struct spool_reclaim *thread;      /* or NULL */
    struct timeout reclaim;
    msec next_warning;
};

size_t spool_chunk_size(unsigned size_class)
{
    return (size_t)SMALLEST_CHUNK << size_class;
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

/* Unlike g_array_set_size, this returns the memory. */
static void empty_array(GArray *array)
{
    g_free(g_array_steal(array, NULL));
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

static void start_reclaiming(struct spool *spool)
{
    if (spool->chunks_in_use > 0) {
        g_array_append_vals(spool->reclaiming, spool->released->data, spool->released->len);
        spool->thread = spool_reclaim_chunks(spool->file, spool->reclaiming);
    } else {
        for (unsigned size_class = 0; size_class < SPOOL_SIZE_CLASSES; size_class++)
            empty_array(spool->blank[size_class]);
        spool->thread = spool_reclaim_file(g_steal_fd(&spool->file));
    }
    empty_array(spool->released);
}

static void finish_reclaiming(struct spool *spool, msec patience)
{
    if (!spool_reclaim_join(spool->thread, patience))
        return;
    spool->thread = NULL;
    for (size_t i = 0; i < spool->reclaiming->len; i++) {
        const struct spool_chunk *chunk = &g_array_index(spool->reclaiming, struct spool_chunk, i);
        unsigned size_class = 0;
        while (spool_chunk_size(size_class) < chunk->size)
            size_class++;
        if (chunk->is_blank)
            g_array_append_val(spool->blank[size_class], chunk->position);
    }
    empty_array(spool->reclaiming);
}

/* Takes the next step in giving room back to the disk. Returns false if there was none to take. */
static bool reclaim(struct spool *spool, msec patience)
{
    if (!spool->thread && spool->released->len == 0)
        return false;
    if (!spool->thread)
        start_reclaiming(spool);
    finish_reclaiming(spool, patience);
    return true;
}

static void reclaim_soon(struct spool *spool)
{
    if (!timeout_is_set(&spool->reclaim))
        timeout_set(spool->mount->timeouts, &spool->reclaim, clock_steady() + RECLAIM_INTERVAL);
}

static void on_reclaim_due(void *spool)
{
    if (reclaim(spool, 0))
        reclaim_soon(spool);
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
    struct spool_chunk released = { chunk, .size = (uint32_t)spool_chunk_size(size_class) };
    g_array_append_val(spool->released, released);
    spool->chunks_in_use--;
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
    return bytes ? files_write_at(file, position, bytes, length)
                 : fallocate(file, 0, position, (off_t)length) == 0;
}

int spool_write(struct spool *spool, off_t position, const char *bytes, size_t length)
{
    while (!try_write(spool->file, position, bytes, length)) {
        /* Room that a removal has freed must count, even if the disk does not have it yet. */
        if ((errno != ENOSPC && errno != EDQUOT) || !reclaim(spool, RECLAIM_INTERVAL))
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
        .released = g_array_new(false, false, sizeof(struct spool_chunk)),
        .reclaiming = g_array_new(false, false, sizeof(struct spool_chunk)),
        .reclaim = { .callback = on_reclaim_due, .context = spool },
    };
    for (unsigned size_class = 0; size_class < SPOOL_SIZE_CLASSES; size_class++)
        spool->blank[size_class] = g_array_new(false, false, sizeof(off_t));
    return spool;
}

void spool_free(struct spool *spool)
{
    g_assert(spool->chunks_in_use == 0);
    timeout_cancel(&spool->reclaim);
    while (spool->thread)
        finish_reclaiming(spool, SECOND);
    files_close(&spool->file);
    for (unsigned size_class = 0; size_class < SPOOL_SIZE_CLASSES; size_class++)
        g_array_unref(spool->blank[size_class]);
    g_array_unref(spool->released);
    g_array_unref(spool->reclaiming);
    g_free(spool);
}
