/* All the slots of a supervisor. It makes the processes match the orders, and says what runs. */
#pragma once

#include "slot.h"

#include "topofs/zk/zk.h"

struct slot_table;

/*
 * Adopts the keepers of an earlier supervisor, and waits up to a second for their reports. Borrows
 * the context. Freeing the table leaves the keepers running.
 */
struct slot_table *slot_table_new(struct slot_context *context);
void slot_table_free(struct slot_table *table);

/* These two only set the slots' orders. The next slot_table_reconcile acts on them. */
void slot_table_set_orders(struct slot_table *table, const struct orders *orders);
/* Every worker will stop, but the topologies' folders and logs stay. */
void slot_table_clear_orders(struct slot_table *table);

/*
 * Stops and starts workers. Call it whenever the context's `reconcile` timer fires. If `zk` is
 * NULL, a worker starts only if its files are on the disk already.
 */
void slot_table_reconcile(struct slot_table *table, struct zk *zk);

/* Call it at each join, and with NEVER when the link is lost. */
void slot_table_set_joined(struct slot_table *table, msec joined);
/* For a report that was sent at that clock_boot time, and committed on the table's orders. */
void slot_table_renew_leases(const struct slot_table *table, msec sent);

/* Sends the signal if its run still lasts, and logs what became of it. */
void slot_table_send_signal(const struct slot_table *table, const struct pending_signal *pending);

/* Finds the ports that have no worker but are in use by another process. */
void slot_table_find_blocked_ports(struct slot_table *table);

bool slot_table_has_workers(const struct slot_table *table);
/* The most urgent change since the last call. */
enum slot_change slot_table_take_change(struct slot_table *table);
/*
 * Adds the workers, the fetch results, the blocked ports and the data folders. A trouble becomes
 * the warning, if none is set.
 */
void slot_table_describe(const struct slot_table *table, struct report *report);
