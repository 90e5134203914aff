/* A simulated supervisor, or node in Storm's terms: it reads orders and writes a report. */
#include "world.h"

#include "topofs/base/labels.h"

#include <inttypes.h>

#define SESSION_TIMEOUT (2 * SECOND)
#define BEAT_INTERVAL SECOND

enum {
    FIRST_PORT = 7700
};

struct node *node_add(int slots)
{
    struct node *node = g_new(struct node, 1);
    *node = (struct node){
        .id = g_strdup_printf("node%u", world.nodes->len + 1),
        .slots = g_array_new(false, false, sizeof(int)),
        .blocked = g_array_new(false, false, sizeof(int)),
        .labels = "",
        .capacity = { GIB, (int64_t)2 * CORE },
        .folders = data_folders_new(),
        .tries = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)worker_report_free),
        .joined = NEVER,
        .format = FORMAT_NEWEST,
        .keys = spec_known_keys(),
        .processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free),
    };
    for (int port = FIRST_PORT; port < FIRST_PORT + slots; port++)
        g_array_append_val(node->slots, port);
    files_init(&node->files);
    node->report_path = layout_path(FOLDER_REPORTS, node->id);
    report_writer_init(&node->writer, node->report_path);
    node->writer.least_workers = (guint)least_chained_workers();
    g_ptr_array_add(world.nodes, node);
    return node;
}

struct node *node_named(const char *id)
{
    EACH (struct node, node, world.nodes) {
        if (strcmp(node->id, id) == 0)
            return node;
    }
    return NULL;
}

struct process *process_at(const char *id, const struct placement *placement)
{
    const struct node *node = node_named(placement->supervisor);
    if (!node)
        return NULL;
    EACH (struct process, process, node->processes) {
        const struct worker_report *report = process->report;
        if (report->port == placement->port && report->generation == placement->generation &&
            strcmp(report->topology_id, id) == 0)
            return process;
    }
    return NULL;
}

void node_set_holding(struct node *node, bool holding)
{
    node->holding = holding;
    node->orders_changed = true;
}

void node_crash(struct node *node, msec downtime, bool with_workers)
{
    trace("%s is killed%s", node->id, with_workers ? ", with its workers" : "");
    g_clear_pointer(&node->zk, client_free);
    g_clear_pointer(&node->orders, orders_free);
    orders_reader_clear(&node->reader);
    node->joined = NEVER;
    if (with_workers && world.planted == PLANTED_EMPTY_FOLDER)
        g_ptr_array_set_size(node->folders, 0);
    node->restart_at = downtime == NEVER ? NEVER : sim.now + downtime;
    g_ptr_array_set_size(node->files.requests, 0);
    for (guint i = node->processes->len; i-- > 0;) {
        if (with_workers || ((struct process *)node->processes->pdata[i])->lacks_files)
            g_ptr_array_remove_index(node->processes, i);
    }
}

void node_free(struct node *node)
{
    node_crash(node, NEVER, true);
    g_ptr_array_unref(node->processes);
    files_destroy(&node->files);
    g_array_unref(node->slots);
    g_array_unref(node->blocked);
    g_ptr_array_unref(node->folders);
    g_hash_table_unref(node->tries);
    report_writer_clear(&node->writer);
    g_free(node->report_path);
    g_free(node->id);
    g_free(node);
}

static void on_notice(void *context, enum zk_notice notice, G_GNUC_UNUSED const char *path)
{
    struct node *node = context;
    node->orders_changed |= notice != ZK_DISCONNECTED;
    if (notice == ZK_CONNECTED || notice == ZK_DISCONNECTED)
        node->joined = NEVER;
}

static msec advance_processes(struct node *node)
{
    msec next = files_advance(node);
    for (guint i = node->processes->len; i-- > 0;) {
        struct process *process = node->processes->pdata[i];
        msec due = process_advance(node, process);
        next = MIN(next, due);
        if (process->worker.phase == PHASE_STOPPED) {
            g_ptr_array_remove_index(node->processes, i);
            node->report_changed = true;
        }
    }
    return next;
}

/* The records that the last order needed. Decoding them for each of 1,000 workers is slow. */
struct order_records {
    const struct order *order;
    struct spec *spec;
    struct assignment *assignment;
};

static void order_records_clear(struct order_records *records)
{
    g_clear_pointer(&records->spec, spec_free);
    g_clear_pointer(&records->assignment, assignment_free);
}

