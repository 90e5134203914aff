/*
 * The leader's side of store/chain.h: it decides whether an assignment or a supervisor's orders are
 * written whole or as a patch, and keeps track of the parts, to delete them when their chain ends.
 */
#pragma once

#include "node_writes.h"
#include "session.h"

#include "topofs/core/state.h"
#include "topofs/store/chain_reader.h"

/* Zero it to start. Until it is loaded, every record is written whole. */
struct chains {
    GHashTable *by_record; /* by the record's path; NULL until it is loaded */
    GQueue dead_parts;     /* their paths */
    /* Parts are more nodes, and more bytes, which a quota may have no room for. */
    bool has_quota;
    guint least_workers;
};

/* Lists the parts that are stored. Each record's next write begins a new chain. */
bool chains_load(struct chains *chains, struct session *session, struct state *state);
/* If a quota has come or gone, this has all orders written again, to tell the supervisors. */
void chains_check_quota(struct chains *chains, struct zk *zk, struct state *state);
/* Call it when a commit has failed, or the term has ended. */
void chains_clear(struct chains *chains);

bool chains_allowed_for(const struct chains *chains, const struct state *state,
                        const struct supervisor_entry *supervisor);

/* These two append to `writes`, and set what the record says of chains. Nothing else changes. */
void chains_plan_assignment(const struct chains *chains, const struct state *state, const char *id,
                            struct assignment *assignment, GPtrArray *writes);
void chains_plan_orders(const struct chains *chains, const struct state *state,
                        const struct supervisor_entry *supervisor, struct orders *orders,
                        bool existed, GPtrArray *writes);

/* Takes note of writes that have gone into a commit. */
void chains_note_writes(struct chains *chains, const GPtrArray *writes);
/* Takes the orders of the writes that were just noted, to make the next patch against them. */
void chains_keep_orders(struct chains *chains, const char *supervisor, struct orders *orders);
/* Lets the next write be a patch to what an earlier leader stored. It may take the reader's orders.
 */
void chains_continue_orders(struct chains *chains, const char *supervisor,
                            struct orders_reader *stored);
/* Makes the next write of the topology's assignment a whole one. */
void chains_doubt_assignment(struct chains *chains, const char *id);
