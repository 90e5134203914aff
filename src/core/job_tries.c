#include "job_tries.h"

#include "data.h"
#include "leases.h"
#include "liveness.h"
#include "schedule.h"
#include "split_executors.h"

#include "topofs/base/each.h"

enum {
    /* This keeps a change small when a thousand workers fail at once. */
    FAILURES_PER_STEP = 50,
    INSTANCE_DIGITS = 8,
};

#define EXIT_CANCELED "canceled"

static struct job_worker *edit_worker(struct step *step, int worker)
{
    return assignment_find_job_worker(step_edit_assignment(step), worker);
}

static void set_text(char **field, const char *text)
{
    g_free(*field);
    *field = g_strdup(text);
}

static int run_version(const struct step *step)
{
    const struct job_run *run = topology_current_run(step->topology);
    return run ? run->version : topology_current(step->topology)->number;
}

static bool has_try_left(const struct step *step, const struct job_worker *worker)
{
    const struct spec *spec = step_spec(step, run_version(step));
    return worker->tries <= (spec ? spec->retries : 0);
}

/* `failure` is NULL for a success. A record that was edited by hand may lack the worker. */
static void record_result(struct step *step, const struct placement *placement,
                          const struct worker_exit *failure)
{
    struct job_worker *worker = edit_worker(step, placement->worker);
    if (worker) {
        set_text(&worker->exit, failure ? failure->how : NULL);
        if (!failure || !has_try_left(step, worker))
            worker->result = failure ? RUN_FAILED : RUN_DONE;
    }
    if (!failure || step->change->events->len >= FAILURES_PER_STEP)
        return;
    step_add_error(step, placement, placement->version, failure);
    struct event *event = step_event(step, "worker-exit");
    event_add_number(event, "worker", placement->worker);
    event_add(event, "supervisor", placement->supervisor);
    event_add_number(event, "version", placement->version);
    event_add(event, "exit", failure->how);
    event_add_number(event, "try", placement->try_number);
}

bool job_tries_collect(struct step *step)
{
    bool has_ended[LIMIT_WORKERS] = { false };
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        const struct worker_report *report =
            liveness_of(step->state, step->entry, placement).report;
        if (!report || !worker_has_ended(report->state) ||
            step->change->events->len >= FAILURES_PER_STEP)
            continue;
        const GPtrArray *exits = report->exits;
        const struct worker_exit unknown = { step->now.wall, "unknown", "" };
        const struct worker_exit *last = exits->len > 0 ? exits->pdata[exits->len - 1] : &unknown;
        record_result(step, placement, report->state == WORKER_DONE ? NULL : last);
        has_ended[placement->worker] = true;
    }
    if (!step->change->assignment)
        return false;
    /* None of their processes is left, so they need not be listed as stopping. */
    struct assignment *next = assignment_copy(step->assignment);
    for (guint i = next->placements->len; i-- > 0;) {
        if (has_ended[((const struct placement *)next->placements->pdata[i])->worker])
            g_ptr_array_remove_index(next->placements, i);
    }
    return schedule_replace_assignment(step, next, "ended");
}

/* It waits for an earlier copy to stop, or for its first folder. */
static bool has_never_started(const struct step *step, const struct placement *placement)
{
    struct liveness liveness = liveness_of(step->state, step->entry, placement);
    return assignment_defers(step->entry->assignment, placement) ||
           (entry_defers(step->state, step->entry, placement) && !liveness.report &&
            liveness.supervisor->present && liveness.state == WORKER_STARTING);
}

bool job_tries_stop(struct step *step, const struct plan *plan)
{
    const struct worker_exit failure = { step->now.wall, (char *)plan->cause, "" };
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        if (plan->actions[placement->worker] == PLACE_KEEP)
            continue;
        struct job_worker *worker = edit_worker(step, placement->worker);
        if (worker && has_never_started(step, placement))
            worker->tries--;
        else
            record_result(step, placement, &failure);
    }
    return schedule_remove_workers(step, plan);
}

/* The exit of a try that can have no result, or NULL. */
static const char *find_break(const struct step *step, const struct placement *placement)
{
    const struct state *state = step->state;
    struct liveness liveness = liveness_of(state, step->entry, placement);
    const struct supervisor_entry *host = liveness.supervisor;
    if (supervisor_is_lost(host) ||
        liveness_is_dead(state, step->entry, placement, step->now.steady))
        return "lost";
    if (supervisor_is_draining(host) && host->record->drain_forced)
        return "drain";
    if (liveness_slot_is_unusable(&liveness, placement))
        return "port-blocked";
    if (liveness_is_overdue(state, step->entry, placement, step->now.steady))
        return "launch-timeout";
    bool waits = liveness.report && liveness.report->fetching;
    return waits && data_is_missing(state, step->entry, placement) ? "data-missing" : NULL;
}

