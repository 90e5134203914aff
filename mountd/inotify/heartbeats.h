/* Plain heartbeats. A large cluster has 17,000 a second, so each must cost next to nothing. */
#pragma once

#include "../mount.h"

struct beats *beats_new(struct mount *mount);
void beats_free(struct beats *beats);

/* Sets the record's `heard`, and signals the `heartbeat` of the topologies that run there. */
void beats_take(struct beats *beats, struct model_supervisor *supervisor, msec heard);
/* Before the record is freed. */
void beats_forget(struct beats *beats, const struct model_supervisor *supervisor);
