#include "topology_cache.h"

#include "worker_setup.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/layout.h"

enum {
    /* Bounds the memory that their files take, and the wait of a report or a stop. */
    STARTS_A_TURN = 16
};

struct topology_cache {
    const struct state_dir *state_dir;
    GHashTable *shares; /* by topology id */
};

struct share {
    int64_t assignment_seq; /* that its file is up to */
};

/* One round trip: the paths, each once, and then their nodes. */
struct delivery {
    GPtrArray *paths;
    GHashTable *places; /* an index in both arrays, by path */
    GArray *nodes;
};

static struct share *share_of(struct topology_cache *cache, const char *topology_id)
{
    struct share *share = g_hash_table_lookup(cache->shares, topology_id);
    if (!share) {
        share = g_new(struct share, 1);
        share->assignment_seq = UNKNOWN;
        g_hash_table_insert(cache->shares, g_strdup(topology_id), share);
    }
    return share;
}

struct topology_cache *topology_cache_new(const struct state_dir *state_dir)
{
    struct topology_cache *cache = g_new(struct topology_cache, 1);
    cache->state_dir = state_dir;
    cache->shares = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) ids = state_dir_list_topologies(state_dir);
    EACH (const char, id, ids) {
        share_of(cache, id);
    }
    return cache;
}

void topology_cache_free(struct topology_cache *cache)
{
    g_hash_table_unref(cache->shares);
    g_free(cache);
}

static char *record_path(const char *folder, const struct order *order)
{
    if (strcmp(folder, FOLDER_ASSIGNMENTS) == 0)
        return layout_path(folder, order->topology_id);
    return layout_version_path(folder, order->topology_id, order->source);
}

static void request(struct delivery *delivery, const char *folder, const struct order *order)
{
    g_autofree char *path = record_path(folder, order);
    if (g_hash_table_contains(delivery->places, path))
        return;
    g_hash_table_insert(delivery->places, path, GUINT_TO_POINTER(delivery->paths->len));
    g_ptr_array_add(delivery->paths, g_steal_pointer(&path));
}

/* A record that was requested. */
static GBytes *receive(const struct delivery *delivery, const char *folder,
                       const struct order *order, GError **error)
{
    g_autofree char *path = record_path(folder, order);
    guint place = GPOINTER_TO_UINT(g_hash_table_lookup(delivery->places, path));
    const struct zk_node *node = &g_array_index(delivery->nodes, struct zk_node, place);
    if (node->data)
        return node->data;
    enum fault fault = node->result == ZK_NO_NODE  ? FAULT_NOT_FOUND
                       : node->result == ZK_DENIED ? FAULT_DENIED
                                                   : FAULT_UNAVAILABLE;
    fail(error, fault, "cannot read %s in ZooKeeper: %s", path, zk_result_text(node->result));
    return NULL;
}

static bool assignment_is_behind(struct topology_cache *cache, const struct order *order)
{
    return order->topology_id &&
           share_of(cache, order->topology_id)->assignment_seq != order->assignment_seq;
}

/* Also writes its file, if that is behind. */
static struct assignment *receive_assignment(struct topology_cache *cache,
                                             const struct delivery *delivery,
                                             const struct order *order, GError **error)
{
    GBytes *bytes = receive(delivery, FOLDER_ASSIGNMENTS, order, error);
    SCOPED(assignment) *assignment = bytes ? assignment_decode(bytes, error) : NULL;
    if (!assignment)
        return NULL;
    if (assignment_is_behind(cache, order) &&
        !provision_assignment(cache->state_dir, order->topology_id, assignment, error))
        return NULL;
    share_of(cache, order->topology_id)->assignment_seq = order->assignment_seq;
    return g_steal_pointer(&assignment);
}

/* FAULT_CANCELED means that the assignment is ahead of the order, and new orders will follow. */
static struct worker_config *prepare(struct topology_cache *cache, const struct delivery *delivery,
                                     const struct order *order, GError **error)
{
    SCOPED(assignment) *assignment = receive_assignment(cache, delivery, order, error);
    if (!assignment)
        return NULL;
    struct supplies supplies = {
        .assignment = assignment,
        .placement = assignment_find(assignment, order->worker),
    };
    if (!supplies.placement || supplies.placement->generation != order->generation) {
        fail(error, FAULT_CANCELED, "it has been placed again");
        return NULL;
    }
    supplies.spec = receive(delivery, FOLDER_SPECS, order, error);
    supplies.files = supplies.spec ? receive(delivery, FOLDER_FILES, order, error) : NULL;
    return supplies.files ? provision_worker(cache->state_dir, order, &supplies, error) : NULL;
}

