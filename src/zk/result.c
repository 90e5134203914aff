/* Maps ZooKeeper's return codes to enum zk_result. The simulation uses this file too. */
#include "topofs/zk/zk.h"

#define THREADED
#include <zookeeper/zookeeper.h>

/* The server sends these, but the C client has no name for them. */
enum {
    CODE_REQUEST_TIMEOUT = -122,
    CODE_QUOTA_EXCEEDED = -125,
};

enum zk_result zk_result_of(int code, bool is_write)
{
    switch (code) {
    case ZOK:
        return ZK_OK;
    case ZNONODE:
        return ZK_NO_NODE;
    case ZNODEEXISTS:
        return ZK_EXISTS;
    case ZBADVERSION:
        return ZK_BAD_VERSION;
    case ZNOTEMPTY:
        return ZK_NOT_EMPTY;
    case ZNOAUTH:
        return ZK_DENIED;
    case ZTHROTTLEDOP:
        return ZK_THROTTLED;
    case CODE_QUOTA_EXCEEDED:
        return ZK_OVER_QUOTA;
    case ZBADARGUMENTS:
    case ZUNIMPLEMENTED:
    case ZNOCHILDRENFOREPHEMERALS:
    case ZINVALIDACL:
    case ZNOTREADONLY:
    case ZEPHEMERALONLOCALSESSION:
        return ZK_FAILED;
    case ZCONNECTIONLOSS:
    case ZOPERATIONTIMEOUT:
    case CODE_REQUEST_TIMEOUT:
    case ZSESSIONEXPIRED:
    case ZAUTHFAILED:
    case ZSESSIONMOVED:
    case ZINVALIDSTATE:
    case ZCLOSING:
        return is_write ? ZK_LOST : ZK_AWAY;
    default:
        /* A server may report an error that it met after it had applied the write. */
        return is_write ? ZK_LOST : ZK_FAILED;
    }
}

const char *zk_result_text(enum zk_result result)
{
    static const char *const texts[] = {
        [ZK_OK] = "done",
        [ZK_NO_NODE] = "no such node",
        [ZK_EXISTS] = "the node exists",
        [ZK_BAD_VERSION] = "the node has changed",
        [ZK_NOT_EMPTY] = "the node has children",
        [ZK_DENIED] = "access is denied: check secret-file",
        [ZK_AWAY] = "ZooKeeper is away",
        [ZK_LOST] = "ZooKeeper's reply was lost",
        [ZK_THROTTLED] = "ZooKeeper is overloaded, and throttles its clients",
        [ZK_OVER_QUOTA] = "a quota in ZooKeeper is used up: raise it with setquota",
        [ZK_TOO_BIG] = "the request would pass ZooKeeper's 1 MB",
        [ZK_FAILED] = "ZooKeeper refuses the request: see its log",
    };
    return texts[result];
}

bool zk_result_is_answer(enum zk_result result)
{
    return result == ZK_OK || result == ZK_NO_NODE;
}

enum zk_result zk_result_of_many(const GArray *nodes)
{
    enum zk_result worst = ZK_OK;
    for (guint i = 0; i < nodes->len; i++) {
        enum zk_result result = g_array_index(nodes, struct zk_node, i).result;
        if (result == ZK_AWAY)
            return result;
        if (!zk_result_is_answer(result) && (worst == ZK_OK || worst == ZK_DENIED))
            worst = result;
    }
    return worst;
}
