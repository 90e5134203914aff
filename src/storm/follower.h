/*
 * Keeps the mirror up to date, from Storm's ZooKeeper or else from Nimbus alone. Only the back
 * end's thread uses it.
 */
#pragma once

#include "nimbus_follower.h"
#include "zk_follower.h"

struct storm_follower {
    struct storm_mirror *mirror;
    struct mailbox *updates;
    union { /* the mirror's from_nimbus_alone says which */
        struct zk_follower zk;
        struct nimbus_follower nimbus;
    };
};

/* It makes a new mirror. A wait for Nimbus ends once `cancel` has a message. */
void storm_follower_init(struct storm_follower *follower, const struct storm_access *access,
                         struct mailbox *cancel, struct mailbox *updates);
void storm_follower_clear(struct storm_follower *follower);

/*
 * The next three fail with FAULT_UNAVAILABLE if the server is away, and with another fault if it
 * has no Storm cluster that we can read. After a failure, call only storm_follower_load.
 */

/* Reads everything, and sets every watch afresh. */
bool storm_follower_load(struct storm_follower *follower, GError **error);
/* Reads every node that a notice has named, and polls a few topologies. */
bool storm_follower_step(struct storm_follower *follower, GError **error);
/* Reads the newest state of one topology, or the list of them if `id` is NULL. */
bool storm_follower_catch_up(struct storm_follower *follower, const char *id, GError **error);

/* Returns when the next step will have work, unless a notice comes first. */
msec storm_follower_due(const struct storm_follower *follower);

/* Logs the mirror's warnings, and posts its changes to the mount. */
void storm_follower_publish(struct storm_follower *follower);
