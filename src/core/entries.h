/* Read-only questions about the state's entries. */
#pragma once

#include "topofs/core/state.h"

struct stored_spec {
    int source;
    struct spec *spec;
};

/* The newest version with a number below `limit` whose rollout is done, or NULL. */
const struct version *topology_last_done(const struct topology *topology, int limit);

/* Whether `timeout` has passed since `since`. Time before trusted_since does not count. */
bool state_has_waited(const struct state *state, msec since, msec timeout, msec now);

/*
 * The current version's topology file. If that is damaged, a placeholder that has only cautious
 * values for message_timeout and max_unavailable. Never NULL.
 */
const struct spec *entry_current_spec(const struct topology_entry *entry);
/* The same for the version that a worker runs. */
const struct spec *entry_placement_spec(const struct topology_entry *entry,
                                        const struct placement *placement);
/* How long that worker has to become running. */
msec entry_launch_timeout(const struct state *state, const struct topology_entry *entry,
                          const struct placement *placement);
/* The folder that its supervisor has made for a worker with `data`, or NULL. */
const struct data_folder *entry_bound_folder(const struct state *state,
                                             const struct topology_entry *entry,
                                             const struct placement *placement);
/* Whether the worker must not start yet: for an earlier owner of its work, or for its folder. */
bool entry_defers(const struct state *state, const struct topology_entry *entry,
                  const struct placement *placement);
/* Of a job, only the workers that have yet to end are wanted. */
int entry_wanted_workers(const struct topology_entry *entry);
bool entry_lacks_workers(const struct topology_entry *entry);
/* Whether the current version's file sets a key which only a later release knows. */
bool entry_has_unknown_key(const struct topology_entry *entry);
/* How long a drain lets a paused worker finish its work. */
msec entry_drain_wait(const struct topology_entry *entry, const struct supervisor_entry *draining);

/* Whether the leader has declared it lost. One that has no record is lost once it is silent. */
bool supervisor_is_lost(const struct supervisor_entry *supervisor);
/* Also true once the drain has finished, until `resume`. */
bool supervisor_is_draining(const struct supervisor_entry *supervisor);
/* Whether it follows no orders: see enum hold. */
bool supervisor_is_holding(const struct supervisor_entry *supervisor);
enum supervisor_status supervisor_status_of(const struct supervisor *record, bool lost);

/* The newest format that it reads. It must have a report or a record. */
int supervisor_format(const struct supervisor_entry *supervisor);

/* Whether its report lists the port as a slot that no other program blocks. */
bool supervisor_offers_port(const struct supervisor_entry *supervisor, int port);
/* The worker that has the port, as its own or as a named one; or NULL. */
const struct assigned_slot *supervisor_port_owner(const struct supervisor_entry *supervisor,
                                                  int port);
/* NULL if no worker is placed on that port. */
const struct assigned_slot *supervisor_assigned_slot(const struct supervisor_entry *supervisor,
                                                     int port);
/* The index in `assigned_slots` of the first slot whose port is not below `port`. */
guint supervisor_slot_position(const GArray *assigned_slots, int port);

bool supervisor_avoids_port(const struct supervisor *record, int port);
/* Whether so many of its slots are avoided that the whole host is. */
bool supervisor_is_avoided(const struct supervisor *record);
/* What the supervisor last reported of the placement, or NULL. */
const struct worker_report *supervisor_report_of(const struct supervisor_entry *supervisor,
                                                 const struct topology_entry *entry,
                                                 const struct placement *placement);
