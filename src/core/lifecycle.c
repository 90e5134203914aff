/*
 * Nimbus's transitions: submit, activate, deactivate, scale, rebalance and kill, and the delayed
 * events that complete the last two.
 */
#include "lifecycle.h"

#include "admission.h"
#include "each.h"
#include "format.h"
#include "job.h"
#include "leases.h"
#include "rollout.h"
#include "schedule.h"
#include "versions.h"

#include "topofs/base/each.h"

static bool answer_with_placement(struct step *step, const char *prefix)
{
    int wanted = parallelism_workers(&step->topology->parallelism);
    int placed = (int)step->assignment->placements->len;
    if (placed < wanted)
        return step_answer(step, "%s, with slots for only %d of %d worker%s", prefix, placed,
                           wanted, plural(wanted));
    return step_answer(step, "%s, with %d worker%s%s", prefix, wanted, plural(wanted),
                       wanted < step->topology->parallelism.workers ? ": one for each executor"
                                                                    : "");
}

bool lifecycle_submit(struct step *step)
{
    const struct command *command = step->command;
    struct spec *spec = command_parse_spec(command, step->error);
    if (!spec || !format_admit_spec(step, spec)) {
        spec_free(spec);
        return false;
    }

    struct topology *topology = step_edit_topology(step);
    topology->status = command->inactive ? STATUS_INACTIVE : STATUS_ACTIVE;
    topology->health = HEALTH_STARTING;
    topology->owner = g_strdup(command->user);
    topology->submitted = step->now.wall;
    topology->rollout = ROLLOUT_NONE;
    parallelism_set(&topology->parallelism, spec->workers, spec->components);
    parallelism_set(&topology->file_parallelism, spec->workers, spec->components);
    topology->each = spec->each;
    versions_add_submitted(step, spec)->rollout = ROLLOUT_NONE;
    if (spec_is_job(spec))
        return job_submit(step);

    each_update_members(step);
    schedule_workers(step, &(struct plan){ .cause = "submit" });
    admission_warn(step);
    return answer_with_placement(step, status_names[topology->status]);
}

/* Without a signal, a worker notices a pause only if it reads its status file. Say so. */
static const char *pause_caveat(const struct step *step)
{
    const struct spec *rules = entry_current_spec(step->entry);
    return rules->pause_signal || rules->resume_signal
               ? ""
               : " (it has no pause-signal, so only the workers' status file changes)";
}

static bool set_status(struct step *step, enum status status)
{
    step_edit_topology(step)->status = status;
    return step_answer(step, "now %s%s", status_names[status], pause_caveat(step));
}

bool lifecycle_activate(struct step *step)
{
    return set_status(step, STATUS_ACTIVE);
}

bool lifecycle_deactivate(struct step *step)
{
    return set_status(step, STATUS_INACTIVE);
}

bool lifecycle_keep_status(struct step *step)
{
    return step_answer(step, "already %s", status_names[step->topology->status]);
}

/* Returns the command's wait or the default one, and records it in the command's event. */
static msec requested_wait(struct step *step)
{
    msec wait = step->command->wait;
    if (wait == UNKNOWN)
        wait = entry_current_spec(step->entry)->message_timeout;
    event_add(step->event, "wait", text_seconds(wait).text);
    return wait;
}

static struct topology *begin_wait(struct step *step, enum status status, msec wait)
{
    g_assert(status_pending_event(status));
    struct topology *topology = step_edit_topology(step);
    topology->status = status;
    topology->wait = wait;
    topology->wait_seq = step->event->seq;
    return topology;
}

/* A wait's clock starts only once it is stored. */
static bool wait_has_started(const struct step *step)
{
    return step->entry->pending.seq == step->topology->wait_seq;
}

static msec wait_left(const struct step *step)
{
    msec wait = step->topology->wait;
    return wait_has_started(step) ? CLAMP(step->entry->pending.due - step->now.steady, 0, wait)
                                  : wait;
}

struct short_text lifecycle_wait_left(const struct step *step)
{
    msec left = wait_left(step);
    return text_duration(left < SECOND ? left : (left + SECOND - 1) / SECOND * SECOND);
}

static bool wait_is_over(const struct step *step)
{
    return step->topology->wait == 0 ||
           (wait_has_started(step) && step->now.steady >= step->entry->pending.due);
}

bool lifecycle_arm_waits(struct step *step)
{
    step->change->rearms = step->entry->pending.seq || step->entry->drain_pause.seq;
    return step->change->rearms;
}

bool lifecycle_begin_kill(struct step *step)
{
    bool was_rebalancing = step->topology->status == STATUS_REBALANCING;
    struct topology *topology = begin_wait(step, STATUS_KILLED, requested_wait(step));
    rollout_fail(step, "the topology was killed");
    return step_answer(step, "removal in %s%s%s", text_duration(topology->wait).text,
                       entry_current_spec(step->entry)->exclusive ? ", once its workers are gone"
                                                                  : "",
                       was_rebalancing ? ", and the rebalance is dropped" : "");
}

bool lifecycle_shorten_kill(struct step *step)
{
    msec wait = requested_wait(step);
    if (wait >= wait_left(step))
        return step_answer(step, "removal in %s, as an earlier kill set",
                           lifecycle_wait_left(step).text);
    begin_wait(step, STATUS_KILLED, wait);
    return step_answer(step, "removal in %s", text_duration(wait).text);
}

