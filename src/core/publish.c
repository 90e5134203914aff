/* Turns a topology's entry into the record of model.h that a mount shows. */
#include "publish.h"

#include "endpoints.h"
#include "liveness.h"

#include "topofs/base/each.h"
#include "topofs/base/shared_text.h"

static void add_heartbeat(struct model_worker *worker, const struct liveness *liveness)
{
    const struct worker_report *report = liveness->report;
    worker->state = liveness->state;
    worker->restarts = report ? report->restarts : 0;
    if (!report)
        return;
    worker->beats_with_supervisor = true;
    worker->message = g_strdup(report->message);
    if (report->pid == 0)
        return;
    worker->pid = report->pid;
    if (liveness->state != WORKER_LOST)
        worker->started = report->started + liveness->supervisor->clock_offset;
}

static const char *stopping_on(const struct assignment *assignment,
                               const struct placement *placement)
{
    EACH (const struct stopping_worker, stopping, assignment->stopping) {
        /* A replacement that was given up never was the worker. */
        if (stopping->worker == placement->worker && stopping->generation < placement->generation)
            return stopping->supervisor;
    }
    return NULL;
}

/*
 * Whether the records alone say that the worker should be serving. A mount that loads while a
 * supervisor has no session has nothing else to go by, and must not empty a proxy's list.
 */
static bool is_proven(const struct topology_entry *entry, const struct placement *placement)
{
    const struct topology *topology = entry->record;
    const struct version *version = topology_version(topology, placement->version);
    if (!version || placement->unready || placement->overdue || placement->failed_on ||
        assignment_defers(entry->assignment, placement))
        return false;
    bool passed_trial = topology->canary == CANARY_PAUSED || topology->canary == CANARY_PASSED;
    return version->rollout == ROLLOUT_DONE ||
           (version->rollout == ROLLOUT_RUNNING && passed_trial);
}

static void add_workers(struct model_topology *model, const struct state *state,
                        const struct topology_entry *entry)
{
    g_ptr_array_unref(model->workers);
    model->workers = assignment_to_model(entry->assignment);
    model->workers_unready = model->workers_listed = 0;
    for (guint i = 0; i < model->workers->len; i++) {
        const struct placement *placement = entry->assignment->placements->pdata[i];
        struct liveness liveness = liveness_of(state, entry, placement);
        struct model_worker *worker = model->workers->pdata[i];
        add_heartbeat(worker, &liveness);
        worker->is_listed =
            endpoints_list(state, entry, placement) ||
            (endpoints_may_list(state, entry, placement) && is_proven(entry, placement));
        worker->stopping_on = g_strdup(stopping_on(entry->assignment, placement));
        model->workers_unready += worker->state == WORKER_UNREADY;
        model->workers_listed += worker->is_listed;
    }
}

static int compare_numbers(const void *a, const void *b)
{
    return (int)((*(struct model_worker *const *)a)->number -
                 (*(struct model_worker *const *)b)->number);
}

/* A worker that has had a try keeps its line in `heartbeat`, and its log. */
static void add_workers_without_slots(struct model_topology *model,
                                      const struct topology_entry *entry)
{
    static const enum worker_state states[RUN_RESULT_COUNT] = {
        [RUN_RUNNING] = WORKER_RESTARTING,
        [RUN_DONE] = WORKER_DONE,
        [RUN_FAILED] = WORKER_FAILED,
    };
    const struct job_run *run = job_runs_newest(entry->record->runs);
    EACH (const struct job_worker, tried, entry->assignment->job_workers) {
        if (!tried->supervisor || assignment_find(entry->assignment, tried->worker))
            continue;
        struct model_worker *worker = model_add_worker(model->workers);
        worker->number = tried->worker;
        worker->has_no_slot = true;
        worker->supervisor = shared_text_of(tried->supervisor);
        worker->version = run ? run->version : UNKNOWN;
        worker->state = states[tried->result];
        worker->restarts = MAX(tried->tries - 1, 0);
        worker->message = tried->exit ? g_strconcat("exit ", tried->exit, NULL) : NULL;
    }
    g_ptr_array_sort(model->workers, compare_numbers);
}

