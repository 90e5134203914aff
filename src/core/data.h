/*
 * The life of a data folder. The leader first plans it in a supervisor's record. The supervisor
 * then makes it, and only once the record has it as bound does the worker start. So no folder in
 * which a worker has run is ever made again.
 */
#pragma once

#include "step.h"

/* Until then, a host that has yet to report may turn out to have a new worker's data. */
msec data_first_binding_at(const struct state *state);

/* A stage of the monitor: plans a folder for one worker that has a host, and no folder. */
bool data_plan_folder(struct step *step);
/* Brings a supervisor's record in line with the folders that it reports. */
bool data_follow_report(struct step *step, const struct supervisor_entry *supervisor);
/* The verb discard. */
bool data_discard(struct step *step, const struct supervisor_entry *supervisor);

/* Whether the worker is bound to its host, and the host's report lacks that folder. */
bool data_is_missing(const struct state *state, const struct topology_entry *entry,
                     const struct placement *placement);
/* The word for a folder of the supervisor's record, in its file `data`. */
const char *data_describe(const struct state *state, const struct supervisor_entry *supervisor,
                          const struct data_folder *folder);
