/* Chooses a host and ports for each worker that needs them. */
#include "candidate_slots.h"

#include "host_ranking.h"

#include "topofs/base/each.h"

struct candidate_slots {
    const struct topology_entry *entry;
    struct host_ranking *hosts;
    GHashTable *taken; /* a set of slot_key() values */
};

/* The state has an entry for each supervisor that an assignment names. */
static struct candidate_host *host_of(const struct candidate_slots *candidates,
                                      const struct placement *placement)
{
    struct candidate_host *host = host_ranking_find(candidates->hosts, placement->supervisor);
    g_assert(host);
    return host;
}

static void *slot_key(const struct candidate_host *host, int port)
{
    return GSIZE_TO_POINTER((gsize)host->number << 16 | (gsize)port);
}

static bool is_own_placement(const struct candidate_slots *candidates,
                             const struct assigned_slot *assigned)
{
    return assigned->topology == candidates->entry &&
           assigned->placement ==
               assignment_find(candidates->entry->assignment, assigned->placement->worker);
}

/* Whether this topology may still take the port. That of a replacement is not to be had. */
static bool is_open(const struct candidate_slots *candidates, const struct candidate_host *host,
                    int port)
{
    const struct assigned_slot *owner = supervisor_port_owner(host->supervisor, port);
    return host->takes_workers && (!owner || is_own_placement(candidates, owner)) &&
           supervisor_offers_port(host->supervisor, port) &&
           !g_hash_table_contains(candidates->taken, slot_key(host, port));
}

static struct chosen_slot slot_of(const struct candidate_host *host,
                                  const struct placement *placement)
{
    return (struct chosen_slot){ host->supervisor, placement->port,
                                 named_ports_numbers(placement->ports) };
}

/* The main port is number 0. */
static int port_at(const struct chosen_slot *slot, int index)
{
    return index == 0 ? slot->port : slot->further.at[index - 1];
}

/* A record that was edited by hand may have two placements in one slot, and only one counts. */
static void give_back(const struct candidate_slots *candidates, struct candidate_host *host,
                      const struct placement *placement)
{
    struct chosen_slot slot = slot_of(host, placement);
    host_ranking_begin_change(candidates->hosts, host);
    for (int i = 0; i <= slot.further.count; i++) {
        const struct assigned_slot *owner =
            supervisor_port_owner(host->supervisor, port_at(&slot, i));
        if (!owner || owner->placement != placement)
            continue;
        g_hash_table_remove(candidates->taken, slot_key(host, owner->port));
        host->room.slots += is_open(candidates, host, owner->port);
        if (i == 0)
            host->room.resources = resources_add(host->room.resources, placement->reserved);
    }
    host->unfit_for = NULL;
    host_ranking_end_change(candidates->hosts, host);
}

/* Whether the host, or its last open slot, is to be a last resort. */
static bool avoids(const void *candidates, const struct candidate_host *host)
{
    const struct supervisor *record = host->supervisor->record;
    return record->avoided->len > 0 &&
           (supervisor_is_avoided(record) ||
            (host->room.slots == 1 &&
             is_open(candidates, host, g_array_index(record->avoided, struct avoidance, 0).port)));
}

struct candidate_slots *candidate_slots_new(const struct state *state,
                                            const struct topology_entry *entry)
{
    struct candidate_slots *candidates = g_new(struct candidate_slots, 1);
    *candidates = (struct candidate_slots){
        .entry = entry,
        .hosts = host_ranking_new(state, avoids, candidates),
        .taken = g_hash_table_new(NULL, NULL),
    };
    if (!entry)
        return candidates;
    EACH (const struct placement, placement, entry->assignment->placements) {
        struct candidate_host *host = host_of(candidates, placement);
        give_back(candidates, host, placement);
        host->previous += is_open(candidates, host, placement->port);
    }
    return candidates;
}

void candidate_slots_free(struct candidate_slots *candidates)
{
    host_ranking_free(candidates->hosts);
    g_hash_table_unref(candidates->taken);
    g_free(candidates);
}

static void count_workers(struct candidate_slots *candidates, struct candidate_host *host,
                          int count)
{
    host_ranking_count_workers(candidates->hosts, host, count);
}

static void take_port(struct candidate_slots *candidates, struct candidate_host *host, int port)
{
    host_ranking_begin_change(candidates->hosts, host);
    host->room.slots -= is_open(candidates, host, port);
    g_assert(host->room.slots >= 0);
    g_hash_table_add(candidates->taken, slot_key(host, port));
    host_ranking_end_change(candidates->hosts, host);
}

struct chosen_slot candidate_slots_keep(struct candidate_slots *candidates,
                                        const struct placement *placement)
{
    struct candidate_host *host = host_of(candidates, placement);
    struct chosen_slot slot = slot_of(host, placement);
    for (int i = 0; i <= slot.further.count; i++)
        take_port(candidates, host, port_at(&slot, i));
    host->room.resources = resources_subtract(host->room.resources, placement->reserved);
    count_workers(candidates, host, 1);
    return slot;
}

/* Both lists rise. `*at` is how far the search for the ports before this one has come. */
static bool is_assigned(const GArray *assigned, guint *at, int port)
{
    while (*at < assigned->len && g_array_index(assigned, struct assigned_slot, *at).port < port)
        (*at)++;
    return *at < assigned->len && g_array_index(assigned, struct assigned_slot, *at).port == port;
}

/* On a port whose last worker is still stopping, the new one would wait. */
enum port_kind {
    PORT_IDLE,
    PORT_BUSY,
    PORT_AVOIDED,
};

