/* A simulated supervisor and its workers: orders in, a report out. */
#include "world.h"

#include <inttypes.h>

#define SESSION_TIMEOUT (2 * SECOND)
#define BEAT_INTERVAL SECOND
#define TIME_TO_CRASH (SECOND / 10)

enum {
    FIRST_PORT = 7700,
    EXITS_REPORTED = 3,
};

static void process_free(struct process *process)
{
    worker_report_free(process->report);
    g_array_unref(process->executors);
    g_free(process);
}

struct node *node_add(int slots)
{
    struct node *node = g_new(struct node, 1);
    *node = (struct node){
        .id = g_strdup_printf("node%u", world.nodes->len + 1),
        .slots = g_array_new(false, false, sizeof(int)),
        .blocked = g_array_new(false, false, sizeof(int)),
        .processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free),
    };
    for (int port = FIRST_PORT; port < FIRST_PORT + slots; port++)
        g_array_append_val(node->slots, port);
    g_ptr_array_add(world.nodes, node);
    return node;
}

void node_crash(struct node *node, msec downtime, bool with_workers)
{
    trace("%s is killed%s", node->id, with_workers ? ", with its workers" : "");
    g_clear_pointer(&node->zk, client_free);
    g_clear_pointer(&node->orders, orders_free);
    node->restart_at = downtime == NEVER ? NEVER : sim.now + downtime;
    if (with_workers)
        g_ptr_array_set_size(node->processes, 0);
}

void node_free(struct node *node)
{
    node_crash(node, NEVER, true);
    g_ptr_array_unref(node->processes);
    g_array_unref(node->slots);
    g_array_unref(node->blocked);
    g_free(node->id);
    g_free(node);
}

static void on_notice(void *context, enum zk_notice notice, G_GNUC_UNUSED const char *path)
{
    struct node *node = context;
    node->orders_changed |= notice != ZK_DISCONNECTED;
}

static bool crashes(const struct node *node, const struct process *process)
{
    return node->faulty || process->conduct == CONDUCT_CRASH;
}

static void begin_run(struct node *node, struct process *process)
{
    process->report->pid = ++node->starts;
    process->report->started = sim.now;
    process->next_change =
        sim.now + (crashes(node, process) ? TIME_TO_CRASH : process->ready_after);
    if (process->conduct == CONDUCT_HANG)
        process->next_change = NEVER;
}

void node_fail_process(struct node *node, struct process *process)
{
    struct worker_report *report = process->report;
    if (report->pid == 0 || report->state == WORKER_STOPPING)
        return;
    int64_t last = report->exits->len > 0
                       ? ((struct worker_exit *)report->exits->pdata[report->exits->len - 1])->stamp
                       : 0;
    *worker_report_add_exit(report) =
        (struct worker_exit){ MAX(sim.now, last + 1), g_strdup("1"), g_strdup("it broke\n") };
    if (report->exits->len > EXITS_REPORTED)
        g_ptr_array_remove_index(report->exits, 0);
    process->next_change = sim.now + SECOND * MIN(report->failures * report->failures, 30);
    report->state = WORKER_RESTARTING;
    report->pid = 0;
    report->stable = false;
    report->restarts++;
    report->failures++;
    node->has_news = true;
}

static void advance_process(struct node *node, struct process *process)
{
    struct worker_report *report = process->report;
    if (report->pid == 0) {
        begin_run(node, process);
    } else if (report->state == WORKER_RUNNING) {
        report->stable = true;
        report->failures = 0;
        process->next_change = NEVER;
    } else if (crashes(node, process)) {
        node_fail_process(node, process);
    } else {
        report->state = WORKER_RUNNING;
        process->next_change = MAX(sim.now, report->started + process->stable_after);
    }
}

static msec advance_processes(struct node *node)
{
    msec next = NEVER;
    for (guint i = node->processes->len; i-- > 0;) {
        struct process *process = node->processes->pdata[i];
        node->has_news |= sim.now >= process->next_change;
        if (sim.now >= process->next_change && process->report->state == WORKER_STOPPING) {
            g_ptr_array_remove_index(node->processes, i);
            continue;
        }
        if (sim.now >= process->next_change)
            advance_process(node, process);
        next = MIN(next, process->next_change);
    }
    return next;
}

/* Decoded once for all the workers of one version, of which there may be a thousand. */
struct supplies {
    const struct order *order;
    struct spec *spec;
    struct assignment *assignment;
};

static void supplies_clear(struct supplies *supplies)
{
    g_clear_pointer(&supplies->spec, spec_free);
    g_clear_pointer(&supplies->assignment, assignment_free);
}

static void fetch(const struct node *node, const struct order *order, struct supplies *supplies)
{
    const struct order *last = supplies->order;
    if (last && last->source == order->source && strcmp(last->topology_id, order->topology_id) == 0)
        return;
    supplies_clear(supplies);
    g_autofree char *spec_path =
        layout_version_path(FOLDER_SPECS, order->topology_id, order->source);
    g_autofree char *assignment_path = layout_path(FOLDER_ASSIGNMENTS, order->topology_id);
    const struct revision *spec = ensemble_get(spec_path, node->zk->seen);
    const struct revision *assignment = ensemble_get(assignment_path, node->zk->seen);
    supplies->order = order;
    supplies->spec = spec ? spec_decode(spec->data, NULL) : NULL;
    supplies->assignment = assignment ? assignment_decode(assignment->data, NULL) : NULL;
}

