/* The first part of a rollout, in which only its canaries get the new version. */
#pragma once

#include "step.h"

/* For a step that has just added `spec` as a new version, and has begun its rollout. */
void canary_begin(struct step *step, const struct spec *spec);
/* Once the canaries are stable, lets the rest follow, or pauses. Returns whether it did. */
bool canary_finish_trial(struct step *step);
/* The verb promote. */
bool canary_promote(struct step *step);
