/* Records a worker's failures in its report. Both the keeper and the supervisor do so. Pure. */
#pragma once

#include "topofs/records/records.h"

enum {
    FAILURE_OUTPUT_BYTES = 512,
    FAILURES_KEPT = 3,
};

/* How long a start waits after that many failures in a row. */
msec failure_back_off(int failures);
/* Adds a failure to the report, and returns how long to wait before the next start. */
msec failure_record(struct worker_report *report, msec wall, const char *how, const char *output);
/* Replaces the output of the newest failure, which must exist. Only the end of it is kept. */
void failure_set_output(struct worker_report *report, const char *output);

/* Turns a status from waitpid() into a text such as "1" or "SIGSEGV". The caller frees it. */
char *failure_describe(int wait_status);
