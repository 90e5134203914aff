#include "mirror.h"

#include "topofs/base/each.h"

void storm_worker_free(struct storm_worker *worker)
{
    storm_placement_free(worker->placement);
    g_free(worker->stamp.damage);
    g_clear_pointer(&worker->statistics, g_array_unref);
    g_clear_pointer(&worker->earlier_statistics, g_array_unref);
    g_free(worker);
}

void storm_error_free(struct storm_error *kept)
{
    g_free(kept->supervisor);
    g_free(kept->slot);
    g_free(kept->trace);
    g_free(kept->component);
    g_free(kept->cause);
    g_free(kept);
}

static void topology_free(struct storm_topology *topology)
{
    g_free(topology->id);
    g_free(topology->storm_name);
    g_free(topology->name);
    g_free(topology->base_stamp.damage);
    g_clear_pointer(&topology->base, storm_base_free);
    g_free(topology->assignment_stamp.damage);
    g_ptr_array_unref(topology->workers);
    g_clear_pointer(&topology->task_ranges, g_array_unref);
    g_clear_pointer(&topology->kinds, g_hash_table_unref);
    g_free(topology->scheduler_status);
    g_free(topology->denial);
    g_free(topology->reason);
    g_hash_table_unref(topology->error_stamps);
    g_ptr_array_unref(topology->errors);
    g_free(topology);
}

static void supervisor_free(struct storm_supervisor *supervisor)
{
    g_free(supervisor->id);
    g_free(supervisor->name);
    g_free(supervisor->stamp.damage);
    g_clear_pointer(&supervisor->info, storm_supervisor_info_free);
    g_ptr_array_unref(supervisor->workers);
    g_free(supervisor);
}

struct storm_mirror *storm_mirror_new(const struct settings *settings, const char *source)
{
    struct storm_mirror *mirror = g_new(struct storm_mirror, 1);
    *mirror = (struct storm_mirror){
        .settings = settings,
        .source = source,
        .resynced = UNKNOWN,
        .topologies =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)topology_free),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .name_counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .supervisors =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)supervisor_free),
        .deployments = g_hash_table_new(g_str_hash, g_str_equal),
        .restarting = g_hash_table_new(NULL, NULL),
        .update = update_new(UPDATE_RESET),
        .changed_topologies = g_hash_table_new(NULL, NULL),
        .changed_supervisors = g_hash_table_new(NULL, NULL),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    worklist_init(&mirror->to_look_up);
    return mirror;
}

void storm_mirror_free(struct storm_mirror *mirror)
{
    g_hash_table_unref(mirror->changed_topologies);
    g_hash_table_unref(mirror->changed_supervisors);
    g_hash_table_unref(mirror->deployments);
    g_hash_table_unref(mirror->restarting);
    worklist_destroy(&mirror->to_look_up);
    g_hash_table_unref(mirror->by_name);
    g_hash_table_unref(mirror->name_counts);
    g_hash_table_unref(mirror->topologies);
    g_hash_table_unref(mirror->supervisors);
    g_clear_pointer(&mirror->leader, storm_leader_free);
    update_free(mirror->update);
    g_ptr_array_unref(mirror->warnings);
    g_free(mirror->unreadable);
    g_free(mirror);
}

msec storm_mirror_steady_time(const struct storm_mirror *mirror, msec server_time)
{
    return mirror->now.steady - MAX(mirror->now.wall + mirror->server_ahead - server_time, 0);
}

struct storm_supervisor *storm_mirror_supervisor_of(const struct storm_mirror *mirror,
                                                    const struct storm_worker *worker)
{
    struct storm_supervisor *supervisor =
        g_hash_table_lookup(mirror->supervisors, worker->placement->supervisor);
    g_assert(supervisor);
    return supervisor;
}

/* A new leader starts the wait of each kill and rebalance from the beginning. */
static void restart_wait(struct storm_mirror *mirror, struct storm_topology *topology)
{
    if (topology->due == UNKNOWN || topology->base->wait == UNKNOWN)
        return;
    topology->due = mirror->now.steady + topology->base->wait;
    g_hash_table_add(mirror->changed_topologies, topology);
}

bool storm_mirror_set_leader(struct storm_mirror *mirror, struct storm_leader *leader)
{
    SCOPED(storm_leader) *former = mirror->leader;
    mirror->leader = leader;
    if (storm_leader_equal(former, leader))
        return false;
    if (leader && mirror->published) {
        event_add(storm_mirror_add_event(mirror, "leader", NULL), "host", leader->host);
        EACH_VALUE (struct storm_topology, topology, mirror->topologies)
            restart_wait(mirror, topology);
    }
    return true;
}

void storm_mirror_resync(struct storm_mirror *mirror)
{
    mirror->resynced = mirror->now.steady;
    if (!mirror->resync_pending)
        g_ptr_array_add(mirror->update->events,
                        event_new(UNKNOWN, mirror->now.wall, "resync", NULL, NULL));
    mirror->resync_pending = true;
}

struct event *storm_mirror_add_event(struct storm_mirror *mirror, const char *kind,
                                     const struct storm_topology *topology)
{
    struct event *event =
        event_new(++mirror->seq, mirror->now.wall, kind, topology ? topology->name : NULL,
                  topology ? topology->id : NULL);
    g_ptr_array_add(mirror->update->events, event);
    return event;
}

void storm_mirror_note_decoding(struct storm_mirror *mirror, struct storm_stamp *stamp,
                                const char *path, const GError *error)
{
    if (!error) {
        mirror->decoded_any = true;
        return;
    }
    stamp->damage = g_strdup_printf("cannot read %s/%s: %s", mirror->source, path, error->message);
    g_ptr_array_add(mirror->warnings, g_strdup(stamp->damage));
    if (fault_of(error) != FAULT_SYSTEM) {
        g_free(mirror->unreadable);
        mirror->unreadable = g_strdup(stamp->damage);
    }
}
