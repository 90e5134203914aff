/* Compares a worker's placement with its supervisor's report, and times how long it is late. */
#include "liveness.h"

#include "topofs/base/each.h"

static const struct observation *find_observation(const GArray *observations,
                                                  const struct placement *placement)
{
    if ((guint)placement->worker >= observations->len)
        return NULL;
    const struct observation *observation =
        &g_array_index(observations, struct observation, placement->worker);
    return observation->generation == placement->generation ? observation : NULL;
}

/* NULL for a placement so new that state_after_commit has not seen it. */
static const struct observation *observation_of(const struct topology_entry *entry,
                                                const struct placement *placement)
{
    const struct observation *observation = find_observation(entry->observations, placement);
    return observation ? observation : find_observation(entry->replacement_observations, placement);
}

struct liveness liveness_of(const struct state *state, const struct topology_entry *entry,
                            const struct placement *placement)
{
    const struct supervisor_entry *supervisor = state_supervisor(state, placement->supervisor);
    g_assert(supervisor); /* swapping in an assignment makes an entry for each that it names */
    const struct worker_report *report = supervisor_report_of(supervisor, entry, placement);

    struct liveness liveness = { supervisor, report, WORKER_STARTING, false };
    const struct observation *observation = observation_of(entry, placement);
    if (supervisor->silent || supervisor_is_lost(supervisor) ||
        (!report && observation && observation->ran))
        liveness.state = WORKER_LOST;
    else if (report)
        liveness.state = report->state;
    liveness.stable = report && report->stable && liveness.state == WORKER_RUNNING;
    return liveness;
}

/*
 * The pid of a process that has not become ready yet, or 0. One that was ready and is reported as
 * starting or restarting does not count: its keeper is stopping it.
 */
static int starting_pid(const struct observation *observation, const struct worker_report *report)
{
    bool is_starting =
        report && (report->state == WORKER_STARTING || report->state == WORKER_RESTARTING);
    return is_starting && report->pid != observation->ready_pid ? report->pid : 0;
}

/* A worker may get the slot of one that is still sitting out its stop-delay. */
static bool waits_for_port(const struct state *state, const struct topology_entry *entry,
                           const struct liveness *liveness, const struct placement *placement)
{
    const struct report *report = liveness->supervisor->report;
    const struct worker_report *occupant =
        report && !liveness->report ? report_find(report, placement->port) : NULL;
    if (!occupant)
        return false;
    const struct topology_entry *owner = state_topology(state, occupant->topology_id);
    return placement != assignment_find(entry->assignment, placement->worker) ||
           (owner && owner->record && entry_current_spec(owner)->stop_delay > 0);
}

static void observe(const struct state *state, const struct topology_entry *entry,
                    GArray *observations, const struct placement *placement, msec now)
{
    g_array_set_size(observations, MAX(observations->len, (guint)placement->worker + 1));
    struct observation *observation =
        &g_array_index(observations, struct observation, placement->worker);
    if (observation->generation != placement->generation)
        *observation = (struct observation){ .generation = placement->generation, .since = now };

    struct liveness liveness = liveness_of(state, entry, placement);
    const struct worker_report *report = liveness.report;
    if (observation->deferred || observation->fetching ||
        (observation->ran && observation->reported))
        observation->since = now;
    observation->deferred =
        entry_defers(state, entry, placement) || waits_for_port(state, entry, &liveness, placement);
    observation->fetching = report && report->fetching;
    observation->reported = report != NULL;
    observation->ran = observation->ran || (report && report->state != WORKER_STARTING);
    if (report && (report->state == WORKER_RUNNING || report->state == WORKER_UNREADY))
        observation->ready_pid = report->pid;
    if (observation->starting_pid != starting_pid(observation, report))
        observation->starting_since = now;
    observation->starting_pid = starting_pid(observation, report);
}

void liveness_observe(const struct state *state, struct topology_entry *entry, msec now)
{
    EACH (const struct placement, placement, entry->assignment->placements)
        observe(state, entry, entry->observations, placement, now);
    EACH (const struct placement, replacement, entry->assignment->replacements)
        observe(state, entry, entry->replacement_observations, replacement, now);
}

