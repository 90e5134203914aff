/* The records of a supervisor: itself, its orders and its report. */
#include "topofs/records/records.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <stdlib.h>

const char *const hold_names[HOLD_COUNT] = {
    [HOLD_NONE] = "none",
    [HOLD_NO_ORDERS] = "no-orders",
    [HOLD_OLDER_ORDERS] = "older-orders",
    [HOLD_OTHER_CLUSTER] = "other-cluster",
    [HOLD_UNKNOWN] = "unknown",
};

struct supervisor *supervisor_new(const char *id)
{
    struct supervisor *supervisor = g_new0(struct supervisor, 1);
    supervisor->id = g_strdup(id);
    supervisor->slots = g_array_new(false, false, sizeof(int));
    supervisor->format = FORMAT_1;
    supervisor->folders = data_folders_new();
    supervisor->drain_wait = UNKNOWN;
    supervisor->avoided = g_array_new(false, false, sizeof(struct avoidance));
    return supervisor;
}

struct supervisor *supervisor_copy(const struct supervisor *supervisor)
{
    struct supervisor *copy = g_memdup2(supervisor, sizeof *copy);
    copy->id = g_strdup(supervisor->id);
    copy->host = g_strdup(supervisor->host);
    copy->slots = g_array_copy(supervisor->slots);
    copy->labels = g_strdup(supervisor->labels);
    copy->folders = data_folders_copy(supervisor->folders);
    copy->avoided = g_array_copy(supervisor->avoided);
    return copy;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    g_free(supervisor->id);
    g_free(supervisor->host);
    g_array_unref(supervisor->slots);
    g_free(supervisor->labels);
    g_ptr_array_unref(supervisor->folders);
    g_array_unref(supervisor->avoided);
    g_free(supervisor);
}

void order_set(struct order *order, const struct order *to)
{
    g_free(order->topology_id);
    g_free(order->ports);
    g_free(order->data_id);
    g_free(order->instance);
    *order = to ? *to : (struct order){ 0 };
    order->topology_id = g_strdup(order->topology_id);
    order->ports = g_strdup(order->ports);
    order->data_id = g_strdup(order->data_id);
    order->instance = g_strdup(order->instance);
}

static void free_order(void *order)
{
    order_set(order, NULL);
    g_free(order);
}

static void *copy_wanted_version(const void *item, G_GNUC_UNUSED void *unused)
{
    struct wanted_version *copy = g_memdup2(item, sizeof *copy);
    copy->topology_id = g_strdup(copy->topology_id);
    return copy;
}

static void free_wanted_version(void *item)
{
    struct wanted_version *version = item;
    g_free(version->topology_id);
    g_free(version);
}

struct orders *orders_new(void)
{
    struct orders *orders = g_new0(struct orders, 1);
    orders->workers = g_ptr_array_new_with_free_func(free_order);
    orders->versions = g_ptr_array_new_with_free_func(free_wanted_version);
    orders->signals = pending_signals_new();
    orders->folders = data_folders_new();
    return orders;
}

struct orders *orders_copy(const struct orders *orders)
{
    struct orders *copy = g_memdup2(orders, sizeof *copy);
    copy->cluster = g_strdup(orders->cluster);
    copy->writer = g_strdup(orders->writer);
    copy->workers = g_ptr_array_new_full(orders->workers->len, free_order);
    EACH (const struct order, order, orders->workers)
        order_set(orders_add(copy), order);
    copy->versions = g_ptr_array_copy(orders->versions, copy_wanted_version, NULL);
    copy->signals = pending_signals_new();
    EACH (const struct pending_signal, pending, orders->signals)
        pending_signals_add(copy->signals, pending);
    copy->folders = data_folders_copy(orders->folders);
    return copy;
}

void orders_free(struct orders *orders)
{
    if (!orders)
        return;
    g_free(orders->cluster);
    g_free(orders->writer);
    g_ptr_array_unref(orders->workers);
    g_ptr_array_unref(orders->versions);
    g_ptr_array_unref(orders->signals);
    g_ptr_array_unref(orders->folders);
    g_free(orders);
}

struct order *orders_add(struct orders *orders)
{
    struct order *order = g_new0(struct order, 1);
    g_ptr_array_add(orders->workers, order);
    return order;
}

struct wanted_version *orders_add_version(struct orders *orders)
{
    struct wanted_version *version = g_new0(struct wanted_version, 1);
    g_ptr_array_add(orders->versions, version);
    return version;
}

static void *copy_exit(const void *item, G_GNUC_UNUSED void *unused)
{
    struct worker_exit *copy = g_memdup2(item, sizeof *copy);
    copy->how = g_strdup(copy->how);
    copy->output = g_strdup(copy->output);
    return copy;
}

static void free_exit(void *item)
{
    struct worker_exit *worker_exit = item;
    g_free(worker_exit->how);
    g_free(worker_exit->output);
    g_free(worker_exit);
}

static GPtrArray no_exits;

void worker_exits_make_writable(GPtrArray **exits)
{
    if (*exits == &no_exits)
        *exits = g_ptr_array_new_with_free_func(free_exit);
}

struct worker_report *worker_report_new(void)
{
    struct worker_report *worker = g_new0(struct worker_report, 1);
    worker->exits = &no_exits;
    return worker;
}

