/* All the slots of a supervisor: it makes the processes match the orders, and says what runs. */
#pragma once

#include "slot.h"

#include "topofs/zk/zk.h"

struct slot_table;

/* Adopts the keepers of an earlier supervisor. Borrows the site. Freeing it leaves them running. */
struct slot_table *slot_table_new(const struct state_dir *state_dir, int keeper_program);
void slot_table_free(struct slot_table *table);

void slot_table_follow(struct slot_table *table, const struct orders *orders);
/* Stops every worker, but keeps their logs. */
void slot_table_dismiss_all(struct slot_table *table);

/* Does what is due, and returns when more will be. Without `zk`, no new worker can start. */
msec slot_table_advance(struct slot_table *table, struct zk *zk);

/* Waits for the deadline, a keeper, or one of two other descriptors, and hears the keepers. */
void slot_table_wait(struct slot_table *table, int first_fd, int second_fd, msec deadline);

/* Finds which free ports something else holds. */
void slot_table_probe(struct slot_table *table);

bool slot_table_has_workers(const struct slot_table *table);
/* What has changed since the last call. */
enum news slot_table_take_news(struct slot_table *table);
/* Adds the workers and the blocked ports, and a worker's trouble if it has no warning yet. */
void slot_table_describe(const struct slot_table *table, struct report *report);