/*
 * Whether a timeout may count against this worker. It may not while the worker is deferred or waits
 * for its files, nor while its supervisor is holding. If the supervisor is away, its own timeout
 * covers all its workers at once.
 */
static bool can_be_timed(const struct liveness *liveness, const struct observation *observation)
{
    /* The observation lags the report by a commit, and only then does the time start afresh. */
    bool fetching =
        (observation && observation->fetching) || (liveness->report && liveness->report->fetching);
    return observation && !observation->deferred && !fetching && liveness->supervisor->present &&
           !supervisor_is_holding(liveness->supervisor) && liveness->state != WORKER_UNKNOWN;
}

bool liveness_is_overdue(const struct state *state, const struct topology_entry *entry,
                         const struct placement *placement, msec now)
{
    const struct observation *observation = observation_of(entry, placement);
    struct liveness liveness = liveness_of(state, entry, placement);
    if (!can_be_timed(&liveness, observation) || liveness.state == WORKER_LOST)
        return false;
    if (liveness.report && liveness.report->extended_until &&
        now < liveness.report->extended_until + liveness.supervisor->clock_offset)
        return false;

    /* A later run, after a failure or a reboot, can hang just as the first can. */
    bool first_run = !observation->ran && liveness.state == WORKER_STARTING;
    if (!first_run && (!observation->starting_pid ||
                       observation->starting_pid != starting_pid(observation, liveness.report)))
        return false;
    /* With `heartbeat = process` a worker needs ready-after to become ready, so allow for it. */
    const struct spec *spec = entry_placement_spec(entry, placement);
    bool waits_it_out = liveness.report && spec->heartbeat == HEARTBEAT_PROCESS;
    msec allowed =
        entry_launch_timeout(state, entry, placement) + (waits_it_out ? spec->ready_after : 0);
    return state_has_waited(state, first_run ? observation->since : observation->starting_since,
                            allowed, now);
}

bool liveness_is_dead(const struct state *state, const struct topology_entry *entry,
                      const struct placement *placement, msec now)
{
    const struct observation *observation = observation_of(entry, placement);
    struct liveness liveness = liveness_of(state, entry, placement);
    return can_be_timed(&liveness, observation) && observation->ran && !observation->reported &&
           !liveness.report &&
           state_has_waited(state, observation->since, state->policy.heartbeat_timeout, now);
}

bool liveness_slot_is_unusable(const struct liveness *liveness, const struct placement *placement)
{
    const struct supervisor_entry *supervisor = liveness->supervisor;
    const struct assigned_slot *assigned = supervisor_assigned_slot(supervisor, placement->port);
    if (!assigned || assigned->placement != placement)
        return true;
    if (!supervisor->present || supervisor_is_holding(supervisor))
        return false;
    if (!liveness->report && !supervisor_offers_port(supervisor, placement->port))
        return true;
    /* A worker that waits for a named port is reported, but has no process. */
    struct port_numbers further = named_ports_numbers(placement->ports);
    for (int i = 0; i < further.count && (!liveness->report || liveness->report->pid == 0); i++) {
        if (!supervisor_offers_port(supervisor, further.at[i]))
            return true;
    }
    return false;
}

bool liveness_is_known_down(const struct liveness *liveness)
{
    return liveness->state != WORKER_RUNNING && liveness->state != WORKER_UNKNOWN &&
           liveness->supervisor->present && !supervisor_is_holding(liveness->supervisor);
}

const char *liveness_check_miss(const struct topology_entry *entry, const struct liveness *liveness,
                                const struct placement *placement)
{
    if (!liveness->report || liveness->state == WORKER_RUNNING || liveness->report->fetching ||
        !spec_has_check(entry_placement_spec(entry, placement)))
        return NULL;
    return liveness->report->message;
}

bool liveness_is_failing(const struct state *state, const struct topology_entry *entry,
                         const struct placement *placement)
{
    const struct worker_report *report = liveness_of(state, entry, placement).report;
    return placement->overdue || placement->failed_on || (report && report->failures > 0);
}