static enum port_kind kind_of_port(const struct supervisor_entry *supervisor, int port)
{
    if (supervisor_avoids_port(supervisor->record, port))
        return PORT_AVOIDED;
    bool is_busy = supervisor_port_owner(supervisor, port) || report_find(supervisor->report, port);
    return is_busy ? PORT_BUSY : PORT_IDLE;
}

/* The first open port of that kind, or 0. */
static int find_port(const struct candidate_slots *candidates, const struct candidate_host *host,
                     enum port_kind kind)
{
    const struct supervisor_entry *supervisor = host->supervisor;
    const GArray *slots = supervisor->report->slots;
    for (guint i = 0, at = 0; i < slots->len; i++) {
        int port = g_array_index(slots, int, i);
        /* This only saves time: most ports of a full host are assigned. */
        if (kind == PORT_IDLE && is_assigned(supervisor->assigned_slots, &at, port))
            continue;
        if (is_open(candidates, host, port) && kind_of_port(supervisor, port) == kind)
            return port;
    }
    return 0;
}

static int take_best_port(struct candidate_slots *candidates, struct candidate_host *host)
{
    int port = 0;
    for (enum port_kind kind = PORT_IDLE; port == 0 && kind <= PORT_AVOIDED; kind++)
        port = find_port(candidates, host, kind);
    g_assert(port != 0);
    take_port(candidates, host, port);
    return port;
}

/* Gives the slot as many further ports as the worker needs, and reserves the rest of its room. */
static struct chosen_slot complete(struct candidate_slots *candidates, struct candidate_host *host,
                                   struct chosen_slot slot, const struct worker_needs *needs)
{
    for (int i = slot.further.count; i < needs->room.slots - 1; i++)
        slot.further.at[i] = take_best_port(candidates, host);
    slot.further.count = needs->room.slots - 1;
    host->room.resources = resources_subtract(host->room.resources, needs->room.resources);
    count_workers(candidates, host, 1);
    return slot;
}

static struct chosen_slot take_on(struct candidate_slots *candidates, struct candidate_host *host,
                                  const struct worker_needs *needs)
{
    if (!host)
        return (struct chosen_slot){ 0 };
    struct chosen_slot slot = { host->supervisor, .port = take_best_port(candidates, host) };
    return complete(candidates, host, slot, needs);
}

struct chosen_slot candidate_slots_take(struct candidate_slots *candidates,
                                        const struct worker_needs *needs, const char *failed_on)
{
    return take_on(candidates, host_ranking_best(candidates->hosts, needs, failed_on), needs);
}

struct chosen_slot candidate_slots_upgrade(struct candidate_slots *candidates,
                                           const struct placement *old,
                                           const struct worker_needs *needs, bool spreads)
{
    struct candidate_host *own = host_of(candidates, old);
    struct room room = room_add(own->room, room_of_placement(old));
    bool fits_in_place = host_fit_check_in_place(own->supervisor, needs, room) == FIT_OK;
    count_workers(candidates, own, -1);
    struct candidate_host *other =
        spreads || !fits_in_place ? host_ranking_best(candidates->hosts, needs, NULL) : NULL;
    if (fits_in_place && (!other || host_ranking_compare_loads(other, own) >= 0)) {
        own->room.resources = room.resources;
        return complete(candidates, own, slot_of(own, old), needs);
    }
    if (other)
        give_back(candidates, own, old);
    else
        count_workers(candidates, own, 1);
    return take_on(candidates, other, needs);
}

static bool frees_better_slot(const struct candidate_slots *candidates,
                              const struct candidate_host *chosen, const struct worker_needs *needs)
{
    const struct assignment *assignment = candidates->entry->assignment;
    EACH (const struct placement, replacement, assignment->replacements) {
        const struct candidate_host *left =
            host_of(candidates, assignment_find(assignment, replacement->worker));
        if (host_fit_check(left->supervisor, needs, left->room) >= FIT_MEMORY &&
            host_ranking_compare_loads(left, chosen) < 0)
            return true;
    }
    return false;
}

/* The worker keeps its slot, but no longer counts as one of its host's. */
static void discount(struct candidate_slots *candidates, const struct placement *placement)
{
    count_workers(candidates, host_of(candidates, placement), -1);
}

struct spare_slot candidate_slots_find_spare(const struct state *state,
                                             const struct topology_entry *entry,
                                             const struct placement *old,
                                             const struct worker_needs *needs)
{
    SCOPED(candidate_slots) *candidates = candidate_slots_new(state, entry);
    EACH (const struct placement, placement, entry->assignment->placements)
        candidate_slots_keep(candidates, placement);
    /* The room of a replacement was never given back. */
    EACH (const struct placement, replacement, entry->assignment->replacements) {
        count_workers(candidates, host_of(candidates, replacement), 1);
        discount(candidates, assignment_find(entry->assignment, replacement->worker));
    }
    const struct placement *failed = assignment_find_replacement(entry->assignment, old->worker);
    discount(candidates, failed ? failed : old);
    host_of(candidates, old)->is_preferred = true;
    struct candidate_host *host =
        host_ranking_best(candidates->hosts, needs, failed ? failed->supervisor : NULL);
    bool better_one_follows = host && frees_better_slot(candidates, host, needs);
    return (struct spare_slot){ take_on(candidates, host, needs), better_one_follows };
}

bool candidate_slots_match(struct candidate_slots *candidates, const struct placement *placement)
{
    struct candidate_host *host = host_of(candidates, placement);
    if (host->taken == 0 || !supervisor_offers_port(host->supervisor, placement->port))
        return false;
    count_workers(candidates, host, -1);
    return true;
}
