/*
 * A simulated supervisor, or node in Storm's terms: it reads orders and writes a report. Each of
 * its workers runs the keeper's own state machine over a simulated program.
 */
#include "world.h"

#include "topofs/keeper/failure.h"

#include <inttypes.h>
#include <signal.h>

#define SESSION_TIMEOUT (2 * SECOND)
#define BEAT_INTERVAL SECOND
#define TIME_TO_CRASH (SECOND / 10)

enum {
    FIRST_PORT = 7700
};

static struct process *process_new(const struct order *order, const struct spec *spec,
                                   const struct placement *placement)
{
    struct process *process = g_new(struct process, 1);
    *process = (struct process){
        .spec = *spec,
        .report = worker_report_new(),
        .version = order->version,
        .paused = order->status != STATUS_ACTIVE,
        .executors = g_array_copy(placement->executors),
        .behaviour = g_str_has_prefix(spec->command, "crash")  ? BEHAVIOUR_CRASH
                     : g_str_has_prefix(spec->command, "hang") ? BEHAVIOUR_HANG
                                                               : BEHAVIOUR_RUN,
        .acts_at = NEVER,
        .lacks_files = spec->keys & KEYS_FETCHED,
        .files_are_missing = files_are_missing(spec),
        .source = order->source,
    };
    /* The copy outlives `spec`, and the state machine reads only its numbers. */
    process->spec.text = process->spec.command = NULL;
    process->spec.directory = process->spec.env_file = NULL;
    process->spec.components = process->spec.env = process->spec.downloads = NULL;

    process->report->port = order->port;
    process->report->topology_id = g_strdup(order->topology_id);
    process->report->worker = order->worker;
    process->report->generation = order->generation;
    worker_init(&process->worker, &process->spec, process->report, order->status);
    return process;
}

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
        .format = FORMAT_NEWEST,
        .keys = spec_known_keys(),
        .processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free),
    };
    for (int port = FIRST_PORT; port < FIRST_PORT + slots; port++)
        g_array_append_val(node->slots, port);
    files_init(&node->files);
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
    g_free(node->id);
    g_free(node);
}

static void on_notice(void *context, enum zk_notice notice, G_GNUC_UNUSED const char *path)
{
    struct node *node = context;
    node->orders_changed |= notice != ZK_DISCONNECTED;
}

static void handle_event(struct node *node, struct process *process, struct worker_event event);

static void launch(struct node *node, struct process *process)
{
    process->will_crash = node->faulty || process->behaviour == BEHAVIOUR_CRASH;
    bool notifies =
        process->spec.heartbeat == HEARTBEAT_NOTIFY && process->behaviour != BEHAVIOUR_HANG;
    process->acts_at = process->will_crash ? sim.now + TIME_TO_CRASH : notifies ? sim.now : NEVER;
    handle_event(node, process,
                 (struct worker_event){ .kind = ON_LAUNCHED, .pid = ++node->starts });
}

/* A simulated program has no descendants and no log, and minds only SIGTERM and SIGKILL. */
static void perform(struct node *node, struct process *process, const struct worker_action *action)
{
    if (action->kind == ACTION_LAUNCH)
        launch(node, process);
    else if (action->kind == ACTION_WRITE_STATUS)
        process->paused = process->worker.status != STATUS_ACTIVE;
    else if (action->kind == ACTION_SAVE_OUTPUT)
        failure_set_output(process->report, "it broke\n");
    else if (action->signal == SIGTERM)
        process->acts_at = sim.now + node->stop_time;
    else if (action->signal == SIGKILL)
        process->acts_at = sim.now;
}

static void handle_event(struct node *node, struct process *process, struct worker_event event)
{
    if (process->lacks_files && event.kind != ON_STOP)
        return;
    struct moment now = { .steady = sim.now, .wall = sim.now };
    struct worker_actions actions = worker_step(&process->worker, &event, now);
    node->report_changed |= actions.report_changed;
    for (int i = 0; i < actions.count; i++)
        perform(node, process, &actions.list[i]);
}

static void exit_program(struct node *node, struct process *process, const char *how)
{
    process->acts_at = NEVER;
    handle_event(node, process, (struct worker_event){ .kind = ON_EXIT, .text = how });
}

void node_fail_process(struct node *node, struct process *process)
{
    if (process->worker.phase == PHASE_STARTING || process->worker.phase == PHASE_RUNNING)
        exit_program(node, process, "1");
}

