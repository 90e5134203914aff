#include "assignment_cache.h"

#include "topofs/store/chain_reader.h"

#define KEPT_FOR MINUTE

enum {
    /* Over all that are kept after a pass. That is about 20 MB. */
    MOST_PLACEMENTS = 50000
};

struct assignment_cache {
    GHashTable *by_topology;
};

struct kept_assignment {
    struct assignment *assignment;
    msec used;
};

static void kept_assignment_free(struct kept_assignment *kept)
{
    assignment_free(kept->assignment);
    g_free(kept);
}

struct assignment_cache *assignment_cache_new(void)
{
    struct assignment_cache *cache = g_new(struct assignment_cache, 1);
    cache->by_topology = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                               (GDestroyNotify)kept_assignment_free);
    return cache;
}

void assignment_cache_free(struct assignment_cache *cache)
{
    g_hash_table_unref(cache->by_topology);
    g_free(cache);
}

const struct assignment *assignment_cache_find(struct assignment_cache *cache, struct zk *zk,
                                               const struct order *order)
{
    struct kept_assignment *kept = g_hash_table_lookup(cache->by_topology, order->topology_id);
    if (!kept)
        return NULL;
    g_autoptr(GError) damage = NULL;
    if (kept->assignment->seq < order->assignment_seq)
        assignment_catch_up(kept->assignment, zk, order->topology_id, &damage);
    if (damage || kept->assignment->seq < order->assignment_seq) {
        g_hash_table_remove(cache->by_topology, order->topology_id);
        return NULL;
    }
    kept->used = clock_steady();
    return kept->assignment;
}

const struct assignment *assignment_cache_put(struct assignment_cache *cache, struct zk *zk,
                                              const struct order *order, GBytes *node,
                                              GError **error)
{
    SCOPED(assignment) *assignment = assignment_decode(node, error);
    if (!assignment)
        return NULL;
    g_autoptr(GError) damage = NULL;
    if (assignment->seq < order->assignment_seq)
        assignment_catch_up(assignment, zk, order->topology_id, &damage);
    if (damage) {
        g_propagate_error(error, g_steal_pointer(&damage));
        return NULL;
    }
    /* Its chain has ended since we read the node, or the connection has, or a part was deleted. */
    if (assignment->chain.id != 0 && assignment->seq < order->assignment_seq) {
        fail(error, FAULT_UNAVAILABLE, "cannot read all of " FOLDER_ASSIGNMENT_PARTS);
        return NULL;
    }
    struct kept_assignment *kept = g_new(struct kept_assignment, 1);
    *kept = (struct kept_assignment){ g_steal_pointer(&assignment), clock_steady() };
    g_hash_table_insert(cache->by_topology, g_strdup(order->topology_id), kept);
    return kept->assignment;
}

static gboolean is_not_worth_keeping(G_GNUC_UNUSED void *id, void *value, void *total)
{
    const struct kept_assignment *kept = value;
    guint placements = kept->assignment->placements->len;
    if (placements < CHAIN_LEAST_WORKERS || clock_steady() - kept->used > KEPT_FOR)
        return true;
    return (*(guint *)total += placements) > MOST_PLACEMENTS;
}

void assignment_cache_trim(struct assignment_cache *cache)
{
    g_hash_table_foreach_remove(cache->by_topology, is_not_worth_keeping, &(guint){ 0 });
}

void assignment_cache_drop_all(struct assignment_cache *cache)
{
    g_hash_table_remove_all(cache->by_topology);
}
