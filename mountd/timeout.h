/* Calls that the loop makes at a time on the steady clock. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>

/* Lives inside its owner, which fills in the first two members, and cancels it before freeing. */
struct timeout {
    void (*callback)(void *context);
    void *context;
    msec due;
    GSequenceIter *position; /* NULL unless it is set */
};

/* Replaces any earlier time. */
void timeout_set(GSequence *timeouts, struct timeout *timeout, msec due);
void timeout_cancel(struct timeout *timeout);
bool timeout_is_set(const struct timeout *timeout);

msec timeout_next_due(GSequence *timeouts);
void timeout_run_due(GSequence *timeouts);
