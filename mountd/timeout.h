/* Calls that the loop makes at a time on the steady clock. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>

/* Lives inside its owner, which fills in the first two members, and cancels it before freeing. */
struct alarm {
    void (*ring)(void *context);
    void *context;
    msec due;
    GSequenceIter *place; /* NULL unless it is set */
};

/* Replaces any earlier time. */
void alarm_set(GSequence *alarms, struct alarm *alarm, msec due);
void alarm_cancel(struct alarm *alarm);
bool alarm_is_set(const struct alarm *alarm);

msec alarms_next(GSequence *alarms);
void alarms_ring(GSequence *alarms);
