/* A surge starts a worker's replacement in a spare slot, and stops the old one once that runs. */
#pragma once

#include "step.h"

enum surge_cause {
    SURGE_ROLLOUT,
    SURGE_DRAIN,
    SURGE_RESTART, /* of a single worker */
    SURGE_MOVE,
};

/*
 * The worker must have no replacement, and the step must not have changed the assignment. Returns
 * false if there is no spare slot, or if a rollout keeps its spread by waiting for another.
 */
bool surge_begin(struct step *step, const struct placement *old, const struct worker_needs *needs,
                 enum surge_cause cause);
/* Switches to one replacement, or gives one up. Returns false if all have to wait. */
bool surge_advance(struct step *step);

/* Each gives up those replacements, and returns whether there were any. The old workers run on. */
bool surge_give_up(struct step *step, int worker, const char *cause);
bool surge_cancel_rollout(struct step *step);
bool surge_cancel_all(struct step *step);
