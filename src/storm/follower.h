/*
 * Keeps the mirror up to date from Storm's ZooKeeper, to which it never writes. It watches
 * topologies and folders, and polls what changes often. Only the back end's thread uses it.
 */
#pragma once

#include "mirror/mirror.h"
#include "topofs/base/worklist.h"

struct storm_follower {
    struct zk *zk;
    struct storm_mirror *mirror;

    unsigned stale_folders;             /* a bit for each folder that must be listed again */
    struct worklist stale;              /* ids of topologies whose two nodes must be read again */
    struct worklist unpolled;           /* ids of those whose heartbeats and errors are due */
    struct worklist lacking_components; /* ids of those to ask Nimbus about */
    bool lookups_paused; /* a lookup has failed, so none starts until the next poll */
    msec next_poll;

    GHashTable *watched; /* ids of the topologies whose nodes have watches */
    size_t watch_bytes;
    bool warned_of_watches;
};

void storm_follower_init(struct storm_follower *follower, struct zk *zk,
                         struct storm_mirror *mirror);
void storm_follower_clear(struct storm_follower *follower);

/* Notes that a watch has fired. The next step reads the node. */
void storm_follower_notice(struct storm_follower *follower, const char *path);

/*
 * The next three fail with FAULT_UNAVAILABLE if ZooKeeper is away, and with another fault if it has
 * no Storm cluster that we can read. After a failure, call only storm_follower_load.
 */

/* Reads everything, and sets every watch afresh. */
bool storm_follower_load(struct storm_follower *follower, GError **error);
/* Reads every node that a notice has named, and polls a few topologies. */
bool storm_follower_step(struct storm_follower *follower, GError **error);
/* Syncs with the ensemble, then reads one topology again, or the list of them if `id` is NULL. */
bool storm_follower_catch_up(struct storm_follower *follower, const char *id, GError **error);

/* Returns when the next step will have work, unless a notice comes first. */
msec storm_follower_due(const struct storm_follower *follower);

/* Logs the mirror's warnings, and posts its changes to the mount. */
void storm_follower_publish(struct storm_follower *follower, struct mailbox *updates);
