/* The stored forms of a topology, its assignment, its endpoints and its errors. */
#include "topofs/store/layout.h"

#include "patch.h"
#include "schemas.h"

#include "topofs/base/each.h"

static bool check_parallelism(const void *record, GError **error)
{
    return check_components(((const struct parallelism *)record)->components, error);
}

static const struct codec_field parallelism_fields[] = {
    /* A lost count must not read as `scale 0`. */
    { "workers", AT(struct parallelism, workers), INT(0, LIMIT_WORKERS), .absent = WORKERS_UNSET },
    { "components", AT(struct parallelism, components), COMPONENTS },
};

static const struct codec_schema parallelism_schema = {
    SCHEMA(struct parallelism, parallelism_fields), .check = check_parallelism
};

static int64_t rank_version(const void *record)
{
    return ((const struct version *)record)->number;
}

static const struct codec_field version_fields[] = {
    { "number", AT(struct version, number), VERSION, .required = true },
    { "source", AT(struct version, source), VERSION, .required = true },
    { "same-as", AT(struct version, same_as), INT(0, INT_MAX) },
    { "digest", AT(struct version, digest), LABEL, .required = true },
    { "keeps-modes", AT(struct version, keeps_modes), BOOL },
    { "time", AT(struct version, time), TIME },
    { "user", AT(struct version, user), LABEL },
    { "rollout", AT(struct version, rollout), ENUM(rollout_names, ROLLOUT_PAUSED) },
};

static const struct codec_schema version_schema = { SCHEMA(struct version, version_fields),
                                                    .rank = rank_version };

static int64_t rank_run(const void *record)
{
    return ((const struct job_run *)record)->number;
}

static const struct codec_field run_fields[] = {
    { "number", AT(struct job_run, number), SEQ, .required = true },
    { "version", AT(struct job_run, version), VERSION, .absent = 1 },
    { "due", AT(struct job_run, due), TIME, .absent = UNKNOWN },
    { "started", AT(struct job_run, started), TIME, .absent = UNKNOWN },
    { "ended", AT(struct job_run, ended), TIME, .absent = UNKNOWN },
    { "result", AT(struct job_run, result), ENUM(run_result_names, RUN_RESULT_COUNT) },
};

static const struct codec_schema run_schema = { SCHEMA(struct job_run, run_fields),
                                                .rank = rank_run };

static void *create_topology(void)
{
    return topology_new();
}

static bool check_topology(const void *record, GError **error)
{
    const struct topology *topology = record;
    g_autofree char *name = topology_name_of(topology->id);
    if (strcmp(name, topology->name) != 0)
        return fail(error, FAULT_INVALID, "name: not the one in the id %s", topology->id);
    if (topology->versions->len == 0 && topology->rollout == ROLLOUT_RUNNING)
        return fail(error, FAULT_INVALID, "rollout: it is running, but there is no version");
    if (topology->canary != CANARY_NONE && topology->rollout != ROLLOUT_RUNNING)
        return fail(error, FAULT_INVALID, "canary: no rollout is running");
    const struct job_run *run = topology_current_run(topology);
    if (run && !topology_version(topology, run->version))
        return fail(error, FAULT_INVALID, "runs: the version of the one that is going is not kept");
    if (topology->is_job &&
        (topology->status == STATUS_REBALANCING || topology->rollout == ROLLOUT_RUNNING))
        return fail(error, FAULT_INVALID, "job: a job has no rebalance and no rollout");
    /* The placeholder of a damaged topology is stored when it is killed. It runs nothing. */
    if (topology->damage)
        return true;
    if (topology->versions->len == 0)
        return fail(error, FAULT_INVALID, "versions: missing");
    if (topology->parallelism.workers == WORKERS_UNSET)
        return fail(error, FAULT_INVALID, "shape: workers: missing");
    if (topology->status == STATUS_REBALANCING &&
        topology->next_parallelism.workers == WORKERS_UNSET)
        return fail(error, FAULT_INVALID, "next-shape: workers: missing");
    return true;
}

