/* The topologies that this host has a share in: their folders, and their records from ZooKeeper. */
#pragma once

#include "slot.h"

#include "topofs/zk/zk.h"

struct depot;

/* Borrows the site. */
struct depot *depot_new(const struct site *site);
void depot_free(struct depot *depot);

/*
 * Brings the files of the running workers up to date, and starts some of the workers that are due,
 * with one round trip to ZooKeeper. Returns when to try again the files that it could not write.
 */
msec depot_supply(struct depot *depot, struct zk *zk, const GPtrArray *slots);

/* Removes the folder of each topology that has neither an order nor an occupant in any slot. */
void depot_sweep(struct depot *depot, const GPtrArray *slots);
