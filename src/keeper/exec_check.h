/*
 * Makes the exec checks of one worker, and never blocks. Each runs under a child of the keeper that
 * is a subreaper, so whatever the command forks stays apart from the worker's processes. That child
 * kills them all when the command exits, when the check is ended, and when the keeper dies.
 */
#pragma once

#include "check_result.h"
#include "child_task.h"

#include "topofs/keeper/worker_config.h"

struct exec_check {
    const struct worker_config *config;
    struct check_result *result;
    struct child_task runner;
    bool is_queued; /* it begins once the processes of the last check are gone */
};

/* Borrows its arguments. It writes each check's outcome to `result`. */
struct exec_check exec_check_new(const struct worker_config *config, struct check_result *result);

void exec_check_begin(struct exec_check *check);
/* Ends the check with a miss. */
void exec_check_expire(struct exec_check *check);
/* Ends any check with no result. */
void exec_check_cancel(struct exec_check *check);
/* Call it for each child that is reaped. */
void exec_check_collect(struct exec_check *check, pid_t child);
