/* Makes and frees the records of model.h, and names the values of its enums. */
#include "topofs/model/model.h"

#include "topofs/base/shared_text.h"

#include <inttypes.h>

const char *const status_names[STATUS_COUNT] = {
    [STATUS_ACTIVE] = "active",
    [STATUS_INACTIVE] = "inactive",
    [STATUS_REBALANCING] = "rebalancing",
    [STATUS_KILLED] = "killed",
};

const char *const health_names[HEALTH_COUNT] = {
    [HEALTH_UNKNOWN] = "unknown",   [HEALTH_HEALTHY] = "healthy", [HEALTH_STARTING] = "starting",
    [HEALTH_DEGRADED] = "degraded", [HEALTH_DOWN] = "down",
};

const char *const worker_state_names[WORKER_STATE_COUNT] = {
    [WORKER_STARTING] = "starting",     [WORKER_RUNNING] = "running",
    [WORKER_RESTARTING] = "restarting", [WORKER_STOPPING] = "stopping",
    [WORKER_UNKNOWN] = "unknown",       [WORKER_LOST] = "lost",
    [WORKER_UNREADY] = "unready",       [WORKER_DONE] = "done",
    [WORKER_FAILED] = "failed",
};

const char *const run_result_names[RUN_RESULT_COUNT] = {
    [RUN_RUNNING] = "running",
    [RUN_DONE] = "done",
    [RUN_FAILED] = "failed",
    [RUN_SKIPPED] = "skipped",
};

const char *const rollout_names[ROLLOUT_COUNT] = {
    [ROLLOUT_NONE] = "none",     [ROLLOUT_RUNNING] = "running", [ROLLOUT_DONE] = "done",
    [ROLLOUT_FAILED] = "failed", [ROLLOUT_PAUSED] = "paused",
};

const char *const supervisor_status_names[SUPERVISOR_STATUS_COUNT] = {
    [SUPERVISOR_UP] = "up",
    [SUPERVISOR_DRAINING] = "draining",
    [SUPERVISOR_DRAINED] = "drained",
    [SUPERVISOR_LOST] = "lost",
};

const char *const role_names[ROLE_COUNT] = {
    [ROLE_STANDBY] = "standby",
    [ROLE_LEADER] = "leader",
    [ROLE_OBSERVER] = "observer",
};

const char *status_pending_event(enum status status)
{
    static const char *const events[STATUS_COUNT] = {
        [STATUS_REBALANCING] = "do-rebalance",
        [STATUS_KILLED] = "remove",
    };
    return events[status];
}

static void free_worker(void *item)
{
    struct model_worker *worker = item;
    shared_text_unref(worker->supervisor);
    shared_text_unref(worker->host);
    g_free(worker->ports);
    shared_text_unref(worker->executors);
    g_free(worker->message);
    g_free(worker->previous_supervisor);
    g_free(worker->stopping_on);
    g_free(worker);
}

GPtrArray *model_workers_new(void)
{
    return g_ptr_array_new_with_free_func(free_worker);
}

struct model_worker *model_add_worker(GPtrArray *workers)
{
    struct model_worker *worker = g_new(struct model_worker, 1);
    *worker = (struct model_worker){
        .number = UNKNOWN,
        .port = UNKNOWN,
        .version = UNKNOWN,
        .generation = UNKNOWN,
        .heard = UNKNOWN,
        .pid = UNKNOWN,
        .started = UNKNOWN,
        .uptime = UNKNOWN,
        .restarts = UNKNOWN,
    };
    g_ptr_array_add(workers, worker);
    return worker;
}

static void free_error(void *item)
{
    struct model_error *error = item;
    g_free(error->supervisor);
    g_free(error->exit);
    g_free(error->output);
    g_free(error->component);
    g_free(error->cause);
    g_free(error);
}

struct model_error *model_add_error(struct model_topology *topology)
{
    struct model_error *error = g_new(struct model_error, 1);
    *error = (struct model_error){ .time = UNKNOWN, .worker = UNKNOWN, .version = UNKNOWN };
    g_ptr_array_add(topology->errors, error);
    return error;
}

static void free_version(void *item)
{
    struct model_version *version = item;
    g_free(version->user);
    shared_text_unref(version->spec);
    g_free(version);
}

struct model_version *model_add_version(struct model_topology *topology)
{
    struct model_version *version = g_new(struct model_version, 1);
    *version = (struct model_version){ .number = UNKNOWN, .time = UNKNOWN };
    g_ptr_array_add(topology->versions, version);
    return version;
}

struct job_run *job_runs_newest(const GArray *runs)
{
    for (guint i = runs->len; i-- > 0;) {
        if (g_array_index(runs, struct job_run, i).result != RUN_SKIPPED)
            return &g_array_index(runs, struct job_run, i);
    }
    return NULL;
}

static void clear_component(void *item)
{
    g_free(((struct model_component *)item)->name);
}

GArray *model_components_new(void)
{
    GArray *components = g_array_new(false, false, sizeof(struct model_component));
    g_array_set_clear_func(components, clear_component);
    return components;
}

