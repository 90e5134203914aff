/*
 * Electing the leader. The leader is the mount that created the election node, an ephemeral one
 * whose path depends on the format. It does so in the commit that begins its term, which also sets
 * the node `term`.
 */
#pragma once

#include "batch.h"

struct election {
    struct session *session;
    const char *host; /* ours */

    bool needs_check;           /* the election node may have changed */
    int format;                 /* whose election node we have last checked */
    struct leader_node *leader; /* NULL while we know of none */

    int64_t stale_version; /* of a leftover node that our claim deletes, or NO_NODE_VERSION */
    int64_t own_session;   /* the last session in which we may have created the node */
    bool checked_predecessor;
};

void election_init(struct election *election, struct session *session, const char *host);
void election_destroy(struct election *election);
/* Call it when the session is detached. */
void election_forget_leader(struct election *election);

enum election_result {
    ELECTION_FAILED,  /* the session is detached */
    ELECTION_LEADING, /* this mount leads */
    ELECTION_WAITING, /* another mount leads, or this one may not: wait for `needs_check` */
    ELECTION_VACANT,  /* this mount should catch up with the journal, and then claim the lead */
};

bool election_needs_check(const struct election *election, int format);
/* Reads and watches the election node. Only a mount that `is_leading` can get ELECTION_LEADING. */
enum election_result election_check(struct election *election, int format, bool is_leading);

/* Reads the version of the node `term`. Returns false after detaching. */
bool election_read_term(struct session *session, int *version);

/*
 * After ELECTION_VACANT: tries to commit the start of a new term. The commit fails unless the
 * replica is at the head and `term` still has `term_version`. Never returns ELECTION_VACANT.
 */
enum election_result election_claim(struct election *election, struct replica *replica,
                                    int term_version);

/* For the leader: adds to the commit that upgrades the format what keeps release 1 from leading. */
void election_move_to_format_2(const struct election *election, struct batch *batch);
