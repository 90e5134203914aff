/* Renders the files of one topology. */
#include "listing.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/model/endpoint.h"

enum health shown_health(const struct view *view)
{
    return view->cluster->link.connected ? view->topology->health : HEALTH_UNKNOWN;
}

void view_status(GString *out, const struct view *view)
{
    g_string_append(out, status_names[view->topology->status]);
    g_string_append_c(out, '\n');
}

void view_health(GString *out, const struct view *view)
{
    g_string_append(out, health_names[shown_health(view)]);
    g_string_append_c(out, '\n');
}

void view_spec(GString *out, const struct view *view)
{
    if (view->topology->spec)
        g_string_append(out, view->topology->spec);
}

static struct field_list placement_fields(const struct model_worker *worker)
{
    struct field_list list =
        FIELD_LIST(NUMBER("worker", worker->number), WORD("supervisor", worker->supervisor),
                   WORD("host", worker->host), NUMBER("port", worker->port),
                   WORD("executors", worker->executors));
    if (worker->ports)
        list.at[list.count++] = WORD("ports", worker->ports);
    return list;
}

void view_placements(GString *out, const GPtrArray *workers)
{
    EACH (const struct model_worker, worker, workers) {
        if (!worker->has_no_slot)
            field_list_logfmt(out, placement_fields(worker));
    }
}

void view_assignment(GString *out, const struct view *view)
{
    view_placements(out, view->topology->workers);
}

void view_endpoints(GString *out, const struct view *view)
{
    EACH (const struct model_worker, worker, view->topology->workers) {
        if (worker->is_listed)
            endpoint_append(out, worker->host, worker->port);
    }
}

static int64_t uptime_seconds(const struct model_worker *worker, const struct view *view)
{
    msec uptime =
        worker->started == UNKNOWN ? worker->uptime : elapsed(worker->started, view->now.steady);
    return uptime == UNKNOWN ? UNKNOWN : uptime / SECOND;
}

static msec last_heard(const struct model_worker *worker, const struct view *view)
{
    if (!worker->beats_with_supervisor)
        return worker->heard;
    const struct model_supervisor *supervisor =
        g_hash_table_lookup(view->cluster->supervisors, worker->supervisor);
    return supervisor ? supervisor->heard : UNKNOWN;
}

void view_heartbeat(GString *out, const struct view *view)
{
    EACH (const struct model_worker, worker, view->topology->workers) {
        const struct view_field fields[] = {
            NUMBER("worker", worker->number),
            WORD("state", worker_state_names[worker->state]),
            TENTHS("age", elapsed(last_heard(worker, view), view->now.steady)),
            NUMBER("pid", worker->pid),
            NUMBER("uptime", uptime_seconds(worker, view)),
            NUMBER("restarts", worker->restarts),
            PROSE("message", worker->message),
        };
        fields_logfmt(out, fields, G_N_ELEMENTS(fields));
    }
}

/* Rounds up, so that the countdown reads 0 only once the wait is over. */
static int64_t pending_seconds(const struct view *view)
{
    const struct model_topology *topology = view->topology;
    if (topology->pending_due == UNKNOWN || !status_pending_event(topology->status))
        return UNKNOWN;
    msec left = topology->pending_due - view->now.steady;
    if (left > 0)
        return (left + SECOND - 1) / SECOND;
    return topology->pending_is_estimate ? left / SECOND : 0;
}

static struct field_list info_fields(const struct view *view)
{
    const struct model_topology *topology = view->topology;
    const struct model_job *job = topology->job;
    return FIELD_LIST(
        WORD("id", topology->id), WORD("status", status_names[topology->status]),
        WORD("health", health_names[shown_health(view)]), PROSE("reason", topology->reason),
        NUMBER("workers-wanted", topology->workers_wanted),
        NUMBER("workers-running", topology->workers_running), WORD("owner", topology->owner),
        TIME("submitted", topology->submitted),
        WORD("pending", status_pending_event(topology->status)),
        NUMBER("pending-secs", pending_seconds(view)), NUMBER("version", topology->version),
        WORD("rollout", rollout_names[topology->rollout]),
        NUMBER("workers-updated", topology->workers_updated),
        NUMBER("workers-unready", topology->workers_unready),
        NUMBER("workers-surging", topology->workers_surging),
        NUMBER("endpoints", topology->workers_listed), NUMBER("rolled-back", topology->rolled_back),
        WORD("kind", topology->kind), TIME("next-run", job ? job->next_run : UNKNOWN),
        TIME("last-success", job ? job->last_success : UNKNOWN));
}

void view_info(GString *out, const struct view *view)
{
    field_list_lines(out, info_fields(view));
}

static struct field_list process_fields(const struct model_worker *worker, const struct view *view)
{
    return FIELD_LIST(WORD("state", worker_state_names[worker->state]), NUMBER("pid", worker->pid),
                      NUMBER("uptime", uptime_seconds(worker, view)),
                      NUMBER("restarts", worker->restarts), PROSE("message", worker->message),
                      NUMBER("version", worker->version), NUMBER("generation", worker->generation));
}

