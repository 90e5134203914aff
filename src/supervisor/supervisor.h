/*
 * The supervisor's main loop. Each event (a notice from ZooKeeper, a keeper's report, a timer or a
 * signal) only records what happened and fires the `reconcile` timer. One pass then reads the
 * orders, makes the slots match them, and reports. Events that come together share a pass.
 */
#pragma once

#include "topofs/base/settings.h"

/*
 * Runs until a signal comes. SIGUSR1 stops the workers first, and the others leave them running.
 * It can fail only before it has first joined the cluster.
 */
bool supervisor_run(const char *source, const struct settings *settings, GError **error);

/* Checks that the keeper's program, the state-dir and the workers' user let a supervisor start. */
bool supervisor_check(const struct settings *settings, GError **error);

/* Stops the workers that a supervisor has left in the state-dir. It needs no ZooKeeper. */
bool supervisor_stop_workers(const struct settings *settings, GError **error);
