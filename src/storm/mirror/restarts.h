/*
 * Follows the restarts that operators ask for, so that they do not pass for crashes. Storm restarts
 * one worker for each request, so the mount takes a topology's workers in turn by itself.
 */
#pragma once

#include "mirror.h"

/* Notes that Nimbus has accepted a request for this worker. */
void storm_restart_note(struct storm_mirror *mirror, struct storm_worker *worker);
/* The same for a request from anyone, which is the node profilerconfigs/ID/`name`. */
void storm_restart_note_node(struct storm_mirror *mirror, const char *id, const char *name);
/* Queues every worker that has no restart under way. */
void storm_restarts_queue_all(struct storm_mirror *mirror, struct storm_topology *topology);
/* Drops all of its restarts, and makes an event of that. */
void storm_restarts_abandon(struct storm_mirror *mirror, struct storm_topology *topology,
                            const char *why);

/* Returns a worker whose turn has come, or NULL. The caller must ask Nimbus to restart it. */
struct storm_worker *storm_restarts_take_next(struct storm_mirror *mirror);
