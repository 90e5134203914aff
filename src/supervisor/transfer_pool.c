#include "transfer_pool.h"

#include "topofs/base/text.h"

#define PROGRESS_INTERVAL (SECOND / 2)

struct transfer_run {
    struct transfer_pool *pool;
    struct transfer *transfer;
    const struct transfer_status *status;
    guint watch; /* 0 once it has ended */
    struct loop_timer deadline;
};

bool transfer_pool_admits(const struct transfer_pool *pool, enum transfer_rank rank)
{
    static const int limits[RANK_COUNT] = {
        [RANK_BACKGROUND] = 2,
        [RANK_EXTRA] = 4,
        [RANK_REMOTE] = 12,
        [RANK_LOCAL] = 16,
    };
    return pool->running < limits[rank];
}

static void stop_watching(struct transfer_run *run)
{
    g_clear_handle_id(&run->watch, g_source_remove);
    loop_timer_stop(&run->deadline);
}

static void update(void *context)
{
    struct transfer_run *run = context;
    run->status = transfer_update(run->transfer);
    if (run->status->has_ended)
        stop_watching(run);
    else
        loop_timer_start(&run->deadline, transfer_deadline(run->transfer) - clock_steady());
    loop_timer_fire_within(run->pool->on_news, run->status->has_ended ? 0 : PROGRESS_INTERVAL);
}

static gboolean on_readable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition, void *run)
{
    update(run);
    return G_SOURCE_CONTINUE;
}

struct transfer_run *transfer_run_start(struct transfer_pool *pool, struct transfer_job job,
                                        GError **error)
{
    job.stall_timeout = pool->settings->fetch_timeout;
    if (!job.settings)
        job.settings = pool->settings;
    struct transfer *transfer = transfer_start(&job, error);
    if (!transfer)
        return NULL;

    struct transfer_run *run = g_new(struct transfer_run, 1);
    *run = (struct transfer_run){
        .pool = pool,
        .transfer = transfer,
        .watch = main_loop_watch(transfer_fd(transfer), G_PRIORITY_DEFAULT, on_readable, run),
        .deadline = { update, run },
    };
    pool->running++;
    update(run);
    return run;
}

void transfer_run_free(struct transfer_run *run)
{
    if (!run)
        return;
    stop_watching(run);
    transfer_free(run->transfer);
    run->pool->running--;
    /* Another job may be waiting for its turn. */
    loop_timer_fire_soon(run->pool->on_news);
    g_free(run);
}

const struct transfer_status *transfer_run_status(const struct transfer_run *run)
{
    return run->status;
}

char *transfer_run_describe(const struct transfer_run *run, int64_t total)
{
    int64_t done = run->status->done;
    if (total == UNKNOWN)
        total = run->status->total;
    if (total <= 0)
        return g_strdup_printf("%s so far", done > 0 ? text_size(done).text : "nothing");
    int percent = (int)(100.0 * (double)MIN(done, total) / (double)total);
    return g_strdup_printf("%d%% of %s", percent, text_size(total).text);
}
