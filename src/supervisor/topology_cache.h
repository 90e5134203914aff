/* The topologies that this host has a share in: their folders, and their records from ZooKeeper. */
#pragma once

#include "slot.h"

#include "topofs/zk/zk.h"

struct topology_cache;

/* Borrows the site. */
struct topology_cache *topology_cache_new(const struct state_dir *state_dir);
void topology_cache_free(struct topology_cache *cache);

/*
 * Brings the files of the running workers up to date, and starts some of the workers that are due,
 * with one round trip to ZooKeeper.
 */
void topology_cache_update_slots(struct topology_cache *cache, struct zk *zk,
                                 const GPtrArray *slots);

/* Removes the folder of each topology that has neither an order nor an occupant in any slot. */
void topology_cache_remove_unused(struct topology_cache *cache, const GPtrArray *slots);