static const char *const canary_names[CANARY_COUNT] = {
    [CANARY_NONE] = "none",
    [CANARY_TRIAL] = "trial",
    [CANARY_PAUSED] = "paused",
    [CANARY_PASSED] = "passed",
};

static const struct codec_field topology_fields[] = {
    { "id", AT(struct topology, id), TOPOLOGY_ID, .required = true },
    { "name", AT(struct topology, name), LABEL, .required = true },
    { "status", AT(struct topology, status), ENUM(status_names, STATUS_COUNT), .required = true },
    { "health", AT(struct topology, health), ENUM(health_names, HEALTH_COUNT), .other = "unknown" },
    { "owner", AT(struct topology, owner), LABEL },
    { "submitted", AT(struct topology, submitted), TIME },
    { "shape", AT(struct topology, parallelism), STRUCT(parallelism_schema) },
    { "each", AT(struct topology, each), BOOL },
    { "file-shape", AT(struct topology, file_parallelism), STRUCT(parallelism_schema) },
    { "wait", AT(struct topology, wait), INT64(0, LIMIT_WAIT) },
    { "wait-seq", AT(struct topology, wait_seq), SEQ },
    { "resume-status", AT(struct topology, resume_status),
      ENUM(status_names, STATUS_INACTIVE + 1) },
    { "next-shape", AT(struct topology, next_parallelism), STRUCT(parallelism_schema) },
    /* A version that still runs is kept beyond LIMIT_VERSIONS. */
    { "versions", AT(struct topology, versions),
      POINTERS(version_schema, LIMIT_VERSIONS + LIMIT_WORKERS) },
    { "rollout", AT(struct topology, rollout), ENUM(rollout_names, ROLLOUT_PAUSED) },
    { "rollout-seq", AT(struct topology, rollout_seq), SEQ },
    { "canary", AT(struct topology, canary), ENUM(canary_names, CANARY_COUNT) },
    { "rolled-back", AT(struct topology, rolled_back), BOOL },
    { "job", AT(struct topology, is_job), BOOL },
    { "runs", AT(struct topology, runs), VALUES(run_schema, LIMIT_RUNS + 1) },
    { "run-waits", AT(struct topology, run_waits), BOOL },
    { "failure", AT(struct topology, failure), SENTENCE },
    { "last-success", AT(struct topology, last_success), TIME },
    { "scheduled-until", AT(struct topology, scheduled_until), TIME },
    { "damage", AT(struct topology, damage), SENTENCE },
};

static const struct codec_schema topology_schema = {
    SCHEMA(struct topology, topology_fields),
    .create = create_topology,
    .destroy = (GDestroyNotify)topology_free,
    .check = check_topology,
};

GBytes *topology_encode(const struct topology *topology)
{
    return codec_encode(&topology_schema, topology);
}

struct topology *topology_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&topology_schema, bytes, error);
}

/* Each is stored as a short [component, first, last], since a node may have ten thousand. */
static json_t *write_executors(G_GNUC_UNUSED const struct codec_field *field, const void *member)
{
    const GArray *executors = *(GArray *const *)member;
    json_t *list = executors->len > 0 ? json_array() : NULL;
    for (guint i = 0; i < executors->len; i++) {
        const struct executor *executor = &g_array_index(executors, struct executor, i);
        json_array_append_new(
            list, json_pack("[iii]", executor->component, executor->first, executor->last));
    }
    return list;
}

static bool read_executor(const json_t *json, GArray *executors, GError **error)
{
    int64_t numbers[3];
    if (json_array_size(json) != G_N_ELEMENTS(numbers))
        return fail(error, FAULT_INVALID, "one is not [component, first, last]");
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (!codec_read_integer(json_array_get(json, i), 0, LIMIT_TASKS - 1, &numbers[i], error))
            return false;
    }
    struct executor executor = { (int)numbers[0], (int)numbers[1], (int)numbers[2] };
    g_array_append_val(executors, executor);
    return true;
}

