/* Nimbus's monitor event, which reconciles one topology's records with the reports. */
#pragma once

#include "step.h"

/* Each takes at most one step, and returns false if the topology needs none. */
bool monitor_and_reassign(struct step *step);
/* For a topology that is killed, rebalancing or damaged: it places no worker. */
bool monitor_only(struct step *step);
/* The same two for a job. */
bool monitor_job(struct step *step);
bool monitor_killed_job(struct step *step);
