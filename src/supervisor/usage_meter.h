/* Measures what this host's workers use. It reads only their files, so any one thread may own it.
 */
#pragma once

#include "state_dir.h"

/* Start with all but the state-dir zeroed. */
struct usage_meter {
    const struct state_dir *state_dir;
    GArray *usage; /* of struct worker_usage, or NULL */
    msec measured;
    bool has_rates;
};

/*
 * Returns an array of struct worker_usage, which the meter owns. A rate needs two measurements, so
 * it may return NULL, and the time at which to ask again.
 */
const GArray *usage_meter_read(struct usage_meter *meter, msec *again_at);
void usage_meter_clear(struct usage_meter *meter);
