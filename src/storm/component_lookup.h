/*
 * Asks Nimbus which component each task belongs to, since ZooKeeper does not say. It asks about one
 * topology at a time. Only the back end's thread calls these functions.
 */
#pragma once

#include "follower.h"
#include "nimbus_call.h"

struct component_lookup {
    struct storm_follower *follower;
    struct nimbus_call *call; /* NULL while none is running */
    struct mailbox *finished_calls;
    char *logged_failure; /* so that a failure that repeats is logged once */
};

void component_lookup_init(struct component_lookup *lookup, struct storm_follower *follower);
/* Cancels a running call, and waits for its thread. */
void component_lookup_clear(struct component_lookup *lookup);

/* If no call is running, starts one for the next topology that lacks components. */
void component_lookup_start_next(struct component_lookup *lookup);
/* If the call has finished, puts its result in the mirror. */
void component_lookup_collect(struct component_lookup *lookup);
