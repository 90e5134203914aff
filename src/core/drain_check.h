/* Whether a drain could empty a supervisor now. It changes nothing. */
#pragma once

#include "step.h"

/* How many workers a drain must find another host for. */
int drain_check_count(const struct state *state, const struct supervisor_entry *supervisor);
/* Refuses a drain that would have to wait for room, or that would strand a worker's data. */
bool drain_check(const struct state *state, const struct supervisor_entry *supervisor,
                 GError **error);
