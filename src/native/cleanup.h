/* The cleanup thread's work. It reads only ZooKeeper, and shares no memory with the engine. */
#pragma once

#include "message.h"

enum cleanup_request_kind {
    CLEANUP_RUN,       /* from the leader, each cleanup-interval */
    CLEANUP_TRIM_HEAP, /* these two are for the thread itself, and use no other field */
    CLEANUP_STOP,
};

struct cleanup_request {
    enum cleanup_request_kind kind;
    int term_version;   /* of the node `term`: once a new leader sets that, our deletes fail */
    msec leading_since; /* tells terms apart, even across a restore */
    int64_t first_kept; /* the oldest journal entry to keep */
    msec audit_retention;
};

/*
 * Trims the journal and the audit, deletes what belongs to no topology, and posts the stored ids to
 * the engine's `messages`. Each step gives up at its first failure: the next run does the rest.
 */
void cleanup_run(struct zk *zk, const struct cleanup_request *request, struct mailbox *messages);

/* The names in a folder, which counts as empty if it is missing. NULL after a failure. */
GHashTable *cleanup_list_as_set(struct zk *zk, const char *folder);
