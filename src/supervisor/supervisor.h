/* The supervisor's loop: orders in, processes and reports out. */
#pragma once

#include "topofs/base/settings.h"

/*
 * Runs until a signal: SIGUSR1 stops the workers first, and the others leave them running. Fails
 * only before it has joined the cluster.
 */
bool supervisor_run(const char *source, const struct settings *settings, GError **error);

/* Whether the state-dir and the workers' user would let a supervisor start. */
bool supervisor_check(const struct settings *settings, GError **error);

/* Stops the workers that a supervisor has left in the state-dir. Needs no ZooKeeper. */
bool supervisor_stop_workers(const struct settings *settings, GError **error);
