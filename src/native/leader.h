/*
 * The leader's work: it gathers what is waiting, has the core decide each item, and commits the
 * results together. A struct leader exists for one term, and what it has queued ends with it.
 */
#pragma once

#include "election.h"
#include "message.h"
#include "pending_commands.h"
#include "replica.h"

struct leader;

/*
 * Call it once the commit that begins the term has succeeded, and has left the node `term` at
 * `term_version`. It queues everything to be reconciled. The arguments outlive the leader.
 */
struct leader *leader_new(const struct election *election, struct replica *replica,
                          struct pending_commands *commands, struct mailbox *cleanup_requests,
                          int term_version);
void leader_free(struct leader *leader);

/* These three only take note. The first takes the event, and the second empties `stored_ids`. */
void leader_add_delayed_event(struct leader *leader, struct delayed_event *delayed_event);
void leader_take_stored_ids(struct leader *leader, struct stored_ids *stored_ids);
void leader_mark_requests_changed(struct leader *leader);

/* Starts a cleanup if due, reads new requests, and looks for damage. False after detaching. */
bool leader_gather(struct leader *leader);
bool leader_has_work(const struct leader *leader);
/* Makes at most one commit. It may detach. Either way, the caller then publishes the replica. */
void leader_commit(struct leader *leader);
/* When there will be work although nothing else happens. */
msec leader_next_work(const struct leader *leader);
