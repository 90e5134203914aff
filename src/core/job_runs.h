/* Begins and ends a job's runs. */
#pragma once

#include "step.h"

/*
 * Begins a run of the current version, and places the workers that fit. None may be going. `due` is
 * UNKNOWN unless the schedule asks for it. Returns its number.
 */
int64_t job_runs_begin(struct step *step, msec due);
void job_runs_skip(struct step *step, msec due, const char *reason);

/* Each is a stage of the monitor, and returns whether it has changed anything. */
bool job_runs_end_if_over(struct step *step);
/* The run that an `apply` asked for while another was going, or the job was scaled to 0. */
bool job_runs_begin_waiting(struct step *step);
