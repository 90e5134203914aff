/* The cluster's root node in ZooKeeper: creating it, checking it, and restoring its folders. */
#pragma once

#include "session.h"

/*
 * Checks that the root belongs to a topofs cluster, and that it is closed to others if we have a
 * secret. A mount that may lead creates the root and any folder that is missing. While
 * `is_starting`, it warns of a cluster without a secret.
 *
 * A new root gets `format`. After a wipe that should be the format which the mount has last seen,
 * since supervisors that read no newer one may be waiting.
 *
 * Returns the cluster's id, which the caller frees, or NULL after detaching.
 */
char *cluster_root_prepare(struct session *session, bool is_starting, int format);

/* Creates again the folders that someone has deleted. */
bool cluster_root_restore_folders(struct session *session);
