/*
 * Drives a rollout. No progress is stored but the canaries' verdict: each step is worked out from
 * the placements and the reports, so a new leader simply carries on.
 */
#include "rollout.h"

#include "canary.h"
#include "each.h"
#include "health.h"
#include "liveness.h"
#include "rollout_progress.h"
#include "rollout_replace.h"
#include "schedule.h"
#include "surge.h"
#include "versions.h"

#include "topofs/base/each.h"

void rollout_begin(struct step *step)
{
    struct topology *topology = step_edit_topology(step);
    topology->rollout = ROLLOUT_RUNNING;
    topology->rollout_seq = step->event->seq;
}

static void end_rollout(struct step *step, enum rollout result, const char *reason)
{
    g_assert(step->topology->rollout == ROLLOUT_RUNNING);
    g_assert(result == ROLLOUT_DONE || result == ROLLOUT_FAILED);
    struct topology *topology = step_edit_topology(step);
    struct version *current = topology_current(topology);
    topology->rollout = result;
    topology->canary = CANARY_NONE;
    if (current->rollout == ROLLOUT_RUNNING)
        current->rollout = result;

    struct event *event =
        step_event(step, result == ROLLOUT_DONE ? "rollout-done" : "rollout-failed");
    event_add_number(event, "version", current->number);
    if (reason)
        event_add(event, "reason", reason);
}

void rollout_set_restart_due(struct step *step, bool is_due)
{
    struct assignment *assignment = step_edit_assignment(step);
    EACH (struct placement, placement, assignment->placements)
        placement->restart_due = is_due;
    EACH (struct placement, replacement, assignment->replacements)
        replacement->restart_due = is_due;
}

void rollout_supersede(struct step *step, const char *reason, bool keeps_workers)
{
    if (step->topology->rollout != ROLLOUT_RUNNING)
        return;
    end_rollout(step, ROLLOUT_FAILED, reason);
    surge_cancel_rollout(step);
    if (!keeps_workers)
        rollout_set_restart_due(step, false);
}

void rollout_fail(struct step *step, const char *reason)
{
    rollout_supersede(step, reason, false);
}

const struct version *rollout_restore(struct step *step, const struct version *target,
                                      bool keeps_workers)
{
    versions_keep_operators_counts(step, state_spec(step->entry, target));
    rollout_begin(step);
    struct version *version = versions_add_restored(step, target);
    version->same_as = keeps_workers ? version_first_same(target) : 0;
    event_add_number(step->event, "restores", target->number);
    return version;
}

/* Only a version from `apply` is rolled back, so the one that this restores never is. */
static void halt(struct step *step, const char *reason)
{
    const struct topology *before = step->entry->record;
    const struct version *failed = topology_current(before);
    const struct version *target = topology_last_done(before, failed->number);
    rollout_fail(step, reason);
    if (!entry_current_spec(step->entry)->auto_rollback || failed->rollout != ROLLOUT_RUNNING ||
        failed->source != failed->number || !state_spec(step->entry, target))
        return;
    step->event = step_event(step, "auto-rollback");
    rollout_restore(step, target, true);
    step_edit_topology(step)->rolled_back = true;
}

/*
 * What a worker that was not restarted went through earlier says nothing of this rollout. Its
 * report forgets a failure once it is stable again, but `errors` has those under the new number.
 */
static int exits_of_kept_worker(const struct step *step, const struct placement *placement,
                                const struct worker_report *report)
{
    const struct version *current = topology_current(step->topology);
    int recorded = 0;
    EACH (const struct error_entry, error, step->entry->errors->entries)
        recorded += error->worker == placement->worker && error->version == current->number;
    return MAX(report->failures, current->rollout == ROLLOUT_RUNNING ? recorded : 0);
}

/* How a worker that the rollout has dealt with has failed it, or NULL. */
static const char *problem_of(const struct step *step, const struct placement *placement,
                              const struct worker_report *report)
{
    bool is_new = placement->generation > step->topology->rollout_seq;
    if (report && (is_new ? report->restarts : exits_of_kept_worker(step, placement, report)) >=
                      FAILURES_TO_HALT_ROLLOUT)
        return "exited twice: see errors";
    if (report && is_new && report->unready_early)
        return "turned unready before it was stable";
    if (liveness_is_overdue(step->state, step->entry, placement, step->now.steady))
        return "missed launch-timeout";
    return NULL;
}

/*
 * A `restart` among canaries also replaces workers of the old version. Their failure says nothing
 * of the new one, so it ends only that restart. The replacement is left as one from `restart N`.
 */
static void end_restart(struct step *step, int worker)
{
    rollout_set_restart_due(step, false);
    assignment_find_replacement(step_edit_assignment(step), worker)->for_rollout = false;
}

