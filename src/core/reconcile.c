/* Picks the supervisor or topology that the leader reconciles next. */
#include "leases.h"
#include "rollout_progress.h"
#include "supervisors.h"
#include "versions.h"

#include "topofs/base/each.h"

bool core_has_work(const struct state *state)
{
    return !worklist_is_empty(&state->dirty_supervisors) ||
           !worklist_is_empty(&state->dirty_topologies) ||
           (state->free_slots > 0 && !worklist_is_empty(&state->waiting_for_slots)) ||
           !worklist_is_empty(&state->tick_topologies);
}

static bool is_pinned(const struct topology_entry *entry)
{
    return entry->record->each || entry_current_spec(entry)->data;
}

/* A worker that only this host can take gets its room before any that could go elsewhere. */
static struct worklist *queue_after_offer(struct state *state, const struct topology_entry *entry,
                                          const struct supervisor_entry *host)
{
    if (is_pinned(entry) || entry->record->rollout == ROLLOUT_RUNNING)
        return &state->dirty_topologies;
    if (!entry_lacks_workers(entry))
        return NULL;
    struct worker_needs needs = needs_of(
        state, entry, 0, versions_pick_for_new_worker(entry, entry->record, entry->assignment));
    return host_fit_check(host, &needs, host_fit_room(host)) == FIT_OK ? &state->waiting_for_slots
                                                                       : &state->waiting_for_room;
}

static void offer_room(struct state *state, struct supervisor_entry *host)
{
    struct room before = host->offered;
    struct room room = host->offered = host_fit_room(host);
    bool has_gained = room.slots > before.slots ||
                      room.resources.memory > before.resources.memory ||
                      room.resources.cpu > before.resources.cpu;
    if (!has_gained || host_fit_status(host) != FIT_OK)
        return;
    for (guint left = worklist_length(&state->waiting_for_room); left > 0; left--) {
        g_autofree char *id = worklist_take(&state->waiting_for_room);
        const struct topology_entry *entry = state_topology(state, id);
        struct worklist *queue =
            entry && entry->record ? queue_after_offer(state, entry, host) : NULL;
        if (queue)
            worklist_add(queue, id);
    }
}

/* Once one topology's worker has left such a host, it may be another's turn. */
static void queue_next_to_leave(struct state *state, const struct supervisor_entry *host)
{
    bool is_overcommitted = host_fit_surplus(host);
    if (!is_overcommitted && !supervisor_is_draining(host))
        return;
    EACH_VALUE (const struct topology_entry, entry, host->involved) {
        if (is_overcommitted || (entry->record && entry->record->each))
            worklist_add(&state->dirty_topologies, entry->id);
    }
}

static struct change *next_supervisor(struct state *state, struct moment now)
{
    g_autofree char *id = worklist_take(&state->dirty_supervisors);
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (!supervisor)
        return NULL;
    struct step step = step_begin(state, NULL, now);
    if (supervisors_reconcile(&step, supervisor))
        return step_end(&step, true);
    offer_room(state, supervisor);
    queue_next_to_leave(state, supervisor);
    return step_end(&step, false);
}

/* For a topology that can take no step now. The monitor tick also tries it again. */
static void queue_for_room(struct state *state, const struct topology_entry *entry)
{
    bool is_rolling = entry->record->rollout == ROLLOUT_RUNNING;
    bool may_surge = is_rolling && entry_current_spec(entry)->max_surge > 0;
    bool lacks_workers = entry_lacks_workers(entry);
    if (state->free_slots == 0 && (lacks_workers || may_surge) && !is_pinned(entry))
        worklist_add(&state->waiting_for_slots, entry->id);
    else if (lacks_workers || (is_rolling && rollout_lacks_room(state, entry)))
        worklist_add(&state->waiting_for_room, entry->id);
}

/* A job with a queue lets the others that wait go first, or it would keep its slots to the end. */
static char *take_dirty_topology(struct state *state)
{
    for (char *id; (id = worklist_take(&state->dirty_topologies)); g_free(id)) {
        const struct topology_entry *entry = state_topology(state, id);
        if (!entry || !entry->record || !entry->record->is_job || !entry_lacks_workers(entry))
            return id;
        worklist_add(&state->tick_topologies, id);
    }
    return NULL;
}

struct change *core_next(struct state *state, struct moment now)
{
    if (!worklist_is_empty(&state->dirty_supervisors))
        return next_supervisor(state, now);

    g_autofree char *id = take_dirty_topology(state);
    if (!id && state->free_slots > 0)
        id = worklist_take(&state->waiting_for_slots);
    if (!id)
        id = worklist_take(&state->tick_topologies);
    const struct topology_entry *entry = id ? state_topology(state, id) : NULL;
    if (!entry || !entry->record)
        return NULL;
    struct change *change = core_fire(state, id, ON_MONITOR, now);
    if (change)
        return change;
    queue_for_room(state, entry);
    leases_request_fences(state, entry);
    return NULL;
}
