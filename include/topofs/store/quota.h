/*
 * Committing under a hard quota of ZooKeeper's. Every commit creates a node, even that of a `kill`,
 * so a cluster at its quota could never free any room. We therefore make room by deleting old
 * journal entries, and then the oldest audit events. A new version may not take the last room.
 */
#pragma once

#include "topofs/zk/zk.h"

enum quota_use {
    QUOTA_UPKEEP,      /* needed to keep the cluster going: even audit events make room */
    QUOTA_LOG,         /* soon deleted again: only journal entries make room */
    QUOTA_NEW_VERSION, /* the same, and it is refused unless it leaves room to spare */
};

/* Like zk_commit, but it makes room if needed. ZK_OVER_QUOTA means that it could not. */
enum zk_result quota_commit(struct zk *zk, enum quota_use use, const struct zk_op *ops,
                            size_t count, size_t *culprit);
/* Whether there is room for a QUOTA_NEW_VERSION. It makes room as that commit would. */
bool quota_admits_version(struct zk *zk, const struct zk_op *ops, size_t count);
bool quota_is_set(struct zk *zk);
/* Returns a message that names the quota and says how to raise it. The caller frees it. */
char *quota_explain(struct zk *zk);

/* Returns the number of `key` in a quota node's text, such as "count=3,bytes=70", or -1. Pure. */
int64_t quota_number(GBytes *text, const char *key);
