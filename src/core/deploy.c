/*
 * Checks and records apply, rollback and restart. rollout.c then replaces the workers, except that
 * the restart of a single worker happens here, at once.
 */
#include "deploy.h"

#include "admission.h"
#include "canary.h"
#include "format.h"
#include "job.h"
#include "liveness.h"
#include "rollout.h"
#include "schedule.h"
#include "surge.h"
#include "versions.h"

#include "topofs/base/each.h"

static bool check_same_tasks(const struct step *step, const GPtrArray *components)
{
    const GPtrArray *fixed = step->topology->parallelism.components;
    const char *advice = "tasks are fixed at submit, so kill it and submit it again";
    EACH (const struct component, old, fixed) {
        const struct component *new = components_find(components, old->name);
        if (!new || strcmp(new->name, old->name) != 0)
            return fail(step->error, FAULT_INVALID, "component %s is gone: %s", old->name, advice);
        if (new->tasks != old->tasks)
            return fail(step->error, FAULT_INVALID,
                        "component %s would go from %d task%s to %d: %s, or keep %d under [tasks]",
                        old->name, old->tasks, plural(old->tasks), new->tasks, advice, old->tasks);
    }
    EACH (const struct component, new, components) {
        if (!components_find(fixed, new->name))
            return fail(step->error, FAULT_INVALID, "component %s is new: %s", new->name, advice);
    }
    return true;
}

static bool answer_identical(struct step *step, const struct version *current)
{
    event_add_number(step->event, "version", current->number);
    if (step->topology->is_job)
        return step_answer(step,
                           "the same as version %d: no run starts, but \"run\" would start one",
                           current->number);
    if (current->rollout == ROLLOUT_FAILED)
        return step_answer(step,
                           "the same as version %d, whose rollout failed: nothing restarts, but "
                           "\"rollback %d\" would try it again",
                           current->number, current->number);
    return step_answer(step, "the same as version %d: nothing restarts", current->number);
}

/* Format 1 kept no mode but the run bit, so a version from then has nothing else to compare. */
static bool is_same_in_format_1(const struct step *step, const struct version *current)
{
    return !current->keeps_modes && state_spec(step->entry, current) &&
           g_strcmp0(step->command->format_1_digest, current->digest) == 0;
}

/* With `directory`, the code on the hosts may have changed, so every new version restarts. */
static bool may_keep_workers(const struct step *step, const struct spec *spec)
{
    return step->change->format >= FORMAT_2 && !spec->directory;
}

/* The `same_as` of the version that the step's command brings. */
static int find_same_version(const struct step *step, const struct spec *spec)
{
    const struct version *last = topology_current(step->entry->record);
    const struct spec *last_spec = state_spec(step->entry, last);
    if (!last_spec || !may_keep_workers(step, spec) ||
        !spec_same_for_workers(spec->text, last_spec->text))
        return 0;
    return command_files_match(step->command, last_spec->text, last->digest)
               ? version_first_same(last)
               : 0;
}

bool deploy_apply(struct step *step)
{
    const struct command *command = step->command;
    const struct version *current = topology_current(step->topology);
    SCOPED(spec) *spec = command_parse_spec(command, step->error);
    if (!spec || !format_admit_spec(step, spec) || !check_same_tasks(step, spec->components) ||
        !admission_check_change(step, spec))
        return false;
    if (g_strcmp0(command->digest, current->digest) == 0) {
        /* Store the files again: their copy may be damaged, which only a supervisor would see. */
        step_store_spec(step, current->source, g_steal_pointer(&spec));
        return answer_identical(step, current);
    }
    if (is_same_in_format_1(step, current))
        return answer_identical(step, current);
    if (step->topology->is_job) {
        versions_add_submitted(step, g_steal_pointer(&spec));
        return job_take_version(step);
    }
    versions_finish_first(step);
    int same_as = find_same_version(step, spec);
    rollout_supersede(step, "a newer version superseded it", same_as != 0);
    rollout_begin(step);
    struct version *version = versions_add_submitted(step, g_steal_pointer(&spec));
    version->same_as = same_as;
    canary_begin(step, step->change->spec);
    admission_warn(step);
    return step_answer(step, "rolling out version %d", version->number);
}

