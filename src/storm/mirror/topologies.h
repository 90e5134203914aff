/* Adds, updates and removes the mirror's topologies. */
#pragma once

#include "mirror.h"

/* Applies a topology's nodes, storms/ID and assignments/ID. If `base` is absent, it is removed. */
void storm_topology_put(struct storm_mirror *mirror, const char *id, const struct zk_node *base,
                        const struct zk_node *assignment);
/* Frees `topology`. */
void storm_topology_remove(struct storm_mirror *mirror, struct storm_topology *topology);
/* Whether another topology has the same name in Storm. Only a damaged cluster has two. */
bool storm_topology_has_namesake(const struct storm_mirror *mirror,
                                 const struct storm_topology *topology);

/* Whether it has an executor whose component Nimbus has not named yet. */
bool storm_topology_lacks_components(const struct storm_topology *topology);
/* The topology keeps a reference to `task_ranges`. */
void storm_topology_put_components(struct storm_mirror *mirror, struct storm_topology *topology,
                                   GArray *task_ranges);
