/* When a job's schedule is due. All these times are on the wall clock. */
#pragma once

#include "topofs/core/state.h"

/* The job's next due time: NEVER if it has none, or UNKNOWN if this host lacks its zone. */
msec due_times_next(const struct topology_entry *entry);
/* The last due time up to `now`. The next one must be no later than that. */
msec due_times_newest(const struct topology_entry *entry, msec now);
/* Whether the job's stored time is so far ahead that a clock must have been wrong. */
bool due_times_are_ahead(const struct topology *topology, msec now);
/* The first three after `after`, in the schedule's own zone. The caller frees the text. */
char *due_times_describe(const struct spec *spec, msec after);
