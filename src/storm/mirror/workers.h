/* Follows a topology's workers: where they are placed, and what their heartbeats say. */
#pragma once

#include "mirror.h"

/*
 * Replaces the topology's workers, and returns whether they changed. A worker whose slot and
 * executors stay the same keeps its state. This takes ownership of `placements`.
 */
bool storm_workers_place(struct storm_mirror *mirror, struct storm_topology *topology,
                         GPtrArray *placements, msec written);

/* The caller frees the path. */
char *storm_worker_heartbeat_path(const struct storm_worker *worker);
void storm_worker_put_heartbeat(struct storm_mirror *mirror, struct storm_worker *worker,
                                const struct zk_node *node);
/* The same, for one that is decoded. `written` is on ZooKeeper's clock. */
void storm_worker_take_heartbeat(struct storm_mirror *mirror, struct storm_worker *worker,
                                 const struct storm_heartbeat *heartbeat, msec written);
