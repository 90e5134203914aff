#include "node.h"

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

bool storm_node_failure_is_transient(enum zk_result result)
{
    return !zk_result_is_answer(result) && result != ZK_DENIED;
}

bool storm_node_check(const struct zk_node *node, GError **error)
{
    if (node->result == ZK_DENIED)
        return fail(error, FAULT_DENIED,
                    "ZooKeeper denies access to it: this Storm cluster is secured. If a digest ACL "
                    "lets a user read its nodes, put that user:password in secret-file. Otherwise "
                    "set nimbus=HOST, to work from Nimbus alone");
    return node->result == ZK_OK || fail(error, FAULT_SYSTEM, "%s", zk_result_text(node->result));
}