static void fetch_records(const struct node *node, const struct order *order,
                          struct order_records *records)
{
    const struct order *last = records->order;
    if (last && last->source == order->source && strcmp(last->topology_id, order->topology_id) == 0)
        return;
    order_records_clear(records);
    g_autofree char *spec_path =
        layout_version_path(FOLDER_SPECS, order->topology_id, order->source);
    const struct revision *spec = ensemble_get(spec_path, node->zk->seen);
    records->order = order;
    records->spec = spec ? spec_decode(spec->data, NULL) : NULL;
    records->assignment = assignment_at(order->topology_id, node->zk->seen);
}

/* Does nothing if the records in ZooKeeper no longer match the order. */
static void start_process(struct node *node, const struct order *order,
                          struct order_records *records)
{
    fetch_records(node, order, records);
    const struct spec *spec = records->spec;
    const struct assignment *assignment = records->assignment;
    const struct placement *placement =
        assignment ? assignment_find_generation(assignment, order->worker, order->generation)
                   : NULL;
    if (!spec || !placement)
        return;

    struct process *process = process_new(order, spec, placement);
    trace("%s starts %s/%d, generation %" PRId64, node->id, order->topology_id, order->worker,
          order->generation);
    process->run = assignment->run;
    tries_recover(node, process);
    check_new_process(node, process);
    copies_start(node, process, spec);
    g_ptr_array_add(node->processes, process);
    process_advance(node, process);
}

static const struct order *order_of(const struct node *node, const struct process *process)
{
    EACH (const struct order, order, node->orders->workers) {
        if (order->port == process->report->port &&
            order->generation == process->report->generation)
            return order;
    }
    return NULL;
}

static bool port_is_free(const struct node *node, int port)
{
    EACH (const struct process, process, node->processes) {
        if (process->report->port == port)
            return false;
    }
    return !slots_contain(node->blocked, port);
}

/* The process runs on, under the number of a version that it cannot tell from its own. */
static void follow_version(struct process *process, const struct order *order)
{
    if (process->version == order->version)
        return;
    process->version = order->version;
    SCOPED(spec) *spec = stored_spec(order->topology_id, order->source);
    if (!spec)
        return;
    MUST(checker_format() != FORMAT_1 && !spec->directory,
         "worker %d of %s runs on under a version that must restart it", order->worker,
         order->topology_id);
    check_runs_file(process, spec);
}

static void follow_orders(struct node *node)
{
    EACH (struct process, process, node->processes) {
        const struct order *order = order_of(node, process);
        if (order) {
            follow_version(process, order);
            process_send(node, process,
                         (struct worker_event){ .kind = ON_STATUS, .status = order->status });
        } else if (!process->is_dismissed) {
            process->is_dismissed = true;
            process_send(node, process, (struct worker_event){ .kind = ON_STOP });
            node->stops++;
        }
    }
    struct order_records records = { 0 };
    EACH (const struct order, order, node->orders->workers) {
        if (!order->deferred && port_is_free(node, order->port) && !node_must_wait(node, order))
            start_process(node, order, &records);
    }
    order_records_clear(&records);
}

static void read_orders(struct node *node)
{
    g_autofree char *path = layout_path(FOLDER_ORDERS, node->id);
    struct orders *orders = NULL;
    g_autoptr(GError) damage = NULL;
    orders_reader_read(&node->reader, node->zk, path, &orders, &damage);
    MUST(!damage, "the orders of %s are damaged: %s", node->id, damage->message);
    node->orders_version = node->reader.version;
    node->joined = MIN(node->joined, sim.now);
    node->orders_changed = false;
    node->report_changed = true;
    if (node->holding)
        g_clear_pointer(&orders, orders_free);
    MUST(!orders || !node->orders || orders->seq >= node->orders->seq,
         "the orders of %s go back in time", node->id);
    g_clear_pointer(&node->orders, orders_free);
    node->orders = orders;
    if (!orders)
        return;
    files_follow_orders(node);
    folders_follow_orders(node);
    EACH (struct process, process, node->processes)
        copies_update(node, process);
    EACH (const struct pending_signal, pending, orders->signals)
        node->last_signal = MAX(node->last_signal, pending->seq);
}

static int compare_ports(const void *a, const void *b)
{
    return (*(struct worker_report *const *)a)->port - (*(struct worker_report *const *)b)->port;
}

