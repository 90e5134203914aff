#include "topologies.h"

#include "../wire/names.h"
#include "errors.h"
#include "health.h"
#include "status.h"
#include "supervisors.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"
#include "workers.h"

enum {
    STATUS_BYTES = 512
};

static int name_count(const struct storm_mirror *mirror, const char *storm_name)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(mirror->name_counts, storm_name));
}

static void count_name(struct storm_mirror *mirror, const char *storm_name, int change)
{
    int count = name_count(mirror, storm_name) + change;
    g_assert(count >= 0);
    if (count == 0)
        g_hash_table_remove(mirror->name_counts, storm_name);
    else
        g_hash_table_insert(mirror->name_counts, g_strdup(storm_name), GINT_TO_POINTER(count));
}

bool storm_topology_has_namesake(const struct storm_mirror *mirror,
                                 const struct storm_topology *topology)
{
    return name_count(mirror, topology->storm_name) > 1;
}

struct storm_topology *storm_topology_new(struct storm_mirror *mirror, const char *id,
                                          const struct storm_base *base)
{
    char *name = base ? g_strdup(base->name) : storm_name_of_id(id);
    struct storm_topology *topology = g_new(struct storm_topology, 1);
    *topology = (struct storm_topology){
        .id = g_strdup(id),
        .storm_name = name,
        .name = storm_name_escape(name),
        /* Its workers cannot read a damaged StormBase either, and so they emit nothing. */
        .status = base ? base->status : STATUS_INACTIVE,
        .due = UNKNOWN,
        .workers = g_ptr_array_new_with_free_func((GDestroyNotify)storm_worker_free),
        .wanted = UNKNOWN,
        .unplaced = UNKNOWN,
        .polled = mirror->now.steady,
        .health = HEALTH_STARTING,
        .error_stamps = storm_error_stamps_new(),
        .errors = g_ptr_array_new_with_free_func((GDestroyNotify)storm_error_free),
    };
    /* If the name is taken, show the topology as "@ID". No escaped name contains "@". */
    if (g_hash_table_contains(mirror->by_name, topology->name)) {
        g_autofree char *escaped_id = storm_name_escape(id);
        g_free(topology->name);
        topology->name = g_strdup_printf("@%s", escaped_id + (strlen(escaped_id) == NAME_MAX));
    }
    g_hash_table_insert(mirror->topologies, topology->id, topology);
    g_hash_table_insert(mirror->by_name, topology->name, topology);
    count_name(mirror, topology->storm_name, 1);
    storm_status_record_submit(mirror, topology);
    return topology;
}

void storm_topology_remove(struct storm_mirror *mirror, struct storm_topology *topology)
{
    storm_status_record_removal(mirror, topology);
    EACH (struct storm_worker, worker, topology->workers)
        storm_supervisor_remove_worker(mirror, worker);
    g_ptr_array_add(mirror->update->gone_topologies, g_strdup(topology->name));
    g_hash_table_remove(mirror->changed_topologies, topology);
    g_hash_table_remove(mirror->restarting, topology);
    count_name(mirror, topology->storm_name, -1);
    g_hash_table_remove(mirror->by_name, topology->name);
    g_hash_table_remove(mirror->topologies, topology->id);
}

void storm_topologies_keep_only(struct storm_mirror *mirror, const GPtrArray *ids)
{
    g_autoptr(GHashTable) gone = g_hash_table_new(NULL, NULL);
    EACH_VALUE (struct storm_topology, topology, mirror->topologies)
        g_hash_table_add(gone, topology);
    EACH (const char, id, ids)
        g_hash_table_remove(gone, g_hash_table_lookup(mirror->topologies, id));
    EACH_VALUE (struct storm_topology, topology, gone)
        storm_topology_remove(mirror, topology);
}

static struct storm_topology *put_base(struct storm_mirror *mirror, struct storm_topology *topology,
                                       const char *id, const struct zk_node *node)
{
    if (topology && !storm_stamp_advance(&topology->base_stamp, node))
        return topology;

    g_autoptr(GError) error = NULL;
    struct storm_base *base =
        storm_node_check(node, &error) ? storm_base_decode(node->data, &error) : NULL;
    if (!topology) {
        topology = storm_topology_new(mirror, id, base);
        topology->appeared = storm_mirror_steady_time(mirror, node->modified);
        storm_stamp_advance(&topology->base_stamp, node);
    }
    g_autofree char *path = g_strconcat("storms/", id, NULL);
    storm_mirror_note_decoding(mirror, &topology->base_stamp, path, error);
    if (base)
        storm_status_put_base(mirror, topology, base, node->modified);
    g_hash_table_add(mirror->changed_topologies, topology);
    return topology;
}

