#include "mirror.h"

#include "topofs/base/each.h"

struct storm_mirror *storm_mirror_new(const struct settings *settings, const char *source)
{
    struct storm_mirror *mirror = g_new(struct storm_mirror, 1);
    *mirror = (struct storm_mirror){
        .settings = settings,
        .source = source,
        .resynced = UNKNOWN,
        .topologies = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                            (GDestroyNotify)storm_topology_free),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .supervisors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                             (GDestroyNotify)storm_supervisor_free),
        .update = update_new(UPDATE_RESET),
        .changed_topologies = g_hash_table_new(NULL, NULL),
        .changed_supervisors = g_hash_table_new(NULL, NULL),
        .complaints = g_ptr_array_new_with_free_func(g_free),
    };
    return mirror;
}

void storm_mirror_free(struct storm_mirror *mirror)
{
    g_hash_table_unref(mirror->changed_topologies);
    g_hash_table_unref(mirror->changed_supervisors);
    g_hash_table_unref(mirror->by_name);
    g_hash_table_unref(mirror->topologies);
    g_hash_table_unref(mirror->supervisors);
    g_clear_pointer(&mirror->leader, storm_leader_free);
    update_free(mirror->update);
    g_ptr_array_unref(mirror->complaints);
    g_free(mirror->foreign);
    g_free(mirror);
}

msec storm_mirror_when(const struct storm_mirror *mirror, msec server_time)
{
    return mirror->now.steady - MAX(mirror->now.wall + mirror->server_ahead - server_time, 0);
}

bool storm_mirror_set_leader(struct storm_mirror *mirror, struct storm_leader *leader)
{
    SCOPED(storm_leader) *former = mirror->leader;
    mirror->leader = leader;
    if (storm_leader_equal(former, leader))
        return false;
    if (leader && mirror->shown) {
        event_add(storm_mirror_event(mirror, "leader", NULL), "host", leader->host);
        EACH_VALUE (struct storm_topology, topology, mirror->topologies)
            storm_restart_wait(mirror, topology);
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

struct event *storm_mirror_event(struct storm_mirror *mirror, const char *kind,
                                 const struct storm_topology *topology)
{
    struct event *event =
        event_new(++mirror->seq, mirror->now.wall, kind, topology ? topology->name : NULL,
                  topology ? topology->id : NULL);
    g_ptr_array_add(mirror->update->events, event);
    return event;
}

bool storm_stamp_advance(struct storm_stamp *stamp, const struct zk_node *node)
{
    if (stamp->result == node->result && stamp->created == node->created &&
        stamp->version == node->version && stamp->modified == node->modified)
        return false;
    g_free(stamp->damage);
    *stamp =
        (struct storm_stamp){ node->result, node->created, node->version, node->modified, NULL };
    return true;
}

bool storm_read_may_pass(enum zk_result result)
{
    return !zk_result_is_answer(result) && result != ZK_DENIED;
}

bool storm_node_check(const struct zk_node *node, GError **error)
{
    if (node->result == ZK_DENIED)
        return fail(error, FAULT_DENIED,
                    "ZooKeeper denies access to it: this Storm cluster is secured. If a digest ACL "
                    "lets a user read its nodes, put that user:password in secret-file");
    return node->result == ZK_OK || fail(error, FAULT_SYSTEM, "%s", zk_result_text(node->result));
}

void storm_mirror_judge(struct storm_mirror *mirror, struct storm_stamp *stamp, const char *path,
                        const GError *error)
{
    if (!error) {
        mirror->decoded_any = true;
        return;
    }
    stamp->damage = g_strdup_printf("cannot read %s/%s: %s", mirror->source, path, error->message);
    g_ptr_array_add(mirror->complaints, g_strdup(stamp->damage));
    if (fault_of(error) != FAULT_SYSTEM) {
        g_free(mirror->foreign);
        mirror->foreign = g_strdup(stamp->damage);
    }
}
