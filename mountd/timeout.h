/* One-shot callbacks that the loop runs at a given time on the steady clock. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>

/* The owner embeds this, sets `callback` and `context`, and cancels it before freeing it. */
struct timeout {
    void (*callback)(void *context);
    void *context;
    msec due;
    GSequenceIter *position; /* in the sorted sequence; NULL unless the timeout is set */
};

/* If the timeout is already set, this moves it to the new time. */
void timeout_set(GSequence *timeouts, struct timeout *timeout, msec due);
void timeout_cancel(struct timeout *timeout);
bool timeout_is_set(const struct timeout *timeout);

/* Returns NEVER if no timeout is set. */
msec timeout_next_due(GSequence *timeouts);
void timeout_run_due(GSequence *timeouts);
