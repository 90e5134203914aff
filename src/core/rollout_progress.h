/* How far a rollout is, by the placements and the reports. It changes nothing. */
#pragma once

#include "entries.h"

/* Whether a running rollout has yet to give the worker the current version. */
bool rollout_is_outdated(const struct topology *topology, const struct placement *placement);
/* The same, or it has yet to restart the worker. */
bool rollout_is_due(const struct topology *topology, const struct placement *placement);
/* Whether a worker cannot tell the version with that number from the current one. */
bool rollout_is_same_as_current(const struct topology *topology, int number);
/* Whether an outdated worker can take the current version's number, and run on. */
bool rollout_keeps_process(const struct state *state, const struct topology_entry *entry,
                           const struct topology *topology, const struct placement *placement);

/* Whether only the canaries may have the current version for now. */
bool rollout_is_on_trial(const struct topology *topology);
/* How many more workers may get the current version now. */
int rollout_upgrades_left(const struct topology_entry *entry, const struct topology *topology,
                          const struct assignment *assignment);
/* Whether a running rollout may now replace one more worker with the current version. */
bool rollout_may_upgrade(const struct topology_entry *entry);

/* Whether a running rollout is held up because a worker that it must replace fits nowhere. */
bool rollout_lacks_room(const struct state *state, const struct topology_entry *entry);
/* For `reason`: what a rollout or a surge waits for, which the caller frees, or NULL. */
char *rollout_explain_wait(const struct state *state, const struct topology_entry *entry);
