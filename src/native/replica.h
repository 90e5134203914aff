/* This mount's copy of the cluster's state, and its position in the journal. */
#pragma once

#include "chains.h"
#include "session.h"

#include "topofs/core/state.h"

struct replica {
    struct state *state; /* NULL until the first load */
    char *cluster;       /* the id of the cluster that was loaded */
    struct head head;
    int64_t head_version; /* of the node `head`, or NO_NODE_VERSION */
    bool may_be_behind;   /* that node may have changed since we read it */

    GQueue entry_sizes;   /* of the entries that the cleanup must keep, oldest first */
    size_t journal_bytes; /* their sum */

    struct chains chains; /* loaded only while this mount leads */

    /* These two only grow. They tell when much memory may have been freed. */
    uint64_t loads;
    uint64_t bytes_advanced; /* of all the entries that were replayed or committed */

    /* What is committed, but the engine has not yet told the mount. */
    struct update *update;
    GPtrArray *answers;
};

void replica_init(struct replica *replica);
void replica_destroy(struct replica *replica);

/* Takes the state, and starts again from it at `head`. The next update is a reset. */
void replica_reset(struct replica *replica, struct state *state, const char *cluster,
                   const struct head *head, int64_t head_version);
/* Counts an entry of `size` bytes that the state already reflects, and takes its answers. */
void replica_add_entry(struct replica *replica, struct journal_entry *entry, size_t size);
/* The same for the next entry: it also moves the head on, and takes the entry's events. */
void replica_advance(struct replica *replica, struct journal_entry *entry, size_t size);

enum follow_result {
    FOLLOW_FAILED,   /* the session is detached */
    FOLLOW_CURRENT,  /* the replica is at the head */
    FOLLOW_DIVERGED, /* the journal has a gap or another history, so the caller must load again */
};

/* Reads and watches the head, and replays the journal up to it. */
enum follow_result replica_follow(struct replica *replica, struct session *session);
/*
 * Replays the next entry, if there is one, without reading the head first. The mount can then show
 * a commit one round trip sooner. Returns false after detaching.
 */
bool replica_peek(struct replica *replica, struct session *session, bool *advanced);
