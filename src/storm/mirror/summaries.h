/* Feeds the mirror from what Nimbus tells, for a mount that cannot read Storm's ZooKeeper. */
#pragma once

#include "mirror.h"

/* Sets which topologies and supervisors there are. It takes parts of `cluster`. */
void storm_summaries_put_cluster(struct storm_mirror *mirror,
                                 struct storm_cluster_summary *cluster);
/* `slots` are the workers of the topology's page. It takes parts of `info`. */
void storm_summaries_put_topology(struct storm_mirror *mirror, struct storm_topology *topology,
                                  struct storm_topology_info *info, const GPtrArray *slots);
/* Notes that Nimbus will not describe the topology to us. */
void storm_summaries_put_denial(struct storm_mirror *mirror, struct storm_topology *topology,
                                const char *message);
