/* A rollout replaces the workers a few at a time, for a new version or for `restart`. */
#pragma once

#include "step.h"

/* Starts a rollout for the step's event. rollout_advance replaces the workers later. */
void rollout_begin(struct step *step);
/* Marks every worker for a rolling restart, or none. */
void rollout_set_restart_due(struct step *step, bool is_due);
/*
 * Starts the rollout of `target` as a new version, which it returns. The target is in the entry's
 * record, and its topology file can be read. With `keeps_workers`, those that still run it run on.
 */
const struct version *rollout_restore(struct step *step, const struct version *target,
                                      bool keeps_workers);
/* Fails the rollout, replaces one worker, or finishes it. Returns false if it has to wait. */
bool rollout_advance(struct step *step);
/* Does nothing unless a rollout is running. */
void rollout_fail(struct step *step, const char *reason);
/*
 * The same, for a step that begins another rollout. If that one `keeps_workers`, it takes over the
 * restarts that are still due, which would otherwise be lost.
 */
void rollout_supersede(struct step *step, const char *reason, bool keeps_workers);

/*
 * Applies the counts in which the new topology file differs from the last one applied. The other
 * counts stay as an operator's scale or rebalance left them. Returns whether any differed.
 */
bool rollout_apply_file_counts(struct step *step, const struct spec *spec);
