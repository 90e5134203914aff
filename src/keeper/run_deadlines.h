/* When each timer of a run that is starting or running is due, or NEVER if it is not set. Pure. */
#pragma once

#include "worker.h"

msec run_ready_deadline(const struct worker *worker);
msec run_stable_deadline(const struct worker *worker);
msec run_timeout_deadline(const struct worker *worker);
msec run_watchdog_deadline(const struct worker *worker);
msec run_pause_deadline(const struct worker *worker);
msec run_check_deadline(const struct worker *worker);
/* The first of those. */
msec run_deadline(const struct worker *worker);

/* Whether it has had its pause-signal, and has not been resumed. */
bool run_is_paused_by_signal(const struct worker *worker);
