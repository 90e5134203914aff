/* Placement: which slot and which executors each worker gets. */
#pragma once

#include "step.h"

#include "topofs/base/limits.h"

/* What is to happen to a worker that has a placement. */
enum placement_action {
    PLACE_KEEP,    /* it keeps its slot, and restarts only if its executors change */
    PLACE_RESTART, /* it restarts in its slot */
    PLACE_UPGRADE, /* it restarts in its slot, on the current version */
    /* It moves to the best free slot. If there is none, the other workers take its executors. */
    PLACE_MOVE,
    /* The same, but it has failed on its supervisor, so it returns there only as a last resort. */
    PLACE_MOVE_FAILING,
    /* The same again, and the new placement is marked as overdue until the worker runs. */
    PLACE_MOVE_OVERDUE,
};

struct plan {
    const char *cause; /* for the `assign` event */
    /* Place as if no worker had a slot. A worker that ends up as it was is not restarted. */
    bool from_scratch;
    enum placement_action actions[LIMIT_WORKERS]; /* by worker */
};

/*
 * Gives the topology as many of its workers as there are slots for, and gives each executor one
 * worker. It restarts only the workers that the plan names, and those that an even split of the
 * executors changes. Returns whether any placement changed.
 */
bool schedule_workers(struct step *step, const struct plan *plan);
/* Removes every worker whose action is not PLACE_KEEP, and places none. Returns the same. */
bool schedule_remove_workers(struct step *step, const struct plan *plan);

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