/* A topology keeps its name until they are gone, so that no new submit can run beside them. */
static bool stop_exclusive_workers(struct step *step)
{
    struct plan plan = { .cause = "kill" };
    bool has_lease = false;
    EACH (const struct placement, placement, step->assignment->placements) {
        plan.actions[placement->worker] = PLACE_MOVE;
        has_lease |= placement->lease > 0;
    }
    return has_lease && schedule_remove_workers(step, &plan);
}

bool lifecycle_remove(struct step *step)
{
    g_assert(step->topology->status == STATUS_KILLED);
    if (!wait_is_over(step))
        return false;
    if (stop_exclusive_workers(step))
        return true;
    if (leases_awaited(step->state, step->assignment) ||
        leases_are_unknown(step->state, step->entry, step->now.steady))
        return false;
    step_event(step, "remove");
    step_add_statuses(step, STATUSES_FIRST, status_names[STATUS_KILLED], NULL);
    step->change->audited = true;
    step_replace_topology(step, NULL);
    step_replace_assignment(step, NULL);
    return true;
}

static bool refuse_component(const struct step *step, const char *name)
{
    g_autoptr(GString) known = g_string_new(NULL);
    EACH (const struct component, component, step->topology->parallelism.components)
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", component->name);
    return fail(step->error, FAULT_INVALID, "%s has no component \"%s\": it has %s",
                step->topology->name, name, known->len ? known->str : "none");
}

/*
 * The topology file that a running rollout will apply, or NULL. An operator's count is newer than
 * that file, so the callers mark the file's count as already applied.
 */
static const struct spec *spec_being_rolled_out(const struct step *step)
{
    const struct version *current = topology_current(step->topology);
    return current->rollout == ROLLOUT_RUNNING ? state_spec(step->entry, current) : NULL;
}

static void set_workers(struct step *step, struct parallelism *parallelism, int workers)
{
    const struct spec *spec = spec_being_rolled_out(step);
    parallelism->workers = workers;
    if (spec)
        step_edit_topology(step)->file_parallelism.workers = spec->workers;
    event_add_number(step->event, "workers", workers);
}

static bool set_executors(struct step *step, struct parallelism *parallelism)
{
    const struct spec *spec = spec_being_rolled_out(step);
    g_autoptr(GString) summary = g_string_new(NULL);
    EACH (const struct executor_count, asked, step->command->executors) {
        struct component *component = components_find(parallelism->components, asked->component);
        if (!component)
            return refuse_component(step, asked->component);
        component->executors = MIN(asked->count, component->tasks);
        g_string_append_printf(summary, "%s%s:%d", summary->len ? "," : "", component->name,
                               component->executors);

        const struct component *in_file =
            spec ? components_find(spec->components, component->name) : NULL;
        struct component *applied =
            components_find(step_edit_topology(step)->file_parallelism.components, component->name);
        if (in_file && applied)
            applied->executors = in_file->executors;
    }
    if (summary->len)
        event_add(step->event, "executors", summary->str);
    return true;
}

static bool refuse_count(const struct step *step)
{
    return fail(step->error, FAULT_INVALID,
                "%s has \"workers = each\", so its hosts decide the count: apply a file with a "
                "number, or another where",
                step->topology->name);
}

bool lifecycle_begin_rebalance(struct step *step)
{
    if (step->topology->each && step->command->workers)
        return refuse_count(step);
    enum status before = step->topology->status;
    struct topology *topology = begin_wait(step, STATUS_REBALANCING, requested_wait(step));
    topology->resume_status = before;
    parallelism_set(&topology->next_parallelism, topology->parallelism.workers,
                    topology->parallelism.components);
    if (step->command->workers)
        set_workers(step, &topology->next_parallelism, step->command->workers);
    if (!set_executors(step, &topology->next_parallelism))
        return false;
    int wanted = parallelism_workers(&topology->next_parallelism);
    return step_answer(step, "placing %d worker%s in %s", wanted, plural(wanted),
                       text_duration(topology->wait).text);
}

bool lifecycle_do_rebalance(struct step *step)
{
    g_assert(step->topology->status == STATUS_REBALANCING);
    if (!wait_is_over(step))
        return false;
    struct topology *topology = step_edit_topology(step);
    topology->status = topology->resume_status;
    parallelism_set(&topology->parallelism, topology->next_parallelism.workers,
                    topology->next_parallelism.components);

    step_event(step, "do-rebalance");
    step_add_statuses(step, STATUSES_FIRST, status_names[STATUS_REBALANCING],
                      status_names[topology->status]);
    each_update_members(step);
    schedule_workers(step, &(struct plan){ .cause = "rebalance", .from_scratch = true });
    return true;
}

bool lifecycle_scale(struct step *step)
{
    if (step->topology->each && step->command->workers == 0 &&
        topology_current_run(step->topology)) {
        event_add_number(step->event, "workers", 0);
        return job_cancel(step);
    }
    if (step->topology->each)
        return refuse_count(step);
    /* Release 1 would take such a record for damaged. */
    if (step->command->workers == 0 && !format_require_2(step, "\"scale 0\" needs"))
        return false;
    set_workers(step, &step_edit_topology(step)->parallelism, step->command->workers);
    if (step->topology->is_job)
        return job_take_count(step);
    schedule_workers(step, &(struct plan){ .cause = "scale" });
    return answer_with_placement(step, "scaled");
}
