#include "summaries.h"

#include "errors.h"
#include "health.h"
#include "status.h"
#include "supervisors.h"
#include "topofs/base/each.h"
#include "topologies.h"
#include "workers.h"

/* The first launch time stands, since each later one is off by the time that its reply took. */
static void put_base(struct storm_mirror *mirror, struct storm_topology *topology,
                     struct storm_base *base)
{
    if (topology->base)
        base->launched = topology->base->launched;
    if (topology->base && base->components->len == 0) {
        g_ptr_array_unref(base->components);
        base->components = g_ptr_array_ref(topology->base->components);
    }
    if (base->status != topology->status || !topology->base)
        g_hash_table_add(mirror->changed_topologies, topology);
    storm_status_put_base(mirror, topology, base, mirror->now.wall);
}

static void put_summary(struct storm_mirror *mirror, struct storm_topology_summary *summary)
{
    struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, summary->id);
    if (!topology) {
        topology = storm_topology_new(mirror, summary->id, summary->base);
        topology->appeared = mirror->now.steady - summary->uptime;
        topology->assignment_stamp.result = ZK_NO_NODE;
    }
    summary->base->launched = mirror->now.wall - summary->uptime;
    put_base(mirror, topology, g_steal_pointer(&summary->base));
}

void storm_summaries_put_cluster(struct storm_mirror *mirror, struct storm_cluster_summary *cluster)
{
    storm_supervisors_put_summaries(mirror, cluster->supervisors);
    storm_supervisors_put_blacklist(mirror, cluster->supervisors);
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    EACH (const struct storm_topology_summary, summary, cluster->topologies)
        g_ptr_array_add(ids, summary->id);
    storm_topologies_keep_only(mirror, ids);
    EACH (struct storm_topology_summary, summary, cluster->topologies)
        put_summary(mirror, summary);
}

static char *slot_key(const char *host, int port)
{
    return g_strdup_printf("%s:%d", host ? host : "", port);
}

/* Returns NULL if the two replies disagree, because the assignment changed between them. */
static GPtrArray *join_placements(const GArray *task_ranges, const GPtrArray *slots)
{
    g_autoptr(GPtrArray) placements =
        g_ptr_array_new_with_free_func((GDestroyNotify)storm_placement_free);
    g_autoptr(GHashTable) by_slot = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (const struct storm_placement, slot, slots) {
        struct storm_placement *placement =
            storm_placement_new(slot->supervisor, slot->host, slot->port);
        g_ptr_array_add(placements, placement);
        g_hash_table_insert(by_slot, slot_key(slot->host, slot->port), placement);
    }
    for (guint i = 0; i < task_ranges->len; i++) {
        const struct storm_task_range *range =
            &g_array_index(task_ranges, struct storm_task_range, i);
        g_autofree char *key = slot_key(range->host, range->port);
        struct storm_placement *placement = g_hash_table_lookup(by_slot, key);
        if (!placement)
            return NULL;
        g_array_append_val(placement->executors, range->tasks);
    }
    EACH (const struct storm_placement, placement, placements) {
        if (placement->executors->len == 0)
            return NULL;
    }
    storm_placements_sort(placements);
    return g_steal_pointer(&placements);
}

/* Nimbus passes on only the uptime of a worker's last heartbeat, which is 0 before it has one. */
static void put_heartbeat(struct storm_mirror *mirror, struct storm_worker *worker,
                          const GArray *task_ranges)
{
    SCOPED(storm_heartbeat) *heartbeat = storm_heartbeat_new();
    heartbeat->uptime = 0;
    const GArray *executors = worker->placement->executors;
    for (guint i = 0; i < executors->len; i++) {
        const struct storm_task_range *range =
            bsearch(&g_array_index(executors, struct storm_executor, i), task_ranges->data,
                    task_ranges->len, sizeof *range, storm_executor_compare);
        heartbeat->uptime = MAX(heartbeat->uptime, range->uptime);
        if (range->statistics.kind != COMPONENT_UNKNOWN)
            g_array_append_val(heartbeat->statistics, range->statistics);
    }
    if (heartbeat->uptime == MAX(worker->uptime, 0))
        return;
    bool is_same_process = worker->started != UNKNOWN && heartbeat->uptime > worker->uptime;
    heartbeat->time = is_same_process ? worker->started + heartbeat->uptime : mirror->now.wall;
    worker->follows_launch = false;
    storm_worker_take_heartbeat(mirror, worker, heartbeat, mirror->now.wall);
}

void storm_summaries_put_topology(struct storm_mirror *mirror, struct storm_topology *topology,
                                  struct storm_topology_info *info, const GPtrArray *slots)
{
    put_base(mirror, topology, g_steal_pointer(&info->base));
    GPtrArray *placements = join_placements(info->task_ranges, slots);
    if (!placements)
        return;
    /* Nimbus deletes a killed topology's assignment just before the topology: keep the workers. */
    if (placements->len == 0 && topology->status == STATUS_KILLED) {
        g_ptr_array_unref(placements);
        return;
    }
    if (placements->len > 0)
        topology->assignment_stamp.result = ZK_OK;
    storm_topology_place(mirror, topology, placements,
                         mirror->published ? mirror->now.wall : topology->base->launched);
    EACH (struct storm_worker, worker, topology->workers)
        put_heartbeat(mirror, worker, info->task_ranges);
    EACH (const struct storm_error_info, error, info->errors)
        storm_error_put_info(mirror, topology, error);
    g_clear_pointer(&topology->denial, g_free);
    topology->polled = mirror->now.steady;
    storm_topology_put_info(mirror, topology, info);
}

void storm_summaries_put_denial(struct storm_mirror *mirror, struct storm_topology *topology,
                                const char *message)
{
    g_free(topology->denial);
    topology->denial = g_strdup(message);
    storm_health_update(mirror, topology);
}
