/*
 * The leader's side of store/chain.h: it decides whether an assignment or a supervisor's orders are
 * written whole or as a patch, and keeps track of the parts, to delete them when their chain ends.
 */
#pragma once

#include "node_writes.h"
#include "session.h"

#include "topofs/core/state.h"
#include "topofs/store/chain_reader.h"
#include "topofs/store/orders_summary.h"

/* Zero it to start. Until it is loaded, every record is written whole. */
struct chains {
    GHashTable *by_record; /* by the record's path; NULL until it is loaded */
    GQueue dead_parts;     /* their paths */
    /* Parts are more nodes, and more bytes, which a quota may have no room for. */
    bool has_quota;
    guint least_workers;
};

/*
 * Lists the parts that are stored. A record's next write begins a new chain, but see
 * chains_continue_orders.
 */
bool chains_load(struct chains *chains, struct session *session, struct state *state);
/* If a quota has come or gone, this has all orders written again, to tell the supervisors. */
void chains_check_quota(struct chains *chains, struct zk *zk, struct state *state);
/* Call it when a commit has failed, or the term has ended. */
void chains_clear(struct chains *chains);

/* What one supervisor's orders are made from. */
struct orders_source {
    const struct state *state;
    const struct supervisor_entry *supervisor;
    const char *cluster;
    int64_t term;
    const char *writer;
};

/* As state_orders, but with every field set. */
struct orders *chains_make_orders(const struct chains *chains, const struct orders_source *source,
                                  int64_t since);

/* These two append to `writes`. The first sets the assignment's `chain`, and nothing else changes.
 */
void chains_plan_assignment(const struct chains *chains, const struct state *state, const char *id,
                            struct assignment *assignment, GPtrArray *writes);
/* Returns what chains_keep_orders needs, which may be NULL. */
struct orders_summary *chains_plan_orders(const struct chains *chains,
                                          const struct orders_source *source, bool existed,
                                          GPtrArray *writes);

/* Takes note of writes that have gone into a commit. */
void chains_note_writes(struct chains *chains, const GPtrArray *writes);
/* Takes the summary of the orders that were just noted, to make the next patch against it. */
void chains_keep_orders(struct chains *chains, const struct orders_source *source,
                        struct orders_summary *summary);
/* Lets the next write be a patch to what an earlier leader stored, which is up to date. */
void chains_continue_orders(struct chains *chains, const struct orders_source *source,
                            const struct orders_reader *stored);
/* Makes the next write of the topology's assignment a whole one. */
void chains_doubt_assignment(struct chains *chains, const char *id);
