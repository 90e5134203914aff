/* Chooses a host and a port for each worker that needs a slot. */
#include "candidate_slots.h"

#include "topofs/base/each.h"

struct candidate_host {
    const struct supervisor_entry *supervisor;
    int free;     /* open slots, which include those that this topology uses now */
    int taken;    /* slots that this topology has taken in this step */
    int previous; /* this topology's workers there before this step */
};

struct candidate_slots {
    const struct state *state;
    const struct topology_entry *entry;
    GArray *hosts;                          /* of struct candidate_host */
    GHashTable *taken;                      /* a set of slot_key() values */
    const struct candidate_host *preferred; /* or NULL */
};

static struct candidate_host *find_host(const struct candidate_slots *candidates, const char *id)
{
    const struct supervisor_entry *supervisor = state_supervisor(candidates->state, id);
    for (guint i = 0; i < candidates->hosts->len; i++) {
        struct candidate_host *host = &g_array_index(candidates->hosts, struct candidate_host, i);
        if (host->supervisor == supervisor)
            return host;
    }
    return NULL;
}

static void *slot_key(const struct candidate_slots *candidates, const struct candidate_host *host,
                      int port)
{
    gsize index = (gsize)(host - &g_array_index(candidates->hosts, struct candidate_host, 0));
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
    const struct assigned_slot *assigned = supervisor_assigned_slot(host->supervisor, port);
    return (!assigned || is_own_placement(candidates, assigned)) &&
           supervisor_offers_port(host->supervisor, port) &&
           !g_hash_table_contains(candidates->taken, slot_key(candidates, host, port));
}

struct candidate_slots *candidate_slots_new(const struct state *state,
                                            const struct topology_entry *entry)
{
    struct candidate_slots *candidates = g_new(struct candidate_slots, 1);
    *candidates = (struct candidate_slots){
        .state = state,
        .entry = entry,
        .hosts = g_array_new(false, false, sizeof(struct candidate_host)),
        .taken = g_hash_table_new(NULL, NULL),
    };
    EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors) {
        struct candidate_host host = { .supervisor = supervisor, .free = supervisor->free_slots };
        if (host_fit_check(supervisor, NULL) == FIT_OK)
            g_array_append_val(candidates->hosts, host);
    }
    if (!entry)
        return candidates;
    EACH (const struct placement, placement, entry->assignment->placements) {
        struct candidate_host *host = find_host(candidates, placement->supervisor);
        const struct assigned_slot *assigned =
            host ? supervisor_assigned_slot(host->supervisor, placement->port) : NULL;
        /* A record that was edited by hand may have two placements in one slot. */
        if (assigned && assigned->placement == placement &&
            is_open(candidates, host, placement->port)) {
            host->free++;
            host->previous++;
        }
    }
    return candidates;
}

void candidate_slots_free(struct candidate_slots *candidates)
{
    g_array_unref(candidates->hosts);
    g_hash_table_unref(candidates->taken);
    g_free(candidates);
}

static void take_port(struct candidate_slots *candidates, struct candidate_host *host, int port)
{
    host->free -= is_open(candidates, host, port);
    g_assert(host->free >= 0);
    host->taken++;
    g_hash_table_add(candidates->taken, slot_key(candidates, host, port));
}

void candidate_slots_keep(struct candidate_slots *candidates, const struct placement *placement)
{
    struct candidate_host *host = find_host(candidates, placement->supervisor);
    if (host)
        take_port(candidates, host, placement->port);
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
           (host->free == 1 &&
            is_open(candidates, host, g_array_index(avoided, struct avoidance, 0).port));
}

/*
 * The fewest workers win, and then the most free slots. A tie goes to the host where a worker need
 * not move, and then to the first id.
 */
static bool is_better(const struct candidate_slots *candidates, const struct candidate_host *a,
                      const struct candidate_host *b)
{
    if (a->taken != b->taken)
        return a->taken < b->taken;
    if (a == candidates->preferred || b == candidates->preferred)
        return a == candidates->preferred;
    if (a->free != b->free)
        return a->free > b->free;
    if ((a->previous > a->taken) != (b->previous > b->taken))
        return a->previous > a->taken;
    return strcmp(a->supervisor->id, b->supervisor->id) < 0;
}

