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
    struct spec *spec;
    const GPtrArray *bundle; /* the version's, unless there is a copy */
    const char *copy;        /* the folder of a fetched version's files, or NULL */
};

/* Fails if this supervisor cannot run it. */
struct spec *worker_setup_decode_spec(GBytes *bytes, GError **error);
GPtrArray *worker_setup_decode_bundle(GBytes *bytes, GError **error);

/*
 * Makes the worker's folder afresh. The returned configuration has no report yet. It takes
 * ownership of the spec, and moves or removes the copy, even if it fails.
 */
struct worker_config *worker_setup_prepare(const struct state_dir *state_dir,
                                           const struct order *order,
                                           const struct worker_records *records, GError **error);
/* Makes only the working folder afresh, from the version's bundle. */
bool worker_setup_unpack_files(const struct state_dir *state_dir, struct worker_config *config,
                               const GPtrArray *bundle, GError **error);
/* The same from a copy, which it moves or else removes. */
bool worker_setup_move_files(const struct state_dir *state_dir, struct worker_config *config,
                             const char *copy, GError **error);

/*
 * Adds a bundle's files to a folder, and then gives that to `owner`. A file that is there already
 * stays. No worker may be able to write in the folder meanwhile, or it could plant a link.
 */
bool worker_setup_add_bundle(const char *path, const GPtrArray *bundle, const struct account *owner,
                             GError **error);
