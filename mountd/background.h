/* Daemonises, so that the command returns only once the mount answers requests. */
#pragma once

#include "topofs/base/error.h"

/*
 * Forks, so call it before any thread starts. Only the child returns. It gets a descriptor for
 * background_finish, or -1 on failure, and keeps the terminal until then, for errors and Ctrl-C. If
 * the child exits first, the parent exits with the child's status.
 */
int background_begin(GError **error);
/* Detaches from the terminal, logs to syslog, and lets the parent exit with 0. Closes `parent`. */
void background_finish(int parent);
