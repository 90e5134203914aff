/* A question to the back end, which is answered in time even if the network holds the back end. */
#pragma once

#include "mount.h"
#include "timeout.h"

/* Lives inside its owner, which fills in the first three members. */
struct ticket {
    struct mount *mount;
    /* Gets NULL if the back end said nothing in time. The ticket is closed by then. */
    void (*answer)(void *context, const struct update *done);
    void *context;

    uint64_t number; /* 0 while it is closed */
    bool withdrawn;
    struct alarm alarm;
};

void ticket_open(struct ticket *ticket, msec deadline);
/* The asker has had a signal: answers soon. Safe in libfuse's interrupt callback. */
void ticket_hurry(struct ticket *ticket);
/* Withdraws the question, if one is open, and gives no answer. */
void ticket_abandon(struct ticket *ticket);

void tickets_deliver(struct mount *mount, const struct update *done);
