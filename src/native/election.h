/*
 * Electing the leader. The leader is the mount that created the ephemeral node `leader`, which it
 * does in the commit that begins its term. That commit also sets the node `term`.
 */
#pragma once

#include "replica.h"

struct election {
    struct session *session;
    const char *host; /* ours */

    bool needs_check;  /* the node `leader` may have changed */
    char *leader_host; /* NULL while we know of no leader */

    int64_t stale_version; /* of a leftover `leader` that our claim deletes, or NO_NODE_VERSION */
    int64_t own_session;   /* the last session in which we may have created `leader` */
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

/* Reads and watches the node `leader`. Only a mount that `is_leading` can get ELECTION_LEADING. */
enum election_result election_check(struct election *election, bool is_leading);

/* Reads the version of the node `term`. Returns false after detaching. */
bool election_read_term(struct session *session, int *version);

/*
 * After ELECTION_VACANT: tries to commit the start of a new term. The commit fails unless the
 * replica is at the head and `term` still has `term_version`. Never returns ELECTION_VACANT.
 */
enum election_result election_claim(struct election *election, struct replica *replica,
                                    int term_version);
