#include "leader_lock.h"

#include "topofs/base/each.h"

enum {
    SEQUENCE_DIGITS = 10
};

/* A lock node's name starts with a random id, so only its end gives its place in the queue. */
static const char *sequence_of(const char *lock_node)
{
    size_t length = strlen(lock_node);
    return lock_node + length - MIN(length, SEQUENCE_DIGITS);
}

enum zk_result storm_leader_lock_read(struct zk *zk, struct storm_leader **leader, GError **damage)
{
    *leader = NULL;
    g_autoptr(GPtrArray) lock_nodes = NULL;
    enum zk_result result = zk_list(zk, STORM_LEADER_LOCK, false, &lock_nodes);
    if (result != ZK_OK)
        return result == ZK_NO_NODE ? ZK_OK : result;

    const char *first = NULL;
    EACH (const char, lock_node, lock_nodes) {
        if (!first || strcmp(sequence_of(lock_node), sequence_of(first)) < 0)
            first = lock_node;
    }
    if (!first)
        return ZK_OK;

    g_autofree char *path = g_strconcat(STORM_LEADER_LOCK "/", first, NULL);
    ZK_NODE node = { 0 };
    result = zk_get(zk, path, false, &node);
    if (result != ZK_OK)
        return result == ZK_NO_NODE ? ZK_OK : result;
    *leader = storm_leader_parse(first, node.data);
    if (!*leader)
        fail(damage, FAULT_SYSTEM, "cannot read %s/%s: it is not the leader's host:port",
             zk_source(zk), path);
    return ZK_OK;
}
