/* Chooses a host and ports for each worker that needs them. */
#include "candidate_slots.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"

struct candidate_host {
    const struct supervisor_entry *supervisor;
    bool takes_workers;
    struct room room; /* it includes what this topology uses now */
    int taken;        /* this topology's workers there, so far in this step */
    int previous;     /* and before this step */
    int *domain;      /* the sum of `taken` over all hosts with its value of `spread`, or NULL */
    const struct spec *unfit_for; /* so that a thousand workers need not each find that out */
};

struct candidate_slots {
    const struct state *state;
    const struct topology_entry *entry;
    struct candidate_host *hosts;
    struct candidate_host *end;
    GHashTable *taken;                      /* a set of slot_key() values */
    const struct candidate_host *preferred; /* or NULL */
    const char *spread;                     /* the key by which `domains` is made, or NULL */
    GHashTable *domains;                    /* by value */
};

static struct candidate_host *find_host(const struct candidate_slots *candidates, const char *id)
{
    const struct supervisor_entry *supervisor = state_supervisor(candidates->state, id);
    for (struct candidate_host *host = candidates->hosts; host < candidates->end; host++) {
        if (host->supervisor == supervisor)
            return host;
    }
    return NULL;
}

/* The state has an entry for each supervisor that an assignment names. */
static struct candidate_host *host_of(const struct candidate_slots *candidates,
                                      const struct placement *placement)
{
    struct candidate_host *host = find_host(candidates, placement->supervisor);
    g_assert(host);
    return host;
}

static void *slot_key(const struct candidate_slots *candidates, const struct candidate_host *host,
                      int port)
{
    gsize index = (gsize)(host - candidates->hosts);
    return GSIZE_TO_POINTER(index << 16 | (gsize)port);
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
           !g_hash_table_contains(candidates->taken, slot_key(candidates, host, port));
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
    for (int i = 0; i <= slot.further.count; i++) {
        const struct assigned_slot *owner =
            supervisor_port_owner(host->supervisor, port_at(&slot, i));
        if (!owner || owner->placement != placement)
            continue;
        g_hash_table_remove(candidates->taken, slot_key(candidates, host, owner->port));
        host->room.slots += is_open(candidates, host, owner->port);
        if (i == 0)
            host->room.resources = resources_add(host->room.resources, placement->reserved);
    }
    host->unfit_for = NULL;
}

struct candidate_slots *candidate_slots_new(const struct state *state,
                                            const struct topology_entry *entry)
{
    struct candidate_slots *candidates = g_new(struct candidate_slots, 1);
    *candidates = (struct candidate_slots){
        .state = state,
        .entry = entry,
        .hosts = g_new(struct candidate_host, g_hash_table_size(state->supervisors) + 1),
        .taken = g_hash_table_new(NULL, NULL),
        .domains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    candidates->end = candidates->hosts;
    EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors) {
        *candidates->end++ = (struct candidate_host){
            .supervisor = supervisor,
            .takes_workers = host_fit_status(supervisor) == FIT_OK,
            .room = host_fit_room(supervisor),
        };
    }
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
    g_free(candidates->hosts);
    g_hash_table_unref(candidates->taken);
    g_hash_table_unref(candidates->domains);
    g_free(candidates);
}

static void group_hosts(struct candidate_slots *candidates, const struct worker_needs *needs)
{
    const char *key = needs->spec ? needs->spec->spread : NULL;
    if (g_strcmp0(key, candidates->spread) == 0)
        return;
    candidates->spread = key;
    g_hash_table_remove_all(candidates->domains);
    for (struct candidate_host *host = candidates->hosts; host < candidates->end; host++) {
        const struct supervisor *record = host->supervisor->record;
        g_autofree char *value = key && record ? labels_value(record->labels, key) : NULL;
        host->domain = value ? g_hash_table_lookup(candidates->domains, value) : NULL;
        if (value && !host->domain) {
            host->domain = g_new0(int, 1);
            g_hash_table_insert(candidates->domains, g_steal_pointer(&value), host->domain);
        }
        if (host->domain)
            *host->domain += host->taken;
    }
}

static void count_workers(struct candidate_host *host, int count)
{
    host->taken += count;
    if (host->domain)
        *host->domain += count;
}

static void take_port(struct candidate_slots *candidates, struct candidate_host *host, int port)
{
    host->room.slots -= is_open(candidates, host, port);
    g_assert(host->room.slots >= 0);
    g_hash_table_add(candidates->taken, slot_key(candidates, host, port));
}

struct chosen_slot candidate_slots_keep(struct candidate_slots *candidates,
                                        const struct placement *placement)
{
    struct candidate_host *host = host_of(candidates, placement);
    struct chosen_slot slot = slot_of(host, placement);
    for (int i = 0; i <= slot.further.count; i++)
        take_port(candidates, host, port_at(&slot, i));
    host->room.resources = resources_subtract(host->room.resources, placement->reserved);
    count_workers(host, 1);
    return slot;
}

/* 0 for a good host, 1 if it or its last slot is avoided, and 2 if the worker failed there. */
static int penalty_of(const struct candidate_slots *candidates, const struct candidate_host *host,
                      const struct supervisor_entry *failed_on)
{
    const struct supervisor_entry *supervisor = host->supervisor;
    if (supervisor == failed_on)
        return 2;
    const GArray *avoided = supervisor->record->avoided;
    if (avoided->len == 0)
        return 0;
    return supervisor_is_avoided(supervisor->record) ||
           (host->room.slots == 1 &&
            is_open(candidates, host, g_array_index(avoided, struct avoidance, 0).port));
}

