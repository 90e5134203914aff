/* Starts one run of a worker: all the steps between the keeper's fork and the exec. */
#pragma once

#include "topofs/keeper/worker_config.h"

struct launch {
    const struct worker_config *config;
    int output;                /* becomes stdout and stderr */
    int record;                /* the file for process_tree_record_self */
    const char *notify_socket; /* or NULL */
};

/*
 * Returns the worker's pid, or -1. A step that fails in the child writes the cause to `output`,
 * and the child exits with 126. The caller must have no other thread.
 */
pid_t launch_worker(const struct launch *launch, GError **error);
