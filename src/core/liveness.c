/* Compares a worker's placement with its supervisor's report, and times how long it is late. */
#include "liveness.h"

#include "topofs/base/each.h"

/* NULL for a placement so new that state_after_commit has not seen it. */
static const struct observation *observation_of(const struct topology_entry *entry,
                                                const struct placement *placement)
{
    if ((guint)placement->worker >= entry->observations->len)
        return NULL;
    const struct observation *observation =
        &g_array_index(entry->observations, struct observation, placement->worker);
    return observation->generation == placement->generation ? observation : NULL;
}

struct liveness liveness_of(const struct state *state, const struct topology_entry *entry,
                            const struct placement *placement)
{
    const struct supervisor_entry *supervisor = state_supervisor(state, placement->supervisor);
    g_assert(supervisor); /* swapping in an assignment makes an entry for each that it names */
    const struct worker_report *report =
        supervisor->report ? report_find(supervisor->report, placement->port) : NULL;
    if (report && (report->generation != placement->generation ||
                   strcmp(report->topology_id, entry->id) != 0))
        report = NULL;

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
static int unready_pid(const struct observation *observation, const struct worker_report *report)
{
    bool unready =
        report && (report->state == WORKER_STARTING || report->state == WORKER_RESTARTING);
    return unready && report->pid != observation->ready_pid ? report->pid : 0;
}

void liveness_observe(const struct state *state, struct topology_entry *entry, msec now)
{
    EACH (const struct placement, placement, entry->assignment->placements) {
        g_array_set_size(entry->observations,
                         MAX(entry->observations->len, (guint)placement->worker + 1));
        struct observation *observation =
            &g_array_index(entry->observations, struct observation, placement->worker);
        if (observation->generation != placement->generation)
            *observation =
                (struct observation){ .generation = placement->generation, .since = now };

        const struct worker_report *report = liveness_of(state, entry, placement).report;
        if (observation->deferred || observation->fetching ||
            (observation->ran && observation->reported))
            observation->since = now;
        observation->deferred = assignment_defers(entry->assignment, placement);
        observation->fetching = report && report->fetching;
        observation->reported = report != NULL;
        observation->ran = observation->ran || (report && report->state != WORKER_STARTING);
        if (report && report->state == WORKER_RUNNING)
            observation->ready_pid = report->pid;
        if (observation->unready_pid != unready_pid(observation, report))
            observation->unready_since = now;
        observation->unready_pid = unready_pid(observation, report);
    }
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
    if (!first_run && (!observation->unready_pid ||
                       observation->unready_pid != unready_pid(observation, liveness.report)))
        return false;
    /* With `heartbeat = process` a worker needs ready-after to become ready, so allow for it. */
    const struct spec *spec =
        state_spec(entry, topology_version(entry->record, placement->version));
    bool waits_it_out = liveness.report && spec && spec->heartbeat == HEARTBEAT_PROCESS;
    msec allowed = state->policy.launch_timeout + (waits_it_out ? spec->ready_after : 0);
    return state_has_waited(state, first_run ? observation->since : observation->unready_since,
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

bool liveness_is_failing(const struct state *state, const struct topology_entry *entry,
                         const struct placement *placement)
{
    const struct worker_report *report = liveness_of(state, entry, placement).report;
    return placement->overdue || placement->failed_on || (report && report->failures > 0);
}