static const struct version *rollback_target(const struct step *step)
{
    const struct topology *topology = step->entry->record;
    int asked = step->command->number;
    const struct version *target =
        asked < 0 ? topology_last_done(topology, topology_current(topology)->number)
                  : topology_version(topology, asked);
    if (target && state_spec(step->entry, target))
        return target;
    if (target)
        fail(step->error, FAULT_INVALID, "the stored copy of version %d is damaged: apply it again",
             target->number);
    else if (asked < 0)
        fail(step->error, FAULT_INVALID,
             "%s has no earlier version that was done: pick one in versions, and name it, or apply "
             "a fixed one",
             topology->name);
    else
        fail(step->error, FAULT_INVALID, "version %d of %s is not kept: see versions", asked,
             topology->name);
    return NULL;
}

/* The version with which a rollback replaced `target`, or NULL if no rollback did. */
static const struct version *rollback_away_from(const struct topology *topology,
                                                const struct version *target)
{
    const struct version *next = topology_version(topology, target->number + 1);
    return next && next->source != next->number && next->source != target->source ? next : NULL;
}

static void warn_of_return(struct step *step, const struct version *target)
{
    const struct version *undone = rollback_away_from(step->entry->record, target);
    if (undone && step->command->number < 0)
        step_warn(step,
                  "version %d is the one that an earlier rollback replaced: if it is bad, "
                  "\"rollback %d\" undoes this",
                  target->number, undone->number);
}

bool deploy_rollback(struct step *step)
{
    const struct version *target = rollback_target(step);
    if (!target)
        return false;
    warn_of_return(step, target);
    if (step->topology->is_job) {
        versions_keep_operators_counts(step, state_spec(step->entry, target));
        versions_add_restored(step, target);
        event_add_number(step->event, "restores", target->number);
        return job_take_version(step);
    }
    /* Naming the current version is the way to try it again. */
    bool keeps_workers = may_keep_workers(step, state_spec(step->entry, target)) &&
                         target->source != topology_current(step->entry->record)->source;
    rollout_supersede(step, "a rollback superseded it", keeps_workers);
    const struct version *version = rollout_restore(step, target, keeps_workers);
    return step_answer(step, "rolling out version %d again, as version %d", target->number,
                       version->number);
}

static bool restart_one(struct step *step, int worker)
{
    const struct placement *old = assignment_find(step->assignment, worker);
    if (!old)
        return fail(step->error, FAULT_INVALID, "%s has no worker %d: see assignment",
                    step->topology->name, worker);
    event_add_number(step->event, "worker", worker);
    if (assignment_find_replacement(step->assignment, worker))
        return fail(step->error, FAULT_BUSY,
                    "a replacement for worker %d is already starting: see info", worker);

    const struct spec *spec = entry_placement_spec(step->entry, old);
    if (spec->max_surge > 0 && !old->leaving_seq &&
        liveness_of(step->state, step->entry, old).state == WORKER_RUNNING) {
        struct worker_needs needs = step_worker_needs(step, worker, old->version);
        if (surge_begin(step, old, &needs, SURGE_RESTART))
            return step_answer(step, "restarting worker %d, once its replacement runs", worker);
        if (spec->max_unavailable == 0)
            return fail(step->error, FAULT_NO_ROOM,
                        "there is no spare slot for the replacement of worker %d: add a "
                        "supervisor, free a slot, or raise max-unavailable",
                        worker);
    }
    struct plan plan = { .cause = "restart" };
    plan.actions[worker] = PLACE_RESTART;
    schedule_workers(step, &plan);
    return step_answer(step, "restarting worker %d", worker);
}

bool deploy_restart(struct step *step)
{
    if (step->command->number >= 0)
        return restart_one(step, step->command->number);
    int count = (int)step->assignment->placements->len;
    if (count == 0)
        return step_answer(step, "no worker has a slot: nothing restarts");

    rollout_set_restart_due(step, true);
    rollout_begin(step);
    const struct spec *spec = entry_current_spec(step->entry);
    return step_answer(step, "restarting %d worker%s, %d at a time", count, plural(count),
                       MIN(count, spec->max_surge ? spec->max_surge : spec->max_unavailable));
}
