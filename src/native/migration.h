/*
 * After an upgrade of the format, stores again the records that are still in the older one. Nothing
 * waits for that, so the leader calls this only when it has no other work.
 */
#pragma once

#include "replica.h"

/* `queue` has the ids of the topologies that may have such records. */
void migration_queue_all(struct worklist *queue, const struct state *state);

/* Makes at most one commit. It may detach. If the quota has no room, it empties the queue. */
void migration_commit(struct worklist *queue, struct replica *replica, struct session *session);
