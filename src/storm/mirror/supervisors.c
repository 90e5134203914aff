/* Supervisors: those that are in ZooKeeper, and those that only an assignment still names. */
#include "mirror.h"

#include "../wire/names.h"
#include "topofs/base/each.h"

/* A supervisor rewrites its node every 5 s, and a dead one's is gone after 20. */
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

void storm_supervisor_free(struct storm_supervisor *supervisor)
{
    g_free(supervisor->id);
    g_free(supervisor->name);
    g_free(supervisor->stamp.damage);
    g_clear_pointer(&supervisor->machine, storm_machine_free);
    g_ptr_array_unref(supervisor->workers);
    g_free(supervisor);
}

struct storm_supervisor *storm_supervisor_of(const struct storm_mirror *mirror,
                                             const struct storm_worker *worker)
{
    return g_hash_table_lookup(mirror->supervisors, worker->placement->supervisor);
}

void storm_occupy(struct storm_mirror *mirror, struct storm_worker *worker)
{
    struct storm_supervisor *supervisor = find_or_add(mirror, worker->placement->supervisor);
    g_ptr_array_add(supervisor->workers, worker);
    g_hash_table_add(mirror->changed_supervisors, supervisor);
}

void storm_vacate(struct storm_mirror *mirror, struct storm_worker *worker)
{
    struct storm_supervisor *supervisor = storm_supervisor_of(mirror, worker);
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
        storm_mirror_event(mirror, present ? "supervisor-up" : "supervisor-lost", NULL);
    event_add(event, "supervisor", supervisor->name);
    event_add(event, "host", supervisor->machine ? supervisor->machine->host : NULL);
    event_add(event, "to", supervisor_status_names[present ? SUPERVISOR_UP : SUPERVISOR_LOST]);
    EACH (struct storm_worker, worker, supervisor->workers)
        storm_assess(mirror, worker->topology);
}

static void put_machine(struct storm_mirror *mirror, struct storm_supervisor *supervisor,
                        const struct zk_node *node)
{
    if (!storm_stamp_advance(&supervisor->stamp, node))
        return;
    g_autoptr(GError) error = NULL;
    struct storm_machine *machine =
        storm_node_check(node, &error) ? storm_machine_decode(node->data, &error) : NULL;
    g_autofree char *path = g_strconcat("supervisors/", supervisor->id, NULL);
    storm_mirror_judge(mirror, &supervisor->stamp, path, error);
    if (machine) {
        g_clear_pointer(&supervisor->machine, storm_machine_free);
        supervisor->machine = machine;
        supervisor->heard = storm_mirror_when(mirror, node->modified);
    }
    g_hash_table_add(mirror->changed_supervisors, supervisor);
}

/* The newest of these nodes shows ZooKeeper's clock. If ours is far off, all ages would be. */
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

void storm_put_supervisors(struct storm_mirror *mirror, const GPtrArray *ids, const GArray *nodes)
{
    compare_clocks(mirror, nodes);
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < ids->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        if (node->result == ZK_NO_NODE)
            continue;
        struct storm_supervisor *supervisor = find_or_add(mirror, ids->pdata[i]);
        g_hash_table_add(listed, supervisor);
        put_machine(mirror, supervisor, node);
    }
    EACH_VALUE (struct storm_supervisor, supervisor, mirror->supervisors)
        set_present(mirror, supervisor, g_hash_table_contains(listed, supervisor));
}
