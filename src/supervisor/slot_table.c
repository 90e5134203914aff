#include "slot_table.h"

#include "topology_cache.h"

#include "topofs/base/each.h"

#include <poll.h>
#include <unistd.h>

/* For all adopted keepers to say how their workers are. Only a frozen one takes that long. */
#define ADOPTION_PATIENCE SECOND

struct roster {
    const struct site *site;
    GPtrArray *slots; /* by port: those that have ever had an order */
    struct depot *depot;
    GArray *blocked;
    bool blocked_changed;
    msec check_due; /* of the keepers and the free ports */
    bool following; /* so a folder that no order needs is of no more use */
};

/* Finds or adds it, at `*at` or later, and leaves `*at` there. */
static struct slot *slot_for(struct roster *roster, int port, guint *at)
{
    for (; *at < roster->slots->len; ++*at) {
        struct slot *slot = roster->slots->pdata[*at];
        if (slot->port == port)
            return slot;
        if (slot->port > port)
            break;
    }
    struct slot *slot = slot_new(roster->site, port);
    g_ptr_array_insert(roster->slots, (int)*at, slot);
    return slot;
}

struct roster *roster_new(const struct site *site)
{
    struct roster *roster = g_new(struct roster, 1);
    *roster = (struct roster){
        .site = site,
        .slots = g_ptr_array_new_with_free_func((GDestroyNotify)slot_free),
        .depot = depot_new(site),
        .blocked = g_array_new(false, false, sizeof(int)),
    };
    g_autoptr(GArray) ports = site_list_slots(site);
    for (guint i = 0; i < ports->len; i++)
        slot_for(roster, g_array_index(ports, int, i), &(guint){ 0 });

    msec deadline = clock_steady() + ADOPTION_PATIENCE;
    EACH (struct slot, slot, roster->slots) {
        struct pollfd keeper = { .fd = slot->keeper, .events = POLLIN };
        if (slot->state == SLOT_KEPT && poll(&keeper, 1, clock_poll_timeout(deadline)) > 0)
            slot_hear(slot);
    }
    return roster;
}

void roster_free(struct roster *roster)
{
    g_ptr_array_unref(roster->slots);
    depot_free(roster->depot);
    g_array_unref(roster->blocked);
    g_free(roster);
}

void roster_dismiss_all(struct roster *roster)
{
    EACH (struct slot, slot, roster->slots) {
        slot_instruct(slot, NULL);
    }
    roster->following = false;
}

void roster_follow(struct roster *roster, const struct orders *orders)
{
    /* Nothing acts before roster_advance, so this stops only what is not ordered again below. */
    roster_dismiss_all(roster);
    guint at = 0;
    EACH (const struct order, order, orders->workers) {
        slot_instruct(slot_for(roster, order->port, &at), order);
    }
    roster->following = true;
}

/* A keeper that died is replaced from what is on the disk, whether ZooKeeper answers or not. */
static bool can_start_alone(const struct slot *slot)
{
    return slot->charter && access(slot->charter->folder, F_OK) == 0;
}

static msec next_due(const struct slot *slot, bool has_zk)
{
    if (slot->state == SLOT_UNSETTLED)
        return slot->due;
    msec due = slot_start_due(slot);
    return due != NEVER && (has_zk || can_start_alone(slot)) ? due : NEVER;
}

static void check_when_due(struct roster *roster)
{
    if (clock_steady() < roster->check_due)
        return;
    roster->check_due = clock_steady() + roster->site->settings->heartbeat_interval;
    roster_probe(roster);
    EACH (struct slot, slot, roster->slots)
        slot_check_keeper(slot);
}

msec roster_advance(struct roster *roster, struct zk *zk)
{
    check_when_due(roster);
    EACH (struct slot, slot, roster->slots) {
        slot_advance(slot);
        if (slot_start_due(slot) <= clock_steady() && can_start_alone(slot))
            slot_start(slot, NULL);
    }
    msec due = zk ? depot_supply(roster->depot, zk, roster->slots) : NEVER;

    /* After the supplies, so that a worker that resumes finds its new assignment file. */
    EACH (struct slot, slot, roster->slots) {
        slot_pass_status(slot);
        msec slot_due = next_due(slot, zk != NULL);
        due = MIN(due, slot_due);
    }
    if (roster->following)
        depot_sweep(roster->depot, roster->slots);
    return MIN(due, roster->check_due);
}

void roster_wait(struct roster *roster, int first_fd, int second_fd, msec deadline)
{
    guint count = roster->slots->len;
    g_autofree struct pollfd *polled = g_new(struct pollfd, count + 2);
    for (guint i = 0; i < count; i++) {
        const struct slot *slot = roster->slots->pdata[i];
        polled[i] = (struct pollfd){ .fd = slot->keeper, .events = POLLIN };
    }
    polled[count] = (struct pollfd){ .fd = first_fd, .events = POLLIN };
    polled[count + 1] = (struct pollfd){ .fd = second_fd, .events = POLLIN };

    poll(polled, count + 2, clock_poll_timeout(deadline));
    for (guint i = 0; i < count; i++) {
        if (polled[i].revents)
            slot_hear(roster->slots->pdata[i]);
    }
}

static bool has_processes(const struct slot *slot)
{
    return slot->state == SLOT_KEPT || slot->state == SLOT_UNSETTLED;
}

void roster_probe(struct roster *roster)
{
    g_autoptr(GArray) ours = g_array_new(false, false, sizeof(int));
    EACH (const struct slot, slot, roster->slots) {
        if (has_processes(slot))
            g_array_append_val(ours, slot->port);
    }
    const GArray *ports = roster->site->settings->slots;
    g_autoptr(GArray) before = roster->blocked;
    roster->blocked = g_array_new(false, false, sizeof(int));
    for (guint i = 0; i < ports->len; i++) {
        int port = g_array_index(ports, int, i);
        if (!slots_contain(ours, port) && port_is_held(port))
            g_array_append_val(roster->blocked, port);
    }
    roster->blocked_changed |= !slots_equal(before, roster->blocked);
}

bool roster_has_workers(const struct roster *roster)
{
    EACH (const struct slot, slot, roster->slots) {
        if (has_processes(slot))
            return true;
    }
    return false;
}

enum news roster_take_news(struct roster *roster)
{
    enum news news = NEWS_NONE;
    bool any_failed = false;
    EACH (struct slot, slot, roster->slots) {
        any_failed |= slot->news && slot->state == SLOT_FAILED;
        news = MAX(news, slot->news);
        slot->news = NEWS_NONE;
    }
    /* Its port may have been taken since the last beat, and the leader should hear that now. */
    if (any_failed)
        roster_probe(roster);
    if (roster->blocked_changed)
        news = NEWS_STATE;
    roster->blocked_changed = false;
    return news;
}

void roster_describe(const struct roster *roster, struct report *report)
{
    g_array_append_vals(report->blocked, roster->blocked->data, roster->blocked->len);
    EACH (const struct slot, slot, roster->slots) {
        if (!slot->report)
            continue;
        struct worker_report *worker = slot_describe(slot);
        g_ptr_array_add(report->workers, worker);
        if (worker->trouble && !report->warning)
            report->warning =
                g_strdup_printf("host-fault: port %d: %s", slot->port, worker->trouble);
    }
}
