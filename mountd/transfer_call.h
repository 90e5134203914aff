/* A job of topofs-transfer that the loop follows. */
#pragma once

#include "mount.h"
#include "timeout.h"

#include "topofs/transfer/transfer.h"

/* The caller embeds this, and sets `mount`, `answer` and `context`. */
struct transfer_call {
    struct mount *mount;
    /* Runs when the job has ended. It may begin the next one. `status` lasts until it returns. */
    void (*answer)(void *context, const struct transfer_status *status);
    void *context;

    struct transfer *transfer; /* NULL unless a job is under way */
    struct timeout stall;
};

bool transfer_call_begin(struct transfer_call *call, const struct transfer_job *job,
                         GError **error);
/* Kills the job if it is under way. `answer` will not run. */
void transfer_call_abandon(struct transfer_call *call);

/* The loop calls this when mount->transfer_calls is readable. */
void transfer_call_receive(struct mount *mount);
