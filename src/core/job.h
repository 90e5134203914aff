/* The cells of a job's transition table that differ from a service's. */
#pragma once

#include "step.h"

/* Ends a submit, once the topology has its first version. */
bool job_submit(struct step *step);
/* Ends an apply or a rollback, once the topology has the new version. */
bool job_take_version(struct step *step);

bool job_run(struct step *step);
bool job_activate(struct step *step);
bool job_deactivate(struct step *step);
/* Ends a scale, once the topology has the new count. */
bool job_take_count(struct step *step);
/* Fails the run that is going, and leaves the count alone. */
bool job_cancel(struct step *step);
/* For the verbs that only a service has. */
bool job_refuse(struct step *step);

/* A stage of the monitor: begins or skips the run that is due. */
bool job_follow_schedule(struct step *step);
