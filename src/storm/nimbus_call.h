/*
 * One call to the leading Nimbus: a command, or a request for a topology's components. Each call
 * runs on a thread of its own, so that a slow Nimbus delays nothing else.
 */
#pragma once

#include "mirror/mirror.h"

#include <pthread.h>

struct nimbus_call {
    char *id;                              /* of the topology */
    struct storm_own_command *own_command; /* borrowed; NULL to ask for the topology's components */
    msec deadline;

    /* The result. Read it only after nimbus_call_join. */
    GError *error;
    enum status from;    /* the topology's status just before the command was sent */
    GArray *task_ranges; /* the components that Nimbus named, or NULL */

    struct zk *zk;
    struct mailbox *finished_calls;
    struct mailbox *cancel;
    atomic_bool canceled;
    pthread_t thread;
};

/* When the call has finished, its thread posts it to `finished_calls`. Then join it and free it. */
struct nimbus_call *nimbus_call_start(struct zk *zk, const char *id,
                                      struct storm_own_command *own_command, msec deadline,
                                      struct mailbox *finished_calls);
/* Asks the call to finish early. It is still posted to `finished_calls`. */
void nimbus_call_cancel(struct nimbus_call *call);
void nimbus_call_join(struct nimbus_call *call);
void nimbus_call_free(struct nimbus_call *call);
DEFINE_SCOPED(nimbus_call)
