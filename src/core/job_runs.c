#include "job_runs.h"

#include "each.h"
#include "job_tries.h"
#include "versions.h"

#include "topofs/base/each.h"

#include <inttypes.h>

static void forget_old_runs(GArray *runs)
{
    for (guint i = runs->len > LIMIT_RUNS ? runs->len - LIMIT_RUNS : 0; i-- > 0;) {
        if (&g_array_index(runs, struct job_run, i) != job_runs_newest(runs))
            g_array_remove_index(runs, i);
    }
}

static int64_t add_run(struct step *step, msec due, enum run_result result)
{
    GArray *runs = step_edit_topology(step)->runs;
    struct job_run run = {
        .number = topology_next_run_number(step->topology),
        .version = topology_current(step->topology)->number,
        .due = due,
        .started = result == RUN_RUNNING ? step->now.wall : UNKNOWN,
        .ended = UNKNOWN,
        .result = result,
    };
    g_array_append_val(runs, run);
    forget_old_runs(runs);
    return run.number;
}

static struct event *run_event(struct step *step, const char *kind, int64_t number, msec due)
{
    struct event *event = step_event(step, kind);
    event_add_number(event, "run", number);
    event_add(event, "due", due == UNKNOWN ? NULL : text_time(due).text);
    return event;
}

static void list_workers(struct step *step)
{
    const struct topology *topology = step->topology;
    struct assignment *assignment = step_edit_assignment(step);
    g_ptr_array_set_size(assignment->job_workers, 0);
    for (int i = 0; !topology->each && i < parallelism_workers(&topology->parallelism); i++)
        assignment_add_job_worker(assignment)->worker = i;
    EACH (const struct each_member, member, assignment->members) {
        if (topology->each && member->wanted)
            assignment_add_job_worker(assignment)->worker = member->worker;
    }
    g_ptr_array_unref(assignment->components);
    assignment->components = components_copy(topology->parallelism.components);
}

int64_t job_runs_begin(struct step *step, msec due)
{
    g_assert(!topology_current_run(step->topology));
    /* Only records that were edited by hand have a try outside a run. */
    if (step->assignment->placements->len > 0)
        job_tries_cancel(step);
    int version = topology_current(step->topology)->number;
    const struct spec *spec = step_spec(step, version);
    if (spec)
        versions_apply_file_counts(step, spec);
    each_update_members(step);
    list_workers(step);

    int64_t number = add_run(step, due, RUN_RUNNING);
    step_edit_topology(step)->run_waits = false;
    step_edit_assignment(step)->run = number;
    step_edit_assignment(step)->due = due;
    struct event *event = run_event(step, "run-started", number, due);
    event_add_number(event, "version", version);
    event_add_number(event, "workers", step->assignment->job_workers->len);
    job_tries_place(step);
    return number;
}

void job_runs_skip(struct step *step, msec due, const char *reason)
{
    int64_t number = add_run(step, due, RUN_SKIPPED);
    event_add(run_event(step, "run-skipped", number, due), "reason", reason);
}

/* NULL if the run has none. Every user may read it, so it never quotes a worker's output. */
static char *describe_failure(const struct step *step, const struct job_run *run)
{
    const struct assignment *assignment = step->assignment;
    if (assignment->run != run->number)
        return g_strdup("its assignment was damaged or deleted");
    if (assignment->job_workers->len == 0)
        return g_strdup("no host matches");
    int failed = assignment_count_job_workers(assignment, RUN_FAILED);
    EACH (const struct job_worker, worker, assignment->job_workers) {
        if (worker->result != RUN_FAILED)
            continue;
        const char *exit = worker->exit ? worker->exit : "unknown";
        const char *advice = worker->tries > 0 ? ": see errors" : "";
        if (failed == 1)
            return g_strdup_printf("worker %d failed with exit %s%s", worker->worker, exit, advice);
        return g_strdup_printf("%d of %u workers failed, worker %d with exit %s%s", failed,
                               assignment->job_workers->len, worker->worker, exit, advice);
    }
    return NULL;
}

bool job_runs_end_if_over(struct step *step)
{
    if (!topology_current_run(step->topology) ||
        assignment_count_job_workers(step->assignment, RUN_RUNNING) > 0)
        return false;
    struct topology *topology = step_edit_topology(step);
    struct job_run *run = topology_current_run(topology);
    g_autofree char *failure = describe_failure(step, run);
    run->ended = step->now.wall;
    run->result = failure ? RUN_FAILED : RUN_DONE;
    g_free(topology->failure);
    topology->failure =
        failure ? g_strdup_printf("in run %" PRId64 ", %s", run->number, failure) : NULL;
    if (!failure)
        topology->last_success = run->ended;

    struct event *event =
        run_event(step, failure ? "run-failed" : "run-done", run->number, run->due);
    event_add_number(event, "version", run->version);
    if (failure)
        event_add(event, "reason", failure);
    return true;
}

bool job_runs_begin_waiting(struct step *step)
{
    const struct topology *topology = step->topology;
    if (!topology->run_waits || topology_current_run(topology) ||
        topology->parallelism.workers == 0)
        return false;
    job_runs_begin(step, UNKNOWN);
    return true;
}
