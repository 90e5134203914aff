#include "slot_table.h"

#include "data_dir.h"
#include "port.h"
#include "start_wait.h"
#include "topology_cache.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/keeper/cgroup.h"
#include "topofs/keeper/process_tree.h"

#include <fcntl.h>
#include <poll.h>

/* How long all the adopted keepers together have to report. Only a frozen one takes that long. */
#define ADOPTION_TIMEOUT SECOND

struct slot_table {
    struct slot_context *context;
    GPtrArray *slots; /* sorted by port; a port gets a slot with its first order */
    struct version_table *versions;
    struct topology_cache *cache;
    GArray *blocked;   /* of int: the ports that other processes use */
    bool host_changed; /* those, or whether it has limits */
    bool has_tried_limits;
    struct data_dir *data_dir;
    msec joined;             /* or NEVER */
    bool is_only_host;       /* as the orders say */
    struct loop_timer check; /* of the keepers and the ports, once each heartbeat-interval */
    bool has_orders;         /* so a topology's folder that no order needs can be removed */
};

/* Searches from the index `*at` on, and leaves the slot's index there for the next port. */
static struct slot *find_or_add_slot(struct slot_table *table, int port, guint *at)
{
    for (; *at < table->slots->len; ++*at) {
        struct slot *slot = table->slots->pdata[*at];
        if (slot->port == port)
            return slot;
        if (slot->port > port)
            break;
    }
    struct slot *slot = slot_new(table->context, port);
    g_ptr_array_insert(table->slots, (int)*at, slot);
    return slot;
}

static void check_limits(struct slot_table *table)
{
    const char *root = table->context->state_dir->settings->cgroup;
    g_autoptr(GError) error = NULL;
    bool has_limits = root && cgroup_prepare_root(root, &error);
    if (error && (table->context->has_limits || !table->has_tried_limits))
        log_warning("limits are off, so memory and cpu are not enforced: %s", error->message);
    table->host_changed |= has_limits != table->context->has_limits;
    table->context->has_limits = has_limits;
    table->has_tried_limits = true;
}

static void check_slots(void *context)
{
    struct slot_table *table = context;
    loop_timer_start(&table->check, table->context->state_dir->settings->heartbeat_interval);
    slot_table_find_blocked_ports(table);
    check_limits(table);
    data_dir_update(table->data_dir);
    topology_cache_expire_versions(table->cache);
    EACH (struct slot, slot, table->slots)
        slot_check_keeper(slot);
    loop_timer_fire_soon(table->context->reconcile);
}

/* This blocks before the main loop starts, so that the first report is true of every worker. */
static void wait_for_adopted_keepers(struct slot_table *table)
{
    msec deadline = clock_steady() + ADOPTION_TIMEOUT;
    EACH (struct slot, slot, table->slots) {
        if (!slot->keeper)
            continue;
        struct pollfd keeper = { .fd = slot->keeper->socket, .events = POLLIN };
        if (poll(&keeper, 1, clock_poll_timeout(deadline)) > 0)
            slot_read_keeper(slot);
    }
}

struct slot_table *slot_table_new(struct slot_context *context)
{
    struct slot_table *table = g_new(struct slot_table, 1);
    struct version_table *versions = version_table_new(context);
    *table = (struct slot_table){
        .context = context,
        .slots = g_ptr_array_new_with_free_func((GDestroyNotify)slot_free),
        .versions = versions,
        .cache = topology_cache_new(context->state_dir, versions),
        .blocked = g_array_new(false, false, sizeof(int)),
        .data_dir = data_dir_new(context->state_dir),
        .joined = NEVER,
        .check = { check_slots, table },
    };
    g_autoptr(GArray) ports = state_dir_list_slots(context->state_dir);
    for (guint i = 0; i < ports->len; i++)
        find_or_add_slot(table, g_array_index(ports, int, i), &(guint){ 0 });
    wait_for_adopted_keepers(table);
    check_limits(table);
    loop_timer_fire_soon(&table->check);
    return table;
}

void slot_table_free(struct slot_table *table)
{
    loop_timer_stop(&table->check);
    g_ptr_array_unref(table->slots);
    topology_cache_free(table->cache);
    version_table_free(table->versions);
    data_dir_free(table->data_dir);
    g_array_unref(table->blocked);
    g_free(table);
}