static void start(struct topology_cache *cache, const struct delivery *delivery, struct slot *slot)
{
    g_autoptr(GError) error = NULL;
    struct worker_config *config = prepare(cache, delivery, &slot->order, &error);
    if (config)
        slot_start(slot, config);
    else if (fault_of(error) == FAULT_CANCELED || fault_of(error) == FAULT_UNAVAILABLE)
        slot_postpone(slot);
    else
        slot_fail(slot, error->message);
}

static bool was_requested(const struct delivery *delivery, const char *folder,
                          const struct order *order)
{
    g_autofree char *path = record_path(folder, order);
    return g_hash_table_contains(delivery->places, path);
}

static bool restore_files(struct topology_cache *cache, const struct delivery *delivery,
                          struct slot *slot, GError **error)
{
    if (!was_requested(delivery, FOLDER_FILES, &slot->order) || !slot_lacks_files(slot))
        return true;
    GBytes *files = receive(delivery, FOLDER_FILES, &slot->order, error);
    if (!files || !provision_files(cache->state_dir, slot->config, files, error))
        return false;
    log_info("port %d: the working folder was gone, and is made again", slot->port);
    return true;
}

static bool update_assignment(struct topology_cache *cache, const struct delivery *delivery,
                              const struct order *order, GError **error)
{
    if (!assignment_is_behind(cache, order))
        return true;
    SCOPED(assignment) *assignment = receive_assignment(cache, delivery, order, error);
    return assignment != NULL;
}

static void refresh(struct topology_cache *cache, const struct delivery *delivery,
                    struct slot *slot)
{
    g_autoptr(GError) error = NULL;
    if (!update_assignment(cache, delivery, &slot->order, &error) ||
        !restore_files(cache, delivery, slot, &error))
        slot_postpone(slot);
    /* A missing record is that of a topology that has just been removed, or soon written again. */
    if (fault_of(error) != FAULT_NOT_FOUND && fault_of(error) != FAULT_UNAVAILABLE)
        slot_set_file_trouble(slot, error ? error->message : NULL);
}

/* Asks for what a slot with a keeper lacks, and returns whether that is anything. */
static bool request_refresh(struct topology_cache *cache, struct delivery *delivery,
                            const struct slot *slot)
{
    const struct order *order = &slot->order;
    if (slot_lacks_files(slot)) {
        request(delivery, FOLDER_FILES, order);
        /* What removed those may have removed this too. */
        share_of(cache, order->topology_id)->assignment_seq = UNKNOWN;
    }
    if (!assignment_is_behind(cache, order))
        return false;
    request(delivery, FOLDER_ASSIGNMENTS, order);
    return true;
}

void topology_cache_update_slots(struct topology_cache *cache, struct zk *zk,
                                 const GPtrArray *slots)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    struct delivery delivery = { .paths = paths, .places = places };
    g_autoptr(GPtrArray) running = g_ptr_array_new();
    g_autoptr(GPtrArray) starting = g_ptr_array_new();

    EACH (struct slot, slot, slots) {
        if (slot_should_start(slot) && starting->len < STARTS_A_TURN) {
            g_ptr_array_add(starting, slot);
            request(&delivery, FOLDER_ASSIGNMENTS, &slot->order);
            request(&delivery, FOLDER_SPECS, &slot->order);
            request(&delivery, FOLDER_FILES, &slot->order);
        } else if (slot->state == SLOT_CONNECTED && !loop_timer_is_running(&slot->retry)) {
            if (request_refresh(cache, &delivery, slot))
                g_ptr_array_add(running, slot);
            else
                slot_set_file_trouble(slot, NULL);
        }
    }

    if (paths->len == 0)
        return;
    zk_get_many(zk, paths, false, &delivery.nodes);
    EACH (struct slot, slot, running)
        refresh(cache, &delivery, slot);
    EACH (struct slot, slot, starting)
        start(cache, &delivery, slot);
    g_clear_pointer(&delivery.nodes, g_array_unref);
}

void topology_cache_remove_unused(struct topology_cache *cache, const GPtrArray *slots)
{
    g_autoptr(GHashTable) in_use = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct slot, slot, slots) {
        /* An adopted keeper that has not said yet whose it is. */
        if (slot->state != SLOT_EMPTY && !slot->report)
            return;
        if (slot->order.topology_id)
            g_hash_table_add(in_use, slot->order.topology_id);
        if (slot->report)
            g_hash_table_add(in_use, slot->report->topology_id);
    }

    GHashTableIter shares;
    g_hash_table_iter_init(&shares, cache->shares);
    for (void *id; g_hash_table_iter_next(&shares, &id, NULL);) {
        if (g_hash_table_contains(in_use, id))
            continue;
        g_autofree char *folder = state_dir_topology_folder(cache->state_dir, id);
        folder_remover_discard(cache->state_dir->remover, folder);
        g_hash_table_iter_remove(&shares);
    }
}
