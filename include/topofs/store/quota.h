/*
 * Living within a hard quota of ZooKeeper's. Every commit makes a node, even that of a `kill`, so a
 * cluster at its quota could never free any. Old journal entries, and then the oldest of the audit,
 * therefore give up their room. A new version is refused before it takes the last of it.
 */
#pragma once

#include "topofs/zk/zk.h"

enum quota_use {
    QUOTA_UPKEEP,      /* what keeps the cluster going: even the audit makes room for it */
    QUOTA_LOG,         /* what is soon deleted again: only the journal makes room for it */
    QUOTA_NEW_VERSION, /* what can be refused */
};

/* As zk_commit, but it makes room. After ZK_OVER_QUOTA, no more can be made. */
enum zk_result quota_commit(struct zk *zk, enum quota_use use, const struct zk_op *ops,
                            size_t count, size_t *culprit);
/* Names the quota and the mend. The caller frees it. */
char *quota_explain(struct zk *zk);

/* A number in the text of a quota's node, such as "count=3,bytes=70", or -1. Pure. */
int64_t quota_number(GBytes *text, const char *key);
