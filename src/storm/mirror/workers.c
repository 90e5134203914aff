#include "workers.h"

#include "health.h"
#include "supervisors.h"
#include "topofs/base/each.h"

/*
 * A heartbeat's time and uptime are in whole seconds, so the start that we derive from them varies.
 */
#define START_TOLERANCE (2 * SECOND)

static int32_t lowest_task(const struct storm_placement *placement)
{
    return g_array_index(placement->executors, struct storm_executor, 0).first;
}

static bool same_placement(const struct storm_placement *a, const struct storm_placement *b)
{
    return a->port == b->port && g_str_equal(a->supervisor, b->supervisor) &&
           storm_executors_equal(a->executors, b->executors);
}

static struct storm_worker *worker_new(struct storm_mirror *mirror, struct storm_topology *topology,
                                       struct storm_placement *placement, msec written)
{
    struct storm_worker *worker = g_new(struct storm_worker, 1);
    *worker = (struct storm_worker){
        .topology = topology,
        .placement = placement,
        .placed = written,
        /* A worker that was placed before we mounted may be older than its assignment. */
        .heartbeats_from =
            mirror->published ? written : written - mirror->settings->heartbeat_timeout,
        .silent_since = storm_mirror_steady_time(mirror, written),
        .heard = UNKNOWN,
        .uptime = UNKNOWN,
        .started = UNKNOWN,
        .state = WORKER_STARTING,
    };
    return worker;
}

/* Nimbus keeps moving a worker that cannot start, so its record of failure must move with it. */
static void inherit(struct storm_worker *successor, const struct storm_worker *former)
{
    successor->restarts = former->restarts;
    if (former->heard == UNKNOWN)
        successor->silent_since = former->silent_since;
}

static GHashTable *take_workers_by_task(GPtrArray *workers)
{
    GHashTable *by_task =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)storm_worker_free);
    size_t count;
    g_autofree struct storm_worker **taken = (void *)g_ptr_array_steal(workers, &count);
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(by_task, GINT_TO_POINTER(lowest_task(taken[i]->placement)), taken[i]);
    return by_task;
}

/* `former` has the workers that have no successor. */
static void note_unplaced(const struct storm_mirror *mirror, struct storm_topology *topology,
                          GHashTable *former)
{
    EACH_VALUE (const struct storm_worker, worker, former) {
        if (worker->heard != UNKNOWN || topology->status == STATUS_REBALANCING)
            continue;
        topology->unplaced = mirror->now.steady;
        topology->unplaced_silent_since = worker->silent_since;
    }
}

bool storm_workers_place(struct storm_mirror *mirror, struct storm_topology *topology,
                         GPtrArray *placements, msec written)
{
    bool changed = placements->len != topology->workers->len;
    bool launching = false;
    EACH (struct storm_worker, worker, topology->workers) {
        launching |= worker->heard == UNKNOWN;
        storm_supervisor_remove_worker(mirror, worker);
    }
    g_autoptr(GHashTable) former = take_workers_by_task(topology->workers);

    EACH (struct storm_placement, placement, placements) {
        void *task = GINT_TO_POINTER(lowest_task(placement));
        struct storm_worker *worker = g_hash_table_lookup(former, task);
        if (worker && same_placement(worker->placement, placement)) {
            g_hash_table_steal(former, task);
            storm_placement_free(placement);
        } else {
            struct storm_worker *successor = worker_new(mirror, topology, placement, written);
            successor->follows_launch = launching;
            if (worker)
                inherit(successor, worker);
            else if (storm_health_is_between_slots(mirror, topology))
                successor->silent_since = topology->unplaced_silent_since;
            g_hash_table_remove(former, task);
            worker = successor;
            changed = true;
        }
        worker->number = (int)topology->workers->len;
        g_ptr_array_add(topology->workers, worker);
        storm_supervisor_add_worker(mirror, worker);
    }
    note_unplaced(mirror, topology, former);
    g_ptr_array_set_free_func(placements, NULL);
    g_ptr_array_unref(placements);
    return changed;
}

char *storm_worker_heartbeat_path(const struct storm_worker *worker)
{
    return g_strdup_printf("workerbeats/%s/%s-%d", worker->topology->id,
                           worker->placement->supervisor, worker->placement->port);
}

/*
 * A worker writes a heartbeat as it starts, so a crash loop is never silent. We can detect one only
 * because the start time changes.
 */
static void note_start(struct storm_mirror *mirror, struct storm_worker *worker,
                       const struct storm_heartbeat *heartbeat, msec heard)
{
    msec started = heartbeat->time - heartbeat->uptime;
    bool has_restarted =
        worker->started != UNKNOWN && ABS(started - worker->started) > START_TOLERANCE;
    if (has_restarted)
        g_clear_pointer(&worker->statistics, g_array_unref);
    bool is_first_and_late =
        worker->started == UNKNOWN && heard - heartbeat->uptime > worker->restart_asked;
    if (worker->restart_step == RESTART_ASKED && (has_restarted || is_first_and_late)) {
        worker->restart_step = RESTART_STARTED;
        worker->failed = false;
    } else if (has_restarted) {
        worker->failed = true;
        worker->restarts++;
        struct event *event = storm_mirror_add_event(mirror, "worker-exit", worker->topology);
        event_add_number(event, "worker", worker->number);
        event_add(event, "supervisor", storm_mirror_supervisor_of(mirror, worker)->name);
        event_add(event, "version", NULL);
        event_add(event, "exit", NULL);
    }
    worker->started = started;
}

/* A slot's old heartbeat stays in ZooKeeper, and its old worker runs on briefly after a change. */
static bool is_own_heartbeat(const struct storm_worker *worker,
                             const struct storm_heartbeat *heartbeat, msec written)
{
    return written >= worker->heartbeats_from &&
           (heartbeat->executors->len == 0 ||
            storm_executors_equal(heartbeat->executors, worker->placement->executors));
}

void storm_worker_take_heartbeat(struct storm_mirror *mirror, struct storm_worker *worker,
                                 const struct storm_heartbeat *heartbeat, msec written)
{
    if (!is_own_heartbeat(worker, heartbeat, written))
        return;
    worker->heard = storm_mirror_steady_time(mirror, written);
    /* A process's first heartbeat names no executors, so it may be from the one being replaced. */
    if (!worker->follows_launch || heartbeat->executors->len > 0)
        note_start(mirror, worker, heartbeat, worker->heard);
    worker->follows_launch = false;
    worker->uptime = heartbeat->uptime;
    g_clear_pointer(&worker->earlier_statistics, g_array_unref);
    worker->earlier_statistics = worker->statistics;
    worker->statistics = g_array_ref(heartbeat->statistics);
    g_hash_table_add(mirror->changed_topologies, worker->topology);
}

void storm_worker_put_heartbeat(struct storm_mirror *mirror, struct storm_worker *worker,
                                const struct zk_node *node)
{
    if (!storm_stamp_advance(&worker->stamp, node) || node->result == ZK_NO_NODE)
        return;
    g_autoptr(GError) error = NULL;
    SCOPED(storm_heartbeat) *heartbeat =
        storm_node_check(node, &error) ? storm_heartbeat_decode(node->data, &error) : NULL;
    g_autofree char *path = storm_worker_heartbeat_path(worker);
    storm_mirror_note_decoding(mirror, &worker->stamp, path, error);

    if (heartbeat)
        storm_worker_take_heartbeat(mirror, worker, heartbeat, node->modified);
}