static bool read_executors(G_GNUC_UNUSED const struct codec_field *field, const json_t *json,
                           void *member, GError **error)
{
    if (json && !json_is_array(json))
        return fail(error, FAULT_INVALID, "not a list");
    for (size_t i = 0; i < json_array_size(json); i++) {
        if (!read_executor(json_array_get(json, i), *(GArray **)member, error))
            return false;
    }
    return true;
}

static bool equal_executors(G_GNUC_UNUSED const struct codec_field *field, const void *member,
                            const void *other)
{
    return executors_equal(*(GArray *const *)member, *(GArray *const *)other);
}

static const struct codec_type executors_type = { write_executors, read_executors,
                                                  equal_executors };

static void *create_placement(void)
{
    return placement_new();
}

static int64_t rank_placement(const void *record)
{
    return ((const struct placement *)record)->worker;
}

static const struct codec_field placement_fields[] = {
    { "worker", AT(struct placement, worker), WORKER, .required = true },
    { "supervisor", AT(struct placement, supervisor), SHARED_WORD(supervisor_id_is_valid),
      .required = true },
    { "host", AT(struct placement, host), SHARED_WORD(host_is_valid), .required = true },
    { "port", AT(struct placement, port), PORT, .required = true },
    { "generation", AT(struct placement, generation), SEQ, .required = true },
    { "version", AT(struct placement, version), VERSION, .absent = 1 },
    { "executors", AT(struct placement, executors), .type = &executors_type },
    { "ports", AT(struct placement, ports), NAMED_PORTS },
    { "memory", AT(struct placement, reserved.memory), MEMORY },
    { "cpu", AT(struct placement, reserved.cpu), CPU },
    { "lease", AT(struct placement, lease), LEASE },
    { "data", AT(struct placement, has_data), BOOL },
    { "try", AT(struct placement, try_number), TRIES },
    { "instance", AT(struct placement, instance), LABEL },
    { "restart-due", AT(struct placement, restart_due), BOOL },
    { "overdue", AT(struct placement, overdue), BOOL },
    { "unready", AT(struct placement, unready), BOOL },
    { "for-rollout", AT(struct placement, for_rollout), BOOL },
    { "for-move", AT(struct placement, for_move), BOOL },
    { "leaving-seq", AT(struct placement, leaving_seq), SEQ },
    { "drained-from", AT(struct placement, drained_from), SUPERVISOR_ID },
    { "failed-on", AT(struct placement, failed_on), SUPERVISOR_ID },
    { "failed-port", AT(struct placement, failed_port), PORT },
    { "from", AT(struct placement, moved_from), SUPERVISOR_ID },
};

static const struct codec_schema placement_schema = {
    SCHEMA(struct placement, placement_fields),
    .create = create_placement,
    .rank = rank_placement,
};

static const struct codec_field stopping_worker_fields[] = {
    { "worker", AT(struct stopping_worker, worker), WORKER, .required = true },
    { "supervisor", AT(struct stopping_worker, supervisor), SUPERVISOR_ID, .required = true },
    { "port", AT(struct stopping_worker, port), PORT, .required = true },
    { "generation", AT(struct stopping_worker, generation), SEQ, .required = true },
    { "retired-seq", AT(struct stopping_worker, stop_seq), SEQ, .required = true },
    { "lease", AT(struct stopping_worker, lease), LEASE },
};

static const struct codec_schema stopping_worker_schema = { SCHEMA(struct stopping_worker,
                                                                   stopping_worker_fields) };

static const struct codec_field former_host_fields[] = {
    { "worker", AT(struct former_host, worker), WORKER, .required = true },
    { "supervisor", AT(struct former_host, supervisor), SUPERVISOR_ID, .required = true },
};

static const struct codec_schema former_host_schema = { SCHEMA(struct former_host,
                                                               former_host_fields) };

static int64_t rank_member(const void *record)
{
    return ((const struct each_member *)record)->worker;
}

