/*
 * Sets the state's `tick_at` for what should not wait for the next monitor tick: the loss of a host
 * that has an exclusive worker, the end of that worker's lease, and a worker's first data folder.
 */
#pragma once

#include "entries.h"

void extra_tick_for_supervisor(struct state *state, const struct supervisor_entry *supervisor,
                               msec now);
void extra_tick_for_topology(struct state *state, const struct topology_entry *entry, msec now);
void extra_tick_for_schedule(struct state *state, const struct topology_entry *entry,
                             struct moment now);
