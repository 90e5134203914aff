/* The decisions that change a supervisor's record. */
#pragma once

#include "step.h"

/* Runs the step's command, whose verb is a supervisor's. Returns false if it is refused. */
bool supervisors_command(struct step *step);
/* Takes one step to bring the record in line with the reports. Returns false if none is needed. */
bool supervisors_reconcile(struct step *step, const struct supervisor_entry *supervisor);
