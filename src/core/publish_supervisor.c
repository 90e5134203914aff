/* Turns a supervisor's entry into the record of model.h that a mount shows. */
#include "publish.h"

#include "data.h"
#include "liveness.h"
#include "no_host.h"

#include "topofs/base/each.h"

static int compare_ports(const void *a, const void *b)
{
    return (int)(((const struct model_slot *)a)->port - ((const struct model_slot *)b)->port);
}

/* A worker that has lost its placement is listed too, for as long as its process lasts. */
static void add_used_slots(struct model_supervisor *model, const struct state *state,
                           const struct supervisor_entry *supervisor)
{
    bool is_heard = !supervisor->silent && !supervisor_is_lost(supervisor);
    guint reported = 0;
    EACH_STRUCT (const struct assigned_slot, assigned, supervisor->assigned_slots) {
        bool is_reported = assigned->reported_state != WORKER_LOST;
        reported += is_reported;
        *model_add_slot(model) = (struct model_slot){
            .port = assigned->port,
            .topology = shared_text_ref(assigned->topology->name),
            .worker = assigned->worker,
            .state = is_heard && is_reported
                         ? assigned->reported_state
                         : liveness_of(state, assigned->topology, assigned->placement).state,
            .pid = assigned->reported_pid ? assigned->reported_pid : UNKNOWN,
        };
    }
    if (!supervisor->report || supervisor->silent || reported == supervisor->report->workers->len)
        return;
    EACH (const struct worker_report, worker, supervisor->report->workers) {
        if (supervisor_assigned_slot(supervisor, worker->port))
            continue;
        g_autofree char *name = topology_name_of(worker->topology_id);
        *model_add_slot(model) = (struct model_slot){
            .port = worker->port,
            .topology = shared_text_of(name),
            .worker = worker->worker,
            .state = worker->state,
            .pid = worker->pid ? worker->pid : UNKNOWN,
        };
    }
    g_array_sort(model->used_slots, compare_ports);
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
        struct worker_needs needs = needs_of_slot(state, assigned);
        if (assignment_surging(assigned->topology->assignment) > 0 || needs.topology->each ||
            needs.topology->is_job || host_fit_any(state, &needs))
            continue;
        g_autofree char *cause = no_host_explain(state, &needs);
        if (!cause)
            return g_strdup(
                "draining: no other supervisor has a free slot: add one, or use --force");
        return g_strdup_printf(
            "draining: no host fits worker %d of %s: %s: add one, or use --force", needs.worker,
            needs.topology->name, cause);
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
    const struct topology *first = NULL;
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved) {
        if (!first || strcmp(entry->record->name, first->name) < 0)
            first = entry->record;
    }
    if (!first)
        return g_strdup("draining: its last workers are stopping");
    guint count = g_hash_table_size(supervisor->involved);
    if (first->is_job)
        return g_strdup_printf("draining: the job %s has a try here: wait, or use --force",
                               first->name);
    if (count == 1)
        return g_strdup_printf("draining: %s has yet to run elsewhere: see its info", first->name);
    return g_strdup_printf("draining: %u topologies have yet to run elsewhere, such as %s", count,
                           first->name);
}

/* A supervisor's `reason`: the most urgent thing that an operator should know, or NULL. */
static char *supervisor_reason(const struct state *state, const struct supervisor_entry *supervisor)
{
    enum host_fit fit = host_fit_status(supervisor);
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

static void add_resources(struct model_supervisor *model, const struct supervisor_entry *supervisor)
{
    const struct supervisor *record = supervisor->record;
    if (supervisor->report)
        model->limits = supervisor->report->has_limits ? "on" : "off";
    if (!record->labels)
        return;
    struct resources left = host_fit_room(supervisor).resources;
    model->labels = g_strdup(record->labels);
    model->memory = record->capacity.memory;
    model->memory_free = MAX(left.memory, 0);
    model->cpu = record->capacity.cpu;
    model->cpu_free = MAX(left.cpu, 0);
}

static int compare_folders(const void *a, const void *b)
{
    const struct model_folder *one = *(struct model_folder *const *)a;
    const struct model_folder *other = *(struct model_folder *const *)b;
    int by_name = strcmp(one->topology, other->topology);
    return by_name ? by_name : (int)(one->worker - other->worker);
}

static void add_folders(struct model_supervisor *model, const struct state *state,
                        const struct supervisor_entry *supervisor)
{
    const char *data_dir = supervisor->report ? supervisor->report->data_dir : NULL;
    EACH (const struct data_folder, folder, supervisor->record->folders) {
        *model_add_folder(model) = (struct model_folder){
            .topology = g_strdup(folder->topology),
            .worker = folder->worker,
            .state = data_describe(state, supervisor, folder),
            .id = g_strdup(folder->id),
            .path = data_dir ? data_folder_path(data_dir, folder->topology, folder->worker) : NULL,
        };
    }
    g_ptr_array_sort(model->folders, compare_folders);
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
        model->tls = supervisor->report->has_tls ? "on" : "off";
        if (supervisor->report->cert_expires > 0)
            model->cert_expires = supervisor->report->cert_expires;
    }
    add_resources(model, supervisor);
    add_used_slots(model, state, supervisor);
    add_folders(model, state, supervisor);
    return model;
}
