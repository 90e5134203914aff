#include "slot_table.h"

#include "port.h"
#include "topology_cache.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/keeper/process_tree.h"

#include <fcntl.h>
#include <poll.h>

/* How long all the adopted keepers together have to report. Only a frozen one takes that long. */
#define ADOPTION_TIMEOUT SECOND

struct slot_table {
    const struct slot_context *context;
    GPtrArray *slots; /* sorted by port; a port gets a slot with its first order */
    struct version_table *versions;
    struct topology_cache *cache;
    GArray *blocked; /* of int: the ports that other processes use */
    bool blocked_changed;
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

static void check_slots(void *context)
{
    struct slot_table *table = context;
    loop_timer_start(&table->check, table->context->state_dir->settings->heartbeat_interval);
    slot_table_find_blocked_ports(table);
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

struct slot_table *slot_table_new(const struct slot_context *context)
{
    struct slot_table *table = g_new(struct slot_table, 1);
    struct version_table *versions = version_table_new(context);
    *table = (struct slot_table){
        .context = context,
        .slots = g_ptr_array_new_with_free_func((GDestroyNotify)slot_free),
        .versions = versions,
        .cache = topology_cache_new(context->state_dir, versions),
        .blocked = g_array_new(false, false, sizeof(int)),
        .check = { check_slots, table },
    };
    g_autoptr(GArray) ports = state_dir_list_slots(context->state_dir);
    for (guint i = 0; i < ports->len; i++)
        find_or_add_slot(table, g_array_index(ports, int, i), &(guint){ 0 });
    wait_for_adopted_keepers(table);
    loop_timer_fire_soon(&table->check);
    return table;
}

void slot_table_free(struct slot_table *table)
{
    loop_timer_stop(&table->check);
    g_ptr_array_unref(table->slots);
    topology_cache_free(table->cache);
    version_table_free(table->versions);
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
    table->has_orders = true;
}

void slot_table_reconcile(struct slot_table *table, struct zk *zk)
{
    EACH (struct slot, slot, table->slots) {
        slot_reconcile(slot);
        /* The supervisor replaces a dead keeper from what is on the disk, even without ZooKeeper.
         */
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

static bool has_processes(const struct slot *slot)
{
    return slot->state == SLOT_CONNECTED || slot->state == SLOT_UNKNOWN;
}

void slot_table_find_blocked_ports(struct slot_table *table)
{
    g_autoptr(GArray) ours = g_array_new(false, false, sizeof(int));
    EACH (const struct slot, slot, table->slots) {
        if (has_processes(slot))
            g_array_append_val(ours, slot->port);
    }
    const GArray *ports = table->context->state_dir->settings->slots;
    g_autoptr(GArray) before = table->blocked;
    table->blocked = g_array_new(false, false, sizeof(int));
    for (guint i = 0; i < ports->len; i++) {
        int port = g_array_index(ports, int, i);
        if (!slots_contain(ours, port) && port_is_in_use(port))
            g_array_append_val(table->blocked, port);
    }
    table->blocked_changed |= !slots_equal(before, table->blocked);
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
        any_failed |= slot->change && slot->state == SLOT_FAILED;
        change = MAX(change, slot->change);
        slot->change = SLOT_CHANGE_NONE;
    }
    /* The cause may be that another process took the port. The leader should learn that now. */
    if (any_failed)
        slot_table_find_blocked_ports(table);
    if (version_table_take_change(table->versions) || table->blocked_changed)
        change = SLOT_CHANGE_STATE;
    table->blocked_changed = false;
    return change;
}

void slot_table_describe(const struct slot_table *table, struct report *report)
{
    g_array_append_vals(report->blocked, table->blocked->data, table->blocked->len);
    version_table_describe(table->versions, report);
    EACH (const struct slot, slot, table->slots) {
        if (!slot->report)
            continue;
        struct worker_report *worker = slot_describe(slot);
        g_ptr_array_add(report->workers, worker);
        if (worker->trouble && !report->warning)
            report->warning =
                g_strdup_printf("host-fault: port %d: %s", slot->port, worker->trouble);
    }
}
