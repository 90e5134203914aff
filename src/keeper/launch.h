/* Starts one run of a worker, or its check command: all the steps between fork and exec. */
#pragma once

#include "lease.h"
#include "topofs/keeper/worker_config.h"

struct launch {
    const struct worker_config *config;
    int output;                /* becomes stdout and stderr */
    int record;                /* the file for process_tree_record_self */
    const char *notify_socket; /* or NULL */
    struct lease *lease;       /* or NULL */
};

/*
 * Returns the worker's pid, or -1. A step that fails in the child writes the cause to `output`,
 * and the child exits with 126. The caller must have no other thread.
 */
pid_t launch_worker(const struct launch *launch, GError **error);
/* The same for the command of an exec check. A failure leaves errno set. */
pid_t launch_check(const struct worker_config *config, int output, int errors);

/*
 * Makes a pipe for the output of either, whose read end does not block. A failure leaves errno set,
 * and may leave the ends open.
 */
bool launch_make_pipe(const struct worker_config *config, int ends[2]);
