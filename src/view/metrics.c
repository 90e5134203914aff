/* Renders `metrics`, in Prometheus's text format. */
#include "listing.h"

#include "topofs/base/limits.h"

#include "topofs/base/each.h"

#include <inttypes.h>

static const struct {
    const char *label;
    int64_t micros;
} buckets[VIEW_LATENCY_BUCKETS] = {
    { "0.0005", 500 }, { "0.001", 1000 },  { "0.0025", 2500 }, { "0.005", 5000 },
    { "0.01", 10000 }, { "0.025", 25000 }, { "0.05", 50000 },  { "0.1", 100000 },
    { "0.5", 500000 }, { "1", 1000000 },   { "5", 5000000 },
};

void view_count_commit(struct view_cluster *cluster, int64_t micros)
{
    cluster->counters.commits++;
    cluster->counters.commit_micros += micros;
    for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++)
        cluster->counters.commits_within[i] += micros <= buckets[i].micros;
}

struct metric_family {
    const char *name;
    const char *type;
    const char *help;
};

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void append_description(GString *out, const struct metric_family *family)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
                           family->name, family->type);
}

/* `labels` is key, value, key, value... No value needs escaping: each is a name or a keyword. */
static void append_series(GString *out, const char *name, const char *const *labels)
{
    g_string_append(out, name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        g_string_append_c(out, i == 0 ? '{' : ',');
        g_string_append(out, labels[i]);
        g_string_append(out, "=\"");
        g_string_append(out, labels[i + 1]);
        g_string_append(out, labels[i + 2] ? "\"" : "\"}");
    }
    g_string_append_c(out, ' ');
}

static void append_sample(GString *out, const char *name, const char *const *labels, int64_t value)
{
    if (value == UNKNOWN)
        return;
    append_series(out, name, labels);
    append_number(out, value);
    g_string_append_c(out, '\n');
}

static void append_gauge(GString *out, const char *name, const char *help, int64_t value)
{
    append_description(out, &(struct metric_family){ name, "gauge", help });
    append_sample(out, name, NULL, value);
}

static void append_supervisors(GString *out, const struct view_totals *totals)
{
    static const struct metric_family family = { "topofs_supervisors", "gauge",
                                                 "Supervisors by status." };
    append_description(out, &family);
    for (int status = 0; status < SUPERVISOR_STATUS_COUNT; status++)
        append_sample(out, family.name, LABELS("status", supervisor_status_names[status]),
                      totals->supervisors[status]);
    append_gauge(out, "topofs_slots", "Slots of the supervisors that are not lost.", totals->slots);
    append_gauge(out, "topofs_slots_free", "Slots that can take a new worker.", totals->slots_free);
}

static void append_commands(GString *out, const struct view_counters *counters)
{
    static const struct metric_family family = { "topofs_commands_total", "counter",
                                                 "Commands written to this mount." };
    append_description(out, &family);
    for (int verb = 0; verb <= VERB_COUNT; verb++) {
        const char *name = verb < VERB_COUNT ? verb_name((enum verb)verb) : "unparsed";
        for (int fault = 0; fault < FAULT_COUNT; fault++) {
            const char *outcome = fault == FAULT_NONE ? "ok" : fault_name((enum fault)fault);
            if (counters->commands[verb][fault] > 0)
                append_sample(out, family.name, LABELS("verb", name, "outcome", outcome),
                              counters->commands[verb][fault]);
        }
    }
}

static void append_commits(GString *out, const struct view_counters *counters)
{
    append_description(
        out, &(struct metric_family){ "topofs_commit_seconds", "histogram",
                                      "Time that this mount took to commit a change as leader." });
    for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++)
        append_sample(out, "topofs_commit_seconds_bucket", LABELS("le", buckets[i].label),
                      counters->commits_within[i]);
    append_sample(out, "topofs_commit_seconds_bucket", LABELS("le", "+Inf"), counters->commits);
    g_string_append_printf(out, "topofs_commit_seconds_sum %" PRId64 ".%06" PRId64 "\n",
                           counters->commit_micros / G_USEC_PER_SEC,
                           counters->commit_micros % G_USEC_PER_SEC);
    append_sample(out, "topofs_commit_seconds_count", NULL, counters->commits);
}

static void append_certificates(GString *out, const struct view_cluster *cluster)
{
    static const struct metric_family family = {
        "topofs_certificate_expiry_timestamp_seconds", "gauge",
        "When the certificate of this mount, its server or the first supervisor expires."
    };
    msec own = cluster->link.cert_expires;
    msec first = cluster->totals.first_expiry;
    msec server = cluster->link.server_cert_expires;
    if (own == 0 && server == 0 && first == NEVER)
        return;
    append_description(out, &family);
    append_sample(out, family.name, LABELS("of", "mount"), own ? own / SECOND : UNKNOWN);
    append_sample(out, family.name, LABELS("of", "server"), server ? server / SECOND : UNKNOWN);
    append_sample(out, family.name, LABELS("of", "supervisors"),
                  first != NEVER ? first / SECOND : UNKNOWN);
}

