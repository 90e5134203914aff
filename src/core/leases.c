#include "leases.h"

#include "topofs/base/each.h"

msec leases_safe_at(const struct state *state, const struct stopping_worker *stopping)
{
    struct fence fence = state_supervisor(state, stopping->supervisor)->fence;
    bool is_fenced = stopping->lease > 0 && fence.seq >= stopping->stop_seq;
    return is_fenced ? fence.since + lease_safe_wait(stopping->lease) : NEVER;
}

void leases_request_fences(struct state *state, const struct topology_entry *entry)
{
    EACH (const struct stopping_worker, stopping, entry->assignment->stopping) {
        if (stopping->lease > 0 && leases_safe_at(state, stopping) == NEVER &&
            supervisor_is_lost(state_supervisor(state, stopping->supervisor)))
            worklist_add(&state->unfenced, stopping->supervisor);
    }
}

const struct stopping_worker *leases_awaited(const struct state *state,
                                             const struct assignment *assignment)
{
    const struct stopping_worker *found = NULL;
    EACH (const struct stopping_worker, stopping, assignment->stopping) {
        if (stopping->lease > 0 &&
            (!found || supervisor_is_lost(state_supervisor(state, stopping->supervisor))))
            found = stopping;
    }
    return found;
}

/* A new leader's first commits take those workers out of the orders. One timeout allows for that.
 */
bool leases_are_unknown(const struct state *state, const struct topology_entry *entry, msec now)
{
    msec timeout = state->policy.heartbeat_timeout;
    return entry->assignment->is_placeholder && entry_current_spec(entry)->exclusive &&
           !state_has_waited(state, state->loaded, timeout + lease_safe_wait(timeout), now);
}
