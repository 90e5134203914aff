/* Tasks into executors into workers into slots. */
#pragma once

#include "step.h"

#include "topofs/base/limits.h"

enum fate {
    FATE_STAY,
    FATE_RESTART, /* in its slot */
    FATE_UPGRADE, /* in its slot, on the current version */
    FATE_MOVE,    /* to the best free slot; if there is none, the others take its executors */
    FATE_FLEE,    /* the same, but away from its supervisor, which is under suspicion */
    FATE_OVERDUE, /* the same, and marked as late until it runs */
};

struct plan {
    const char *cause;
    bool from_scratch; /* as if nothing were placed, but what comes out the same is not restarted */
    enum fate fates[LIMIT_WORKERS];
};

/*
 * Gives the topology as many of its workers as there are slots for, and each executor one worker.
 * It disturbs only what the plan and an even deal demand. False if that is nothing.
 */
bool schedule_workers(struct step *step, const struct plan *plan);
/* Takes away every worker whose fate is not to stay, and places none. */
bool schedule_remove_workers(struct step *step, const struct plan *plan);

/* Adds the `assign` event for a change of the placements, and stamps the assignment with it. */
struct event *schedule_add_event(struct step *step, const char *cause);
