/* Makes a worker's checks, of whichever kind it has. The state machine says when. */
#pragma once

#include "check_result.h"

#include "topofs/keeper/worker_config.h"

#include <poll.h>

struct checker;

/* Borrows `config`. For a worker without a check, it never has anything to do. */
struct checker *checker_new(const struct worker_config *config);
void checker_free(struct checker *checker);
void checker_set_host(struct checker *checker, const char *host);

void checker_begin(struct checker *checker);
/* Ends the check with a miss. */
void checker_expire(struct checker *checker);
/* Ends any check with no result. Its processes are gone soon after. */
void checker_cancel(struct checker *checker);

/* Call checker_advance when this is ready. Its descriptor may be -1. */
struct pollfd checker_pollfd(const struct checker *checker);
void checker_advance(struct checker *checker);
/* Call it for each child that is reaped. */
void checker_collect(struct checker *checker, pid_t child);
/* Does what is due, and returns when more will be. */
msec checker_run_timers(struct checker *checker);

/* Any call above may end a check. This gives its result once, and the caller clears that. */
struct check_result checker_take_result(struct checker *checker);
