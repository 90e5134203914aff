/* What state.c offers to the other files that write to the state. A step may not use these. */
#pragma once

#include "occupancy.h"

/* Returns the supervisor's entry, and makes it if there is none. */
struct supervisor_entry *state_ensure_supervisor(struct state *state, const char *id);

/*
 * Each marks an entry as dirty, so that the leader reconciles it, and as changed, so that
 * state_after_commit publishes it.
 */
void state_mark_topology(struct state *state, const struct topology_entry *entry);
void state_mark_supervisor(struct state *state, const struct supervisor_entry *supervisor);
/* Marks the supervisor, and every topology whose assignment names it. */
void state_mark_involved(struct state *state, const struct supervisor_entry *supervisor);
