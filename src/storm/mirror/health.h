/* Works out a topology's health from its workers' heartbeats, which come a minute apart. */
#pragma once

#include "mirror.h"

/* Brings the workers' states, and the topology's health and reason, up to date. */
void storm_health_update(struct storm_mirror *mirror, struct storm_topology *topology);
int64_t storm_health_count_running(const struct storm_topology *topology);
/*
 * Whether Nimbus has just taken away a worker that never reported. On a full cluster it has no
 * other slot, and gives the worker the same one again a tick later.
 */
bool storm_health_is_between_slots(const struct storm_mirror *mirror,
                                   const struct storm_topology *topology);
