/*
 * Takes in the supervisors' reports, and times their silence. It uses only this mount's clock, and
 * counts only the time in which this mount could have heard them.
 */
#include "due_times.h"
#include "extra_tick.h"
#include "fetch.h"
#include "liveness.h"
#include "state_edit.h"
#include "uses.h"

#include "topofs/base/each.h"

#define CLOCK_JITTER (SECOND / 4)

static bool is_unchanged(const struct worker_report *a, const struct worker_report *b)
{
    return b && a->generation == b->generation && a->state == b->state && a->pid == b->pid &&
           a->restarts == b->restarts && a->failures == b->failures && a->stable == b->stable &&
           a->unready_early == b->unready_early && a->unlisted == b->unlisted &&
           a->fetching == b->fetching && a->exits->len == b->exits->len &&
           g_strcmp0(a->message, b->message) == 0 && g_strcmp0(a->trouble, b->trouble) == 0 &&
           a->topology_id == b->topology_id;
}

static void mark_if_known(struct state *state, const char *topology_id)
{
    const struct topology_entry *entry = state_topology(state, topology_id);
    if (entry)
        state_mark_topology(state, entry);
}

static const struct worker_exit *last_exit(const struct worker_report *worker)
{
    return worker->exits->pdata[worker->exits->len - 1];
}

static bool has_trouble(const struct worker_report *worker)
{
    return worker->trouble || (worker->pid == 0 && worker->exits->len > 0 &&
                               strcmp(last_exit(worker)->how, "launch") == 0);
}

static const struct worker_report *worker_at(const struct report *report, guint index)
{
    return report && index < report->workers->len ? report->workers->pdata[index] : NULL;
}

/* A supervisor runs many topologies, and a report usually changes one: mark only what changed. */
static void mark_changed_workers(struct state *state, struct supervisor_entry *supervisor,
                                 const struct report *old)
{
    for (guint i = 0, j = 0; worker_at(old, i) || worker_at(supervisor->report, j);) {
        const struct worker_report *was = worker_at(old, i);
        const struct worker_report *is = worker_at(supervisor->report, j);
        int port = MIN(was ? was->port : INT_MAX, is ? is->port : INT_MAX);
        was = was && was->port == port ? was : NULL;
        is = is && is->port == port ? is : NULL;
        i += was != NULL;
        j += is != NULL;
        if (was == is || (was && is_unchanged(was, is)))
            continue;
        occupancy_note_report(supervisor, port);
        if (was)
            mark_if_known(state, was->topology_id);
        if (is)
            mark_if_known(state, is->topology_id);
        if (is && has_trouble(is))
            uses_note_trouble(state, is->topology_id);
    }
}

static void mark_changed_fetches(struct state *state, const struct report *one,
                                 const struct report *other)
{
    EACH (const struct fetch_result, result, one->fetches) {
        const struct fetch_result *same =
            fetch_find_result(other, result->topology_id, result->version);
        if (!same || g_strcmp0(same->failure, result->failure) != 0)
            mark_if_known(state, result->topology_id);
    }
}

static bool changes_free_slots(const struct report *old, const struct report *report)
{
    return !old || old->hold != report->hold || old->format != report->format ||
           !slots_equal(old->slots, report->slots) || !slots_equal(old->blocked, report->blocked);
}

static void mark_affected(struct state *state, struct supervisor_entry *supervisor,
                          const struct report *old)
{
    const struct report *report = supervisor->report;
    if (changes_free_slots(old, report) || old->keys != report->keys ||
        !data_folders_equal(old->folders, report->folders)) {
        supervisor->offered = (struct room){ 0 };
        state_mark_involved(state, supervisor);
        return;
    }
    state_mark_supervisor(state, supervisor);
    mark_changed_fetches(state, report, old);
    mark_changed_fetches(state, old, report);
}

/*
 * The supervisor may have lost its orders, and then needs them again. Or it may have seen the
 * orders that stop or signal a worker, and then that worker's topology may be able to go on.
 */