static void report_process(struct report *report, const struct process *process)
{
    if (process->mute || (world.planted == PLANTED_HIDDEN_STOP && process->is_dismissed))
        return;
    struct worker_report *worker = worker_report_copy(process->report);
    if (world.planted == PLANTED_EARLY_READY && worker->state == WORKER_STARTING)
        worker->state = WORKER_RUNNING;
    worker->stable &= world.planted != PLANTED_NEVER_STABLE;
    g_ptr_array_add(report->workers, worker);
}

static void report_waiting(struct report *report, const struct node *node)
{
    EACH (const struct order, order, node->orders->workers) {
        if (order->deferred || !port_is_free(node, order->port) || !node_must_wait(node, order))
            continue;
        struct worker_report *worker = report_add(report);
        worker->port = order->port;
        worker->topology_id = shared_text_of(order->topology_id);
        worker->worker = order->worker;
        worker->generation = order->generation;
        worker->fetching = true;
    }
}

static struct report *make_report(const struct node *node)
{
    struct report *report = report_new();
    report->clock = sim.now;
    report->format = node->format;
    report->keys = node->keys;
    report->instance = g_strdup(node->id);
    report->host = g_strdup(node->id);
    g_array_append_vals(report->slots, node->slots->data, node->slots->len);
    g_array_append_vals(report->blocked, node->blocked->data, node->blocked->len);
    report->orders_seq = node->orders ? node->orders->seq : 0;
    report->hold = !node->orders && node->processes->len > 0 ? HOLD_NO_ORDERS : HOLD_NONE;
    if (node->holding)
        report->hold = HOLD_OLDER_ORDERS;
    report->labels = labels_add_builtin(node->labels, node->id, "sim");
    report->capacity = node->capacity;
    report->capacity.memory *= world.planted == PLANTED_FALSE_CAPACITY ? 2 : 1;
    g_ptr_array_extend_and_steal(report->folders, data_folders_copy(node->folders));
    if (node->orders)
        report_waiting(report, node);
    files_report(node, report);
    EACH (const struct process, process, node->processes)
        report_process(report, process);
    g_ptr_array_sort(report->workers, compare_ports);
    return report;
}

static void write_report(struct node *node)
{
    const char *path = node->report_path;
    SCOPED(report) *report = make_report(node);
    bool exists = ensemble_get(path, LATEST);
    bool is_ours = exists && node->reported_in == node->zk->session;
    REPORT_WRITE write = report_writer_plan(&node->writer, report,
                                            is_ours && node->orders && node->orders->allows_chains);
    if (write.part && !ensemble_get(FOLDER_REPORT_PARTS, LATEST))
        zk_commit(node->zk, &(struct zk_op){ ZK_CREATE, .path = FOLDER_REPORT_PARTS }, 1, NULL);
    struct zk_op set[] = { { ZK_SET, path, write.node, ZK_ANY_VERSION },
                           { ZK_CREATE_EPHEMERAL, write.part_path, write.part, 0 } };
    struct zk_op replace[] = { { ZK_DELETE, path, NULL, ZK_ANY_VERSION },
                               { ZK_CREATE_EPHEMERAL, path, write.node, 0 } };
    enum zk_result result = is_ours
                                ? zk_commit(node->zk, set, write.part ? 2 : 1, NULL)
                                : zk_commit(node->zk, replace + !exists, 1 + (size_t)exists, NULL);
    report_writer_finish(&node->writer, node->zk, report, &write, result);
    if (result == ZK_OK)
        node->reported_in = node->zk->session;
    node_renew_leases(node);
    node->report_changed = false;
    node->next_beat = sim.now + BEAT_INTERVAL;
}

msec node_step(struct node *node)
{
    sim.skew = 0;
    if (!node->zk && sim.now >= node->restart_at)
        node->zk = client_new(SESSION_TIMEOUT, on_notice, node);
    msec next = node->zk ? client_step(node->zk) : node->restart_at;
    msec change = advance_processes(node);
    if (!node->zk || !node->zk->connected)
        return MIN(next, change);

    if (sim.now < node->frozen_until)
        return MIN(MIN(next, change), node->frozen_until);

    if (node->orders_changed)
        read_orders(node);
    if (node->orders && (node->report_changed || sim.now >= node->next_beat))
        follow_orders(node);
    if (!node->report_changed && sim.now < node->next_beat)
        return MIN(MIN(next, change), node->next_beat);
    write_report(node);
    return sim.now;
}
