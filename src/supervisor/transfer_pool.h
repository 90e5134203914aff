/* Runs topofs-transfer on the main loop, and bounds how many run at a time. */
#pragma once

#include "main_loop.h"

#include "topofs/transfer/transfer.h"

/*
 * A job starts only while fewer programs run than its rank allows. So slow jobs of one rank always
 * leave room for those of the next.
 */
enum transfer_rank {
    RANK_BACKGROUND, /* no worker and no rollout waits for it */
    RANK_EXTRA,      /* its version has another job running */
    RANK_REMOTE,     /* it reads from a server, which may be slow */
    RANK_LOCAL,
    RANK_COUNT
};

/* The owner sets the first two fields. It must outlive its runs. */
struct transfer_pool {
    const struct settings *settings;
    struct loop_timer *on_news; /* fired at once when a run ends, and in a while for its progress */
    int running;
};

bool transfer_pool_admits(const struct transfer_pool *pool, enum transfer_rank rank);

struct transfer_run;

/* The job gets fetch-timeout as its stall limit, and the pool's settings unless it has its own. */
struct transfer_run *transfer_run_start(struct transfer_pool *pool, struct transfer_job job,
                                        GError **error);
/* Kills the program if it still runs. Accepts NULL. */
void transfer_run_free(struct transfer_run *run);

const struct transfer_status *transfer_run_status(const struct transfer_run *run);
/* Such as "45% of 200M". `total` is used unless it is UNKNOWN. The caller frees the text. */
char *transfer_run_describe(const struct transfer_run *run, int64_t total);
