/*
 * Where the workers end up after a command, if every new one runs well and nothing else happens.
 * The scheduler's own steps work that out, on a copy of the supervisors and of the topologies that
 * the command affects.
 */
#pragma once

#include "topofs/core/core.h"

/* `before` is empty for a new topology, and `after` for one that is removed. */
typedef void (*forecast_fn)(void *context, const char *topology, const struct assignment *before,
                            const struct assignment *after);

/* Calls `report` for each topology that the command's change may affect, by name. */
void forecast_command(const struct state *state, const struct command *command,
                      const struct change *change, struct moment now, forecast_fn report,
                      void *context);
