/* Follows the supervisors: those in ZooKeeper, and those that only an assignment still names. */
#pragma once

#include "mirror.h"

/* Applies all of supervisors/ at once. `nodes` has a struct zk_node for each of `ids`. */
void storm_supervisors_put(struct storm_mirror *mirror, const GPtrArray *ids, const GArray *nodes);
/* The same from Nimbus's summaries, whose `info` it takes. */
void storm_supervisors_put_summaries(struct storm_mirror *mirror, const GPtrArray *summaries);
void storm_supervisors_put_blacklist(struct storm_mirror *mirror, const GPtrArray *summaries);

/* Each changes the supervisor that the worker is placed on. */
void storm_supervisor_add_worker(struct storm_mirror *mirror, struct storm_worker *worker);
void storm_supervisor_remove_worker(struct storm_mirror *mirror, struct storm_worker *worker);
