/* The checks of one run: when each is due, and what their misses add up to. Pure. */
#pragma once

#include "topofs/spec/spec.h"

/* Times are on the steady clock. */
struct check_series {
    bool under_way;
    msec began; /* the last check */
    msec due;   /* when the one under way times out, or else when the next begins */

    /* Since the last pass. */
    int misses;
    msec missing_since; /* if there are any */
    int quotes;         /* how many of them have been put in the message */
    msec quoted_at;
};

/* For a run that has just been launched. */
struct check_series check_series_new(msec now);

void check_series_begin(struct check_series *series, const struct spec *spec, msec now);
void check_series_pass(struct check_series *series, const struct spec *spec, msec now);
void check_series_miss(struct check_series *series, const struct spec *spec, msec now);
/* Call it after a miss of a run that has yet to pass, to bring the next check forward. */
void check_series_hurry(struct check_series *series, msec launched, msec now);

/* Whether there have been enough misses in a row to make a running worker unready. */
bool check_series_is_failing(const struct check_series *series);

/*
 * Returns the message for a miss, which the caller frees, or NULL if `message` should stay. Each
 * new message is a write to ZooKeeper, so they are rationed. `detail` may be NULL.
 */
char *check_series_quote(struct check_series *series, const char *message, const char *cause,
                         const char *detail, msec now);
