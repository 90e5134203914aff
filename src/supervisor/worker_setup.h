/* From a topology's records to what its workers find on this host: files and variables. */
#pragma once

#include "state_dir.h"
#include "topofs/keeper/worker_config.h"

/* Replaces the file that TOPOFS_ASSIGNMENT_FILE names. */
bool provision_assignment(const struct state_dir *state_dir, const char *topology_id,
                          const struct assignment *assignment, GError **error);

/* What ZooKeeper holds for one order. */
struct supplies {
    const struct assignment *assignment;
    const struct placement *placement;
    GBytes *spec;
    GBytes *files;
};

/* Makes the worker's folder afresh. The charter has no report yet. */
struct worker_config *provision_worker(const struct state_dir *state_dir, const struct order *order,
                                       const struct supplies *supplies, GError **error);
/* Makes only the working folder afresh, from the version's packed files. */
bool provision_files(const struct state_dir *state_dir, struct worker_config *config,
                     GBytes *packed, GError **error);