/* Does nothing if ZooKeeper has moved on from the order. */
static void start_process(struct node *node, const struct order *order, struct supplies *supplies)
{
    fetch(node, order, supplies);
    const struct spec *spec = supplies->spec;
    const struct assignment *assignment = supplies->assignment;
    const struct placement *placement =
        assignment ? assignment_find(assignment, order->worker) : NULL;
    if (!spec || !placement || placement->generation != order->generation)
        return;

    struct process *process = g_new(struct process, 1);
    *process = (struct process){
        .report = worker_report_new(),
        .version = order->version,
        .paused = order->status != STATUS_ACTIVE,
        .executors = g_array_copy(placement->executors),
        .conduct = g_str_has_prefix(spec->command, "crash")  ? CONDUCT_CRASH
                   : g_str_has_prefix(spec->command, "hang") ? CONDUCT_HANG
                                                             : CONDUCT_RUN,
        .ready_after = spec->heartbeat == HEARTBEAT_PROCESS ? spec->ready_after : 0,
        .stable_after = spec->stable_after,
    };
    process->report->port = order->port;
    process->report->topology_id = g_strdup(order->topology_id);
    process->report->worker = order->worker;
    process->report->generation = order->generation;
    trace("%s starts %s/%d, generation %" PRId64, node->id, order->topology_id, order->worker,
          order->generation);
    check_new_process(node, process);
    begin_run(node, process);
    g_ptr_array_add(node->processes, process);
    node->has_news = true;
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

static void follow_orders(struct node *node)
{
    EACH (struct process, process, node->processes) {
        const struct order *order = order_of(node, process);
        process->paused = !order || order->status != STATUS_ACTIVE;
        if (order || process->report->state == WORKER_STOPPING)
            continue;
        process->report->state = WORKER_STOPPING;
        process->next_change = sim.now + node->stop_time;
        node->stops++;
    }
    struct supplies supplies = { 0 };
    EACH (const struct order, order, node->orders->workers) {
        if (!order->deferred && port_is_free(node, order->port))
            start_process(node, order, &supplies);
    }
    supplies_clear(&supplies);
}

static void read_orders(struct node *node)
{
    g_autofree char *path = layout_path(FOLDER_ORDERS, node->id);
    ZK_NODE stored;
    zk_get(node->zk, path, true, &stored);
    node->orders_changed = false;
    node->has_news = true;
    struct orders *orders = stored.data ? orders_decode(stored.data, NULL) : NULL;
    MUST(!orders || !node->orders || orders->seq >= node->orders->seq,
         "the orders of %s go back in time", node->id);
    g_clear_pointer(&node->orders, orders_free);
    node->orders = orders;
}

static int compare_ports(const void *a, const void *b)
{
    return (*(struct worker_report *const *)a)->port - (*(struct worker_report *const *)b)->port;
}

static GBytes *encode_report(const struct node *node)
{
    SCOPED(report) *report = report_new();
    report->clock = sim.now;
    report->instance = g_strdup(node->id);
    report->host = g_strdup(node->id);
    g_array_append_vals(report->slots, node->slots->data, node->slots->len);
    g_array_append_vals(report->blocked, node->blocked->data, node->blocked->len);
    report->orders_seq = node->orders ? node->orders->seq : 0;
    report->hold = !node->orders && node->processes->len > 0 ? HOLD_NO_ORDERS : HOLD_NONE;
    EACH (const struct process, process, node->processes) {
        if (!process->mute)
            g_ptr_array_add(report->workers, worker_report_copy(process->report));
    }
    g_ptr_array_sort(report->workers, compare_ports);
    return report_encode(report);
}

static void write_report(struct node *node)
{
    g_autofree char *path = layout_path(FOLDER_REPORTS, node->id);
    g_autoptr(GBytes) data = encode_report(node);
    struct zk_op set = { ZK_SET, path, data, ZK_ANY_VERSION };
    struct zk_op replace[] = { { ZK_DELETE, path, NULL, ZK_ANY_VERSION },
                               { ZK_CREATE_EPHEMERAL, path, data, 0 } };
    bool exists = ensemble_get(path, LATEST);
    enum zk_result result = exists && node->reported_in == node->zk->session
                                ? zk_commit(node->zk, &set, 1, NULL)
                                : zk_commit(node->zk, replace + !exists, 1 + (size_t)exists, NULL);
    if (result == ZK_OK)
        node->reported_in = node->zk->session;
    node->has_news = false;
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

    if (node->orders_changed)
        read_orders(node);
    if (node->orders && node->has_news)
        follow_orders(node);
    if (!node->has_news && sim.now < node->next_beat)
        return MIN(MIN(next, change), node->next_beat);
    write_report(node);
    return sim.now;
}
