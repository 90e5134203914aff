/* Follows a cluster by polling Nimbus alone. follower.h describes the functions. */
#pragma once

#include "mirror/mirror.h"
#include "nimbus/session.h"

struct nimbus_follower {
    struct storm_mirror *mirror;
    struct nimbus_session session;
    struct worklist unpolled; /* ids of the topologies that this poll has yet to ask about */
    msec next_poll;
};

/* A wait for Nimbus ends once `cancel` has a message. */
void nimbus_follower_init(struct nimbus_follower *follower, const struct storm_access *access,
                          struct mailbox *cancel, struct storm_mirror *mirror);
void nimbus_follower_clear(struct nimbus_follower *follower);

bool nimbus_follower_load(struct nimbus_follower *follower, GError **error);
bool nimbus_follower_step(struct nimbus_follower *follower, GError **error);
bool nimbus_follower_catch_up(struct nimbus_follower *follower, const char *id, GError **error);
msec nimbus_follower_due(const struct nimbus_follower *follower);
