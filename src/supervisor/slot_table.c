#include "slot_table.h"

#include "topology_cache.h"

#include "topofs/base/each.h"

#include <poll.h>
#include <unistd.h>

/* For all adopted keepers to say how their workers are. Only a frozen one takes that long. */
#define ADOPTION_PATIENCE SECOND

struct slot_table {
    const struct state_dir *state_dir;
    int keeper_program;
    GPtrArray *slots; /* by port: those that have ever had an order */
    struct topology_cache *cache;
    GArray *blocked;
    bool blocked_changed;
    msec check_due; /* of the keepers and the free ports */
    bool following; /* so a folder that no order needs is of no more use */
};

/* Finds or adds it, at `*at` or later, and leaves `*at` there. */
static struct slot *slot_for(struct slot_table *table, int port, guint *at)
{
    for (; *at < table->slots->len; ++*at) {
        struct slot *slot = table->slots->pdata[*at];
        if (slot->port == port)
            return slot;
        if (slot->port > port)
            break;
    }
    struct slot *slot = slot_new(table->state_dir, table->keeper_program, port);
    g_ptr_array_insert(table->slots, (int)*at, slot);
    return slot;
}

struct slot_table *slot_table_new(const struct state_dir *state_dir, int keeper_program)
{
    struct slot_table *table = g_new(struct slot_table, 1);
    *table = (struct slot_table){
        .state_dir = state_dir,
        .keeper_program = keeper_program,
        .slots = g_ptr_array_new_with_free_func((GDestroyNotify)slot_free),
        .cache = topology_cache_new(state_dir),
        .blocked = g_array_new(false, false, sizeof(int)),
    };
    g_autoptr(GArray) ports = state_dir_list_slots(state_dir);
    for (guint i = 0; i < ports->len; i++)
        slot_for(table, g_array_index(ports, int, i), &(guint){ 0 });

    msec deadline = clock_steady() + ADOPTION_PATIENCE;
    EACH (struct slot, slot, table->slots) {
        struct pollfd keeper = { .fd = slot->keeper, .events = POLLIN };
        if (slot->state == SLOT_KEPT && poll(&keeper, 1, clock_poll_timeout(deadline)) > 0)
            slot_hear(slot);
    }
    return table;
}

void slot_table_free(struct slot_table *table)
{
    g_ptr_array_unref(table->slots);
    topology_cache_free(table->cache);
    g_array_unref(table->blocked);
    g_free(table);
}

void slot_table_dismiss_all(struct slot_table *table)
{
    EACH (struct slot, slot, table->slots) {
        slot_instruct(slot, NULL);
    }
    table->following = false;
}

void slot_table_follow(struct slot_table *table, const struct orders *orders)
{
    /* Nothing acts before roster_advance, so this stops only what is not ordered again below. */
    slot_table_dismiss_all(table);
    guint at = 0;
    EACH (const struct order, order, orders->workers) {
        slot_instruct(slot_for(table, order->port, &at), order);
    }
    table->following = true;
}

/* A keeper that died is replaced from what is on the disk, whether ZooKeeper answers or not. */
static bool can_start_alone(const struct slot *slot)
{
    return slot->config && access(slot->config->folder, F_OK) == 0;
}

static msec next_due(const struct slot *slot, bool has_zk)
{
    if (slot->state == SLOT_UNSETTLED)
        return slot->due;
    msec due = slot_start_due(slot);
    return due != NEVER && (has_zk || can_start_alone(slot)) ? due : NEVER;
}

static void check_when_due(struct slot_table *table)
{
    if (clock_steady() < table->check_due)
        return;
    table->check_due = clock_steady() + table->state_dir->settings->heartbeat_interval;
    slot_table_probe(table);
    EACH (struct slot, slot, table->slots)
        slot_check_keeper(slot);
}

msec slot_table_advance(struct slot_table *table, struct zk *zk)
{
    check_when_due(table);
    EACH (struct slot, slot, table->slots) {
        slot_advance(slot);
        if (slot_start_due(slot) <= clock_steady() && can_start_alone(slot))
            slot_start(slot, NULL);
    }
    msec due = zk ? topology_cache_supply(table->cache, zk, table->slots) : NEVER;

    /* After the supplies, so that a worker that resumes finds its new assignment file. */
    EACH (struct slot, slot, table->slots) {
        slot_pass_status(slot);
        msec slot_due = next_due(slot, zk != NULL);
        due = MIN(due, slot_due);
    }
    if (table->following)
        topology_cache_sweep(table->cache, table->slots);
    return MIN(due, table->check_due);
}

void slot_table_wait(struct slot_table *table, int first_fd, int second_fd, msec deadline)
{
    guint count = table->slots->len;
    g_autofree struct pollfd *polled = g_new(struct pollfd, count + 2);
    for (guint i = 0; i < count; i++) {
        const struct slot *slot = table->slots->pdata[i];
        polled[i] = (struct pollfd){ .fd = slot->keeper, .events = POLLIN };
    }
    polled[count] = (struct pollfd){ .fd = first_fd, .events = POLLIN };
    polled[count + 1] = (struct pollfd){ .fd = second_fd, .events = POLLIN };

    poll(polled, count + 2, clock_poll_timeout(deadline));
    for (guint i = 0; i < count; i++) {
        if (polled[i].revents)
            slot_hear(table->slots->pdata[i]);
    }
}

static bool has_processes(const struct slot *slot)
{
    return slot->state == SLOT_KEPT || slot->state == SLOT_UNSETTLED;
}

void slot_table_probe(struct slot_table *table)
{
    g_autoptr(GArray) ours = g_array_new(false, false, sizeof(int));
    EACH (const struct slot, slot, table->slots) {
        if (has_processes(slot))
            g_array_append_val(ours, slot->port);
    }
    const GArray *ports = table->state_dir->settings->slots;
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

enum news slot_table_take_news(struct slot_table *table)
{
    enum news news = NEWS_NONE;
    bool any_failed = false;
    EACH (struct slot, slot, table->slots) {
        any_failed |= slot->news && slot->state == SLOT_FAILED;
        news = MAX(news, slot->news);
        slot->news = NEWS_NONE;
    }
    /* Its port may have been taken since the last beat, and the leader should hear that now. */
    if (any_failed)
        slot_table_probe(table);
    if (table->blocked_changed)
        news = NEWS_STATE;
    table->blocked_changed = false;
    return news;
}

void slot_table_describe(const struct slot_table *table, struct report *report)
{
    g_array_append_vals(report->blocked, table->blocked->data, table->blocked->len);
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
