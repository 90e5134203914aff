/* `workers = each`: gives every host that matches a number, and says which are to have a worker. */
#pragma once

#include "step.h"

/* Brings the members and their count up to date, and places nobody. Returns whether any differed.
 */
bool each_update_members(struct step *step);
/* A stage of the monitor: the same, and it then starts and stops the workers. */
bool each_follow_hosts(struct step *step);
