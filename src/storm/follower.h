/* Keeps a mirror up with Storm's ZooKeeper, to which it never writes. One thread owns it. */
#pragma once

#include "mirror/mirror.h"
#include "topofs/base/worklist.h"

struct storm_follower {
    struct zk *zk;
    struct storm_mirror *mirror;

    unsigned stale_folders;             /* a bit for each */
    struct worklist stale;              /* topologies whose two nodes must be read again */
    struct worklist unpolled;           /* topologies whose reports and errors are due */
    struct worklist lacking_components; /* topologies whose components Nimbus must tell */
    bool lookups_paused;                /* until the next poll, since Nimbus has failed to */
    msec next_poll;

    GHashTable *watched; /* ids of the topologies whose nodes have watches */
    size_t watch_bytes;
    bool warned_of_watches;
};

void storm_follower_init(struct storm_follower *follower, struct zk *zk,
                         struct storm_mirror *mirror);
void storm_follower_clear(struct storm_follower *follower);

/* Takes note that a watch has fired. */
void storm_follower_notice(struct storm_follower *follower, const char *path);

/*
 * These fail with FAULT_UNAVAILABLE if ZooKeeper is away, and with another fault if it holds no
 * Storm cluster that we can read. After a failure, only a load may follow.
 */

/* Reads everything, and sets every watch afresh. */
bool storm_follower_load(struct storm_follower *follower, GError **error);
/* Reads all that notices have named, and a small share of what is polled. */
bool storm_follower_step(struct storm_follower *follower, GError **error);
/* Reads a topology, or with NULL the list of them, as the whole ensemble has it by now. */
bool storm_follower_catch_up(struct storm_follower *follower, const char *id, GError **error);

/* When the next step has work, unless a notice comes first. */
msec storm_follower_due(const struct storm_follower *follower);

/* Logs the mirror's warnings, and posts its changes to the mount. */
void storm_follower_publish(struct storm_follower *follower, struct mailbox *updates);
