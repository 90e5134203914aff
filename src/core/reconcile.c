/* Picks the supervisor or topology that the leader reconciles next. */
#include "supervisors.h"

bool core_has_work(const struct state *state)
{
    return !worklist_is_empty(&state->dirty_supervisors) ||
           !worklist_is_empty(&state->dirty_topologies) ||
           (state->free_slots > 0 && !worklist_is_empty(&state->waiting_for_slots)) ||
           !worklist_is_empty(&state->tick_topologies);
}

static struct change *next_supervisor(struct state *state, struct moment now)
{
    g_autofree char *id = worklist_take(&state->dirty_supervisors);
    const struct supervisor_entry *supervisor = state_supervisor(state, id);
    struct step step = step_begin(state, NULL, now);
    return step_end(&step, supervisor && supervisors_reconcile(&step, supervisor));
}

static bool lacks_slots(const struct topology_entry *entry)
{
    if (!entry || !entry->record)
        return false;
    bool may_surge =
        entry->record->rollout == ROLLOUT_RUNNING && entry_current_spec(entry)->max_surge > 0;
    return may_surge || (int)entry->assignment->placements->len <
                            parallelism_workers(&entry->record->parallelism);
}

struct change *core_next(struct state *state, struct moment now)
{
    if (!worklist_is_empty(&state->dirty_supervisors))
        return next_supervisor(state, now);

    g_autofree char *id = worklist_take(&state->dirty_topologies);
    if (!id && state->free_slots > 0)
        id = worklist_take(&state->waiting_for_slots);
    if (!id)
        id = worklist_take(&state->tick_topologies);
    if (!id)
        return NULL;
    /* If the free slots are all on hosts that do not fit, the monitor tick tries it again. */
    if (state->free_slots == 0 && lacks_slots(state_topology(state, id)))
        worklist_add(&state->waiting_for_slots, id);
    return core_fire(state, id, ON_MONITOR, now);
}
