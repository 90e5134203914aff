/*
 * A command or a log read that has been sent to the back end. The caller gets an answer soon after
 * the deadline at the latest, even if the back end is stuck on the network.
 */
#pragma once

#include "mount.h"
#include "timeout.h"

/*
 * How long a call goes on after a signal. A harmless signal, such as a shell's SIGCHLD, should not
 * fail a command that is about to finish.
 */
#define SIGNAL_GRACE ((msec)100)

/* The caller embeds this, and sets `mount`, `answer` and `context`. */
struct backend_call {
    struct mount *mount;
    /* Runs after the call has ended. `done` is NULL if the back end did not answer in time. */
    void (*answer)(void *context, const struct update *done);
    void *context;

    uint64_t id; /* 0 unless the call is under way */
    bool cancelled;
    struct timeout timeout;
};

/* Gives the call a new `id`, which the caller then passes to the back end with its request. */
void backend_call_begin(struct backend_call *call, msec deadline);
/* Cancels the call soon, because the user got a signal. Safe in libfuse's interrupt callback. */
void backend_call_interrupt(struct backend_call *call);
/* Cancels the call if it is under way. `answer` will not run. */
void backend_call_abandon(struct backend_call *call);

/* Passes an UPDATE_DONE to its call, or drops it if the call has already ended. */
void backend_call_deliver(struct mount *mount, const struct update *done);
