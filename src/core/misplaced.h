/* Stages of the monitor that take a worker off a host where it must not stay. */
#pragma once

#include "schedule.h"

/* schedule_workers, or schedule_remove_workers for a topology that may place nobody. */
typedef bool (*place_fn)(struct step *step, const struct plan *plan);

/* A worker with data stays, and is shown as lost. */
bool misplaced_leave_lost(struct step *step, place_fn place);
/* For a host that has less memory or cpu than it had. */
bool misplaced_leave_overcommitted(struct step *step, place_fn place);
/* For a worker whose data has turned up on another host, or that would get it on a drained one. */
bool misplaced_follow_data(struct step *step, place_fn place);
