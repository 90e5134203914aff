/*
 * Fetches the records of this host's topologies from ZooKeeper, and keeps their folders on the disk
 * up to date.
 */
#pragma once

#include "slot.h"
#include "version_table.h"

#include "topofs/zk/zk.h"

struct topology_cache;

/* Borrows both. The workers of a fetched version get their files from `versions`. */
struct topology_cache *topology_cache_new(const struct state_dir *state_dir,
                                          struct version_table *versions);
void topology_cache_free(struct topology_cache *cache);

/* Call it for any new orders: the leader writes them again when a list in `uses` has changed. */
void topology_cache_expire_endpoints(struct topology_cache *cache);
/* Call it now and then, to free the versions of which no more workers are being started. */
void topology_cache_expire_versions(struct topology_cache *cache);
/* Call it after an outage, since ZooKeeper may have been restored. */
void topology_cache_doubt_assignments(struct topology_cache *cache);

/*
 * Updates the files of the running workers, and starts some of the workers that should start, with
 * one round trip to ZooKeeper, and more for `uses`. A slot whose files cannot be fetched or
 * written tries again later.
 */
void topology_cache_update_slots(struct topology_cache *cache, struct zk *zk,
                                 const GPtrArray *slots);

/* Removes the folder of each topology that has no order and no worker here. `zk` may be NULL. */
void topology_cache_remove_unused(struct topology_cache *cache, struct zk *zk,
                                  const GPtrArray *slots);