/* What the worker's program does at `acts_at`. */
static void run_program(struct node *node, struct process *process)
{
    if (process->worker.phase == PHASE_STOPPING) {
        exit_program(node, process, "SIGTERM");
    } else if (process->will_crash) {
        exit_program(node, process, "1");
    } else {
        process->acts_at = sim.now + MAX(process->spec.watchdog / 2, 1);
        handle_event(node, process, (struct worker_event){ .kind = ON_READY });
        handle_event(node, process, (struct worker_event){ .kind = ON_WATCHDOG_PING });
    }
}

/* Does all that is due, and returns when more will be. */
static msec advance_process(struct node *node, struct process *process)
{
    if (process->lacks_files && process->worker.phase != PHASE_STOPPED) {
        msec next = files_advance_process(node, process);
        if (process->lacks_files)
            return next;
    }
    for (;;) {
        msec deadline = worker_deadline(&process->worker);
        if (sim.now >= process->acts_at)
            run_program(node, process);
        else if (sim.now >= deadline)
            handle_event(node, process, (struct worker_event){ .kind = ON_TIMER });
        else
            return MIN(process->acts_at, deadline);
    }
}

static msec advance_processes(struct node *node)
{
    msec next = files_advance(node);
    for (guint i = node->processes->len; i-- > 0;) {
        struct process *process = node->processes->pdata[i];
        msec due = advance_process(node, process);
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
    g_autofree char *assignment_path = layout_path(FOLDER_ASSIGNMENTS, order->topology_id);
    const struct revision *spec = ensemble_get(spec_path, node->zk->seen);
    const struct revision *assignment = ensemble_get(assignment_path, node->zk->seen);
    records->order = order;
    records->spec = spec ? spec_decode(spec->data, NULL) : NULL;
    records->assignment = assignment ? assignment_decode(assignment->data, NULL) : NULL;
}

/* Does nothing if the records in ZooKeeper no longer match the order. */
static void start_process(struct node *node, const struct order *order,
                          struct order_records *records)
{
    fetch_records(node, order, records);
    const struct spec *spec = records->spec;
    const struct assignment *assignment = records->assignment;
    const struct placement *placement =
        assignment ? assignment_find(assignment, order->worker) : NULL;
    if (!spec || !placement || placement->generation != order->generation)
        return;

    struct process *process = process_new(order, spec, placement);
    trace("%s starts %s/%d, generation %" PRId64, node->id, order->topology_id, order->worker,
          order->generation);
    check_new_process(node, process);
    g_ptr_array_add(node->processes, process);
    advance_process(node, process);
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
        if (order) {
            handle_event(node, process,
                         (struct worker_event){ .kind = ON_STATUS, .status = order->status });
        } else if (!process->worker.stop_requested) {
            handle_event(node, process, (struct worker_event){ .kind = ON_STOP });
            node->stops++;
        }
    }
    struct order_records records = { 0 };
    EACH (const struct order, order, node->orders->workers) {
        if (!order->deferred && port_is_free(node, order->port))
            start_process(node, order, &records);
    }
    order_records_clear(&records);
}

static void read_orders(struct node *node)
{
    g_autofree char *path = layout_path(FOLDER_ORDERS, node->id);
    ZK_NODE stored;
    zk_get(node->zk, path, true, &stored);
    node->orders_changed = false;
    node->report_changed = true;
    struct orders *orders = stored.data && !node->holding ? orders_decode(stored.data, NULL) : NULL;
    MUST(!orders || !node->orders || orders->seq >= node->orders->seq,
         "the orders of %s go back in time", node->id);
    g_clear_pointer(&node->orders, orders_free);
    node->orders = orders;
    if (orders)
        files_follow_orders(node);
}

static int compare_ports(const void *a, const void *b)
{
    return (*(struct worker_report *const *)a)->port - (*(struct worker_report *const *)b)->port;
}

static GBytes *encode_report(const struct node *node)
{
    SCOPED(report) *report = report_new();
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
    files_report(node, report);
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

    if (node->orders_changed)
        read_orders(node);
    if (node->orders && node->report_changed)
        follow_orders(node);
    if (!node->report_changed && sim.now < node->next_beat)
        return MIN(MIN(next, change), node->next_beat);
    write_report(node);
    return sim.now;
}
