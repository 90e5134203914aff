/*
 * Reads a topology's state afresh, just before a change. It asks ZooKeeper if the mount can, since
 * a Nimbus that does not lead calls a live topology unknown.
 */
#pragma once

#include "session.h"

/*
 * Fails with FAULT_NOT_FOUND if the topology is gone. `*version` changes whenever the status does.
 * `name` is for messages.
 */
struct storm_base *storm_current_base(struct nimbus_session *session, const char *id,
                                      const char *name, int *version, GError **error);
/* Sets `*id`, which the caller frees, to that of the topology with this escaped name, or NULL. */
bool storm_current_id(struct nimbus_session *session, const char *name, char **id, GError **error);
