/*
 * Follows each commit: starts the clocks of new waits and placements, drops the entries of what was
 * removed, and publishes what changed.
 */
#include "due_times.h"
#include "extra_tick.h"
#include "health.h"
#include "leases.h"
#include "liveness.h"
#include "publish.h"
#include "uses.h"

#include "topofs/base/each.h"

/* The clock's reading is rounded down, so one more millisecond keeps a wait from ending early. */
static msec due_after(msec now, msec wait)
{
    return wait == 0 ? now : now + wait + 1;
}

/* Starts the clock when `seq` is new. The length may change later, as a second drain can do. */
static void note_deadline(struct deadline *deadline, int64_t seq, msec wait, msec now)
{
    if (deadline->seq != seq)
        *deadline = (struct deadline){ .seq = seq, .began = now };
    msec due = due_after(deadline->began, wait);
    deadline->armed = deadline->armed && deadline->due == due;
    deadline->due = due;
}

/* Requests a delayed event for the deadline, unless that has been done. */
static void arm(struct state *state, const struct topology_entry *entry, struct deadline *deadline,
                enum trigger trigger)
{
    if (deadline->seq == 0 || deadline->armed)
        return;
    deadline->armed = true;
    struct delayed_event *delayed_event = g_new(struct delayed_event, 1);
    *delayed_event = (struct delayed_event){ g_strdup(entry->id), trigger, deadline->due };
    g_ptr_array_add(state->delayed_events, delayed_event);
}

static void update_deadlines(struct state *state, struct topology_entry *entry, msec now)
{
    const struct topology *topology = entry->record;
    int64_t wait_seq = status_pending_event(topology->status) ? topology->wait_seq : 0;
    note_deadline(&entry->pending, wait_seq, topology->wait, now);
    arm(state, entry, &entry->pending,
        topology->status == STATUS_KILLED ? ON_REMOVE : ON_DO_REBALANCE);

    EACH (const struct placement, placement, entry->assignment->placements) {
        if (!placement->leaving_seq)
            continue;
        msec wait = entry_drain_wait(entry, state_supervisor(state, placement->supervisor));
        note_deadline(&entry->drain_pause, placement->leaving_seq, wait, now);
        arm(state, entry, &entry->drain_pause, ON_MONITOR);
        return;
    }
    entry->drain_pause = (struct deadline){ 0 };
}

static bool begins_wait(const struct topology_entry *entry)
{
    const struct topology *topology = entry->record;
    if (status_pending_event(topology->status) && topology->wait_seq != entry->pending.seq)
        return true;
    EACH (const struct placement, placement, entry->assignment->placements) {
        if (placement->leaving_seq && placement->leaving_seq != entry->drain_pause.seq)
            return true;
    }
    return false;
}

bool state_needs_orders_now(const struct state *state)
{
    for (const GList *link = state->changed_topologies.order.head; link; link = link->next) {
        const struct topology_entry *entry = state_topology(state, link->data);
        if (entry && entry->record && begins_wait(entry))
            return true;
    }
    /* A lease's end is timed from the orders that take its worker away. */
    return !worklist_is_empty(&state->unfenced) || state_has_placeholder(state);
}

static void drop_unused_specs(struct state *state, struct topology_entry *entry)
{
    for (guint i = entry->specs->len; i-- > 0;) {
        const struct stored_spec *stored = entry->specs->pdata[i];
        bool used = false;
        EACH (const struct version, version, entry->record->versions)
            used = used || state_spec(entry, version) == stored->spec;
        if (used)
            continue;
        uses_remove_user(state, entry);
        g_ptr_array_remove_index(entry->specs, i);
        uses_add_user(state, entry);
    }
}

static void drop_topology(struct state *state, struct topology_entry *entry, struct update *update)
{
    if (entry->published)
        g_ptr_array_add(update->gone_topologies, topology_name_of(entry->id));
    assignment_free(state_swap_assignment(state, entry->id, NULL));
    g_hash_table_remove(state->due_at_next_tick, entry->id);
    g_hash_table_remove(state->scheduled_jobs, entry->id);
    g_hash_table_remove(state->topologies, entry->id);
}