/* Negative if one more worker on `a` leaves them more evenly spread than one more on `b`. */
static int compare_loads(const struct candidate_host *a, const struct candidate_host *b)
{
    /* A host that lacks the label comes last. */
    int in_a = a->domain ? *a->domain : INT_MAX;
    int in_b = b->domain ? *b->domain : INT_MAX;
    if (in_a != in_b)
        return in_a < in_b ? -1 : 1;
    return a->taken - b->taken;
}

/* A tie goes to the most free slots, to the host where a worker need not move, and to the first id.
 */
static bool is_better(const struct candidate_slots *candidates, const struct candidate_host *a,
                      const struct candidate_host *b)
{
    int by_load = compare_loads(a, b);
    if (by_load != 0)
        return by_load < 0;
    if (a == candidates->preferred || b == candidates->preferred)
        return a == candidates->preferred;
    if (a->room.slots != b->room.slots)
        return a->room.slots > b->room.slots;
    if ((a->previous > a->taken) != (b->previous > b->taken))
        return a->previous > a->taken;
    return strcmp(a->supervisor->id, b->supervisor->id) < 0;
}

static bool fits(struct candidate_host *host, const struct worker_needs *needs)
{
    enum host_fit fit = host_fit_check(host->supervisor, needs, host->room);
    if (fit >= FIT_LACKS_KEY)
        host->unfit_for = needs->spec;
    return fit == FIT_OK;
}

static struct candidate_host *best_host(struct candidate_slots *candidates,
                                        const struct worker_needs *needs, const char *failed_on)
{
    if (needs->only_on) {
        struct candidate_host *only = find_host(candidates, needs->only_on);
        return only && fits(only, needs) ? only : NULL;
    }
    group_hosts(candidates, needs);
    const struct supervisor_entry *failed =
        failed_on ? state_supervisor(candidates->state, failed_on) : NULL;
    struct candidate_host *best = NULL;
    int least = INT_MAX;
    for (struct candidate_host *host = candidates->hosts; host < candidates->end; host++) {
        if (host->room.slots == 0 || (needs->spec && host->unfit_for == needs->spec) ||
            (best && least == 0 && !is_better(candidates, host, best)) || !fits(host, needs))
            continue;
        int penalty = penalty_of(candidates, host, failed);
        if (!best || penalty < least || (penalty == least && is_better(candidates, host, best))) {
            best = host;
            least = penalty;
        }
    }
    return best;
}

/* Prefers an idle port: on one whose last worker is still stopping, the new one would wait. */
static int take_best_port(struct candidate_slots *candidates, struct candidate_host *host)
{
    const struct supervisor_entry *supervisor = host->supervisor;
    const GArray *slots = supervisor->report->slots;
    int best = 0;
    int least = INT_MAX;
    for (guint i = 0; i < slots->len && least > 0; i++) {
        int port = g_array_index(slots, int, i);
        if (!is_open(candidates, host, port))
            continue;
        bool busy =
            supervisor_port_owner(supervisor, port) || report_find(supervisor->report, port);
        int penalty = supervisor_avoids_port(supervisor->record, port) ? 2 : busy;
        if (penalty < least) {
            best = port;
            least = penalty;
        }
    }
    g_assert(best != 0);
    take_port(candidates, host, best);
    return best;
}

/* Gives the slot as many further ports as the worker needs, and reserves the rest of its room. */
static struct chosen_slot complete(struct candidate_slots *candidates, struct candidate_host *host,
                                   struct chosen_slot slot, const struct worker_needs *needs)
{
    for (int i = slot.further.count; i < needs->room.slots - 1; i++)
        slot.further.at[i] = take_best_port(candidates, host);
    slot.further.count = needs->room.slots - 1;
    host->room.resources = resources_subtract(host->room.resources, needs->room.resources);
    count_workers(host, 1);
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
    return take_on(candidates, best_host(candidates, needs, failed_on), needs);
}

struct chosen_slot candidate_slots_upgrade(struct candidate_slots *candidates,
                                           const struct placement *old,
                                           const struct worker_needs *needs, bool spreads)
{
    struct candidate_host *own = host_of(candidates, old);
    struct room room = room_add(own->room, room_of_placement(old));
    bool fits_in_place = host_fit_check_in_place(own->supervisor, needs, room) == FIT_OK;
    count_workers(own, -1);
    struct candidate_host *other =
        spreads || !fits_in_place ? best_host(candidates, needs, NULL) : NULL;
    if (fits_in_place && (!other || compare_loads(other, own) >= 0)) {
        own->room.resources = room.resources;
        return complete(candidates, own, slot_of(own, old), needs);
    }
    if (other)
        give_back(candidates, own, old);
    else
        count_workers(own, 1);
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
            compare_loads(left, chosen) < 0)
            return true;
    }
    return false;
}

/* The worker keeps its slot, but no longer counts as one of its host's. */
static void discount(struct candidate_slots *candidates, const struct placement *placement)
{
    count_workers(host_of(candidates, placement), -1);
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
        count_workers(host_of(candidates, replacement), 1);
        discount(candidates, assignment_find(entry->assignment, replacement->worker));
    }
    const struct placement *failed = assignment_find_replacement(entry->assignment, old->worker);
    discount(candidates, failed ? failed : old);
    candidates->preferred = host_of(candidates, old);
    struct candidate_host *host = best_host(candidates, needs, failed ? failed->supervisor : NULL);
    bool better_one_follows = host && frees_better_slot(candidates, host, needs);
    return (struct spare_slot){ take_on(candidates, host, needs), better_one_follows };
}

bool candidate_slots_match(struct candidate_slots *candidates, const struct placement *placement)
{
    struct candidate_host *host = host_of(candidates, placement);
    if (host->taken == 0 || !supervisor_offers_port(host->supervisor, placement->port))
        return false;
    count_workers(host, -1);
    return true;
}
