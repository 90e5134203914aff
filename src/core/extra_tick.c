#include "extra_tick.h"

#include "data.h"
#include "leases.h"

#include "topofs/base/each.h"

static void request(struct state *state, msec due, msec now)
{
    if (due > now)
        state->tick_at = MIN(state->tick_at, due);
}

void extra_tick_for_supervisor(struct state *state, const struct supervisor_entry *supervisor,
                               msec now)
{
    msec silent_at =
        MAX(supervisor->heard, state->trusted_since) + state->policy.heartbeat_timeout + 1;
    if (supervisor->leases > 0 && !supervisor->silent)
        request(state, MAX(silent_at, now + 1), now);
}

void extra_tick_for_topology(struct state *state, const struct topology_entry *entry, msec now)
{
    EACH (const struct stopping_worker, stopping, entry->assignment->stopping)
        request(state, leases_safe_at(state, stopping), now);
    if (entry->record && entry_current_spec(entry)->data)
        request(state, data_first_binding_at(state), now);
}

/* The wall clock may be set meanwhile, so each tick works this out again. */
void extra_tick_for_schedule(struct state *state, const struct topology_entry *entry,
                             struct moment now)
{
    if (entry->next_due != NEVER && entry->next_due != UNKNOWN)
        request(state, now.steady + (entry->next_due - now.wall), now.steady);
}
