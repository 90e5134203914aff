/* Reports in, silence measured. Only this host's clock is read, and only for time it could hear. */
#include "liveness.h"

#include "topofs/base/each.h"

static bool same_news(const struct worker_report *a, const struct worker_report *b)
{
    return b && a->generation == b->generation && a->state == b->state && a->pid == b->pid &&
           a->restarts == b->restarts && a->failures == b->failures && a->stable == b->stable &&
           a->exits->len == b->exits->len && g_strcmp0(a->message, b->message) == 0 &&
           g_strcmp0(a->trouble, b->trouble) == 0 && strcmp(a->topology_id, b->topology_id) == 0;
}

static void touch_news(struct state *state, const struct report *one, const struct report *other)
{
    EACH (const struct worker_report, worker, one->workers) {
        if (same_news(worker, report_find(other, worker->port)))
            continue;
        const struct topology_entry *entry = state_topology(state, worker->topology_id);
        if (entry)
            touch_topology(state, entry);
    }
}

/* A supervisor has many topologies, and a report mostly has news of one. */
static void touch_affected(struct state *state, const struct supervisor_entry *supervisor,
                           const struct report *old)
{
    const struct report *report = supervisor->report;
    if (!old || old->hold != report->hold || !slots_equal(old->slots, report->slots) ||
        !slots_equal(old->blocked, report->blocked)) {
        touch_involved(state, supervisor);
        return;
    }
    touch_supervisor(state, supervisor);
    touch_news(state, report, old);
    touch_news(state, old, report);
}

/* It may have lost its orders, or may now have read those that retire a worker. */
static void note_orders_seq(struct state *state, const struct supervisor_entry *supervisor)
{
    const struct report *report = supervisor->report;
    if (report->hold == HOLD_NO_ORDERS || (report->hold == HOLD_NONE && report->orders_seq == 0))
        worklist_add(&state->stale_orders, supervisor->id);
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved) {
        if (entry->assignment->stopping->len > 0)
            worklist_add(&state->dirty_topologies, entry->id);
    }
}

static void hear(struct state *state, struct supervisor_entry *supervisor, msec now)
{
    supervisor->heard = now;
    if (supervisor->present && !supervisor->silent)
        return;
    supervisor->present = true;
    supervisor->silent = false;
    recount_slots(state, supervisor);
    touch_involved(state, supervisor);
}

void state_put_report(struct state *state, const char *id, struct report *report, msec now)
{
    struct supervisor_entry *supervisor = supervisor_entry_for(state, id);
    SCOPED(report) *old = supervisor->report;
    supervisor->report = report;
    supervisor->clock_offset = now - report->clock;
    note_orders_seq(state, supervisor);
    hear(state, supervisor, now);
    recount_slots(state, supervisor);
    touch_affected(state, supervisor, old);
}

void state_put_repeat(struct state *state, const char *id, int64_t orders_seq, msec now)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (supervisor->report->orders_seq != orders_seq) {
        supervisor->report->orders_seq = orders_seq;
        note_orders_seq(state, supervisor);
    }
    hear(state, supervisor, now);
}

/* Its last report stands: a supervisor that is being upgraded leaves its workers running. */
void state_end_session(struct state *state, const char *id)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (!supervisor || !supervisor->present)
        return;
    supervisor->present = false;
    recount_slots(state, supervisor);
    touch_supervisor(state, supervisor);
}

static bool has_waited(const struct state *state, msec since, msec timeout, msec now)
{
    return now - MAX(since, state->trusted_since) > timeout;
}

void state_tick(struct state *state, msec now)
{
    EACH_VALUE (struct supervisor_entry, supervisor, state->supervisors) {
        if (!supervisor->silent &&
            has_waited(state, supervisor->heard, state->policy.heartbeat_timeout, now)) {
            supervisor->silent = true;
            recount_slots(state, supervisor);
            touch_involved(state, supervisor);
        }
        if (supervisor->avoid_until->len > 0)
            worklist_add(&state->dirty_supervisors, supervisor->id);
        /* What it waits for depends on the other supervisors too. */
        if (supervisor->record && supervisor->record->drain == SUPERVISOR_DRAINING)
            touch_supervisor(state, supervisor);
    }
    EACH_VALUE (const struct topology_entry, entry, state->due_at_next_tick)
        worklist_add(&state->tick_reviews, entry->id);
}

void state_stand_by(struct state *state)
{
    worklist_clear(&state->dirty_supervisors);
    worklist_clear(&state->dirty_topologies);
    worklist_clear(&state->waiting_for_slots);
    worklist_clear(&state->tick_reviews);
    worklist_clear(&state->stale_orders);
    g_ptr_array_set_size(state->delayed_events, 0);
}

