/*
 * The versions that this host needs, for its slots and for the leader's wanted versions. It counts
 * the copies that each needs, tells the slots how far those are, and makes the fetch results.
 */
#pragma once

#include "slot.h"

#include "topofs/zk/zk.h"

struct version_table;

/* Borrows the context. It removes what an earlier supervisor left unfinished. */
struct version_table *version_table_new(const struct slot_context *context);
void version_table_free(struct version_table *table);

/* Copies the array of struct wanted_version. NULL means none. */
void version_table_set_wanted(struct version_table *table, const GPtrArray *wanted);

/*
 * Starts, cancels and collects the work that the slots' orders and the wanted versions call for.
 * If `zk` is NULL, work that is under way goes on, and no other starts.
 */
void version_table_update(struct version_table *table, struct zk *zk, const GPtrArray *slots);
/* Call it after each update, and say whether the orders are in force and up to date. */
void version_table_remove_unused(struct version_table *table, bool has_current_orders);

/* The folder of a copy for a slot that `has_copy`. The caller moves or removes it, and frees it. */
char *version_table_take_copy(struct version_table *table, struct slot *slot);

/* Whether the results have changed since the last call. */
bool version_table_take_change(struct version_table *table);
void version_table_describe(const struct version_table *table, struct report *report);