static const struct codec_field member_fields[] = {
    { "worker", AT(struct each_member, worker), WORKER, .required = true },
    { "supervisor", AT(struct each_member, supervisor), SUPERVISOR_ID, .required = true },
    { "wanted", AT(struct each_member, wanted), BOOL },
};

static const struct codec_schema member_schema = { SCHEMA(struct each_member, member_fields),
                                                   .rank = rank_member };

static int64_t rank_job_worker(const void *record)
{
    return ((const struct job_worker *)record)->worker;
}

static const struct codec_field job_worker_fields[] = {
    { "worker", AT(struct job_worker, worker), WORKER, .required = true },
    { "tries", AT(struct job_worker, tries), TRIES },
    { "result", AT(struct job_worker, result), ENUM(run_result_names, RUN_SKIPPED) },
    { "on", AT(struct job_worker, supervisor), SUPERVISOR_ID },
    { "exit", AT(struct job_worker, exit), LABEL },
};

static const struct codec_schema job_worker_schema = { SCHEMA(struct job_worker, job_worker_fields),
                                                       .rank = rank_job_worker };

static bool executors_fit(const GArray *executors, const GPtrArray *components)
{
    struct executor previous = { .component = -1 };
    for (guint i = 0; i < executors->len; i++) {
        struct executor executor = g_array_index(executors, struct executor, i);
        if (executor.component < previous.component || (guint)executor.component >= components->len)
            return false;
        const struct component *component = components->pdata[executor.component];
        int least = executor.component == previous.component ? previous.last + 1 : 0;
        if (executor.first < least || executor.last < executor.first ||
            executor.last >= component->tasks)
            return false;
        previous = executor;
    }
    return true;
}

static bool check_assignment(const void *record, GError **error)
{
    const struct assignment *assignment = record;
    if (!check_components(assignment->components, error))
        return false;
    EACH (const struct placement, placement, assignment->placements) {
        if (!executors_fit(placement->executors, assignment->components))
            return fail(error, FAULT_INVALID,
                        "placements: the executors of worker %d are not rising runs of the "
                        "components' tasks",
                        placement->worker);
        const struct job_worker *tried = assignment_find_job_worker(assignment, placement->worker);
        if (tried ? tried->result != RUN_RUNNING || tried->tries == 0 : placement->try_number > 0)
            return fail(error, FAULT_INVALID, "placements: worker %d has no try under way",
                        placement->worker);
    }
    EACH (const struct placement, replacement, assignment->replacements) {
        const struct placement *old = assignment_find(assignment, replacement->worker);
        if (!old || old->generation >= replacement->generation || assignment->components->len > 0 ||
            replacement->executors->len > 0)
            return fail(error, FAULT_INVALID,
                        "replacements: worker %d has no older placement, or has executors",
                        replacement->worker);
    }
    EACH (const struct pending_signal, pending, assignment->signals) {
        if (!pending->supervisor)
            return fail(error, FAULT_INVALID, "signals: supervisor: missing");
    }
    return true;
}

static void *create_assignment(void)
{
    return assignment_new();
}

static const struct codec_field assignment_fields[] = {
    { "seq", AT(struct assignment, seq), SEQ, .required = true },
    { "components", AT(struct assignment, components), COMPONENTS },
    { "placements", AT(struct assignment, placements), POINTERS(placement_schema, LIMIT_WORKERS) },
    { "replacements", AT(struct assignment, replacements),
      POINTERS(placement_schema, LIMIT_WORKERS) },
    { "retirees", AT(struct assignment, stopping), POINTERS(stopping_worker_schema, INT_MAX) },
    { "former-hosts", AT(struct assignment, former_hosts),
      POINTERS(former_host_schema, LIMIT_WORKERS) },
    { "members", AT(struct assignment, members), POINTERS(member_schema, LIMIT_WORKERS) },
    { "signals", AT(struct assignment, signals),
      POINTERS(pending_signal_schema, LIMIT_SIGNALS_FOR_TOPOLOGY) },
    { "job-workers", AT(struct assignment, job_workers),
      POINTERS(job_worker_schema, LIMIT_WORKERS) },
    { "run", AT(struct assignment, run), SEQ },
    { "due", AT(struct assignment, due), TIME, .absent = UNKNOWN },
    { "lost", AT(struct assignment, lost), SUPERVISOR_ID },
    { "chain", AT(struct assignment, chain.id), SEQ },
};

