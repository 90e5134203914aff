/* Nimbus's transitions. The table in transitions.c says in which status each one runs. */
#pragma once

#include "step.h"

#include "topofs/base/text.h"

bool lifecycle_submit(struct step *step);
bool lifecycle_activate(struct step *step);
bool lifecycle_deactivate(struct step *step);
/* Accepts a command that asks for the status that the topology already has. */
bool lifecycle_keep_status(struct step *step);
bool lifecycle_scale(struct step *step);

/* A kill and a rebalance each begin a wait. A second kill can only shorten it. */
bool lifecycle_begin_kill(struct step *step);
bool lifecycle_shorten_kill(struct step *step);
bool lifecycle_begin_rebalance(struct step *step);
/* These end those waits. They return false while the wait is not over. */
bool lifecycle_remove(struct step *step);
bool lifecycle_do_rebalance(struct step *step);
/* Asks again for the delayed events of the topology's waits, which a new leader has not got. */
bool lifecycle_arm_waits(struct step *step);

/* What is left of a kill's or a rebalance's wait, rounded up for a message. */
struct short_text lifecycle_wait_left(const struct step *step);
