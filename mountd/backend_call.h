/* A question to the back end, which is answered in time even if the network holds the back end. */
#pragma once

#include "mount.h"
#include "timeout.h"

/* Lives inside its owner, which fills in the first three members. */
struct backend_call {
    struct mount *mount;
    /* Gets NULL if the back end said nothing in time. The ticket is closed by then. */
    void (*answer)(void *context, const struct update *done);
    void *context;

    uint64_t id; /* 0 while it is closed */
    bool cancelled;
    struct timeout timeout;
};

void backend_call_begin(struct backend_call *call, msec deadline);
/* The asker has had a signal: answers soon. Safe in libfuse's interrupt callback. */
void backend_call_interrupt(struct backend_call *call);
/* Withdraws the question, if one is open, and gives no answer. */
void backend_call_abandon(struct backend_call *call);

void backend_call_deliver(struct mount *mount, const struct update *done);
