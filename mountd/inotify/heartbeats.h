/*
 * Handles the heartbeats that report nothing new. A large cluster has 17,000 a second, so each must
 * be very cheap.
 */
#pragma once

#include "../mount.h"

struct heartbeats *heartbeats_new(struct mount *mount);
void heartbeats_free(struct heartbeats *heartbeats);

/* Sets the record's `heard`, and notifies the `heartbeat` file of each topology that runs there. */
void heartbeats_add(struct heartbeats *heartbeats, struct model_supervisor *supervisor, msec heard);
/* Call this before the supervisor's record is freed. */
void heartbeats_forget(struct heartbeats *heartbeats, const struct model_supervisor *supervisor);