static int64_t awaited_run(const struct topology *topology)
{
    const struct job_run *newest = job_runs_newest(topology->runs);
    return newest && !topology->run_waits ? newest->number : topology_next_run_number(topology);
}

static void add_job(struct model_topology *model, const struct topology_entry *entry,
                    const struct assessment *assessment)
{
    const struct topology *topology = entry->record;
    model->job = g_new(struct model_job, 1);
    *model->job = (struct model_job){
        .runs = g_array_copy(topology->runs),
        .awaited_run = awaited_run(topology),
        .run_waits = topology->run_waits,
        .next_run = entry->next_due == NEVER ? UNKNOWN : entry->next_due,
        .last_success = topology->last_success ? topology->last_success : UNKNOWN,
        .workers_queued = MAX(assessment->wanted - assessment->placed, 0),
        .workers_done = assignment_count_job_workers(entry->assignment, RUN_DONE),
        .workers_failed = assignment_count_job_workers(entry->assignment, RUN_FAILED),
    };
    add_workers_without_slots(model, entry);
}

static enum rollout shown_rollout(const struct topology *topology, enum rollout stored)
{
    return stored == ROLLOUT_RUNNING && topology->canary == CANARY_PAUSED ? ROLLOUT_PAUSED : stored;
}

static void add_history(struct model_topology *model, const struct state *state,
                        const struct topology_entry *entry)
{
    EACH (const struct error_entry, error, entry->errors->entries) {
        *model_add_error(model) = (struct model_error){
            .time = error->exit.stamp,
            .worker = error->worker,
            .supervisor = g_strdup(error->supervisor),
            .version = error->version,
            .exit = g_strdup(error->exit.how),
            .output = g_strdup(error->exit.output),
        };
    }
    EACH (const struct version, version, entry->record->versions) {
        /* Show it as done as soon as `deployed` is true, just before the leader stores that. */
        bool is_done = health_first_version_is_done(state, entry, version);
        const struct spec *spec = state_spec(entry, version);
        *model_add_version(model) = (struct model_version){
            .number = version->number,
            .time = version->time,
            .user = g_strdup(version->user),
            .rollout = is_done ? ROLLOUT_DONE : shown_rollout(entry->record, version->rollout),
            .spec = spec ? shared_text_ref(spec->text) : NULL,
        };
    }
}

struct model_topology *publish_topology(const struct state *state,
                                        const struct topology_entry *entry,
                                        const struct assessment *assessment)
{
    const struct topology *topology = entry->record;
    struct model_topology *model =
        model_topology_new(topology->name, topology->id, topology->status);
    model->health = assessment->health;
    model->reason = health_explain(state, entry, assessment);
    model->workers_running = assessment->running;
    model->deployment = health_deployment(topology, assessment);
    model->canary = health_canary(topology, assessment);
    if (entry->pending.seq)
        model->pending_due = entry->pending.due;

    const struct version *current = topology_current(topology);
    if (current) {
        const struct spec *spec = state_spec(entry, current);
        model->workers_wanted = assessment->wanted;
        model->kind = kind_names[topology->is_job ? KIND_JOB : KIND_SERVICE];
        model->owner = g_strdup(topology->owner);
        model->submitted = topology->submitted;
        model->version = current->number;
        model->rollout = shown_rollout(topology, topology->rollout);
        model->workers_surging = assignment_surging(entry->assignment);
        model->workers_updated = assessment->updated;
        model->rolled_back = topology->rolled_back ? current->number - 1 : UNKNOWN;
        model->spec = spec ? shared_text_ref(spec->text) : NULL;
        model->log_size = spec ? spec->log_size : UNKNOWN;
    }
    add_workers(model, state, entry);
    if (topology->is_job)
        add_job(model, entry, assessment);
    add_history(model, state, entry);
    return model;
}
