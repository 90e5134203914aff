/* Keeps count of what the placements take of each host: its ports, memory and cpu. */
#pragma once

#include "entries.h"

void occupancy_take(struct state *state, struct supervisor_entry *supervisor,
                    const struct topology_entry *entry, const struct placement *placement);
void occupancy_release(struct state *state, const struct placement *placement);
/* Call it when what the supervisor reports of that port has changed. */
void occupancy_note_report(struct supervisor_entry *supervisor, int port);
/* The state's `hosts_with_room`. */
GTree *occupancy_new_index(void);
/* Call it for each host of a placement, once all those of an assignment are taken or released. */
void occupancy_update_index(struct state *state, struct supervisor_entry *supervisor);
/* Call it after any change of a supervisor's record, its report's slots, or its status. */
void occupancy_recount(struct state *state, struct supervisor_entry *supervisor);
