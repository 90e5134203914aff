#include "supervisors.h"

#include "../wire/names.h"
#include "health.h"
#include "topofs/base/each.h"

/* A supervisor rewrites its node every 5 s, and a dead supervisor's node is gone after 20 s. */
#define LIVE_NODE_AGE (30 * SECOND)

static struct storm_supervisor *find_or_add(struct storm_mirror *mirror, const char *id)
{
    struct storm_supervisor *supervisor = g_hash_table_lookup(mirror->supervisors, id);
    if (supervisor)
        return supervisor;
    supervisor = g_new(struct storm_supervisor, 1);
    *supervisor = (struct storm_supervisor){ .id = g_strdup(id),
                                             .name = storm_name_escape(id),
                                             .heard = UNKNOWN,
                                             .workers = g_ptr_array_new() };
    g_hash_table_insert(mirror->supervisors, supervisor->id, supervisor);
    return supervisor;
}

void storm_supervisor_add_worker(struct storm_mirror *mirror, struct storm_worker *worker)
{
    struct storm_supervisor *supervisor = find_or_add(mirror, worker->placement->supervisor);
    g_ptr_array_add(supervisor->workers, worker);
    g_hash_table_add(mirror->changed_supervisors, supervisor);
}

void storm_supervisor_remove_worker(struct storm_mirror *mirror, struct storm_worker *worker)
{
    struct storm_supervisor *supervisor = storm_mirror_supervisor_of(mirror, worker);
    g_ptr_array_remove_fast(supervisor->workers, worker);
    g_hash_table_add(mirror->changed_supervisors, supervisor);
}

static void set_present(struct storm_mirror *mirror, struct storm_supervisor *supervisor,
                        bool present)
{
    if (supervisor->present == present)
        return;
    supervisor->present = present;
    g_hash_table_add(mirror->changed_supervisors, supervisor);
    struct event *event =
        storm_mirror_add_event(mirror, present ? "supervisor-up" : "supervisor-lost", NULL);
    event_add(event, "supervisor", supervisor->name);
    event_add(event, "host", supervisor->info ? supervisor->info->host : NULL);
    event_add(event, "to", supervisor_status_names[present ? SUPERVISOR_UP : SUPERVISOR_LOST]);
    EACH (struct storm_worker, worker, supervisor->workers)
        storm_health_update(mirror, worker->topology);
}

static void set_all_present(struct storm_mirror *mirror, GHashTable *listed)
{
    EACH_VALUE (struct storm_supervisor, supervisor, mirror->supervisors)
        set_present(mirror, supervisor, g_hash_table_contains(listed, supervisor));
}

static void put_info(struct storm_mirror *mirror, struct storm_supervisor *supervisor,
                     const struct zk_node *node)
{
    if (!storm_stamp_advance(&supervisor->stamp, node))
        return;
    g_autoptr(GError) error = NULL;
    struct storm_supervisor_info *info =
        storm_node_check(node, &error) ? storm_supervisor_info_decode(node->data, &error) : NULL;
    g_autofree char *path = g_strconcat("supervisors/", supervisor->id, NULL);
    storm_mirror_note_decoding(mirror, &supervisor->stamp, path, error);
    if (info) {
        g_clear_pointer(&supervisor->info, storm_supervisor_info_free);
        supervisor->info = info;
        supervisor->heard = storm_mirror_steady_time(mirror, node->modified);
    }
    g_hash_table_add(mirror->changed_supervisors, supervisor);
}

/*
 * The newest of these nodes tells us ZooKeeper's time. Without it, every age would be wrong on a
 * host whose clock is far off.
 */
static void compare_clocks(struct storm_mirror *mirror, const GArray *nodes)
{
    msec newest = 0;
    for (guint i = 0; i < nodes->len; i++)
        newest = MAX(newest, g_array_index(nodes, struct zk_node, i).modified);
    if (newest == 0)
        return;
    msec ahead = newest - mirror->now.wall;
    mirror->server_ahead = ahead > 0 || ahead < -LIVE_NODE_AGE ? ahead : 0;
}

void storm_supervisors_put(struct storm_mirror *mirror, const GPtrArray *ids, const GArray *nodes)
{
    compare_clocks(mirror, nodes);
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < ids->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        if (node->result == ZK_NO_NODE)
            continue;
        struct storm_supervisor *supervisor = find_or_add(mirror, ids->pdata[i]);
        g_hash_table_add(listed, supervisor);
        put_info(mirror, supervisor, node);
    }
    set_all_present(mirror, listed);
}

void storm_supervisors_put_summaries(struct storm_mirror *mirror, const GPtrArray *summaries)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    EACH (struct storm_supervisor_summary, summary, summaries) {
        struct storm_supervisor *supervisor = find_or_add(mirror, summary->id);
        g_hash_table_add(listed, supervisor);
        g_clear_pointer(&supervisor->info, storm_supervisor_info_free);
        supervisor->info = g_steal_pointer(&summary->info);
        g_hash_table_add(mirror->changed_supervisors, supervisor);
    }
    set_all_present(mirror, listed);
}

void storm_supervisors_put_blacklist(struct storm_mirror *mirror, const GPtrArray *summaries)
{
    EACH (const struct storm_supervisor_summary, summary, summaries) {
        struct storm_supervisor *supervisor = g_hash_table_lookup(mirror->supervisors, summary->id);
        if (!supervisor || supervisor->is_blacklisted == summary->is_blacklisted)
            continue;
        supervisor->is_blacklisted = summary->is_blacklisted;
        g_hash_table_add(mirror->changed_supervisors, supervisor);
    }
}
