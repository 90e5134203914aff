/*
 * Drives a rollout. No progress is stored: each step is worked out from the placements and the
 * reports, so a new leader simply carries on.
 */
#include "rollout.h"

#include "fetch.h"
#include "health.h"
#include "liveness.h"
#include "schedule.h"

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
    if (current->rollout == ROLLOUT_RUNNING)
        current->rollout = result;

    struct event *event =
        step_event(step, result == ROLLOUT_DONE ? "rollout-done" : "rollout-failed");
    event_add_number(event, "version", current->number);
    if (reason)
        event_add(event, "reason", reason);
}

void rollout_fail(struct step *step, const char *reason)
{
    if (step->topology->rollout != ROLLOUT_RUNNING)
        return;
    end_rollout(step, ROLLOUT_FAILED, reason);
    EACH (struct placement, placement, step_edit_assignment(step)->placements)
        placement->restart_due = false;
}

/* What the rollout has yet to do to this worker. */
static enum placement_action action_due(const struct step *step, const struct placement *placement)
{
    const struct version *current = topology_current(step->topology);
    if (current->rollout == ROLLOUT_RUNNING && placement->version != current->number)
        return PLACE_UPGRADE;
    return placement->restart_due ? PLACE_RESTART : PLACE_KEEP;
}

static bool halt_on_failure(struct step *step)
{
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        if (action_due(step, placement) != PLACE_KEEP)
            continue;
        const struct worker_report *report =
            liveness_of(step->state, step->entry, placement).report;
        const char *problem = NULL;
        if (report && report->restarts >= FAILURES_TO_HALT_ROLLOUT)
            problem = "exited twice: see errors";
        else if (liveness_is_overdue(step->state, step->entry, placement, step->now.steady))
            problem = "missed launch-timeout";
        if (!problem)
            continue;
        g_autofree char *reason = g_strdup_printf("worker %d on %s %s", placement->worker,
                                                  placement->supervisor, problem);
        rollout_fail(step, reason);
        return true;
    }
    return false;
}

/* A worker whose host cannot run the new version must move. With nowhere to go, it stays as it is.
 */
static bool halt_if_unsupported(struct step *step)
{
    struct worker_needs needs = step_worker_needs(step, topology_current(step->topology)->number);
    EACH (const struct placement, placement, step->assignment->placements) {
        key_set missing =
            host_fit_missing_keys(state_supervisor(step->state, placement->supervisor), &needs);
        if (!missing || action_due(step, placement) != PLACE_UPGRADE)
            continue;
        if (host_fit_has_free_slot(step->state, &needs, NULL))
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
    rollout_fail(step, reason);
    return true;
}

static bool is_serving(const struct step *step, const struct placement *placement)
{
    return liveness_of(step->state, step->entry, placement).state == WORKER_RUNNING &&
           !placement->leaving_seq;
}

/* A replaced worker that has failed once counts as down until it is stable or fails again. */
static bool has_failed_since_replaced(const struct step *step, const struct placement *placement)
{
    const struct worker_report *report = liveness_of(step->state, step->entry, placement).report;
    return action_due(step, placement) == PLACE_KEEP && report && report->failures > 0;
}

/*
 * Replacing a worker that is down costs nothing, and may fix it. A worker whose supervisor is away
 * or holding may still be up, so it does not count.
 */
static bool is_known_down(const struct step *step, const struct placement *placement)
{
    struct liveness liveness = liveness_of(step->state, step->entry, placement);
    return liveness.state != WORKER_RUNNING && liveness.state != WORKER_UNKNOWN &&
           liveness.supervisor->present && !supervisor_is_holding(liveness.supervisor);
}

/*
 * Replaces one worker, within max-unavailable, once the hosts have the files. Workers that are
 * already down go first. They do not wait for a host that is holding, which may last for days.
 */
static bool replace_next(struct step *step, const struct fetch_progress *fetch)
{
    if (fetch->awaited)
        return false;
    const GPtrArray *placements = step->assignment->placements;
    int allowed = entry_current_spec(step->entry)->max_unavailable;
    int down = 0;
    int new_and_down = 0;
    EACH (const struct placement, placement, placements) {
        bool serving = is_serving(step, placement) && !has_failed_since_replaced(step, placement);
        down += !serving;
        new_and_down += !serving && action_due(step, placement) == PLACE_KEEP;
    }

    struct plan plan = { .cause = "rollout" };
    EACH (const struct placement, placement, placements) {
        enum placement_action action = action_due(step, placement);
        if (action != PLACE_KEEP && new_and_down < allowed && is_known_down(step, placement)) {
            plan.actions[placement->worker] = action;
            return schedule_workers(step, &plan);
        }
    }
    EACH (const struct placement, placement, placements) {
        enum placement_action action = action_due(step, placement);
        if (action != PLACE_KEEP && down < allowed && !fetch->held && is_serving(step, placement)) {
            plan.actions[placement->worker] = action;
            return schedule_workers(step, &plan);
        }
    }
    return false;
}

/*
 * Applies the counts in which the new topology file differs from the last one applied. The other
 * counts stay as an operator's scale or rebalance left them. Returns whether any differed.
 */
static bool apply_file_counts(struct step *step, const struct spec *spec)
{
    const struct parallelism *applied = &step->entry->record->file_parallelism;
    if (spec->workers != applied->workers)
        step_edit_topology(step)->parallelism.workers = spec->workers;
    EACH (const struct component, in_file, spec->components) {
        const struct component *old = components_find(applied->components, in_file->name);
        /* Only a record that was edited by hand can lack the component in either place. */
        if (old && old->executors != in_file->executors &&
            components_find(step->topology->parallelism.components, in_file->name))
            components_find(step_edit_topology(step)->parallelism.components, in_file->name)
                ->executors = in_file->executors;
    }
    if (!step->change->topology)
        return false;
    parallelism_set(&step_edit_topology(step)->file_parallelism, spec->workers, spec->components);
    schedule_workers(step, &(struct plan){ .cause = "rollout" });
    return true;
}

static bool finish_if_stable(struct step *step)
{
    EACH (const struct placement, placement, step->assignment->placements) {
        if (action_due(step, placement) != PLACE_KEEP || !is_serving(step, placement))
            return false;
    }
    /* New counts wait until the new code runs, so that a failed version has changed none. */
    const struct version *current = topology_current(step->topology);
    const struct spec *spec = state_spec(step->entry, current);
    if (spec && current->rollout == ROLLOUT_RUNNING && apply_file_counts(step, spec))
        return true;

    struct assessment assessment = health_assess(step->state, step->entry);
    if (assessment.placed == 0 || assessment.stable < assessment.placed)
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
           halt_if_not_fetched(step, &fetch) || replace_next(step, &fetch) ||
           finish_if_stable(step);
}
