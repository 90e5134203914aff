/* The files in a worker's TOPOFS_ENDPOINTS: one for each topology in its version's `uses`. */
#pragma once

#include "topofs/keeper/worker_config.h"
#include "topofs/zk/zk.h"

/* In a worker's folder. */
#define WORKER_ENDPOINTS "endpoints"

/* The lists that one pass has read, by name, so that workers which use the same list share it. */
GHashTable *endpoint_files_new_lists(void);
/* Reads those that `lists` lacks, in one round trip. Returns false if any of them is unreadable. */
bool endpoint_files_read(GHashTable *lists, struct zk *zk, const GPtrArray *names, GError **error);

/*
 * Brings the worker's files up to date, from lists that endpoint_files_read was asked for. A file
 * whose list was unreadable stays as it is, and the others are still written.
 */
bool endpoint_files_update(const struct worker_config *config, GHashTable *lists, GError **error);
