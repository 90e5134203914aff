/* Works out a topology's health from its workers' heartbeats, which come a minute apart. */
#pragma once

#include "mirror.h"

/* Brings the workers' states, and the topology's health and reason, up to date. */
void storm_health_update(struct storm_mirror *mirror, struct storm_topology *topology);
int64_t storm_health_count_running(const struct storm_topology *topology);
