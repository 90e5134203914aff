/* Keeps count of what the placements take of each host: its ports, memory and cpu. */
#pragma once

#include "entries.h"

void occupancy_take(struct state *state, struct supervisor_entry *supervisor,
                    const struct topology_entry *entry, const struct placement *placement);
void occupancy_release(struct state *state, const struct placement *placement);
/* Call it after any change of a supervisor's record, report, `present` or `silent`. */
void occupancy_recount(struct state *state, struct supervisor_entry *supervisor);
