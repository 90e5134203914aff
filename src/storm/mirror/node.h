/* Tells whether a node that we have read is usable, and whether it has changed. */
#pragma once

#include "topofs/zk/zk.h"

/* Identifies the content that a node had when we last decoded it, so that we decode it once. */
struct storm_stamp {
    enum zk_result result;
    int64_t created;
    int version;
    msec modified; /* on ZooKeeper's clock */
    char *damage;  /* why that content could not be decoded, or NULL */
};

/* If `node` differs from the stamp, this updates the stamp, clears its damage and returns true. */
bool storm_stamp_advance(struct storm_stamp *stamp, const struct zk_node *node);
/* Fails unless ZooKeeper gave us the node's data. */
bool storm_node_check(const struct zk_node *node, GError **error);
/* Whether a read failed for a passing cause, such as an outage, and so says nothing of the node. */
bool storm_node_failure_is_transient(enum zk_result result);
