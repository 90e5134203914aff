/* One exchange with the leading Nimbus, on a thread of its own so that it delays nothing else. */
#pragma once

#include "mirror/mirror.h"

#include <pthread.h>

struct nimbus_call {
    char *id;                              /* of the topology */
    struct storm_own_command *own_command; /* borrowed; NULL to ask for the topology's components */
    msec deadline;

    /* Valid once storm_errand_join has returned. */
    GError *error;
    enum status from;    /* that the command met */
    GArray *task_ranges; /* what Nimbus told, or NULL */

    struct zk *zk;
    struct mailbox *finished_calls;
    struct mailbox *cancel;
    atomic_bool canceled;
    pthread_t thread;
};

/* The errand posts itself to `returns` as its last act. */
struct nimbus_call *nimbus_call_start(struct zk *zk, const char *id,
                                      struct storm_own_command *own_command, msec deadline,
                                      struct mailbox *finished_calls);
/* Asks it to return early. */
void nimbus_call_cancel(struct nimbus_call *call);
void nimbus_call_join(struct nimbus_call *call);
void nimbus_call_free(struct nimbus_call *call);
DEFINE_SCOPED(nimbus_call)
