/* Chooses the worker that a rollout replaces next, within max-surge and max-unavailable. */
#pragma once

#include "fetch.h"
#include "step.h"

/* Returns false if the rollout has to wait. */
bool rollout_replace_next(struct step *step, const struct fetch_progress *fetch);
/* Whether the worker is running, and no drain has paused it. */
bool rollout_is_serving(const struct step *step, const struct placement *placement);