static const struct codec_schema assignment_schema = {
    SCHEMA(struct assignment, assignment_fields),
    .create = create_assignment,
    .destroy = (GDestroyNotify)assignment_free,
    .check = check_assignment,
};

GBytes *assignment_encode(const struct assignment *assignment)
{
    return codec_encode(&assignment_schema, assignment);
}

struct assignment *assignment_decode(GBytes *bytes, GError **error)
{
    return patch_decode_whole(&assignment_schema, bytes, error);
}

GBytes *assignment_diff(const struct assignment *before, const struct assignment *after)
{
    return patch_make(&assignment_schema, before, after);
}

bool assignment_patch(struct assignment *assignment, GBytes *patch, GError **error)
{
    return patch_apply(&assignment_schema, assignment, patch, error);
}

static const struct codec_field endpoint_fields[] = {
    { "host", AT(struct endpoint, host), HOST, .required = true },
    { "port", AT(struct endpoint, port), PORT, .required = true },
    { "unheard", AT(struct endpoint, unheard), BOOL },
};

static const struct codec_schema endpoint_schema = { SCHEMA(struct endpoint, endpoint_fields) };

static void *create_endpoint_list(void)
{
    return endpoint_list_new();
}

static const struct codec_field endpoint_list_fields[] = {
    { "endpoints", AT(struct endpoint_list, endpoints), POINTERS(endpoint_schema, LIMIT_WORKERS) },
};

static const struct codec_schema endpoint_list_schema = {
    SCHEMA(struct endpoint_list, endpoint_list_fields),
    .create = create_endpoint_list,
    .destroy = (GDestroyNotify)endpoint_list_free,
};

GBytes *endpoint_list_encode(const struct endpoint_list *list)
{
    return codec_encode(&endpoint_list_schema, list);
}

struct endpoint_list *endpoint_list_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&endpoint_list_schema, bytes, error);
}

static const struct codec_field entry_fields[] = {
    { "worker", AT(struct error_entry, worker), WORKER, .required = true },
    { "supervisor", AT(struct error_entry, supervisor), SUPERVISOR_ID, .required = true },
    { "version", AT(struct error_entry, version), VERSION, .absent = 1 },
    { "exit", AT(struct error_entry, exit), STRUCT(worker_exit_schema), .required = true },
};

static const struct codec_schema entry_schema = { SCHEMA(struct error_entry, entry_fields) };

static const struct codec_field mark_fields[] = {
    { "worker", AT(struct exit_mark, worker), WORKER, .required = true },
    { "generation", AT(struct exit_mark, generation), SEQ, .required = true },
    { "stamp", AT(struct exit_mark, stamp), TIME, .required = true },
};

static const struct codec_schema mark_schema = { SCHEMA(struct exit_mark, mark_fields) };

static void *create_errors(void)
{
    return errors_new();
}

static const struct codec_field errors_fields[] = {
    { "entries", AT(struct errors, entries), POINTERS(entry_schema, LIMIT_ERRORS) },
    { "marks", AT(struct errors, marks), VALUES(mark_schema, INT_MAX) },
};

static const struct codec_schema errors_schema = {
    SCHEMA(struct errors, errors_fields),
    .create = create_errors,
    .destroy = (GDestroyNotify)errors_free,
};

GBytes *errors_encode(const struct errors *errors)
{
    return codec_encode(&errors_schema, errors);
}

struct errors *errors_decode(GBytes *bytes, GError **error)
{
    return codec_decode(&errors_schema, bytes, error);
}
