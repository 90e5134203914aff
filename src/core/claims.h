/*
 * Which host has a worker's data. A supervisor's record claims a worker for as long as it has a
 * folder for that name and number, unless the folder is abandoned or discarded. So a binding
 * outlasts its topology, and comes back from the reports after a wipe.
 */
#pragma once

#include "topofs/core/state.h"

struct binding {
    const struct supervisor_entry *host;  /* NULL if none claims the worker */
    const struct supervisor_entry *rival; /* a second one, which blocks it; or NULL */
};

GHashTable *claims_new_table(void);
/* Call them before and after each change of the supervisor's record. */
void claims_remove(struct state *state, struct supervisor_entry *supervisor);
void claims_add(struct state *state, struct supervisor_entry *supervisor);

bool claims_worker(const struct data_folder *folder);
struct binding claims_find(const struct state *state, const char *topology, int worker);
