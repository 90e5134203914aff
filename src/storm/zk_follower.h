/*
 * Follows a cluster through Storm's ZooKeeper, to which it never writes. It watches topologies and
 * folders, and polls what changes often. follower.h describes the functions.
 */
#pragma once

#include "mirror/mirror.h"

struct zk_follower {
    struct zk *zk;
    struct storm_mirror *mirror;

    unsigned stale_folders;   /* a bit for each folder that must be listed again */
    struct worklist stale;    /* ids of topologies whose two nodes must be read again */
    struct worklist unpolled; /* ids of those whose heartbeats and errors are due */
    msec next_poll;

    GHashTable *watched; /* ids of the topologies whose nodes have watches */
    size_t watch_bytes;
    bool warned_of_watches;
};

void zk_follower_init(struct zk_follower *follower, struct zk *zk, struct storm_mirror *mirror);
void zk_follower_clear(struct zk_follower *follower);

/* Notes that a watch has fired. The next step reads the node. */
void zk_follower_notice(struct zk_follower *follower, const char *path);

bool zk_follower_load(struct zk_follower *follower, GError **error);
bool zk_follower_step(struct zk_follower *follower, GError **error);
bool zk_follower_catch_up(struct zk_follower *follower, const char *id, GError **error);
msec zk_follower_due(const struct zk_follower *follower);
