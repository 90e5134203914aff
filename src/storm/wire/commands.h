/* Turns the commands of `control` into requests to Nimbus. Pure. */
#pragma once

#include "rpc.h"
#include "topofs/spec/command.h"

/* Fails if the command does not fit the topology, or would harm Nimbus, which checks too little. */
struct nimbus_request *nimbus_request_command(const struct command *command,
                                              const struct storm_base *base, GError **error);
/* Has the supervisor kill the worker in that slot, and so start it again. */
struct nimbus_request *nimbus_request_restart(const char *id, const char *host, int port,
                                              msec wall);

/* Returns a command's wait as Nimbus gets it, rounded up to whole seconds, or UNKNOWN. */
msec nimbus_wait_of(const struct command *command);
/* Returns the logger that a log-level names, as Nimbus gets it. */
const char *nimbus_logger_of(const struct command *command);
