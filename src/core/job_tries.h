/* The tries of a job's workers. Each is one placement, and only the leader makes another. */
#pragma once

#include "plan.h"

/* Each is a stage of the monitor, and returns whether it has changed anything. */

/* Stores the results that the supervisors report, which frees those slots. */
bool job_tries_collect(struct step *step);
/* Fails the tries that can have no result, as on a lost host. */
bool job_tries_fail_broken(struct step *step);
/* Fails the workers that have no try left, or no host for one. */
bool job_tries_give_up(struct step *step);
/* Places as many of the queued workers as fit. */
bool job_tries_place(struct step *step);

/* Stops the tries whose action is not PLACE_KEEP. They fail, with the plan's cause as their exit.
 */
bool job_tries_stop(struct step *step, const struct plan *plan);
/* Stops every try, and fails every worker that has not ended. */
void job_tries_cancel(struct step *step);
