#include "topology_cache.h"

#include "assignment_cache.h"
#include "endpoint_files.h"
#include "log_retention.h"
#include "version_cache.h"
#include "worker_setup.h"
#include "zk_link.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/layout.h"

enum {
    /* Bounds the memory for the workers' files, and how long a report or a stop must wait. */
    STARTS_PER_PASS = 16
};

struct topology_cache {
    const struct state_dir *state_dir;
    struct version_table *versions;
    GHashTable *topologies;    /* by topology id */
    GHashTable *has_endpoints; /* the slots whose workers' lists are as new as the orders */
    struct log_retention *logs;
    struct assignment_cache *assignments;
    struct version_cache *decoded;
};

struct cached_topology {
    int64_t assignment_seq; /* of the assignment file on the disk, or UNKNOWN */
};

/* The records to read in one round trip. Each path is requested once. */
struct record_batch {
    GPtrArray *paths;
    GHashTable *indexes; /* by path: its index in `paths` and in `nodes` */
    GArray *nodes;
    struct zk *zk;
    GHashTable *lists;       /* for endpoint_files_update */
    GHashTable *assignments; /* those that are at hand, by topology id; the cache owns them */
};

static struct cached_topology *find_or_add_topology(struct topology_cache *cache,
                                                    const char *topology_id)
{
    struct cached_topology *topology = g_hash_table_lookup(cache->topologies, topology_id);
    if (!topology) {
        topology = g_new(struct cached_topology, 1);
        topology->assignment_seq = UNKNOWN;
        g_hash_table_insert(cache->topologies, g_strdup(topology_id), topology);
    }
    return topology;
}

struct topology_cache *topology_cache_new(const struct state_dir *state_dir,
                                          struct version_table *versions)
{
    struct topology_cache *cache = g_new(struct topology_cache, 1);
    cache->state_dir = state_dir;
    cache->versions = versions;
    cache->has_endpoints = g_hash_table_new(NULL, NULL);
    cache->logs = log_retention_new(state_dir);
    cache->assignments = assignment_cache_new();
    cache->decoded = version_cache_new();
    cache->topologies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) ids = state_dir_list_topologies(state_dir);
    EACH (const char, id, ids) {
        find_or_add_topology(cache, id);
    }
    return cache;
}

void topology_cache_free(struct topology_cache *cache)
{
    log_retention_free(cache->logs);
    assignment_cache_free(cache->assignments);
    version_cache_free(cache->decoded);
    g_hash_table_unref(cache->topologies);
    g_hash_table_unref(cache->has_endpoints);
    g_free(cache);
}

void topology_cache_expire_endpoints(struct topology_cache *cache)
{
    g_hash_table_remove_all(cache->has_endpoints);
}

void topology_cache_doubt_assignments(struct topology_cache *cache)
{
    assignment_cache_drop_all(cache->assignments);
}

void topology_cache_expire_versions(struct topology_cache *cache)
{
    version_cache_expire(cache->decoded);
}

static bool endpoints_are_stale(const struct topology_cache *cache, const struct slot *slot)
{
    return slot->config && slot->config->spec->uses->len > 0 &&
           !g_hash_table_contains(cache->has_endpoints, slot);
}

static bool update_endpoints(struct topology_cache *cache, const struct record_batch *batch,
                             struct slot *slot, const struct worker_config *config, GError **error)
{
    if (!endpoint_files_update(config, batch->lists, error))
        return false;
    g_hash_table_add(cache->has_endpoints, slot);
    return true;
}

static char *record_path(const char *folder, const struct order *order)
{
    if (strcmp(folder, FOLDER_ASSIGNMENTS) == 0)
        return layout_path(folder, order->topology_id);
    return layout_version_path(folder, order->topology_id, order->source);
}

static void batch_request(struct record_batch *batch, const char *folder, const struct order *order)
{
    g_autofree char *path = record_path(folder, order);
    if (g_hash_table_contains(batch->indexes, path))
        return;
    g_hash_table_insert(batch->indexes, path, GUINT_TO_POINTER(batch->paths->len));
    g_ptr_array_add(batch->paths, g_steal_pointer(&path));
}

/* The data of a record that was requested, which the batch still owns. */
static GBytes *batch_result(const struct record_batch *batch, const char *folder,
                            const struct order *order, GError **error)
{
    g_autofree char *path = record_path(folder, order);
    g_assert(batch->nodes && g_hash_table_contains(batch->indexes, path));
    guint index = GPOINTER_TO_UINT(g_hash_table_lookup(batch->indexes, path));
    return zk_link_record_data(&g_array_index(batch->nodes, struct zk_node, index), path, error);
}

static bool assignment_is_stale(struct topology_cache *cache, const struct order *order)
{
    return order->topology_id &&
           find_or_add_topology(cache, order->topology_id)->assignment_seq != order->assignment_seq;
}

static void request_assignment(struct topology_cache *cache, struct record_batch *batch,
                               const struct order *order)
{
    if (g_hash_table_contains(batch->assignments, order->topology_id))
        return;
    const struct assignment *kept = assignment_cache_find(cache->assignments, batch->zk, order);
    g_hash_table_insert(batch->assignments, g_strdup(order->topology_id), (void *)kept);
    if (!kept)
        batch_request(batch, FOLDER_ASSIGNMENTS, order);
}

