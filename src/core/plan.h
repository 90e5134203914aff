/* Finds a slot for each worker that a topology is to have. It changes nothing. */
#pragma once

#include "candidate_slots.h"
#include "step.h"

#include "topofs/base/limits.h"

/* What is to happen to a worker that has a placement. */
enum placement_action {
    PLACE_KEEP,    /* it keeps its slot, and restarts only if its executors change */
    PLACE_RESTART, /* it restarts in its slot */
    PLACE_UPGRADE, /* it restarts on the current version, in its slot if that fits */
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
    const struct worker_needs *needs; /* of one worker, in place of what its file says; or NULL */
    enum placement_action actions[LIMIT_WORKERS]; /* by worker */
};

struct planned_worker {
    int worker;
    const struct placement *old; /* this worker's present placement, or NULL */
    enum placement_action action;
    struct worker_needs needs;
    struct chosen_slot slot;
    bool keeps_slot;
};

/* Returns the wanted workers for which there is a slot, as an array of struct planned_worker. */
GArray *plan_workers(const struct step *step, const struct plan *plan);
/* The supervisor that the worker is leaving because it failed there, or NULL. */
const char *plan_failed_on(const struct planned_worker *planned);
