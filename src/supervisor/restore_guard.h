/*
 * Decides whether new orders continue the ones that started this host's workers. After ZooKeeper is
 * wiped or restored they do not, and following them would stop workers that nobody asked to stop.
 * The supervisor then holds: it follows no orders, and leaves its workers as they are.
 */
#pragma once

#include "topofs/records/records.h"

/* Both are orders without their workers, or NULL. */
struct restore_guard {
    struct orders *followed; /* the latest that were followed */
    struct orders *refused;  /* the latest that were not, while the supervisor holds */
};

/* Returns HOLD_NONE if the orders are to be followed, and remembers them either way. Pure. */
enum hold restore_guard_judge(struct restore_guard *guard, const struct orders *orders,
                              bool has_workers);

/* The guard is saved so that a hold outlasts a restart. An unreadable file counts as absent. */
void restore_guard_load(struct restore_guard *guard, const char *folder);
bool restore_guard_save(const struct restore_guard *guard, const char *folder, GError **error);
void restore_guard_clear(struct restore_guard *guard);
