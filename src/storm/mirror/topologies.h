/* Adds, updates and removes the mirror's topologies. */
#pragma once

#include "mirror.h"

/* Applies a topology's nodes, storms/ID and assignments/ID. If `base` is absent, it is removed. */
void storm_topology_put(struct storm_mirror *mirror, const char *id, const struct zk_node *base,
                        const struct zk_node *assignment);
/* Frees `topology`. */
void storm_topology_remove(struct storm_mirror *mirror, struct storm_topology *topology);
/* Removes all others. Call it before adding any, since a new one may have the same name. */
void storm_topologies_keep_only(struct storm_mirror *mirror, const GPtrArray *ids);
/* Whether another topology has the same name in Storm. Only a damaged cluster has two. */
bool storm_topology_has_namesake(const struct storm_mirror *mirror,
                                 const struct storm_topology *topology);

/* Whether Nimbus can tell us more: its components, or why it has placed too few workers. */
bool storm_topology_needs_lookup(const struct storm_topology *topology);
/* Takes the names of its components, and its scheduler's status. */
void storm_topology_put_info(struct storm_mirror *mirror, struct storm_topology *topology,
                             const struct storm_topology_info *info);
/* Takes the kinds from an encoded StormTopology, which is NULL if Nimbus will not give it. */
void storm_topology_put_kinds(struct storm_mirror *mirror, struct storm_topology *topology,
                              GBytes *storm_topology);

/* The parts of storm_topology_put, for what is decoded already. `base` may be NULL. */
struct storm_topology *storm_topology_new(struct storm_mirror *mirror, const char *id,
                                          const struct storm_base *base);
/* As storm_workers_place, and it makes the event. */
bool storm_topology_place(struct storm_mirror *mirror, struct storm_topology *topology,
                          GPtrArray *placements, msec written);
