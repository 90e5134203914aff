/* A rollout replaces the workers a few at a time, for a new version or for `restart`. */
#pragma once

#include "step.h"

/* Starts a rollout for the step's command. rollout_advance replaces the workers later. */
void rollout_begin(struct step *step);
/* Fails the rollout, replaces one worker, or finishes it. Returns false if it has to wait. */
bool rollout_advance(struct step *step);
/* Does nothing unless a rollout is running. */
void rollout_fail(struct step *step, const char *reason);
