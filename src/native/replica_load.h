/* Loading the whole cluster into a replica, while a leader may be writing to it. */
#pragma once

#include "replica.h"

/*
 * Replaces the replica's state with that of one commit. The replica's update gets the events that
 * the mount has not yet shown, as far as the audit and the journal have them. A failure detaches,
 * and leaves the replica as it was.
 */
bool replica_load(struct replica *replica, struct session *session, const char *cluster);