static const struct assignment *batch_assignment(struct topology_cache *cache,
                                                 const struct record_batch *batch,
                                                 const struct order *order, GError **error)
{
    const struct assignment *assignment =
        g_hash_table_lookup(batch->assignments, order->topology_id);
    GBytes *node = assignment ? NULL : batch_result(batch, FOLDER_ASSIGNMENTS, order, error);
    if (node &&
        (assignment = assignment_cache_put(cache->assignments, batch->zk, order, node, error)))
        g_hash_table_insert(batch->assignments, g_strdup(order->topology_id), (void *)assignment);
    return assignment;
}

static const GPtrArray *batch_bundle(struct topology_cache *cache, const struct record_batch *batch,
                                     const struct order *order, GError **error)
{
    GBytes *stored = batch_result(batch, FOLDER_FILES, order, error);
    return stored ? version_cache_bundle(cache->decoded, stored, error) : NULL;
}

/* Also writes the assignment to the disk, if the file there is stale. The batch owns it. */
static const struct assignment *load_assignment(struct topology_cache *cache,
                                                const struct record_batch *batch,
                                                const struct order *order, GError **error)
{
    const struct assignment *assignment = batch_assignment(cache, batch, order, error);
    if (!assignment)
        return NULL;
    if (assignment_is_stale(cache, order) &&
        !worker_setup_write_assignment(cache->state_dir, order->topology_id, assignment, error))
        return NULL;
    find_or_add_topology(cache, order->topology_id)->assignment_seq = order->assignment_seq;
    return assignment;
}

/*
 * NULL with no error means that the worker needs a copy of its files, and the slot has none.
 * FAULT_CANCELED means that the assignment is ahead of the order, and new orders will follow.
 */
static struct worker_config *prepare_worker(struct topology_cache *cache,
                                            const struct record_batch *batch, struct slot *slot,
                                            GError **error)
{
    const struct order *order = &slot->order;
    const struct assignment *assignment = load_assignment(cache, batch, order, error);
    if (!assignment)
        return NULL;
    struct worker_records records = {
        .assignment = assignment,
        .placement = assignment_find_generation(assignment, order->worker, order->generation),
    };
    if (!records.placement) {
        fail(error, FAULT_CANCELED, "it has been placed again");
        return NULL;
    }
    GBytes *stored = batch_result(batch, FOLDER_SPECS, order, error);
    struct spec *spec = stored ? version_cache_spec(cache->decoded, stored, error) : NULL;
    if (!spec || !endpoint_files_read(batch->lists, batch->zk, spec->uses, error))
        return NULL;

    g_autofree char *copy = slot->has_copy ? version_table_take_copy(cache->versions, slot) : NULL;
    if (!copy && !(spec->keys & KEYS_FETCHED))
        records.bundle = batch_bundle(cache, batch, order, error);
    if (!copy && !records.bundle)
        return NULL;
    records.copy = copy;
    records.spec = spec_ref(spec);
    return worker_setup_prepare(cache->state_dir, order, &records, error);
}

static void start_worker(struct topology_cache *cache, const struct record_batch *batch,
                         struct slot *slot)
{
    g_autoptr(GError) error = NULL;
    struct worker_config *config = prepare_worker(cache, batch, slot, &error);
    if (config && !update_endpoints(cache, batch, slot, config, &error)) {
        /* A folder that stayed would pass for a whole one: see slot_can_start_from_disk. */
        folder_remover_discard(cache->state_dir->remover, config->folder);
        g_clear_pointer(&config, worker_config_free);
    }
    if (config)
        slot_start(slot, config);
    else if (!error)
        slot_await_copy(slot);
    else if (fault_of(error) == FAULT_CANCELED || fault_of(error) == FAULT_UNAVAILABLE)
        slot_postpone(slot);
    else
        slot_fail(slot, error->message);
}

static bool batch_has(const struct record_batch *batch, const char *folder,
                      const struct order *order)
{
    g_autofree char *path = record_path(folder, order);
    return g_hash_table_contains(batch->indexes, path);
}

static bool remake_folder(struct topology_cache *cache, const struct record_batch *batch,
                          struct slot *slot, GError **error)
{
    if (slot->lost_files) {
        g_autofree char *copy = version_table_take_copy(cache->versions, slot);
        slot->lost_files = false;
        return worker_setup_move_files(cache->state_dir, slot->config, copy, error);
    }
    const GPtrArray *bundle = batch_bundle(cache, batch, &slot->order, error);
    return bundle && worker_setup_unpack_files(cache->state_dir, slot->config, bundle, error);
}

static bool restore_files(struct topology_cache *cache, const struct record_batch *batch,
                          struct slot *slot, GError **error)
{
    bool has_source = slot_runs_fetched_version(slot)
                          ? slot->lost_files && slot->has_copy
                          : batch_has(batch, FOLDER_FILES, &slot->order);
    if (!has_source || !slot_lacks_files(slot))
        return true;
    if (!remake_folder(cache, batch, slot, error))
        return false;
    log_info("port %d: the working folder was gone, and is made again", slot->port);
    return true;
}