void state_take_over(struct state *state, msec now)
{
    state->trusted_since = now;
    EACH_VALUE (struct supervisor_entry, supervisor, state->supervisors) {
        if (supervisor->silent && supervisor->record && !supervisor->record->lost) {
            supervisor->silent = false;
            recount_slots(state, supervisor);
            touch_involved(state, supervisor);
        }
        worklist_add(&state->dirty_supervisors, supervisor->id);
        worklist_add(&state->stale_orders, supervisor->id);
    }
    /* The sweep yields to news. */
    worklist_clear(&state->dirty_topologies);
    EACH_VALUE (const struct topology_entry, entry, state->topologies)
        worklist_add(&state->tick_reviews, entry->id);
}

/* NULL for a placement so new that state_settle has not seen it. */
static const struct observation *observation_of(const struct topology_entry *entry,
                                                const struct placement *placement)
{
    if ((guint)placement->worker >= entry->observations->len)
        return NULL;
    const struct observation *observation =
        &g_array_index(entry->observations, struct observation, placement->worker);
    return observation->generation == placement->generation ? observation : NULL;
}

struct sighting sight_worker(const struct state *state, const struct topology_entry *entry,
                             const struct placement *placement)
{
    const struct supervisor_entry *supervisor = state_supervisor(state, placement->supervisor);
    const struct worker_report *report =
        supervisor->report ? report_find(supervisor->report, placement->port) : NULL;
    if (report && (report->generation != placement->generation ||
                   strcmp(report->topology_id, entry->id) != 0))
        report = NULL;

    struct sighting sighting = { supervisor, report, WORKER_STARTING, false };
    const struct observation *observation = observation_of(entry, placement);
    if (supervisor->silent || supervisor_is_lost(supervisor) ||
        (!report && observation && observation->ran))
        sighting.state = WORKER_LOST;
    else if (report)
        sighting.state = report->state;
    sighting.stable = report && report->stable && sighting.state == WORKER_RUNNING;
    return sighting;
}

/* A process that has been ready is reported like this only while its keeper stops it. */
static int unready_pid(const struct observation *observation, const struct worker_report *report)
{
    bool unready =
        report && (report->state == WORKER_STARTING || report->state == WORKER_RESTARTING);
    return unready && report->pid != observation->ready_pid ? report->pid : 0;
}

void update_observations(const struct state *state, struct topology_entry *entry, msec now)
{
    EACH (const struct placement, placement, entry->assignment->placements) {
        g_array_set_size(entry->observations,
                         MAX(entry->observations->len, (guint)placement->worker + 1));
        struct observation *observation =
            &g_array_index(entry->observations, struct observation, placement->worker);
        if (observation->generation != placement->generation)
            *observation =
                (struct observation){ .generation = placement->generation, .since = now };

        const struct worker_report *report = sight_worker(state, entry, placement).report;
        if (observation->deferred || (observation->ran && observation->named))
            observation->since = now;
        observation->deferred = assignment_defers(entry->assignment, placement);
        observation->named = report != NULL;
        observation->ran = observation->ran || (report && report->state != WORKER_STARTING);
        if (report && report->state == WORKER_RUNNING)
            observation->ready_pid = report->pid;
        if (observation->unready_pid != unready_pid(observation, report))
            observation->unready_since = now;
        observation->unready_pid = unready_pid(observation, report);
    }
}

/* The silence of a supervisor is judged for all its workers at once, and a hold stops no worker. */
static bool can_be_judged(const struct sighting *sighting, const struct observation *observation)
{
    return observation && !observation->deferred && sighting->supervisor->present &&
           !supervisor_is_holding(sighting->supervisor) && sighting->state != WORKER_UNKNOWN;
}

bool worker_is_overdue(const struct state *state, const struct topology_entry *entry,
                       const struct placement *placement, msec now)
{
    const struct observation *observation = observation_of(entry, placement);
    struct sighting sighting = sight_worker(state, entry, placement);
    if (!can_be_judged(&sighting, observation) || sighting.state == WORKER_LOST)
        return false;
    if (sighting.report && sighting.report->extended_until &&
        now < sighting.report->extended_until + sighting.supervisor->clock_offset)
        return false;

    /* A later run, after a failure or a reboot, may hang as well as the first. */
    bool first_run = !observation->ran && sighting.state == WORKER_STARTING;
    if (!first_run && (!observation->unready_pid ||
                       observation->unready_pid != unready_pid(observation, sighting.report)))
        return false;
    /* A process that only has to last for ready-after is not late while it does so. */
    const struct spec *spec =
        state_spec(entry, topology_version(entry->record, placement->version));
    bool waits_it_out = sighting.report && spec && spec->heartbeat == HEARTBEAT_PROCESS;
    msec allowed = state->policy.launch_timeout + (waits_it_out ? spec->ready_after : 0);
    return has_waited(state, first_run ? observation->since : observation->unready_since, allowed,
                      now);
}

bool worker_is_dead(const struct state *state, const struct topology_entry *entry,
                    const struct placement *placement, msec now)
{
    const struct observation *observation = observation_of(entry, placement);
    struct sighting sighting = sight_worker(state, entry, placement);
    return can_be_judged(&sighting, observation) && observation->ran && !observation->named &&
           !sighting.report &&
           has_waited(state, observation->since, state->policy.heartbeat_timeout, now);
}
