/*
 * Whether orders continue those that the workers were started by. A wiped or restored ZooKeeper
 * gives orders that do not, and to follow them would stop workers that nobody asked to stop.
 */
#pragma once

#include "topofs/records/records.h"

/* Both are orders without their workers, or NULL. */
struct restore_guard {
    struct orders *followed; /* the latest that were followed */
    struct orders *refused;  /* the latest that were not, while the supervisor holds */
};

/* Says whether to follow the orders, and notes them. Pure. */
enum hold restore_guard_judge(struct restore_guard *guard, const struct orders *orders,
                              bool has_workers);

/* So that a hold outlasts a restart. A file that cannot be read counts as absent. */
void restore_guard_load(struct restore_guard *guard, const char *folder);
bool restore_guard_save(const struct restore_guard *guard, const char *folder, GError **error);
void restore_guard_clear(struct restore_guard *guard);
