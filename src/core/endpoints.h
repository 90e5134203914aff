/* Which workers should get traffic now. */
#pragma once

#include "entries.h"

/* The placement must be in the entry's assignment. A replacement is never listed. */
bool endpoints_list(const struct state *state, const struct topology_entry *entry,
                    const struct placement *placement);
/* Whether only its supervisor's first report is missing to tell that it is listed. */
bool endpoints_may_list(const struct state *state, const struct topology_entry *entry,
                        const struct placement *placement);