static void update_next_due(struct state *state, struct topology_entry *entry, struct moment now)
{
    entry->next_due = due_times_next(entry);
    if (entry->next_due == NEVER)
        g_hash_table_remove(state->scheduled_jobs, entry->id);
    else
        g_hash_table_insert(state->scheduled_jobs, entry->id, entry);
    extra_tick_for_schedule(state, entry, now);
}

static void refresh_topology(struct state *state, struct topology_entry *entry,
                             struct moment moment, struct update *update)
{
    msec now = moment.steady;
    update_next_due(state, entry, moment);
    update_deadlines(state, entry, now);
    liveness_observe(state, entry, now);
    drop_unused_specs(state, entry);
    extra_tick_for_topology(state, entry, now);

    struct assessment assessment = health_assess(state, entry);
    bool is_rolling =
        entry->record->rollout == ROLLOUT_RUNNING && entry->record->canary != CANARY_PAUSED;
    bool is_changing = assessment.draining || is_rolling ||
                       entry->assignment->replacements->len > 0 ||
                       leases_awaited(state, entry->assignment);
    entry->only_lacks_room = entry_lacks_workers(entry) && !is_changing &&
                             assessment.running == assessment.placed &&
                             !entry->assignment->is_placeholder;
    bool is_unsettled =
        entry->record->is_job ? assessment.wanted > 0 : assessment.health != HEALTH_HEALTHY;
    if (is_unsettled || is_changing || entry->assignment->is_placeholder)
        g_hash_table_insert(state->due_at_next_tick, entry->id, entry);
    else
        g_hash_table_remove(state->due_at_next_tick, entry->id);

    entry->published = true;
    g_ptr_array_add(update->topologies, publish_topology(state, entry, &assessment));
}

/* A slot that was already avoided keeps its deadline, and a new one gets a full avoid-period. */
static void update_avoid_deadlines(const struct state *state, struct supervisor_entry *supervisor,
                                   msec now)
{
    g_autoptr(GArray) known = supervisor->avoid_until;
    supervisor->avoid_until = g_array_new(false, false, sizeof(struct deadline));
    for (guint i = 0; supervisor->record && i < supervisor->record->avoided->len; i++) {
        int64_t seq = g_array_index(supervisor->record->avoided, struct avoidance, i).seq;
        struct deadline deadline = { .seq = seq,
                                     .due = due_after(now, state->policy.avoid_period) };
        for (guint k = 0; k < known->len; k++) {
            if (g_array_index(known, struct deadline, k).seq == seq)
                deadline = g_array_index(known, struct deadline, k);
        }
        g_array_append_val(supervisor->avoid_until, deadline);
    }
}

static void refresh_supervisor(struct state *state, struct supervisor_entry *supervisor, msec now,
                               struct update *update)
{
    update_avoid_deadlines(state, supervisor, now);
    extra_tick_for_supervisor(state, supervisor, now);
    bool shown = supervisor->record && !supervisor->record->forgotten;
    if (shown)
        g_ptr_array_add(update->supervisors, publish_supervisor(state, supervisor));
    else if (supervisor->published)
        g_ptr_array_add(update->gone_supervisors, g_strdup(supervisor->id));
    supervisor->published = shown;

    if (!supervisor->record && !supervisor->present &&
        g_hash_table_size(supervisor->involved) == 0) {
        g_assert(supervisor->assigned_slots->len == 0 && supervisor->free_slots == 0);
        g_hash_table_remove(state->supervisors, supervisor->id);
    }
}

void state_after_commit(struct state *state, struct moment now, struct update *update)
{
    for (char *id; (id = worklist_take(&state->changed_topologies)); g_free(id)) {
        struct topology_entry *entry = state_topology(state, id);
        if (entry && entry->record)
            refresh_topology(state, entry, now, update);
        else if (entry)
            drop_topology(state, entry, update);
    }
    for (char *id; (id = worklist_take(&state->changed_supervisors)); g_free(id)) {
        struct supervisor_entry *supervisor = state_supervisor(state, id);
        if (supervisor)
            refresh_supervisor(state, supervisor, now.steady, update);
    }
    g_assert(worklist_is_empty(&state->changed_topologies));
    update->seq = state->seq;
    update->format = state->format;
}
