/* Decoding ZooKeeper's records into the state, with placeholders for those that are damaged. */
#pragma once

#include "topofs/core/state.h"

/* Returns the folders that have the state's records, by `index` from 0, and NULL after the last. */
const char *stored_records_folder(size_t index);

/*
 * Puts a journal entry's records into the state. A damaged record is logged. A damaged topology or
 * assignment is replaced by a placeholder.
 */
void stored_records_put_changed(struct state *state, const GPtrArray *records);

/*
 * Fills a new state from all of a cluster's records, which `records` has by path. Where a topology
 * has only one of its record and its assignment, the other gets a placeholder.
 */
void stored_records_put_all(struct state *state, GTree *records);
