/* Builds what a mount shows of an entry, which must have a record. The caller owns the result. */
#pragma once

#include "health.h"

struct model_topology *publish_topology(const struct state *state,
                                        const struct topology_entry *entry,
                                        const struct assessment *assessment);
struct model_supervisor *publish_supervisor(const struct state *state,
                                            const struct supervisor_entry *supervisor);
