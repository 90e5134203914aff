/* The simulation's clock, random numbers, trace and violations. One seed decides everything. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>

struct sim {
    msec now;       /* the true time, which no daemon can read */
    msec skew;      /* how far off the clocks of the running daemon are */
    msec wall_step; /* how far all wall clocks have been set */
    GRand *random;
    guint32 seed;
    bool tracing;
    bool tolerant;        /* a violation sets `violated`, and does not abort the test */
    const char *violated; /* the format of the first violation's message, or NULL */
};

extern struct sim sim;

void sim_reset(guint32 seed);

/* From 0 to count - 1. */
int pick(int count);
/* From 0 to `most`, inclusive. */
msec pick_time(msec most);
/* Never true if `count` is 0. */
bool one_in(int count);

void trace(const char *format, ...) G_GNUC_PRINTF(1, 2);
void violation(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define MUST(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