static bool halt_if_failed(struct step *step, const struct placement *placement)
{
    struct liveness liveness = liveness_of(step->state, step->entry, placement);
    const char *problem = problem_of(step, placement, liveness.report);
    if (!problem)
        return false;
    if (rollout_is_outdated(step->topology, placement)) {
        end_restart(step, placement->worker);
        return true;
    }
    /* The worker may be gone in a moment, and its `message` with it. */
    const char *miss = liveness_check_miss(step->entry, &liveness, placement);
    bool keeps_miss = miss && liveness.report->restarts < FAILURES_TO_HALT_ROLLOUT;
    if (keeps_miss)
        step_add_error(step, placement, placement->version,
                       &(struct worker_exit){ step->now.wall, "check", (char *)miss });
    g_autofree char *reason =
        g_strdup_printf("worker %d on %s %s%s%s", placement->worker, placement->supervisor, problem,
                        keeps_miss ? ": " : "", keeps_miss ? miss : "");
    halt(step, reason);
    return true;
}

static bool halt_on_failure(struct step *step)
{
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        if (!rollout_is_due(step->topology, placement) && halt_if_failed(step, placement))
            return true;
    }
    EACH (const struct placement, replacement, step->entry->assignment->replacements) {
        if (replacement->for_rollout && halt_if_failed(step, replacement))
            return true;
    }
    return false;
}

/* A worker whose host cannot run the new version must move. With nowhere to go, it stays. */
static bool halt_if_unsupported(struct step *step)
{
    int version = topology_current(step->topology)->number;
    EACH (const struct placement, placement, step->assignment->placements) {
        struct worker_needs needs = step_worker_needs(step, placement->worker, version);
        key_set missing =
            host_fit_missing_keys(state_supervisor(step->state, placement->supervisor), &needs);
        if (!missing || !rollout_is_outdated(step->topology, placement) ||
            assignment_find_replacement(step->assignment, placement->worker))
            continue;
        if (host_fit_any(step->state, &needs) || assignment_surging(step->assignment) > 0)
            return false;
        g_autofree char *what = spec_describe_first_key(missing);
        g_autofree char *reason = g_strdup_printf(
            "%s does not support %s, and no other supervisor can take worker %d: upgrade it",
            placement->supervisor, what, placement->worker);
        rollout_fail(step, reason);
        return true;
    }
    return false;
}

/* Events are public, so the cause goes only to `errors`. */
static bool halt_if_not_fetched(struct step *step, const struct fetch_progress *fetch)
{
    if (!fetch->failed)
        return false;
    struct worker_exit exit = { step->now.wall, "fetch", (char *)fetch->failure };
    step_add_error(step, fetch->failed, topology_current(step->topology)->number, &exit);
    g_autofree char *reason =
        g_strdup_printf("%s could not fetch the files: see errors", fetch->failed->supervisor);
    halt(step, reason);
    return true;
}

/* Gives the current version's number to the workers that it would not change. */
static bool keep_unchanged_workers(struct step *step, const struct fetch_progress *fetch)
{
    if (fetch->awaited)
        return false;
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        if (rollout_is_outdated(step->topology, placement) &&
            rollout_keeps_process(step->state, step->entry, step->topology, placement))
            step_edit_placement(step, placement->worker)->version =
                topology_current(step->topology)->number;
    }
    return step->change->assignment != NULL;
}

bool rollout_apply_file_counts(struct step *step, const struct spec *spec)
{
    if (!versions_apply_file_counts(step, spec))
        return false;
    each_update_members(step);
    schedule_workers(step, &(struct plan){ .cause = "rollout" });
    return true;
}

static bool finish_if_stable(struct step *step)
{
    EACH (const struct placement, placement, step->assignment->placements) {
        if (rollout_is_due(step->topology, placement) || !rollout_is_serving(step, placement))
            return false;
    }
    if (rollout_is_on_trial(step->topology) || assignment_surging(step->assignment) > 0)
        return false;
    /* New counts wait until the new code runs, so that a failed version has changed none. */
    const struct version *current = topology_current(step->topology);
    const struct spec *spec = state_spec(step->entry, current);
    if (spec && current->rollout == ROLLOUT_RUNNING && rollout_apply_file_counts(step, spec))
        return true;

    struct assessment assessment = health_assess(step->state, step->entry);
    if ((assessment.placed == 0 && assessment.wanted > 0) || assessment.stable < assessment.placed)
        return false;
    if (current->rollout == ROLLOUT_FAILED)
        end_rollout(step, ROLLOUT_FAILED,
                    "every worker has restarted, but this version had failed");
    else
        end_rollout(step, ROLLOUT_DONE, NULL);
    return true;
}

bool rollout_advance(struct step *step)
{
    /* Only a mount that knows all of a version's keys can roll it out, so we wait for one. */
    if (step->topology->rollout != ROLLOUT_RUNNING || entry_has_unknown_key(step->entry))
        return false;
    struct fetch_progress fetch = fetch_progress_of(step->state, step->entry);
    return halt_on_failure(step) || halt_if_unsupported(step) ||
           halt_if_not_fetched(step, &fetch) || keep_unchanged_workers(step, &fetch) ||
           canary_finish_trial(step) || rollout_replace_next(step, &fetch) ||
           finish_if_stable(step);
}
