/*
 * Asks Nimbus what ZooKeeper does not say: which component each task belongs to, why a topology is
 * not scheduled, and which supervisors are blacklisted. It makes one call at a time. Only the back
 * end's thread uses these functions.
 */
#pragma once

#include "calls.h"
#include "follower.h"

struct storm_lookups {
    struct storm_follower *follower;
    struct storm_calls calls;
    /* These two count the mirror's polls. */
    int64_t paused_until;
    int64_t next_blacklist;
    char *logged_failure; /* so that a failure that repeats is logged once */
};

void storm_lookups_init(struct storm_lookups *lookups, const struct storm_access *access,
                        struct storm_follower *follower);
void storm_lookups_clear(struct storm_lookups *lookups);

/* If no call is running, starts the next one that is due. */
void storm_lookups_start_next(struct storm_lookups *lookups);