static void note_orders_seq(struct state *state, const struct supervisor_entry *supervisor)
{
    const struct report *report = supervisor->report;
    if (report->hold == HOLD_NO_ORDERS || (report->hold == HOLD_NONE && report->orders_seq == 0))
        worklist_add(&state->stale_orders, supervisor->id);
    if (supervisor->record && supervisor->record->folders->len > 0)
        worklist_add(&state->dirty_supervisors, supervisor->id);
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved) {
        if (entry->assignment->stopping->len > 0 || entry->assignment->signals->len > 0)
            worklist_add(&state->dirty_topologies, entry->id);
    }
}

static void note_heartbeat(struct state *state, struct supervisor_entry *supervisor, msec now)
{
    supervisor->heard = now;
    if (supervisor->present && !supervisor->silent)
        return;
    supervisor->present = true;
    supervisor->silent = false;
    occupancy_recount(state, supervisor);
    state_mark_involved(state, supervisor);
}

void state_put_report(struct state *state, const char *id, struct report *report, msec now)
{
    struct supervisor_entry *supervisor = state_ensure_supervisor(state, id);
    SCOPED(report) *old = supervisor->report;
    supervisor->report = report;
    /* Each report's delay differs, which should not change the uptime of every worker. */
    if (!old || ABS(now - report->clock - supervisor->clock_offset) > CLOCK_JITTER)
        supervisor->clock_offset = now - report->clock;
    supervisor->heard_clock = report->clock;
    note_orders_seq(state, supervisor);
    note_heartbeat(state, supervisor, now);
    if (changes_free_slots(old, report))
        occupancy_recount(state, supervisor);
    mark_affected(state, supervisor, old);
    mark_changed_workers(state, supervisor, old);
}

void state_put_repeat(struct state *state, const char *id, struct beat beat, msec now)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    supervisor->heard_clock = beat.clock;
    if (supervisor->report->orders_seq != beat.orders_seq) {
        supervisor->report->orders_seq = beat.orders_seq;
        note_orders_seq(state, supervisor);
    }
    note_heartbeat(state, supervisor, now);
}

void state_put_fence(struct state *state, const char *id, int64_t orders_seq, msec renewal,
                     msec now)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    /* Someone has put older orders back. The next tick asks again. */
    if (orders_seq <= supervisor->fence.seq) {
        worklist_add(&state->stale_orders, id);
        return;
    }
    bool was_heard = supervisor->report && renewal == supervisor->heard_clock;
    /* The clock's reading is rounded down. */
    supervisor->fence = (struct fence){ orders_seq, (was_heard ? supervisor->heard : now) + 1 };
    state_mark_involved(state, supervisor);
}

/* The last report stays valid: a supervisor that is being upgraded leaves its workers running. */
void state_end_session(struct state *state, const char *id)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (!supervisor || !supervisor->present)
        return;
    supervisor->present = false;
    occupancy_recount(state, supervisor);
    state_mark_supervisor(state, supervisor);
}

/* A rollout or a drain takes one worker away because another has begun to serve. */
static bool follows_a_start(const struct event *event)
{
    if (strcmp(event->kind, "health") == 0)
        return g_strcmp0(event_field(event, "to"), health_names[HEALTH_HEALTHY]) == 0;
    return strcmp(event->kind, "worker-pause") == 0 ||
           (strcmp(event->kind, "assign") == 0 && event_field(event, "stopped"));
}

bool state_doubt_reports(const struct state *state, const GPtrArray *events, struct worklist *ids)
{
    bool has_doubt = false;
    EACH (const struct event, event, events) {
        const struct topology_entry *entry = event->topology_id && follows_a_start(event)
                                                 ? state_topology(state, event->topology_id)
                                                 : NULL;
        if (!entry)
            continue;
        EACH (const struct placement, placement, entry->assignment->placements) {
            struct liveness liveness = liveness_of(state, entry, placement);
            bool serves = liveness.state == WORKER_RUNNING && !liveness.report->unlisted;
            if (serves || placement->generation >= event->seq)
                continue;
            worklist_add(ids, placement->supervisor);
            has_doubt = true;
        }
    }
    return has_doubt;
}

