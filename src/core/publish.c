/* Turns the state's entries into the records of model.h, which a mount shows. */
#include "publish.h"

#include "endpoints.h"
#include "host_fit.h"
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
    add_history(model, state, entry);
    return model;
}

static int compare_ports(const void *a, const void *b)
{
    return (int)((*(struct model_slot *const *)a)->port - (*(struct model_slot *const *)b)->port);
}

/* A worker that has lost its placement is listed too, for as long as its process lasts. */
static void add_used_slots(struct model_supervisor *model, const struct state *state,
                           const struct supervisor_entry *supervisor)
{
    for (guint i = 0; i < supervisor->assigned_slots->len; i++) {
        const struct assigned_slot *assigned =
            &g_array_index(supervisor->assigned_slots, struct assigned_slot, i);
        struct liveness liveness = liveness_of(state, assigned->topology, assigned->placement);
        *model_add_slot(model) = (struct model_slot){
            .port = assigned->port,
            .topology = g_strdup(assigned->topology->record->name),
            .worker = assigned->placement->worker,
            .state = liveness.state,
            .pid = liveness.report && liveness.report->pid ? liveness.report->pid : UNKNOWN,
        };
    }
    if (!supervisor->report || supervisor->silent)
        return;
    EACH (const struct worker_report, worker, supervisor->report->workers) {
        if (supervisor_assigned_slot(supervisor, worker->port))
            continue;
        *model_add_slot(model) = (struct model_slot){
            .port = worker->port,
            .topology = topology_name_of(worker->topology_id),
            .worker = worker->worker,
            .state = worker->state,
            .pid = worker->pid ? worker->pid : UNKNOWN,
        };
    }
    g_ptr_array_sort(model->used_slots, compare_ports);
}

static char *describe_avoided(const struct supervisor *record)
{
    if (record->avoided->len == 0)
        return NULL;
    if (supervisor_is_avoided(record))
        return g_strdup("host");
    return g_strdup_printf("%d", g_array_index(record->avoided, struct avoidance, 0).port);
}

static const char *const hold_reasons[HOLD_COUNT] = {
    [HOLD_NO_ORDERS] = "holding: its orders are missing or damaged, so its workers run on",
    [HOLD_OLDER_ORDERS] = "holding: ZooKeeper has gone back in time, so its workers run on "
                          "until \"resume\" makes it follow today's orders",
    [HOLD_OTHER_CLUSTER] = "holding: its workers are another cluster's, and run on until "
                           "\"resume\" stops them",
    [HOLD_UNKNOWN] = "holding: its workers run on, for a cause that its own log names",
};

static char *explain_no_free_slot(const struct state *state,
                                  const struct supervisor_entry *supervisor)
{
    for (guint i = 0; i < supervisor->assigned_slots->len && !supervisor->record->drain_forced;
         i++) {
        const struct assigned_slot *assigned =
            &g_array_index(supervisor->assigned_slots, struct assigned_slot, i);
        struct worker_needs needs =
            host_fit_needs(assigned->topology, assigned->placement->version);
        if (assignment_surging(assigned->topology->assignment) == 0 &&
            !host_fit_has_free_slot(state, &needs, supervisor))
            return g_strdup(
                "draining: no other supervisor has a free slot: add one, or use --force");
    }
    return NULL;
}

static char *explain_failing_replacement(const struct state *state,
                                         const struct supervisor_entry *supervisor)
{
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved) {
        EACH (const struct placement, placement, entry->assignment->placements) {
            if (g_strcmp0(placement->drained_from, supervisor->id) == 0 &&
                liveness_is_failing(state, entry, placement))
                return g_strdup_printf(
                    "draining: worker %d of %s has moved to %s, and fails there: "
                    "mend that, or use --force",
                    placement->worker, entry->record->name, placement->supervisor);
        }
    }
    return NULL;
}

static char *explain_remaining_topologies(const struct supervisor_entry *supervisor)
{
    const char *first = NULL;
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved) {
        if (!first || strcmp(entry->record->name, first) < 0)
            first = entry->record->name;
    }
    if (!first)
        return g_strdup("draining: its last workers are stopping");
    guint count = g_hash_table_size(supervisor->involved);
    if (count == 1)
        return g_strdup_printf("draining: %s has yet to run elsewhere: see its info", first);
    return g_strdup_printf("draining: %u topologies have yet to run elsewhere, such as %s", count,
                           first);
}

/* A supervisor's `reason`: the most urgent thing that an operator should know, or NULL. */
static char *supervisor_reason(const struct state *state, const struct supervisor_entry *supervisor)
{
    enum host_fit fit = host_fit_check(supervisor, NULL);
    g_assert(fit != FIT_UNREGISTERED);
    if (fit == FIT_SILENT)
        return g_strdup("silent: it has sent no report for heartbeat-timeout");
    if (fit == FIT_AWAY)
        return g_strdup("away: it has no ZooKeeper session, and takes no new workers");
    if (fit == FIT_TOO_OLD)
        return g_strdup("too-old: it cannot read the cluster's format, and takes no new workers: "
                        "upgrade it");
    if (fit == FIT_HOLDING)
        return g_strdup(hold_reasons[supervisor->report->hold]);
    if (supervisor->report->warning)
        return g_strdup(supervisor->report->warning);
    if (supervisor->record->avoided->len > 0)
        return g_strdup("avoided: workers that failed here run well elsewhere");
    if (supervisor->record->drain != SUPERVISOR_DRAINING)
        return NULL;

    char *reason = explain_no_free_slot(state, supervisor);
    if (!reason)
        reason = explain_failing_replacement(state, supervisor);
    return reason ? reason : explain_remaining_topologies(supervisor);
}

struct model_supervisor *publish_supervisor(const struct state *state,
                                            const struct supervisor_entry *supervisor)
{
    const struct supervisor *record = supervisor->record;
    struct model_supervisor *model = model_supervisor_new(
        record->id, supervisor_status_of(record, record->lost || supervisor->silent));
    model->host = g_strdup(record->host);
    model->slots = record->slots->len;
    model->slots_free = supervisor->free_slots;
    model->ports = slots_format(record->slots);
    model->avoided = describe_avoided(record);
    model->reason = supervisor_reason(state, supervisor);
    model->format = supervisor_format(supervisor);
    model->heard = supervisor->heard;
    if (supervisor->report) {
        const GArray *blocked = supervisor->report->blocked;
        model->blocked = blocked->len > 0 ? slots_format(blocked) : NULL;
        model->release = g_strdup(supervisor->report->release);
    }
    add_used_slots(model, state, supervisor);
    return model;
}
