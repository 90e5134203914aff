/*
 * Runs the calls that wait for Nimbus or for a program, each on a thread of its own, so that a slow
 * one delays nothing else. Only the back end's thread uses these functions.
 */
#pragma once

#include "nimbus/session.h"

#include <pthread.h>

/* The caller embeds this as its first member, and sets the first three. */
struct storm_call {
    void (*run)(struct storm_call *call); /* on the call's thread */
    /* On the back end's thread, once `run` has returned or will never start. It may free the call.
     */
    void (*finish)(struct storm_call *call);
    uint64_t id; /* the mount's, or 0 */

    struct nimbus_session session; /* for `run` */
    GError *error;                 /* what `run` leaves; the caller frees it */

    struct storm_calls *pool;
    pthread_t thread;
};

struct storm_calls {
    const struct storm_access *access;
    unsigned limit; /* of running calls; more wait their turn */
    GQueue waiting;
    GQueue running;
    struct mailbox *ended; /* of struct storm_call */
};

void storm_calls_init(struct storm_calls *pool, const struct storm_access *access, unsigned limit);
/* Cancels every call, and finishes each once its thread has ended. */
void storm_calls_clear(struct storm_calls *pool);

void storm_calls_start(struct storm_calls *pool, struct storm_call *call, msec deadline);
/* Returns NULL if there is none with this id. */
struct storm_call *storm_calls_find(const struct storm_calls *pool, uint64_t id);
/* Asks a running call to end early. One that still waits is finished at once, as interrupted. */
void storm_call_cancel(struct storm_call *call);
/* Finishes the calls that have ended. Call it when `ended` is readable. */
void storm_calls_collect(struct storm_calls *pool);