static void clear_slots(struct slot_table *table)
{
    EACH (struct slot, slot, table->slots) {
        slot_set_order(slot, NULL);
    }
}

void slot_table_clear_orders(struct slot_table *table)
{
    clear_slots(table);
    version_table_set_wanted(table->versions, NULL);
    data_dir_set_orders(table->data_dir, NULL);
    table->has_orders = false;
}

void slot_table_set_orders(struct slot_table *table, const struct orders *orders)
{
    /* No slot acts before the next reconcile, so a worker that is ordered again runs on. */
    clear_slots(table);
    guint at = 0;
    EACH (const struct order, order, orders->workers) {
        slot_set_order(find_or_add_slot(table, order->port, &at), order);
    }
    version_table_set_wanted(table->versions, orders->versions);
    topology_cache_expire_endpoints(table->cache);
    data_dir_set_orders(table->data_dir, orders->folders);
    table->is_only_host = orders->is_only_host;
    table->has_orders = true;
}

static bool has_processes(const struct slot *slot)
{
    return slot->state == SLOT_CONNECTED || slot->state == SLOT_UNKNOWN;
}

static msec first_lease_at(const struct slot_table *table, const struct slot *slot)
{
    return start_wait_for_lease(&slot->order, table->is_only_host, table->joined);
}

/* An order for each worker that has a keeper, as it was started. They borrow their texts. */
static GArray *list_occupants(const struct slot_table *table)
{
    GArray *occupants = g_array_new(false, false, sizeof(struct order));
    EACH (const struct slot, slot, table->slots) {
        if (!has_processes(slot) || !slot->config)
            continue;
        const struct worker_config *config = slot->config;
        struct order occupant = { slot->port, (char *)config->report->topology_id,
                                  config->report->worker, .ports = config->ports,
                                  .reserved = config->spec->reserves };
        g_array_append_val(occupants, occupant);
    }
    return occupants;
}

static char *find_wait(const struct slot_table *table, const struct slot *slot, GArray *occupants)
{
    if (!slot_is_about_to_run(slot))
        return NULL;
    if (!data_dir_serves(table->data_dir, &slot->order))
        return g_strdup("waits for its data folder, which is gone or has another id");
    msec left = slot->order.lease ? first_lease_at(table, slot) - clock_steady() : 0;
    if (left > 0) {
        loop_timer_fire_within(table->context->reconcile, MIN(left, MINUTE));
        return g_strdup(
            "waits until its supervisor has been in the cluster for as long as a lease");
    }
    if (has_processes(slot))
        return NULL;
    char *wait =
        start_wait_for_others(&slot->order, occupants, table->context->state_dir->capacity);
    if (!wait)
        g_array_append_val(occupants, slot->order);
    return wait;
}

static void update_waits(const struct slot_table *table)
{
    g_autoptr(GArray) occupants = list_occupants(table);
    EACH (struct slot, slot, table->slots)
        slot_set_wait(slot, find_wait(table, slot, occupants));
}

void slot_table_set_joined(struct slot_table *table, msec joined)
{
    table->joined = joined;
    topology_cache_doubt_assignments(table->cache);
}

void slot_table_renew_leases(const struct slot_table *table, msec sent)
{
    EACH (const struct slot, slot, table->slots) {
        if (slot->order.lease)
            slot_send_lease(slot, sent + slot->order.lease,
                            clock_steady() >= first_lease_at(table, slot));
    }
}

void slot_table_reconcile(struct slot_table *table, struct zk *zk)
{
    EACH (struct slot, slot, table->slots)
        slot_reconcile(slot);
    update_waits(table);
    /* The supervisor replaces a dead keeper from what is on the disk, even without ZooKeeper. */
    EACH (struct slot, slot, table->slots) {
        if (slot_should_start(slot) && slot_can_start_from_disk(slot))
            slot_start(slot, NULL);
    }
    version_table_update(table->versions, zk, table->slots);
    if (zk)
        topology_cache_update_slots(table->cache, zk, table->slots);

    EACH (struct slot, slot, table->slots) {
        /* The status goes after the files, so that a worker that resumes finds its assignment. */
        slot_send_status(slot);
        /* One pass starts only so many workers, and leaves the rest to the next. */
        if (slot_should_start(slot) && (zk || slot_can_start_from_disk(slot)))
            loop_timer_fire_soon(table->context->reconcile);
    }
    if (table->has_orders)
        topology_cache_remove_unused(table->cache, zk, table->slots);
    version_table_remove_unused(table->versions, table->has_orders && zk);
}

