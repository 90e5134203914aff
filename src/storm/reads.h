/*
 * Fetches what the mount shows only on request: `config` from Nimbus, and `logs/WORKER` from the
 * logviewer on the worker's host. Only the back end's thread uses these functions.
 */
#pragma once

#include "calls.h"
#include "follower.h"

struct storm_reads {
    struct storm_follower *follower;
    struct storm_calls calls;
    GHashTable *logged_failures; /* by subject, so that a failure that repeats is logged once */
};

void storm_reads_init(struct storm_reads *reads, const struct storm_access *access,
                      struct storm_follower *follower);
void storm_reads_clear(struct storm_reads *reads);

void storm_reads_start_config(struct storm_reads *reads, uint64_t call_id, const char *topology_id,
                              msec deadline);
void storm_reads_start_log(struct storm_reads *reads, uint64_t call_id, const char *supervisor,
                           const struct fetch_request *request);