static void metrics_head(GString *out, const struct listing_row *row)
{
    const struct view_cluster *cluster = row->view.cluster;
    const struct link *link = &cluster->link;
    append_gauge(out, "topofs_connected", "Whether this mount follows ZooKeeper.", link->connected);
    append_gauge(out, "topofs_leader", "Whether this mount leads.", link->role == ROLE_LEADER);
    append_gauge(out, "topofs_has_leader", "Whether the cluster has a leader.",
                 link->leader != NULL);
    append_gauge(out, "topofs_topologies", "Topologies.", g_tree_nnodes(cluster->topologies));
    append_supervisors(out, &cluster->totals);
    append_certificates(out, cluster);
    append_commands(out, &cluster->counters);
    append_commits(out, &cluster->counters);
}

static void status_samples(GString *out, const char *name, const struct view *view)
{
    for (enum status status = 0; status < STATUS_COUNT; status++)
        append_sample(out, name,
                      LABELS("topology", view->topology->name, "status", status_names[status]),
                      status == view->topology->status);
}

static void health_samples(GString *out, const char *name, const struct view *view)
{
    for (enum health health = 0; health < HEALTH_COUNT; health++)
        append_sample(out, name,
                      LABELS("topology", view->topology->name, "health", health_names[health]),
                      health == shown_health(view));
}

static void wanted_sample(GString *out, const char *name, const struct view *view)
{
    append_sample(out, name, LABELS("topology", view->topology->name),
                  view->topology->workers_wanted);
}

static void running_sample(GString *out, const char *name, const struct view *view)
{
    append_sample(out, name, LABELS("topology", view->topology->name),
                  view->topology->workers_running);
}

static void restarts_sample(GString *out, const char *name, const struct view *view)
{
    int64_t restarts = 0;
    EACH (const struct model_worker, worker, view->topology->workers)
        restarts += MAX(worker->restarts, 0);
    append_sample(out, name, LABELS("topology", view->topology->name), restarts);
}

static void unready_sample(GString *out, const char *name, const struct view *view)
{
    append_sample(out, name, LABELS("topology", view->topology->name),
                  view->topology->workers_unready);
}

static void surging_sample(GString *out, const char *name, const struct view *view)
{
    append_sample(out, name, LABELS("topology", view->topology->name),
                  view->topology->workers_surging);
}

static void endpoints_sample(GString *out, const char *name, const struct view *view)
{
    append_sample(out, name, LABELS("topology", view->topology->name),
                  view->topology->workers_listed);
}

/* The rollout that auto-rollback began must not pass for a success. */
static void rollout_sample(GString *out, const char *name, const struct view *view)
{
    const struct model_topology *topology = view->topology;
    bool is_rolled_back = topology->rolled_back != UNKNOWN && topology->rollout != ROLLOUT_FAILED;
    const char *rollout = is_rolled_back ? "rolled-back" : rollout_names[topology->rollout];
    if (rollout)
        append_sample(out, name, LABELS("topology", topology->name, "rollout", rollout), 1);
}

/* A job that has never succeeded has 0, so that an alert on the age finds it too. */
static void last_success_sample(GString *out, const char *name, const struct view *view)
{
    const struct model_job *job = view->topology->job;
    if (job)
        append_sample(out, name, LABELS("topology", view->topology->name),
                      job->last_success == UNKNOWN ? 0 : job->last_success / SECOND);
}

static void next_run_sample(GString *out, const char *name, const struct view *view)
{
    const struct model_job *job = view->topology->job;
    if (job && job->next_run != UNKNOWN)
        append_sample(out, name, LABELS("topology", view->topology->name), job->next_run / SECOND);
}

static void job_worker_samples(GString *out, const char *name, const struct view *view)
{
    const struct model_job *job = view->topology->job;
    const char *topology = view->topology->name;
    if (!job)
        return;
    append_sample(out, name, LABELS("topology", topology, "state", "queued"), job->workers_queued);
    append_sample(out, name, LABELS("topology", topology, "state", "done"), job->workers_done);
    append_sample(out, name, LABELS("topology", topology, "state", "failed"), job->workers_failed);
}

