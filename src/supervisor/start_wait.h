/*
 * Whether a worker must wait for another on this host to end. The leader gives a worker's room away
 * as soon as it has ordered the worker to stop. Pure.
 */
#pragma once

#include "topofs/records/records.h"

/*
 * `others` has a struct order for each other worker that has a process, or is about to. Returns
 * what the worker waits for, which the caller frees, or NULL.
 */
char *start_wait_for_others(const struct order *order, const GArray *others,
                            struct resources capacity);
/* From when a supervisor that joined at `joined` may begin the worker's lease: see failures.md. */
msec start_wait_for_lease(const struct order *order, bool is_only_host, msec joined);
