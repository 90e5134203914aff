#include "endpoints.h"

#include "liveness.h"

static bool status_takes_traffic(const struct topology_entry *entry,
                                 const struct placement *placement)
{
    const struct topology *topology = entry->record;
    /* Without a signal, a worker serves on through the wait of a rebalance. */
    if (topology->status == STATUS_REBALANCING)
        return topology->resume_status == STATUS_ACTIVE &&
               !entry_placement_spec(entry, placement)->pause_signal;
    /* A damaged record reads as inactive, but its workers are not paused. */
    return topology->status == STATUS_ACTIVE ||
           (topology->damage && topology->status == STATUS_INACTIVE);
}

bool endpoints_list(const struct state *state, const struct topology_entry *entry,
                    const struct placement *placement)
{
    struct liveness liveness = liveness_of(state, entry, placement);
    return liveness.state == WORKER_RUNNING && !liveness.report->unlisted &&
           !placement->leaving_seq && status_takes_traffic(entry, placement);
}

bool endpoints_may_list(const struct state *state, const struct topology_entry *entry,
                        const struct placement *placement)
{
    struct liveness liveness = liveness_of(state, entry, placement);
    return !liveness.supervisor->report && liveness.state != WORKER_LOST &&
           !placement->leaving_seq && status_takes_traffic(entry, placement);
}
