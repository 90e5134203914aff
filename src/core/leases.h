/* When an exclusive worker is sure to have ended. docs/failures.md has the argument. */
#pragma once

#include "entries.h"

/* From when a stopping worker that had a lease cannot be running, or NEVER if that is not known. */
msec leases_safe_at(const struct state *state, const struct stopping_worker *stopping);
/* Asks the leader to read what is needed to know that, of each lost supervisor. */
void leases_request_fences(struct state *state, const struct topology_entry *entry);
/* A stopping worker that had a lease, or NULL. One on a lost supervisor comes first. */
const struct stopping_worker *leases_awaited(const struct state *state,
                                             const struct assignment *assignment);
/* Whether its assignment is damaged, and the workers that it named may still hold leases. */
bool leases_are_unknown(const struct state *state, const struct topology_entry *entry, msec now);
