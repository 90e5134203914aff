#include "candidate_slots.h"

#include "topofs/base/each.h"

struct offer {
    const struct supervisor_entry *supervisor;
    int free;
    int taken;    /* by this topology */
    int previous; /* this topology's workers there so far */
};

struct pool {
    const struct state *state;
    const struct topology_entry *entry;
    GArray *offers;
    GHashTable *taken; /* of slot_key */
};

static struct offer *offer_of(const struct pool *pool, const char *id)
{
    const struct supervisor_entry *supervisor = state_supervisor(pool->state, id);
    for (guint i = 0; i < pool->offers->len; i++) {
        struct offer *offer = &g_array_index(pool->offers, struct offer, i);
        if (offer->supervisor == supervisor)
            return offer;
    }
    return NULL;
}

static void *slot_key(const struct pool *pool, const struct offer *offer, int port)
{
    gsize index = (gsize)(offer - &g_array_index(pool->offers, struct offer, 0));
    return GSIZE_TO_POINTER(index << 16 | (gsize)port);
}

static bool is_open(const struct pool *pool, const struct offer *offer, int port)
{
    const struct assigned_slot *assigned = supervisor_assigned_slot(offer->supervisor, port);
    return (!assigned || assigned->topology == pool->entry) &&
           supervisor_offers_port(offer->supervisor, port) &&
           !g_hash_table_contains(pool->taken, slot_key(pool, offer, port));
}

struct pool *pool_new(const struct state *state, const struct topology_entry *entry)
{
    struct pool *pool = g_new(struct pool, 1);
    *pool = (struct pool){
        .state = state,
        .entry = entry,
        .offers = g_array_new(false, false, sizeof(struct offer)),
        .taken = g_hash_table_new(NULL, NULL),
    };
    EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors) {
        struct offer offer = { .supervisor = supervisor, .free = supervisor->free_slots };
        if (offer.free > 0 || supervisor_takes_workers(supervisor))
            g_array_append_val(pool->offers, offer);
    }
    if (!entry)
        return pool;
    EACH (const struct placement, placement, entry->assignment->placements) {
        struct offer *offer = offer_of(pool, placement->supervisor);
        if (offer && supervisor_assigned_slot(offer->supervisor, placement->port) &&
            is_open(pool, offer, placement->port)) {
            offer->free++;
            offer->previous++;
        }
    }
    return pool;
}

void pool_free(struct pool *pool)
{
    g_array_unref(pool->offers);
    g_hash_table_unref(pool->taken);
    g_free(pool);
}

static void take_port(struct pool *pool, struct offer *offer, int port)
{
    offer->free -= is_open(pool, offer, port);
    offer->taken++;
    g_hash_table_add(pool->taken, slot_key(pool, offer, port));
}

void pool_keep(struct pool *pool, const struct placement *placement)
{
    struct offer *offer = offer_of(pool, placement->supervisor);
    if (offer)
        take_port(pool, offer, placement->port);
}

static int reluctance(const struct pool *pool, const struct offer *offer,
                      const struct supervisor_entry *shunned)
{
    const struct supervisor_entry *supervisor = offer->supervisor;
    if (supervisor == shunned)
        return 2;
    const GArray *avoided = supervisor->record->avoided;
    if (avoided->len == 0)
        return 0;
    return supervisor_is_avoided(supervisor->record) ||
           (offer->free == 1 &&
            is_open(pool, offer, g_array_index(avoided, struct avoidance, 0).port));
}

/* Past the rule, a tie goes to where a worker need not move, and then by name. */
static bool is_better(const struct offer *a, const struct offer *b)
{
    if (a->taken != b->taken)
        return a->taken < b->taken;
    if (a->free != b->free)
        return a->free > b->free;
    if ((a->previous > a->taken) != (b->previous > b->taken))
        return a->previous > a->taken;
    return strcmp(a->supervisor->id, b->supervisor->id) < 0;
}

static struct offer *best_offer(const struct pool *pool, const struct supervisor_entry *shunned)
{
    struct offer *best = NULL;
    int least = INT_MAX;
    for (guint i = 0; i < pool->offers->len; i++) {
        struct offer *offer = &g_array_index(pool->offers, struct offer, i);
        if (offer->free == 0 || (best && least == 0 && !is_better(offer, best)))
            continue;
        int level = reluctance(pool, offer, shunned);
        if (!best || level < least || (level == least && is_better(offer, best))) {
            best = offer;
            least = level;
        }
    }
    return best;
}

/* A port whose last worker is still stopping would make the new one wait. */
static int best_port(const struct pool *pool, const struct offer *offer)
{
    const struct supervisor_entry *supervisor = offer->supervisor;
    const GArray *slots = supervisor->report->slots;
    int best = 0;
    int least = INT_MAX;
    for (guint i = 0; i < slots->len && least > 0; i++) {
        int port = g_array_index(slots, int, i);
        if (!is_open(pool, offer, port))
            continue;
        bool busy =
            supervisor_assigned_slot(supervisor, port) || report_find(supervisor->report, port);
        int level = supervisor_avoids_port(supervisor->record, port) ? 2 : busy;
        if (level < least) {
            best = port;
            least = level;
        }
    }
    return best;
}

struct slot pool_take(struct pool *pool, const char *shunned)
{
    struct offer *offer = best_offer(pool, shunned ? state_supervisor(pool->state, shunned) : NULL);
    if (!offer)
        return (struct slot){ 0 };
    struct slot slot = { offer->supervisor, best_port(pool, offer) };
    take_port(pool, offer, slot.port);
    return slot;
}

bool pool_redeem(struct pool *pool, const struct placement *placement)
{
    struct offer *offer = offer_of(pool, placement->supervisor);
    if (!offer || offer->taken == 0 || !supervisor_offers_port(offer->supervisor, placement->port))
        return false;
    offer->taken--;
    return true;
}