bool storm_topology_place(struct storm_mirror *mirror, struct storm_topology *topology,
                          GPtrArray *placements, msec written)
{
    if (!storm_workers_place(mirror, topology, placements, written))
        return false;
    event_add_number(storm_mirror_add_event(mirror, "assign", topology), "workers",
                     topology->workers->len);
    g_hash_table_add(mirror->changed_topologies, topology);
    return true;
}

/* Returns whether the workers have changed. */
static bool put_assignment(struct storm_mirror *mirror, struct storm_topology *topology,
                           const struct zk_node *node)
{
    if (!storm_stamp_advance(&topology->assignment_stamp, node))
        return false;
    /* Nimbus deletes a killed topology's assignment just before the topology: keep the workers. */
    if (node->result == ZK_NO_NODE && topology->status == STATUS_KILLED && topology->workers->len)
        return false;
    g_hash_table_add(mirror->changed_topologies, topology);

    g_autoptr(GError) error = NULL;
    GPtrArray *placements = NULL;
    if (node->result == ZK_NO_NODE) {
        placements = g_ptr_array_new();
    } else {
        if (storm_node_check(node, &error))
            placements = storm_assignment_decode(node->data, &error);
        g_autofree char *path = g_strconcat("assignments/", topology->id, NULL);
        storm_mirror_note_decoding(mirror, &topology->assignment_stamp, path, error);
    }
    return placements && storm_topology_place(mirror, topology, placements, node->modified);
}

static int64_t workers_asked(const struct storm_topology *topology)
{
    if (!topology->base)
        return UNKNOWN;
    /* StormBase has the executors that were asked for. The assignment's are capped by the tasks. */
    int64_t executors = topology->workers->len ? 0 : topology->base->executors;
    EACH (const struct storm_worker, worker, topology->workers)
        executors += worker->placement->executors->len;
    return CLAMP(topology->base->workers, 0, executors);
}

/* The resource-aware scheduler ignores topology.workers, and says when it has placed everything. */
static int64_t workers_wanted(const struct storm_topology *topology)
{
    bool is_placed = topology->workers->len > 0 && topology->scheduler_status &&
                     strstr(topology->scheduler_status, "Fully Scheduled");
    return is_placed ? topology->workers->len : workers_asked(topology);
}

void storm_topology_put(struct storm_mirror *mirror, const char *id, const struct zk_node *base,
                        const struct zk_node *assignment)
{
    struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, id);
    if (base->result == ZK_NO_NODE) {
        if (topology)
            storm_topology_remove(mirror, topology);
        return;
    }
    topology = put_base(mirror, topology, id, base);
    bool moved = put_assignment(mirror, topology, assignment);
    /* A rebalance stores its new count before its assignment. No worker is missing in between. */
    if (moved || topology->status != STATUS_REBALANCING || topology->wanted == UNKNOWN)
        topology->wanted = workers_wanted(topology);
    if (mirror->published)
        storm_health_update(mirror, topology);
}

bool storm_topology_needs_lookup(const struct storm_topology *topology)
{
    if (!topology->kinds || topology->workers->len < workers_asked(topology))
        return true;
    EACH (const struct storm_worker, worker, topology->workers) {
        const GArray *executors = worker->placement->executors;
        for (guint i = 0; i < executors->len; i++) {
            int32_t task = g_array_index(executors, struct storm_executor, i).first;
            if (!storm_component_of(topology->task_ranges, task))
                return true;
        }
    }
    return false;
}

void storm_topology_put_info(struct storm_mirror *mirror, struct storm_topology *topology,
                             const struct storm_topology_info *info)
{
    if (info->task_ranges->len > 0) {
        g_clear_pointer(&topology->task_ranges, g_array_unref);
        topology->task_ranges = g_array_ref(info->task_ranges);
    }
    const char *status = info->scheduler_status;
    g_free(topology->scheduler_status);
    topology->scheduler_status =
        status && *status ? g_strstrip(text_from_bytes(status, strlen(status), STATUS_BYTES))
                          : NULL;
    if (mirror->from_nimbus_alone)
        topology->wanted = MAX(topology->workers->len, 1);
    else if (topology->status != STATUS_REBALANCING)
        topology->wanted = workers_wanted(topology);
    g_hash_table_add(mirror->changed_topologies, topology);
    storm_health_update(mirror, topology);
}

void storm_topology_put_kinds(struct storm_mirror *mirror, struct storm_topology *topology,
                              GBytes *storm_topology)
{
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    struct thrift in = thrift_open(storm_topology ? storm_topology : nothing);
    g_clear_pointer(&topology->kinds, g_hash_table_unref);
    topology->kinds = storm_component_kinds_read(&in);
    g_hash_table_add(mirror->changed_topologies, topology);
}