bool job_tries_fail_broken(struct step *step)
{
    struct plan plan = { 0 };
    int count = 0;
    EACH (const struct placement, placement, step->assignment->placements) {
        const char *cause = find_break(step, placement);
        plan.cause = plan.cause ? plan.cause : cause;
        if (cause && strcmp(cause, plan.cause) == 0 && ++count <= FAILURES_PER_STEP)
            plan.actions[placement->worker] = PLACE_MOVE;
    }
    return plan.cause && job_tries_stop(step, &plan);
}

static bool is_queued(const struct step *step, const struct job_worker *worker)
{
    return worker->result == RUN_RUNNING && !assignment_find(step->assignment, worker->worker);
}

/* Under `each`, a run must not wait for a host that may never take the worker. */
static bool has_lost_its_host(const struct step *step, const struct job_worker *worker)
{
    if (!step->topology->each)
        return false;
    const struct each_member *member = assignment_find_member(step->assignment, worker->worker);
    const struct supervisor_entry *host =
        member ? state_supervisor(step->state, member->supervisor) : NULL;
    const struct spec *spec = step_spec(step, run_version(step));
    return !host || !spec || supervisor_is_lost(host) ||
           host_fit_eviction(host, spec) != EVICT_NEVER;
}

static void fail_worker(struct step *step, int number, const char *exit)
{
    struct job_worker *worker = edit_worker(step, number);
    worker->result = RUN_FAILED;
    if (!worker->exit)
        worker->exit = g_strdup(exit);
}

bool job_tries_give_up(struct step *step)
{
    bool has_run = topology_current_run(step->topology);
    EACH (const struct job_worker, worker, step->entry->assignment->job_workers) {
        if (!is_queued(step, worker))
            continue;
        if (!has_run || !has_try_left(step, worker))
            fail_worker(step, worker->worker, EXIT_CANCELED);
        else if (has_lost_its_host(step, worker))
            fail_worker(step, worker->worker, "no-host");
    }
    return step->change->assignment != NULL;
}

void job_tries_cancel(struct step *step)
{
    struct plan plan = { .cause = EXIT_CANCELED };
    EACH (const struct placement, placement, step->assignment->placements)
        plan.actions[placement->worker] = PLACE_MOVE;
    job_tries_stop(step, &plan);
    EACH (const struct job_worker, worker, step->entry->assignment->job_workers) {
        if (worker->result == RUN_RUNNING)
            fail_worker(step, worker->worker, EXIT_CANCELED);
    }
}

/* The split is over all of the run's workers, and so is the same whenever one is placed. */
static void add_executors(struct assignment *next, guint first_new)
{
    guint count = next->job_workers->len;
    g_autofree struct executor_share *shares = g_new0(struct executor_share, count);
    for (guint i = 0; i < count; i++)
        shares[i].executors = g_array_new(false, false, sizeof(struct executor));
    split_executors(next->components, shares, count);
    for (guint i = first_new; i < next->placements->len; i++) {
        struct placement *placement = next->placements->pdata[i];
        const GArray *share = shares[MIN((guint)placement->worker, count - 1)].executors;
        g_array_append_vals(placement->executors, share->data, share->len);
    }
    for (guint i = 0; i < count; i++)
        g_array_unref(shares[i].executors);
}

static void add_try(const struct step *step, struct assignment *next,
                    const struct worker_needs *needs, const struct chosen_slot *slot)
{
    struct job_worker *worker = assignment_find_job_worker(next, needs->worker);
    struct placement *placement = schedule_new_placement(step, needs, slot);
    placement->try_number = ++worker->tries;
    placement->instance = g_strndup(slot->supervisor->report->instance, INSTANCE_DIGITS);
    if (g_strcmp0(worker->supervisor, placement->supervisor) != 0)
        placement->moved_from = g_strdup(worker->supervisor);
    set_text(&worker->supervisor, placement->supervisor);
    g_ptr_array_add(next->placements, placement);
}

bool job_tries_place(struct step *step)
{
    const struct assignment *now = step->assignment;
    if (step->state->free_slots == 0 ||
        assignment_count_job_workers(now, RUN_RUNNING) <= (int)now->placements->len ||
        (step->entry && leases_are_unknown(step->state, step->entry, step->now.steady)))
        return false;
    SCOPED(candidate_slots) *candidates = candidate_slots_new(step->state, step->entry);
    EACH (const struct placement, placement, now->placements)
        candidate_slots_keep(candidates, placement);

    struct assignment *next = assignment_copy(now);
    EACH (const struct job_worker, worker, now->job_workers) {
        if (!is_queued(step, worker) || !has_try_left(step, worker))
            continue;
        struct worker_needs needs = step_worker_needs(step, worker->worker, run_version(step));
        /* A retry goes to another host, if one fits. */
        struct chosen_slot slot = candidate_slots_take(candidates, &needs, worker->supervisor);
        if (slot.supervisor)
            add_try(step, next, &needs, &slot);
        else if (!needs_differ_by_worker(&needs))
            break;
    }
    if (next->components->len > 0)
        add_executors(next, now->placements->len);
    assignment_sort(next);
    return schedule_replace_assignment(step, next, "run");
}
