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
        if (entry->assignment->retirees->len > 0)
            worklist_add(&state->agenda, entry->id);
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
void state_miss(struct state *state, const char *id)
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
            worklist_add(&state->supervisor_agenda, supervisor->id);
        /* What it waits for depends on the other supervisors too. */
        if (supervisor->record && supervisor->record->drain == SUPERVISOR_DRAINING)
            touch_supervisor(state, supervisor);
    }
    EACH_VALUE (const struct topology_entry, entry, state->troubled)
        worklist_add(&state->sweep, entry->id);
}

void state_stand_by(struct state *state)
{
    worklist_clear(&state->supervisor_agenda);
    worklist_clear(&state->agenda);
    worklist_clear(&state->hungry);
    worklist_clear(&state->sweep);
    worklist_clear(&state->stale_orders);
    g_ptr_array_set_size(state->alarms, 0);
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
        worklist_add(&state->supervisor_agenda, supervisor->id);
        worklist_add(&state->stale_orders, supervisor->id);
    }
    /* The sweep yields to news. */
    worklist_clear(&state->agenda);
    EACH_VALUE (const struct topology_entry, entry, state->topologies)
        worklist_add(&state->sweep, entry->id);
}

/* NULL for a placement so new that state_settle has not seen it. */
static const struct vigil *vigil_of(const struct topology_entry *entry,
                                    const struct placement *placement)
{
    if ((guint)placement->worker >= entry->vigils->len)
        return NULL;
    const struct vigil *vigil = &g_array_index(entry->vigils, struct vigil, placement->worker);
    return vigil->generation == placement->generation ? vigil : NULL;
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
    const struct vigil *vigil = vigil_of(entry, placement);
    if (supervisor->silent || supervisor_is_lost(supervisor) || (!report && vigil && vigil->ran))
        sighting.state = WORKER_LOST;
    else if (report)
        sighting.state = report->state;
    sighting.stable = report && report->stable && sighting.state == WORKER_RUNNING;
    return sighting;
}

/* A process that has been ready is reported like this only while its keeper stops it. */
static int unready_pid(const struct vigil *vigil, const struct worker_report *report)
{
    bool unready =
        report && (report->state == WORKER_STARTING || report->state == WORKER_RESTARTING);
    return unready && report->pid != vigil->ready_pid ? report->pid : 0;
}

void keep_vigils(const struct state *state, struct topology_entry *entry, msec now)
{
    EACH (const struct placement, placement, entry->assignment->placements) {
        g_array_set_size(entry->vigils, MAX(entry->vigils->len, (guint)placement->worker + 1));
        struct vigil *vigil = &g_array_index(entry->vigils, struct vigil, placement->worker);
        if (vigil->generation != placement->generation)
            *vigil = (struct vigil){ .generation = placement->generation, .since = now };

        const struct worker_report *report = sight_worker(state, entry, placement).report;
        if (vigil->held || (vigil->ran && vigil->named))
            vigil->since = now;
        vigil->held = assignment_holds(entry->assignment, placement);
        vigil->named = report != NULL;
        vigil->ran = vigil->ran || (report && report->state != WORKER_STARTING);
        if (report && report->state == WORKER_RUNNING)
            vigil->ready_pid = report->pid;
        if (vigil->unready_pid != unready_pid(vigil, report))
            vigil->unready_since = now;
        vigil->unready_pid = unready_pid(vigil, report);
    }
}

/* The silence of a supervisor is judged for all its workers at once, and a hold stops no worker. */
static bool can_be_judged(const struct sighting *sighting, const struct vigil *vigil)
{
    return vigil && !vigil->held && sighting->supervisor->present &&
           !supervisor_is_holding(sighting->supervisor) && sighting->state != WORKER_UNKNOWN;
}

bool worker_is_overdue(const struct state *state, const struct topology_entry *entry,
                       const struct placement *placement, msec now)
{
    const struct vigil *vigil = vigil_of(entry, placement);
    struct sighting sighting = sight_worker(state, entry, placement);
    if (!can_be_judged(&sighting, vigil) || sighting.state == WORKER_LOST)
        return false;
    if (sighting.report && sighting.report->extended_until &&
        now < sighting.report->extended_until + sighting.supervisor->clock_offset)
        return false;

    /* A later run, after a failure or a reboot, may hang as well as the first. */
    bool first_run = !vigil->ran && sighting.state == WORKER_STARTING;
    if (!first_run &&
        (!vigil->unready_pid || vigil->unready_pid != unready_pid(vigil, sighting.report)))
        return false;
    /* A process that only has to last for ready-after is not late while it does so. */
    const struct spec *spec =
        state_spec(entry, topology_version(entry->record, placement->version));
    bool waits_it_out = sighting.report && spec && spec->heartbeat == HEARTBEAT_PROCESS;
    msec allowed = state->policy.launch_timeout + (waits_it_out ? spec->ready_after : 0);
    return has_waited(state, first_run ? vigil->since : vigil->unready_since, allowed, now);
}

bool worker_is_dead(const struct state *state, const struct topology_entry *entry,
                    const struct placement *placement, msec now)
{
    const struct vigil *vigil = vigil_of(entry, placement);
    struct sighting sighting = sight_worker(state, entry, placement);
    return can_be_judged(&sighting, vigil) && vigil->ran && !vigil->named && !sighting.report &&
           has_waited(state, vigil->since, state->policy.heartbeat_timeout, now);
}