/* The supervisor sends it itself, since a keeper of release 1 has no word for that. */
static bool signal_run(const struct slot *slot, const struct pending_signal *pending)
{
    const struct worker_report *run = slot->report;
    if (!run || run->pid != pending->pid || run->started != pending->started)
        return false;
    g_autofree char *path = g_build_filename(slot->folder, SLOT_LOCK, NULL);
    AUTO_CLOSE int record = open(path, O_RDONLY | O_CLOEXEC);
    return process_tree_signal_recorded(record, run->pid, pending->number);
}

void slot_table_send_signal(const struct slot_table *table, const struct pending_signal *pending)
{
    bool sent = false;
    EACH (const struct slot, slot, table->slots)
        sent |= slot->port == pending->port && signal_run(slot, pending);
    g_autofree char *name = signal_describe(pending->number);
    if (sent)
        log_info("port %d: sent signal %s to pid %d", pending->port, name, pending->pid);
    else
        log_info("port %d: dropped signal %s, since the run of pid %d is over", pending->port, name,
                 pending->pid);
}

static int compare_ports(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

void slot_table_find_blocked_ports(struct slot_table *table)
{
    g_autoptr(GArray) ours = g_array_new(false, false, sizeof(int));
    EACH (const struct slot, slot, table->slots) {
        if (!has_processes(slot))
            continue;
        struct port_numbers further =
            named_ports_numbers(slot->config ? slot->config->ports : NULL);
        g_array_append_val(ours, slot->port);
        g_array_append_vals(ours, further.at, (guint)further.count);
    }
    g_array_sort(ours, compare_ports);
    const GArray *ports = table->context->state_dir->settings->slots;
    g_autoptr(GArray) before = table->blocked;
    table->blocked = g_array_new(false, false, sizeof(int));
    for (guint i = 0; i < ports->len; i++) {
        int port = g_array_index(ports, int, i);
        if (!slots_contain(ours, port) && port_is_in_use(port))
            g_array_append_val(table->blocked, port);
    }
    table->host_changed |= !slots_equal(before, table->blocked);
}

bool slot_table_has_workers(const struct slot_table *table)
{
    EACH (const struct slot, slot, table->slots) {
        if (has_processes(slot))
            return true;
    }
    return false;
}

enum slot_change slot_table_take_change(struct slot_table *table)
{
    enum slot_change change = SLOT_CHANGE_NONE;
    bool any_failed = false;
    EACH (struct slot, slot, table->slots) {
        any_failed |= slot->change && (slot->state == SLOT_FAILED || slot->state == SLOT_ENDED);
        change = MAX(change, slot->change);
        slot->change = SLOT_CHANGE_NONE;
    }
    /* The cause may be that another process took the port. The leader should learn that now. */
    if (any_failed)
        slot_table_find_blocked_ports(table);
    if (version_table_take_change(table->versions) || table->host_changed ||
        table->data_dir->has_changed)
        change = SLOT_CHANGE_STATE;
    table->host_changed = table->data_dir->has_changed = false;
    return change;
}

void slot_table_describe(const struct slot_table *table, struct report *report)
{
    g_array_append_vals(report->blocked, table->blocked->data, table->blocked->len);
    version_table_describe(table->versions, report);
    report->has_limits = table->context->has_limits;
    g_ptr_array_extend_and_steal(report->folders, data_folders_copy(table->data_dir->folders));
    if (table->data_dir->trouble && !report->warning)
        report->warning = g_strconcat("host-fault: ", table->data_dir->trouble, NULL);
    EACH (const struct slot, slot, table->slots) {
        struct worker_report *worker = slot_describe(slot);
        if (!worker)
            continue;
        g_ptr_array_add(report->workers, worker);
        if (worker->trouble && !report->warning)
            report->warning =
                g_strdup_printf("host-fault: port %d: %s", slot->port, worker->trouble);
    }
}
