/* All the slots of a supervisor: it makes the processes match the orders, and says what runs. */
#pragma once

#include "slot.h"

#include "topofs/zk/zk.h"

struct roster;

/* Adopts the keepers of an earlier supervisor. Borrows the site. Freeing it leaves them running. */
struct roster *roster_new(const struct site *site);
void roster_free(struct roster *roster);

void roster_follow(struct roster *roster, const struct orders *orders);
/* Stops every worker, but keeps their logs. */
void roster_dismiss_all(struct roster *roster);

/* Does what is due, and returns when more will be. Without `zk`, no new worker can start. */
msec roster_advance(struct roster *roster, struct zk *zk);

/* Waits for the deadline, a keeper, or one of two other descriptors, and hears the keepers. */
void roster_wait(struct roster *roster, int first_fd, int second_fd, msec deadline);

/* Finds which free ports something else holds. */
void roster_probe(struct roster *roster);

bool roster_has_workers(const struct roster *roster);
/* What has changed since the last call. */
enum news roster_take_news(struct roster *roster);
/* Adds the workers and the blocked ports, and a worker's trouble if it has no warning yet. */
void roster_describe(const struct roster *roster, struct report *report);
