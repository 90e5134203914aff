#include "current.h"

#include "../mirror/node.h"
#include "../wire/names.h"
#include "topofs/base/each.h"

static struct storm_base *read_from_zookeeper(struct zk *zk, const char *id, int *version,
                                              GError **error)
{
    g_autofree char *path = g_strconcat("storms/", id, NULL);
    ZK_NODE node = { .result = zk_sync(zk) };
    if (node.result == ZK_OK)
        zk_get(zk, path, false, &node);
    if (storm_node_failure_is_transient(node.result) || node.result == ZK_NO_NODE) {
        fail(error, node.result == ZK_NO_NODE ? FAULT_NOT_FOUND : FAULT_UNAVAILABLE, "%s",
             zk_result_text(node.result));
        return NULL;
    }
    struct storm_base *base =
        storm_node_check(&node, error) ? storm_base_decode(node.data, error) : NULL;
    if (!base)
        g_prefix_error(error, "cannot read %s/%s: ", zk_source(zk), path);
    *version = node.version;
    return base;
}

static int count_workers(const GArray *task_ranges)
{
    g_autoptr(GHashTable) slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < task_ranges->len; i++) {
        const struct storm_task_range *range =
            &g_array_index(task_ranges, struct storm_task_range, i);
        g_hash_table_add(slots,
                         g_strdup_printf("%s:%d", range->host ? range->host : "", range->port));
    }
    return (int)g_hash_table_size(slots);
}

static struct storm_base *read_from_nimbus(struct nimbus_session *session, const char *id,
                                           int *version, GError **error)
{
    SCOPED(nimbus_reply) *reply =
        nimbus_get(session, nimbus_request_topology_info(id, false), error);
    if (!reply)
        return NULL;
    *version = (int)reply->info->base->status;
    reply->info->base->workers = count_workers(reply->info->task_ranges);
    return g_steal_pointer(&reply->info->base);
}

struct storm_base *storm_current_base(struct nimbus_session *session, const char *id,
                                      const char *name, int *version, GError **error)
{
    struct zk *zk = session->access->zk;
    g_autoptr(GError) failure = NULL;
    struct storm_base *base = zk ? read_from_zookeeper(zk, id, version, &failure)
                                 : read_from_nimbus(session, id, version, &failure);
    if (fault_of(failure) == FAULT_NOT_FOUND)
        fail(error, FAULT_NOT_FOUND, "%s has been removed", name);
    else if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return base;
}

static GPtrArray *list_ids(struct nimbus_session *session, GError **error)
{
    struct zk *zk = session->access->zk;
    GPtrArray *ids = NULL;
    if (zk) {
        enum zk_result result = zk_sync(zk);
        if (result != ZK_OK || (result = zk_list(zk, "storms", false, &ids)) != ZK_OK)
            fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(result));
        return ids;
    }
    SCOPED(nimbus_reply) *reply =
        nimbus_get(session, nimbus_request_new(NIMBUS_GET_CLUSTER_INFO, NULL), error);
    if (!reply)
        return NULL;
    ids = g_ptr_array_new_with_free_func(g_free);
    EACH (const struct storm_topology_summary, summary, reply->cluster->topologies)
        g_ptr_array_add(ids, g_strdup(summary->id));
    return ids;
}

bool storm_current_id(struct nimbus_session *session, const char *name, char **id, GError **error)
{
    *id = NULL;
    g_autoptr(GPtrArray) ids = list_ids(session, error);
    if (!ids)
        return false;
    EACH (const char, candidate, ids) {
        g_autofree char *own_name = storm_name_of_id(candidate);
        g_autofree char *escaped = storm_name_escape(own_name);
        if (!*id && g_str_equal(escaped, name))
            *id = g_strdup(candidate);
    }
    return true;
}