struct worker_report *worker_report_copy(const struct worker_report *worker)
{
    struct worker_report *copy = g_memdup2(worker, sizeof *copy);
    copy->sharers = 0;
    shared_text_ref(worker->topology_id);
    copy->message = g_strdup(worker->message);
    copy->trouble = g_strdup(worker->trouble);
    if (worker->exits != &no_exits)
        copy->exits = g_ptr_array_copy(worker->exits, copy_exit, NULL);
    return copy;
}

void worker_report_free(struct worker_report *worker)
{
    if (!worker || worker->sharers-- > 0)
        return;
    shared_text_unref(worker->topology_id);
    g_free(worker->message);
    g_free(worker->trouble);
    if (worker->exits != &no_exits)
        g_ptr_array_unref(worker->exits);
    g_free(worker);
}

bool worker_report_set_trouble(struct worker_report *worker, const char *trouble)
{
    g_autofree char *old = worker->trouble;
    worker->trouble =
        trouble ? text_from_last_bytes(trouble, strlen(trouble), LIMIT_TROUBLE_BYTES) : NULL;
    return g_strcmp0(old, worker->trouble) != 0;
}

struct worker_exit *worker_report_add_exit(struct worker_report *worker)
{
    struct worker_exit *worker_exit = g_new0(struct worker_exit, 1);
    worker_exits_make_writable(&worker->exits);
    g_ptr_array_add(worker->exits, worker_exit);
    return worker_exit;
}

static void *copy_fetch_result(const void *item, G_GNUC_UNUSED void *unused)
{
    struct fetch_result *copy = g_memdup2(item, sizeof *copy);
    copy->topology_id = g_strdup(copy->topology_id);
    copy->failure = g_strdup(copy->failure);
    return copy;
}

static void free_fetch_result(void *item)
{
    struct fetch_result *fetch = item;
    g_free(fetch->topology_id);
    g_free(fetch->failure);
    g_free(fetch);
}

struct report *report_new(void)
{
    struct report *report = g_new0(struct report, 1);
    report->format = FORMAT_NEWEST;
    report->keys = spec_known_keys();
    report->slots = g_array_new(false, false, sizeof(int));
    report->blocked = g_array_new(false, false, sizeof(int));
    report->workers = g_ptr_array_new_with_free_func((GDestroyNotify)worker_report_free);
    report->fetches = g_ptr_array_new_with_free_func(free_fetch_result);
    report->folders = data_folders_new();
    return report;
}

static struct report *copy_without_workers(const struct report *report)
{
    struct report *copy = g_memdup2(report, sizeof *copy);
    copy->instance = g_strdup(report->instance);
    copy->release = g_strdup(report->release);
    copy->host = g_strdup(report->host);
    copy->slots = g_array_copy(report->slots);
    copy->blocked = g_array_copy(report->blocked);
    copy->warning = g_strdup(report->warning);
    copy->workers = g_ptr_array_new_full(report->workers->len, (GDestroyNotify)worker_report_free);
    copy->fetches = g_ptr_array_copy(report->fetches, copy_fetch_result, NULL);
    copy->labels = g_strdup(report->labels);
    copy->data_dir = g_strdup(report->data_dir);
    copy->folders = data_folders_copy(report->folders);
    return copy;
}

struct report *report_copy(const struct report *report)
{
    struct report *copy = copy_without_workers(report);
    EACH (const struct worker_report, worker, report->workers)
        g_ptr_array_add(copy->workers, worker_report_copy(worker));
    return copy;
}

struct report *report_copy_to_patch(const struct report *report)
{
    struct report *copy = copy_without_workers(report);
    EACH (struct worker_report, worker, report->workers) {
        worker->sharers++;
        g_ptr_array_add(copy->workers, worker);
    }
    return copy;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    g_free(report->instance);
    g_free(report->release);
    g_free(report->host);
    g_array_unref(report->slots);
    g_array_unref(report->blocked);
    g_free(report->warning);
    g_ptr_array_unref(report->workers);
    g_ptr_array_unref(report->fetches);
    g_free(report->labels);
    g_free(report->data_dir);
    g_ptr_array_unref(report->folders);
    g_free(report);
}

struct worker_report *report_add(struct report *report)
{
    struct worker_report *worker = worker_report_new();
    g_ptr_array_add(report->workers, worker);
    return worker;
}

struct fetch_result *report_add_fetch(struct report *report)
{
    struct fetch_result *fetch = g_new0(struct fetch_result, 1);
    g_ptr_array_add(report->fetches, fetch);
    return fetch;
}

static int compare_port_to_worker(const void *port, const void *item)
{
    return *(const int *)port - (*(const struct worker_report *const *)item)->port;
}

const struct worker_report *report_find(const struct report *report, int port)
{
    const GPtrArray *workers = report->workers;
    if (workers->len == 0)
        return NULL;
    const struct worker_report *first = workers->pdata[0];
    const struct worker_report *last = workers->pdata[workers->len - 1];
    struct index_range range = ports_narrow_search(first->port, last->port, workers->len, port);
    void **found = bsearch(&port, workers->pdata + range.low, range.high - range.low,
                           sizeof(void *), compare_port_to_worker);
    return found ? *found : NULL;
}

struct index_range ports_narrow_search(int first, int last, guint count, int port)
{
    guint high = (guint)CLAMP(port - first + 1, 0, (int)count);
    return (struct index_range){ (guint)CLAMP((int)count - 1 - (last - port), 0, (int)high), high };
}