static bool update_assignment(struct topology_cache *cache, const struct record_batch *batch,
                              const struct order *order, GError **error)
{
    return !assignment_is_stale(cache, order) || load_assignment(cache, batch, order, error);
}

static void refresh_files(struct topology_cache *cache, const struct record_batch *batch,
                          struct slot *slot)
{
    g_autoptr(GError) error = NULL;
    /* The lists go first, since the keeper starts its worker as soon as that has a folder. */
    if (endpoints_are_stale(cache, slot))
        update_endpoints(cache, batch, slot, slot->config, &error);
    GError **next_error = error ? NULL : &error;
    if (slot->order.topology_id && update_assignment(cache, batch, &slot->order, next_error))
        restore_files(cache, batch, slot, next_error);
    if (error)
        slot_postpone(slot);
    /*
     * A record is missing if its topology has just been removed, or if the leader is about to write
     * it again. Neither that nor an outage is this host's fault.
     */
    if (fault_of(error) != FAULT_NOT_FOUND && fault_of(error) != FAULT_UNAVAILABLE)
        slot_set_file_trouble(slot, error ? error->message : NULL);
}

/* Requests what a slot with a keeper needs. Returns whether it needs anything. */
static bool request_refresh(struct topology_cache *cache, struct record_batch *batch,
                            const struct slot *slot)
{
    const struct order *order = &slot->order;
    bool is_fetched = slot_runs_fetched_version(slot);
    if ((!is_fetched || slot->has_copy) && slot_lacks_files(slot)) {
        if (!is_fetched)
            batch_request(batch, FOLDER_FILES, order);
        /* Whatever removed the working folder may have removed the other files too. */
        g_hash_table_remove(cache->has_endpoints, slot);
        find_or_add_topology(cache, order->topology_id)->assignment_seq = UNKNOWN;
    }
    if (!assignment_is_stale(cache, order))
        return endpoints_are_stale(cache, slot);
    request_assignment(cache, batch, order);
    return true;
}

static void read_stale_lists(const struct topology_cache *cache, const struct record_batch *batch,
                             const GPtrArray *slots)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct slot, slot, slots) {
        if (endpoints_are_stale(cache, slot))
            g_ptr_array_extend(names, slot->config->spec->uses, NULL, NULL);
    }
    endpoint_files_read(batch->lists, batch->zk, names, NULL);
}

void topology_cache_update_slots(struct topology_cache *cache, struct zk *zk,
                                 const GPtrArray *slots)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) indexes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) lists = endpoint_files_new_lists();
    g_autoptr(GHashTable) assignments =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct record_batch batch = { paths, indexes, NULL, zk, lists, assignments };
    g_autoptr(GPtrArray) running = g_ptr_array_new();
    g_autoptr(GPtrArray) starting = g_ptr_array_new();

    EACH (struct slot, slot, slots) {
        if (slot_should_start(slot) && starting->len < STARTS_PER_PASS) {
            g_ptr_array_add(starting, slot);
            request_assignment(cache, &batch, &slot->order);
            batch_request(&batch, FOLDER_SPECS, &slot->order);
            if (!slot->has_copy)
                batch_request(&batch, FOLDER_FILES, &slot->order);
        } else if (slot->state == SLOT_CONNECTED && !loop_timer_is_running(&slot->retry)) {
            if (request_refresh(cache, &batch, slot))
                g_ptr_array_add(running, slot);
            else
                slot_set_file_trouble(slot, NULL);
        }
    }

    if (paths->len > 0)
        zk_get_many(zk, paths, false, &batch.nodes);
    read_stale_lists(cache, &batch, running);
    EACH (struct slot, slot, running)
        refresh_files(cache, &batch, slot);
    EACH (struct slot, slot, starting)
        start_worker(cache, &batch, slot);
    g_clear_pointer(&batch.nodes, g_array_unref);
    assignment_cache_trim(cache->assignments);
}

void topology_cache_remove_unused(struct topology_cache *cache, struct zk *zk,
                                  const GPtrArray *slots)
{
    g_autoptr(GHashTable) in_use = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct slot, slot, slots) {
        /* This adopted keeper has not reported yet, so any topology may be in use. */
        if (slot->state != SLOT_EMPTY && !slot->report)
            return;
        if (slot->order.topology_id)
            g_hash_table_add(in_use, slot->order.topology_id);
        if (slot->report)
            g_hash_table_add(in_use, (char *)slot->report->topology_id);
    }
    log_retention_update(cache->logs, slots, zk);

    GHashTableIter topologies;
    g_hash_table_iter_init(&topologies, cache->topologies);
    for (void *id; g_hash_table_iter_next(&topologies, &id, NULL);) {
        if (g_hash_table_contains(in_use, id))
            continue;
        g_autofree char *folder = state_dir_topology_folder(cache->state_dir, id);
        folder_remover_discard(cache->state_dir->remover, folder);
        g_hash_table_iter_remove(&topologies);
    }
}
