/* Starts and answers submits and applies. Only the back end's thread uses these functions. */
#pragma once

#include "../calls.h"
#include "../follower.h"

struct storm_deployments {
    struct storm_follower *follower;
    struct storm_calls calls;
    GQueue ended; /* they await their answer */
};

bool storm_deployments_check_home(const char *storm_home, GError **error);

void storm_deployments_init(struct storm_deployments *deployments,
                            const struct storm_access *access, struct storm_follower *follower);
/* An apply that has killed a topology is left for the next mount. */
void storm_deployments_clear(struct storm_deployments *deployments);

/* Goes on with each apply that an earlier mount has left unfinished. */
void storm_deployments_recover(struct storm_deployments *deployments);
/* It takes ownership of the command. */
void storm_deployments_start(struct storm_deployments *deployments, uint64_t call_id,
                             struct command *command);
void storm_deployments_cancel(struct storm_deployments *deployments, uint64_t call_id);

/* Reads what those that have ended have changed. It fails as storm_follower_catch_up does. */
bool storm_deployments_catch_up(struct storm_deployments *deployments, GError **error);
void storm_deployments_answer(struct storm_deployments *deployments);