static void tick_topologies(struct state *state, msec now)
{
    EACH_VALUE (const struct topology_entry, entry, state->due_at_next_tick) {
        if (state->hosts_changed || !entry->only_lacks_room)
            worklist_add(&state->tick_topologies, entry->id);
        extra_tick_for_topology(state, entry, now);
        /* Its `reason` may count the hosts that do not fit. */
        if (state->hosts_changed && entry->record &&
            (entry_lacks_workers(entry) || entry->record->rollout == ROLLOUT_RUNNING))
            worklist_add(&state->changed_topologies, entry->id);
    }
    state->hosts_changed = false;
}

static void tick_schedules(struct state *state, struct moment now)
{
    EACH_VALUE (const struct topology_entry, entry, state->scheduled_jobs) {
        if (entry->next_due == UNKNOWN)
            state_mark_topology(state, entry);
        else if (entry->next_due <= now.wall ||
                 (entry->record && due_times_are_ahead(entry->record, now.wall)))
            worklist_add(&state->tick_topologies, entry->id);
        extra_tick_for_schedule(state, entry, now);
    }
}

static void tick_supervisors(struct state *state, msec now)
{
    EACH_VALUE (struct supervisor_entry, supervisor, state->supervisors) {
        if (!supervisor->silent &&
            state_has_waited(state, supervisor->heard, state->policy.heartbeat_timeout, now)) {
            supervisor->silent = true;
            occupancy_recount(state, supervisor);
            state_mark_involved(state, supervisor);
        }
        extra_tick_for_supervisor(state, supervisor, now);
        if (supervisor->avoid_until->len > 0)
            worklist_add(&state->dirty_supervisors, supervisor->id);
        /* A drain's `reason` also depends on the other supervisors, so publish it again. */
        if (supervisor->record && supervisor->record->drain == SUPERVISOR_DRAINING)
            state_mark_supervisor(state, supervisor);
    }
}

void state_tick(struct state *state, struct moment now)
{
    state->tick_at = NEVER;
    tick_supervisors(state, now.steady);
    tick_topologies(state, now.steady);
    tick_schedules(state, now);
}

void state_stand_by(struct state *state)
{
    worklist_clear(&state->dirty_supervisors);
    worklist_clear(&state->dirty_topologies);
    worklist_clear(&state->waiting_for_slots);
    worklist_clear(&state->waiting_for_room);
    worklist_clear(&state->unfenced);
    worklist_clear(&state->tick_topologies);
    worklist_clear(&state->stale_orders);
    uses_stand_by(state);
    g_ptr_array_set_size(state->delayed_events, 0);
}

void state_take_over(struct state *state, msec now)
{
    state->trusted_since = now;
    state->term_seq = state->seq;
    bool has_placeholder = state_has_placeholder(state);
    EACH_VALUE (struct supervisor_entry, supervisor, state->supervisors) {
        if (supervisor->silent && supervisor->record && !supervisor->record->lost) {
            supervisor->silent = false;
            occupancy_recount(state, supervisor);
            state_mark_involved(state, supervisor);
        }
        worklist_add(&state->dirty_supervisors, supervisor->id);
        /* Leases wait for these orders, which therefore should not wait to be checked. */
        bool is_urgent = has_placeholder || (supervisor_is_lost(supervisor) &&
                                             g_hash_table_size(supervisor->involved) > 0);
        if (is_urgent || (supervisor->report && supervisor->report->orders_seq == 0))
            worklist_add(&state->stale_orders, supervisor->id);
    }
    uses_take_over(state);
    /* Queue the topologies at the tick's low priority, so that fresh changes go first. */
    worklist_clear(&state->dirty_topologies);
    EACH_VALUE (const struct topology_entry, entry, state->topologies)
        worklist_add(&state->tick_topologies, entry->id);
}
