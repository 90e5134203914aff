/* Reading the head and the journal's entries from ZooKeeper. */
#pragma once

#include "session.h"

/*
 * If the node `head` is missing or damaged, this takes the head from the journal's last entry.
 * `*version` becomes the node's version, or NO_NODE_VERSION.
 */
bool journal_read_head(struct session *session, bool watch, struct head *head, int64_t *version);

/* Returns a struct zk_node for each commit from `first` to `last`, or NULL after detaching. */
GArray *journal_read_entries(struct session *session, int64_t first, int64_t last);

/* Returns NULL if the node is missing or damaged, or is not the entry of `commit`. */
struct journal_entry *journal_decode_node(const struct zk_node *node, int64_t commit);
