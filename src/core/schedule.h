/* Placement: which slot and which executors each worker gets. */
#pragma once

#include "plan.h"

/*
 * Gives the topology as many of its workers as there are slots for, and gives each executor one
 * worker. It restarts only the workers that the plan names, and those that an even split of the
 * executors changes. Returns whether any placement changed.
 */
bool schedule_workers(struct step *step, const struct plan *plan);
/* Removes every worker whose action is not PLACE_KEEP, and places none. Returns the same. */
bool schedule_remove_workers(struct step *step, const struct plan *plan);

/* Makes a placement, with no executors, for the `assign` event that follows. The caller adds it. */
struct placement *schedule_new_placement(const struct step *step, const struct worker_needs *needs,
                                         const struct chosen_slot *slot);
/* Lists a placement as stopping in `next`, if it may have a process. The caller removes it. */
void schedule_stop(const struct step *step, struct assignment *next,
                   const struct placement *placement);
/*
 * Takes ownership of `next`. If any placement or replacement differs, makes it the step's
 * assignment, with an `assign` event, and returns true.
 */
bool schedule_replace_assignment(struct step *step, struct assignment *next, const char *cause);

/* Adds the `assign` event for a change of the placements, and gives the assignment its seq. */
struct event *schedule_add_event(struct step *step, const char *cause);