static struct candidate_host *best_host(const struct candidate_slots *candidates,
                                        const struct worker_needs *needs,
                                        const struct supervisor_entry *failed_on)
{
    struct candidate_host *best = NULL;
    int least = INT_MAX;
    for (guint i = 0; i < candidates->hosts->len; i++) {
        struct candidate_host *host = &g_array_index(candidates->hosts, struct candidate_host, i);
        if (host->free == 0 || (best && least == 0 && !is_better(candidates, host, best)))
            continue;
        if (host_fit_check(host->supervisor, needs) != FIT_OK)
            continue;
        int penalty = penalty_of(candidates, host, failed_on);
        if (!best || penalty < least || (penalty == least && is_better(candidates, host, best))) {
            best = host;
            least = penalty;
        }
    }
    return best;
}

/* Prefers an idle port: on one whose last worker is still stopping, the new one would wait. */
static int best_port(const struct candidate_slots *candidates, const struct candidate_host *host)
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
            supervisor_assigned_slot(supervisor, port) || report_find(supervisor->report, port);
        int penalty = supervisor_avoids_port(supervisor->record, port) ? 2 : busy;
        if (penalty < least) {
            best = port;
            least = penalty;
        }
    }
    return best;
}

struct chosen_slot candidate_slots_take(struct candidate_slots *candidates,
                                        const struct worker_needs *needs, const char *failed_on)
{
    struct candidate_host *host = best_host(
        candidates, needs, failed_on ? state_supervisor(candidates->state, failed_on) : NULL);
    if (!host)
        return (struct chosen_slot){ 0 };
    struct chosen_slot slot = { host->supervisor, best_port(candidates, host) };
    take_port(candidates, host, slot.port);
    return slot;
}

/* The worker keeps its slot, but no longer counts as one of its host's. */
static void discount(struct candidate_slots *candidates, const struct placement *placement)
{
    struct candidate_host *host = find_host(candidates, placement->supervisor);
    if (host)
        host->taken--;
}

/* `chosen` has just given a slot, which its `taken` includes. */
static bool frees_better_slot(const struct candidate_slots *candidates,
                              const struct candidate_host *chosen)
{
    const struct assignment *assignment = candidates->entry->assignment;
    EACH (const struct placement, replacement, assignment->replacements) {
        const struct candidate_host *left =
            find_host(candidates, assignment_find(assignment, replacement->worker)->supervisor);
        if (left && left->free == 0 && left->taken < chosen->taken - 1)
            return true;
    }
    return false;
}

struct spare_slot candidate_slots_find_spare(const struct state *state,
                                             const struct topology_entry *entry,
                                             const struct placement *old,
                                             const struct worker_needs *needs)
{
    SCOPED(candidate_slots) *candidates = candidate_slots_new(state, entry);
    EACH (const struct placement, placement, entry->assignment->placements)
        candidate_slots_keep(candidates, placement);
    EACH (const struct placement, replacement, entry->assignment->replacements) {
        candidate_slots_keep(candidates, replacement);
        discount(candidates, assignment_find(entry->assignment, replacement->worker));
    }
    const struct placement *failed = assignment_find_replacement(entry->assignment, old->worker);
    discount(candidates, failed ? failed : old);
    candidates->preferred = find_host(candidates, old->supervisor);
    struct chosen_slot slot =
        candidate_slots_take(candidates, needs, failed ? failed->supervisor : NULL);
    return (struct spare_slot){
        slot,
        slot.supervisor && frees_better_slot(candidates, find_host(candidates, slot.supervisor->id))
    };
}

bool candidate_slots_match(struct candidate_slots *candidates, const struct placement *placement)
{
    struct candidate_host *host = find_host(candidates, placement->supervisor);
    if (!host || host->taken == 0 || !supervisor_offers_port(host->supervisor, placement->port))
        return false;
    host->taken--;
    return true;
}
