/* Makes the tcp and http checks of one worker, and never blocks. */
#pragma once

#include "check_result.h"

#include "topofs/keeper/worker_config.h"

#include <poll.h>

struct port_check;

/* Borrows its arguments. It writes each check's outcome to `result`. */
struct port_check *port_check_new(const struct worker_config *config, struct check_result *result);
void port_check_free(struct port_check *check);
/* Later checks go to this host, and so does one that is under way. */
void port_check_set_host(struct port_check *check, const char *host);

void port_check_begin(struct port_check *check);
/* Ends the check with a miss. */
void port_check_expire(struct port_check *check);
/* Ends any check with no result, and with it any connection or process. */
void port_check_cancel(struct port_check *check);

/* Call port_check_advance when this is ready. Its descriptor may be -1. */
struct pollfd port_check_pollfd(const struct port_check *check);
void port_check_advance(struct port_check *check);
/* Call it for each child that is reaped. */
void port_check_collect(struct port_check *check, pid_t child);
/* Does what is due, and returns when more will be. */
msec port_check_run_timers(struct port_check *check);
