/* Keeps track of the topologies that name another in `uses`, and of the lists that they need. */
#pragma once

#include "entries.h"

GHashTable *uses_new_table(void);

/* Call the first before a change of the entry's specs, or of whether it has a record. */
void uses_remove_user(struct state *state, const struct topology_entry *entry);
void uses_add_user(struct state *state, struct topology_entry *entry);

/* The endpoints of the topology with this name may have changed. */
void uses_note_change(struct state *state, const char *name);
/* A host cannot write a worker's files, perhaps because someone has damaged a stored list. */
void uses_note_trouble(struct state *state, const char *topology_id);

void uses_stand_by(struct state *state);
void uses_take_over(struct state *state);
