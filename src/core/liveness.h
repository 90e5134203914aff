/* What the reports say about one placement or replacement. */
#pragma once

#include "entries.h"

enum {
    FAILURES_TO_HALT_ROLLOUT = 2,
    FAILURES_TO_MOVE = 3,
};

struct liveness {
    const struct supervisor_entry *supervisor; /* never NULL */
    const struct worker_report *report;        /* NULL unless this very generation is reported */
    enum worker_state state;
    bool stable; /* it is running, and has been for stable-after */
};

struct liveness liveness_of(const struct state *state, const struct topology_entry *entry,
                            const struct placement *placement);

/* Brings the entry's observations up to date with its assignment and the reports. */
void liveness_observe(const struct state *state, struct topology_entry *entry, msec now);

/* Whether the worker has missed launch-timeout. */
bool liveness_is_overdue(const struct state *state, const struct topology_entry *entry,
                         const struct placement *placement, msec now);
/* Whether the worker ran, and has since been missing from the reports for heartbeat-timeout. */
bool liveness_is_dead(const struct state *state, const struct topology_entry *entry,
                      const struct placement *placement, msec now);
/* Whether another placement has its slot, or its port went away before the worker started. */
bool liveness_slot_is_unusable(const struct liveness *liveness, const struct placement *placement);
/* Why a worker that is not running missed its last check, or NULL. It points into the report. */
const char *liveness_check_miss(const struct topology_entry *entry, const struct liveness *liveness,
                                const struct placement *placement);
/* Whether the worker has failed or missed launch-timeout, and has not recovered yet. */
bool liveness_is_failing(const struct state *state, const struct topology_entry *entry,
                         const struct placement *placement);
/* Whether it is surely not running. One whose supervisor is away or holding may still be up. */
bool liveness_is_known_down(const struct liveness *liveness);
