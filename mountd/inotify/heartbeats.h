/* Plain heartbeats. A large cluster has 17,000 a second, so each must cost next to nothing. */
#pragma once

#include "../mount.h"

struct heartbeats *heartbeats_new(struct mount *mount);
void heartbeats_free(struct heartbeats *heartbeats);

/* Sets the record's `heard`, and signals the `heartbeat` of the topologies that run there. */
void heartbeats_add(struct heartbeats *heartbeats, struct model_supervisor *supervisor, msec heard);
/* Before the record is freed. */
void heartbeats_forget(struct heartbeats *heartbeats, const struct model_supervisor *supervisor);
