/* The simulation's time, chance and trace. One seed decides everything. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>

struct host {
    msec now;  /* the true time, which no daemon can read */
    msec skew; /* of the clocks of the daemon that is running */
    GRand *chance;
    guint32 seed;
    bool tracing;
    bool tolerant; /* a violation is only noted */
    bool violated;
};

extern struct host host;

void host_reset(guint32 seed);

int pick(int count);
msec pick_time(msec most);
bool one_in(int count);

void trace(const char *format, ...) G_GNUC_PRINTF(1, 2);
void violation(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define MUST(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