struct model_topology *model_topology_new(const char *name, const char *id, enum status status)
{
    struct model_topology *topology = g_new(struct model_topology, 1);
    *topology = (struct model_topology){
        .name = g_strdup(name),
        .id = g_strdup(id),
        .status = status,
        .workers_wanted = UNKNOWN,
        .workers_running = UNKNOWN,
        .submitted = UNKNOWN,
        .pending_due = UNKNOWN,
        .version = UNKNOWN,
        .workers_updated = UNKNOWN,
        .workers_surging = UNKNOWN,
        .workers_unready = UNKNOWN,
        .workers_listed = UNKNOWN,
        .rolled_back = UNKNOWN,
        .log_size = UNKNOWN,
        .workers = model_workers_new(),
        .errors = g_ptr_array_new_with_free_func(free_error),
        .versions = g_ptr_array_new_with_free_func(free_version),
    };
    return topology;
}

void model_topology_free(struct model_topology *topology)
{
    if (!topology)
        return;
    g_free(topology->name);
    g_free(topology->id);
    g_free(topology->reason);
    g_free(topology->owner);
    shared_text_unref(topology->spec);
    g_ptr_array_unref(topology->workers);
    g_ptr_array_unref(topology->errors);
    g_ptr_array_unref(topology->versions);
    g_clear_pointer(&topology->components, g_array_unref);
    if (topology->job)
        g_array_unref(topology->job->runs);
    g_free(topology->job);
    g_free(topology);
}

static void clear_slot(void *item)
{
    shared_text_unref(((struct model_slot *)item)->topology);
}

struct model_slot *model_add_slot(struct model_supervisor *supervisor)
{
    GArray *slots = supervisor->used_slots;
    const struct model_slot slot = { .port = UNKNOWN, .worker = UNKNOWN, .pid = UNKNOWN };
    g_array_append_val(slots, slot);
    return &g_array_index(slots, struct model_slot, slots->len - 1);
}

static void free_folder(void *item)
{
    struct model_folder *folder = item;
    g_free(folder->topology);
    g_free(folder->id);
    g_free(folder->path);
    g_free(folder);
}

struct model_folder *model_add_folder(struct model_supervisor *supervisor)
{
    struct model_folder *folder = g_new0(struct model_folder, 1);
    g_ptr_array_add(supervisor->folders, folder);
    return folder;
}

struct model_supervisor *model_supervisor_new(const char *id, enum supervisor_status status)
{
    struct model_supervisor *supervisor = g_new(struct model_supervisor, 1);
    *supervisor = (struct model_supervisor){
        .id = g_strdup(id),
        .status = status,
        .slots = UNKNOWN,
        .slots_free = UNKNOWN,
        .format = UNKNOWN,
        .heard = UNKNOWN,
        .memory = UNKNOWN,
        .memory_free = UNKNOWN,
        .cpu = UNKNOWN,
        .cpu_free = UNKNOWN,
        .cert_expires = UNKNOWN,
        .used_slots = g_array_new(false, false, sizeof(struct model_slot)),
        .folders = g_ptr_array_new_with_free_func(free_folder),
    };
    g_array_set_clear_func(supervisor->used_slots, clear_slot);
    return supervisor;
}

void model_supervisor_free(struct model_supervisor *supervisor)
{
    if (!supervisor)
        return;
    g_free(supervisor->id);
    g_free(supervisor->host);
    g_free(supervisor->ports);
    g_free(supervisor->blocked);
    g_free(supervisor->avoided);
    g_free(supervisor->reason);
    g_free(supervisor->release);
    g_free(supervisor->labels);
    g_array_unref(supervisor->used_slots);
    g_ptr_array_unref(supervisor->folders);
    g_free(supervisor);
}

struct event *event_new(int64_t seq, msec time, const char *kind, const char *topology,
                        const char *topology_id)
{
    struct event *event = g_new(struct event, 1);
    *event = (struct event){
        .seq = seq,
        .time = time,
        .kind = g_strdup(kind),
        .topology = g_strdup(topology),
        .topology_id = g_strdup(topology_id),
        .fields = g_ptr_array_new_with_free_func(g_free),
    };
    return event;
}

struct event *event_copy(const struct event *event)
{
    struct event *copy =
        event_new(event->seq, event->time, event->kind, event->topology, event->topology_id);
    for (guint i = 0; i < event->fields->len; i++)
        g_ptr_array_add(copy->fields, g_strdup(event->fields->pdata[i]));
    return copy;
}

void event_free(struct event *event)
{
    if (!event)
        return;
    g_free(event->kind);
    g_free(event->topology);
    g_free(event->topology_id);
    g_ptr_array_unref(event->fields);
    g_free(event);
}

GPtrArray *events_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)event_free);
}

void event_add(struct event *event, const char *key, const char *value)
{
    g_ptr_array_add(event->fields, g_strdup(key));
    g_ptr_array_add(event->fields, g_strdup(value));
}

void event_add_number(struct event *event, const char *key, int64_t value)
{
    g_autofree char *text = value == UNKNOWN ? NULL : g_strdup_printf("%" PRId64, value);
    event_add(event, key, text);
}

const char *event_field(const struct event *event, const char *key)
{
    for (guint i = 0; i + 1 < event->fields->len; i += 2) {
        if (strcmp(event->fields->pdata[i], key) == 0)
            return event->fields->pdata[i + 1];
    }
    return NULL;
}

bool event_is_audited(const struct event *event)
{
    return event_field(event, "user") || strcmp(event->kind, "remove") == 0 ||
           strcmp(event->kind, "repair") == 0 || strcmp(event->kind, "auto-rollback") == 0;
}
