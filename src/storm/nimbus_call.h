/* One exchange with the leading Nimbus, on a thread of its own so that it delays nothing else. */
#pragma once

#include "mirror/mirror.h"

#include <pthread.h>

struct storm_errand {
    char *id;                    /* of the topology */
    struct storm_sender *sender; /* borrowed; NULL to ask for the topology's components */
    msec deadline;

    /* Valid once storm_errand_join has returned. */
    GError *error;
    enum status from;  /* that the command met */
    GArray *task_runs; /* what Nimbus told, or NULL */

    struct zk *zk;
    struct mailbox *returns;
    struct mailbox *recall;
    atomic_bool recalled;
    pthread_t thread;
};

/* The errand posts itself to `returns` as its last act. */
struct storm_errand *storm_errand_start(struct zk *zk, const char *id, struct storm_sender *sender,
                                        msec deadline, struct mailbox *returns);
/* Asks it to return early. */
void storm_errand_recall(struct storm_errand *errand);
void storm_errand_join(struct storm_errand *errand);
void storm_errand_free(struct storm_errand *errand);
DEFINE_SCOPED(storm_errand)
