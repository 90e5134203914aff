#include "rollout_progress.h"

#include "liveness.h"
#include "no_host.h"

#include "topofs/base/each.h"

bool rollout_is_outdated(const struct topology *topology, const struct placement *placement)
{
    const struct version *current = topology_current(topology);
    return current->rollout == ROLLOUT_RUNNING && placement->version != current->number;
}

bool rollout_is_due(const struct topology *topology, const struct placement *placement)
{
    return rollout_is_outdated(topology, placement) || placement->restart_due;
}

bool rollout_is_same_as_current(const struct topology *topology, int number)
{
    const struct version *version = topology_version(topology, number);
    return version && version_first_same(version) == version_first_same(topology_current(topology));
}

/* A failing worker is replaced all the same: its failures would count against the new version. */
bool rollout_keeps_process(const struct state *state, const struct topology_entry *entry,
                           const struct topology *topology, const struct placement *placement)
{
    const struct version *current = topology_current(topology);
    if (!rollout_is_same_as_current(topology, placement->version))
        return false;
    struct worker_needs needs = { .spec = state_spec(entry, current) };
    struct liveness liveness = liveness_of(state, entry, placement);
    return !placement->overdue && (!liveness.report || liveness.report->failures == 0) &&
           !host_fit_missing_keys(liveness.supervisor, &needs);
}

bool rollout_is_on_trial(const struct topology *topology)
{
    return topology->canary == CANARY_TRIAL || topology->canary == CANARY_PAUSED;
}

int rollout_upgrades_left(const struct topology_entry *entry, const struct topology *topology,
                          const struct assignment *assignment)
{
    if (!rollout_is_on_trial(topology))
        return INT_MAX;
    int left = entry_current_spec(entry)->canary;
    EACH (const struct placement, placement, assignment->placements) {
        const struct placement *replacement =
            assignment_find_replacement(assignment, placement->worker);
        left -= !rollout_is_outdated(topology, replacement ? replacement : placement);
    }
    return MAX(left, 0);
}

bool rollout_may_upgrade(const struct topology_entry *entry)
{
    return entry->record->canary != CANARY_PAUSED &&
           rollout_upgrades_left(entry, entry->record, entry->assignment) > 0;
}

static char *explain_replacement(const struct state *state, const struct topology_entry *entry)
{
    EACH (const struct placement, replacement, entry->assignment->replacements) {
        struct liveness liveness = liveness_of(state, entry, replacement);
        const char *miss = liveness_check_miss(entry, &liveness, replacement);
        if (liveness.report && liveness.report->failures > 0)
            return g_strdup_printf("crash-loop: the replacement of worker %d has failed on %s: see "
                                   "errors",
                                   replacement->worker, replacement->supervisor);
        if (miss)
            return g_strdup_printf("check-failing: the replacement of worker %d on %s has yet to "
                                   "pass: %s",
                                   replacement->worker, replacement->supervisor, miss);
        if (liveness.report && liveness.state == WORKER_RUNNING && liveness.report->unlisted &&
            entry->record->status == STATUS_ACTIVE)
            return g_strdup_printf("unlisted: the replacement of worker %d on %s says that it "
                                   "reloads or stops",
                                   replacement->worker, replacement->supervisor);
    }
    return NULL;
}

static char *explain_holding(const struct state *state, const struct topology_entry *entry)
{
    EACH (const struct stopping_worker, stopping, entry->assignment->stopping) {
        if (supervisor_is_holding(state_supervisor(state, stopping->supervisor)))
            return g_strdup_printf("holding: the rollout waits for %s to stop worker %d: see its "
                                   "info",
                                   stopping->supervisor, stopping->worker);
    }
    return NULL;
}

/* A worker that a signal has paused gets no check, so nothing else would end this wait. */
static char *explain_paused_checks(const struct state *state, const struct topology_entry *entry,
                                   const GPtrArray *placements)
{
    EACH (const struct placement, placement, placements) {
        struct liveness liveness = liveness_of(state, entry, placement);
        if (entry->record->status == STATUS_INACTIVE && liveness.state == WORKER_UNREADY &&
            liveness.report->unlisted)
            return g_strdup_printf("inactive: worker %d was paused while unready, and gets no "
                                   "check until \"activate\"",
                                   placement->worker);
    }
    return NULL;
}

/* Whether the worker's turn could come now, as far as room goes. */
static bool has_room(const struct state *state, const struct topology_entry *entry,
                     const struct placement *placement, const struct worker_needs *needs,
                     bool is_down)
{
    if (entry_current_spec(entry)->max_unavailable == 0 && !is_down)
        return host_fit_any(state, needs);
    return needs->version == placement->version || host_fit_can_replace(state, placement, needs);
}

/*
 * Sets the needs of a worker that is due and has no room, if that holds the rollout up: it is down,
 * and so counts against max-unavailable, or no other has room either.
 */
static bool find_stuck_worker(const struct state *state, const struct topology_entry *entry,
                              struct worker_needs *stuck)
{
    const struct topology *topology = entry->record;
    if (assignment_surging(entry->assignment) > 0)
        return false;
    bool may_upgrade = rollout_may_upgrade(entry);
    bool found = false;
    bool can_go_on = false;
    EACH (const struct placement, placement, entry->assignment->placements) {
        bool upgrades = may_upgrade && rollout_is_outdated(topology, placement);
        struct liveness liveness = liveness_of(state, entry, placement);
        bool is_down = liveness_is_known_down(&liveness);
        if ((!upgrades && !placement->restart_due) || (can_go_on && !is_down))
            continue;
        struct worker_needs needs =
            needs_of(state, entry, placement->worker,
                     upgrades ? topology_current(topology)->number : placement->version);
        bool fits = has_room(state, entry, placement, &needs, is_down);
        if (!fits && (is_down || !found))
            *stuck = needs;
        if (!fits && is_down)
            return true;
        found |= !fits;
        can_go_on |= fits;
    }
    return found && !can_go_on;
}

bool rollout_lacks_room(const struct state *state, const struct topology_entry *entry)
{
    return find_stuck_worker(state, entry, &(struct worker_needs){ 0 });
}

static char *explain_no_room(const struct state *state, const struct topology_entry *entry)
{
    struct worker_needs needs;
    if (!find_stuck_worker(state, entry, &needs))
        return NULL;
    g_autofree char *cause = no_host_explain(state, &needs);
    if (cause)
        return g_strconcat("no-host: the rollout waits for room: ", cause, NULL);
    return g_strconcat("no-slots: the rollout waits for a spare slot: add a supervisor",
                       entry_current_spec(entry)->max_unavailable == 0
                           ? ", free a slot, or raise max-unavailable"
                           : ", or free a slot",
                       NULL);
}

char *rollout_explain_wait(const struct state *state, const struct topology_entry *entry)
{
    char *reason = explain_paused_checks(state, entry, entry->assignment->replacements);
    reason = reason ? reason : explain_replacement(state, entry);
    if (reason || entry->record->rollout != ROLLOUT_RUNNING)
        return reason;
    reason = explain_holding(state, entry);
    reason = reason ? reason : explain_paused_checks(state, entry, entry->assignment->placements);
    return reason ? reason : explain_no_room(state, entry);
}
