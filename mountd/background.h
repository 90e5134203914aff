/* Going into the background, such that the caller returns only once the mount answers. */
#pragma once

#include "topofs/base/error.h"

/*
 * Forks, so call it before any thread starts. Only the child returns, with a descriptor for
 * background_finish, or -1 on failure. Until then it keeps the terminal, for errors and Ctrl-C, and
 * if it ends, the parent exits with its status.
 */
int background_begin(GError **error);
/* Leaves the terminal for syslog, and lets the parent exit with 0. Closes the descriptor. */
void background_finish(int parent);