void view_json_summary(GString *out, const struct view *view)
{
    if (!view->topology)
        return;
    view_info(out, view);
    view_assignment(out, view);
    EACH (const struct model_worker, worker, view->topology->workers)
        field_list_logfmt(out, process_fields(worker, view));
}

static json_t *worker_json(const struct model_worker *worker, const struct view *view)
{
    json_t *object = json_object();
    field_list_json(object, placement_fields(worker));
    field_list_json(object, process_fields(worker, view));
    return object;
}

static int append_piece(const char *piece, size_t length, void *out)
{
    g_string_append_len(out, piece, (gssize)length);
    return 0;
}

void append_topology_json(GString *out, const struct view *view)
{
    json_auto_t *object = json_object();
    fields_json(object, &WORD("name", view->topology->name), 1);
    field_list_json(object, info_fields(view));
    json_t *workers = json_array();
    EACH (const struct model_worker, worker, view->topology->workers)
        json_array_append_new(workers, worker_json(worker, view));
    json_object_set_new(object, "workers", workers);
    json_dump_callback(object, append_piece, out, JSON_STYLE);
}

size_t topology_json_varying_length(const struct view *view)
{
    const struct view_field own[] = { WORD("", health_names[shown_health(view)]),
                                      NUMBER("", pending_seconds(view)) };
    size_t length = fields_json_length(own, G_N_ELEMENTS(own));
    EACH (const struct model_worker, worker, view->topology->workers) {
        int64_t uptime = uptime_seconds(worker, view);
        length += uptime == UNKNOWN ? 0 : number_length(uptime);
    }
    return length;
}

/*
 * We count a ", " after every item. The last item has none, but the braces of its object, or the
 * brackets of its list, take the same two bytes.
 */
size_t topology_json_length(const struct view *view)
{
    const GPtrArray *workers = view->topology->workers;
    size_t length = fields_json_length(&WORD("name", view->topology->name), 1) +
                    field_list_json_length(info_fields(view)) + strlen("\"workers\": , ") +
                    strlen(", ") * MAX(workers->len, 1);
    EACH (const struct model_worker, worker, workers)
        length += field_list_json_length(placement_fields(worker)) +
                  field_list_json_length(process_fields(worker, view));
    return length;
}

void view_info_json(GString *out, const struct view *view)
{
    append_topology_json(out, view);
    g_string_append_c(out, '\n');
}

void view_errors(GString *out, const struct view *view)
{
    EACH (const struct model_error, error, view->topology->errors) {
        const struct view_field fields[] = {
            TIME("time", error->time),
            NUMBER("worker", error->worker),
            WORD("supervisor", error->supervisor),
            NUMBER("version", error->version),
            WORD("exit", error->exit),
            PROSE("output", error->output),
        };
        fields_append(out, fields, G_N_ELEMENTS(fields));
        if (error->component)
            fields_append(out, &WORD("component", error->component), 1);
        if (error->cause)
            fields_append(out, &PROSE("cause", error->cause), 1);
        g_string_append_c(out, '\n');
    }
}

void view_versions(GString *out, const struct view *view)
{
    EACH (const struct model_version, version, view->topology->versions) {
        const struct view_field fields[] = {
            NUMBER("version", version->number),
            TIME("time", version->time),
            WORD("user", version->user),
            WORD("rollout", rollout_names[version->rollout]),
        };
        fields_logfmt(out, fields, G_N_ELEMENTS(fields));
    }
}

void view_runs(GString *out, const struct view *view)
{
    const GArray *runs = view->topology->job ? view->topology->job->runs : NULL;
    for (guint i = 0; runs && i < runs->len; i++) {
        const struct job_run *run = &g_array_index(runs, struct job_run, i);
        /* An older one is kept for `finished`, and is shown only while it is going. */
        if (i + LIMIT_RUNS < runs->len && run->result != RUN_RUNNING)
            continue;
        field_list_logfmt(out, FIELD_LIST(NUMBER("run", run->number), TIME("started", run->started),
                                          TIME("ended", run->ended),
                                          WORD("result", run_result_names[run->result]),
                                          NUMBER("version", run->version), TIME("due", run->due)));
    }
}

void view_components(GString *out, const struct view *view)
{
    const GArray *components = view->topology->components;
    for (guint i = 0; components && i < components->len; i++) {
        const struct model_component *one = &g_array_index(components, struct model_component, i);
        field_list_logfmt(
            out, FIELD_LIST(WORD("component", one->name), WORD("kind", one->kind),
                            NUMBER("executors", one->executors), NUMBER("emitted", one->emitted),
                            NUMBER("acked", one->acked), NUMBER("failed", one->failed),
                            THOUSANDTHS("latency-ms", one->latency),
                            THOUSANDTHS("capacity", one->capacity)));
    }
}
