/*
 * Turns a topology's records into what a worker finds on this host: its files and its environment.
 */
#pragma once

#include "state_dir.h"
#include "topofs/keeper/worker_config.h"

/* Replaces the file that TOPOFS_ASSIGNMENT_FILE names. */
bool worker_setup_write_assignment(const struct state_dir *state_dir, const char *topology_id,
                                   const struct assignment *assignment, GError **error);

/* The records in ZooKeeper that one order refers to. */
struct worker_records {
    const struct assignment *assignment;
    const struct placement *placement;
    GBytes *spec;
    GBytes *files;
};

/* Makes the worker's folder afresh. The returned configuration has no report yet. */
struct worker_config *worker_setup_prepare(const struct state_dir *state_dir,
                                           const struct order *order,
                                           const struct worker_records *records, GError **error);
/* Makes only the working folder afresh, from the version's packed files. */
bool worker_setup_unpack_files(const struct state_dir *state_dir, struct worker_config *config,
                               GBytes *packed, GError **error);