static const struct topology_family {
    struct metric_family family;
    void (*samples)(GString *out, const char *name, const struct view *view);
} topology_families[] = {
    { { "topofs_topology_status", "gauge", "1 for the status that it has." }, status_samples },
    { { "topofs_topology_health", "gauge", "1 for the health that it has." }, health_samples },
    { { "topofs_workers_wanted", "gauge", "Workers that a topology asks for." }, wanted_sample },
    { { "topofs_workers_running", "gauge", "Workers of a topology that run." }, running_sample },
    /* This is no counter, since it falls when a worker is placed again. */
    { { "topofs_worker_restarts", "gauge", "Restarts of its present workers." }, restarts_sample },
    { { "topofs_workers_unready", "gauge", "Workers that miss their check." }, unready_sample },
    { { "topofs_workers_surging", "gauge", "Processes beyond one a worker." }, surging_sample },
    { { "topofs_endpoints", "gauge", "Workers that should get traffic." }, endpoints_sample },
    { { "topofs_topology_rollout", "gauge", "1, with the state of its rollout." }, rollout_sample },
    { { "topofs_job_last_success_timestamp_seconds", "gauge", "When a run was last done, or 0." },
      last_success_sample },
    { { "topofs_job_next_run_timestamp_seconds", "gauge", "When its schedule is next due." },
      next_run_sample },
    { { "topofs_job_workers", "gauge", "Workers of a job's newest run." }, job_worker_samples },
};

#define FIGURE(member) offsetof(struct model_component, member)

/* None is a counter, since each is of a window that moves. */
static const struct component_family {
    struct metric_family family;
    size_t figure;
    int64_t units; /* of the figure, in one of the metric's */
} component_families[] = {
    { { "topofs_component_executors", "gauge", "Executors of a spout or bolt." },
      FIGURE(executors),
      1 },
    { { "topofs_component_emitted", "gauge", "Tuples emitted in the last ten minutes." },
      FIGURE(emitted),
      1 },
    { { "topofs_component_acked", "gauge", "Tuples acked in the last ten minutes." },
      FIGURE(acked),
      1 },
    { { "topofs_component_failed", "gauge", "Tuples failed in the last ten minutes." },
      FIGURE(failed),
      1 },
    { { "topofs_component_latency_seconds", "gauge", "Mean time to execute or complete a tuple." },
      FIGURE(latency),
      G_USEC_PER_SEC },
    { { "topofs_component_capacity", "gauge", "Share of time that the busiest executor works." },
      FIGURE(capacity),
      1000 },
};

enum {
    FAMILY_COUNT = G_N_ELEMENTS(topology_families) + G_N_ELEMENTS(component_families)
};

static void component_samples(GString *out, const struct component_family *entry,
                              const struct model_topology *topology)
{
    for (guint i = 0; topology->components && i < topology->components->len; i++) {
        const struct model_component *component =
            &g_array_index(topology->components, struct model_component, i);
        int64_t figure = G_STRUCT_MEMBER(int64_t, component, entry->figure);
        if (figure == UNKNOWN)
            continue;
        char number[G_ASCII_DTOSTR_BUF_SIZE];
        append_series(out, entry->family.name,
                      LABELS("topology", topology->name, "component", component->name));
        g_string_append(out, g_ascii_formatd(number, sizeof number, "%.15g",
                                             (double)figure / (double)entry->units));
        g_string_append_c(out, '\n');
    }
}

static const struct metric_family *family_at(size_t index)
{
    return index < G_N_ELEMENTS(topology_families)
               ? &topology_families[index].family
               : &component_families[index - G_N_ELEMENTS(topology_families)].family;
}

static void append_samples(GString *out, size_t index, const struct view *view)
{
    if (index < G_N_ELEMENTS(topology_families))
        topology_families[index].samples(out, family_at(index)->name, view);
    else
        component_samples(out, &component_families[index - G_N_ELEMENTS(topology_families)],
                          view->topology);
}

/* Every topology of a mount has components, or none has. */
static size_t family_count(const struct view *view)
{
    return view->topology->components ? FAMILY_COUNT : G_N_ELEMENTS(topology_families);
}

static void metrics_row(GString *out, const struct listing_row *row)
{
    if (row->pass >= family_count(&row->view))
        return;
    if (row->number == 0)
        append_description(out, family_at(row->pass));
    append_samples(out, row->pass, &row->view);
}

size_t topology_metrics_length(const struct view *view)
{
    g_autoptr(GString) samples = g_string_sized_new(KIB);
    for (size_t i = 0; i < family_count(view); i++)
        append_samples(samples, i, view);
    return samples->len;
}

static size_t metrics_length(const struct shared_topology *shared, const struct listing_row *row)
{
    if (row->number > 0)
        return shared->metrics_length;
    g_autoptr(GString) descriptions = g_string_new(NULL);
    for (size_t i = 0; i < family_count(&row->view); i++)
        append_description(descriptions, family_at(i));
    return descriptions->len + shared->metrics_length;
}

const struct listing_format metrics_listing = {
    .passes = FAMILY_COUNT,
    .head = metrics_head,
    .row = metrics_row,
    .length = metrics_length,
    .tail = "",
};
