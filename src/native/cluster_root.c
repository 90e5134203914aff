#include "cluster_root.h"

#include "topofs/base/log.h"

static const char *const folders[] = {
    FOLDER_TOPOLOGIES,  FOLDER_ASSIGNMENTS, FOLDER_ERRORS,  FOLDER_SPECS,   FOLDER_FILES,
    FOLDER_SUPERVISORS, FOLDER_ORDERS,      FOLDER_REPORTS, FOLDER_FETCHES, FOLDER_REQUESTS,
    FOLDER_JOURNAL,     FOLDER_AUDIT,       NODE_TERM,
};

/* If another mount has just made the same write, ours is not needed. */
static bool check_write(struct session *session, enum zk_result result)
{
    return result == ZK_EXISTS || result == ZK_BAD_VERSION || session_check(session, result);
}

/* An operator may have made an empty root beforehand, to give it a quota or an ACL. */
static bool create_cluster(struct session *session, const struct zk_node *empty_root, int format)
{
    struct zk *zk = session->zk;
    g_autoptr(GBytes) root = root_encode(token_new().text, format);
    g_autoptr(GBytes) head = head_encode(&(struct head){ .format = format });
    struct zk_op ops[G_N_ELEMENTS(folders) + 2] = {
        { empty_root ? ZK_SET : ZK_CREATE, NODE_ROOT, root, empty_root ? empty_root->version : 0 },
        { ZK_CREATE, NODE_HEAD, head, 0 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        ops[i + 2] = (struct zk_op){ .kind = ZK_CREATE, .path = folders[i] };

    enum zk_result result = ZK_OK;
    if (!empty_root)
        result = zk_make_parents(zk);
    else if (session->config->settings->secret_file)
        result = zk_restrict(zk, NODE_ROOT);
    return session_check(session, result) &&
           check_write(session, zk_commit(zk, ops, G_N_ELEMENTS(ops), NULL));
}

/* Reads the root into `root`, after creating the cluster if there is none. */
static bool read_or_create(struct session *session, struct zk_node *root, int format)
{
    struct zk *zk = session->zk;
    g_autoptr(GPtrArray) children = session_list(session, NODE_ROOT, false);
    if (!children || !session_check(session, zk_get(zk, NODE_ROOT, false, root)))
        return false;
    if (root->data && (g_bytes_get_size(root->data) > 0 || children->len > 0))
        return true;
    if (!session_may_lead(session))
        return session_retry(session, "%s holds no cluster yet: start a mount that may lead",
                             zk_source(zk));
    if (!create_cluster(session, root->data ? root : NULL, format))
        return false;
    zk_node_clear(root);
    enum zk_result result = zk_get(zk, NODE_ROOT, false, root);
    return result == ZK_OK || session_detach(session, result);
}

static bool check_access(struct session *session, bool is_starting)
{
    struct zk *zk = session->zk;
    if (!session->config->settings->secret_file) {
        if (is_starting)
            log_warning("%s has no secret-file: whoever reaches ZooKeeper can run code on every "
                        "supervisor",
                        zk_source(zk));
        return true;
    }
    bool open = false;
    if (!session_check(session, zk_is_open(zk, NODE_ROOT, &open)))
        return false;
    return !open || session_refuse(session,
                                   "%s was made without a secret, and is open to all: use a new "
                                   "root, or mount it without secret-file",
                                   zk_source(zk));
}

/* Anyone who can write to these nodes could fill the server, or replace our root with theirs. */
static bool restrict_server(struct session *session)
{
    static const char *const paths[] = { "/", "/zookeeper", "/zookeeper/quota" };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        bool open = false;
        if (!session_check(session, zk_is_open(session->zk, paths[i], &open)) ||
            (open && !session_check(session, zk_restrict(session->zk, paths[i]))))
            return false;
    }
    return true;
}

bool cluster_root_restore_folders(struct session *session)
{
    g_autoptr(GPtrArray) present = session_list(session, NODE_ROOT, false);
    for (size_t i = 0; present && i < G_N_ELEMENTS(folders); i++) {
        if (g_ptr_array_find_with_equal_func(present, folders[i], g_str_equal, NULL))
            continue;
        log_warning("%s/%s was deleted, and is made again", zk_source(session->zk), folders[i]);
        struct zk_op op = { .kind = ZK_CREATE, .path = folders[i] };
        if (!check_write(session, zk_commit(session->zk, &op, 1, NULL)))
            return false;
    }
    return present != NULL;
}

char *cluster_root_prepare(struct session *session, bool is_starting, int format)
{
    ZK_NODE root = { 0 };
    if ((session->config->owns_server && !restrict_server(session)) ||
        !read_or_create(session, &root, format))
        return NULL;

    g_autoptr(GError) error = NULL;
    g_autofree char *cluster = root_decode(root.data, &session->root_format, &error);
    if (fault_of(error) == FAULT_UNSUPPORTED)
        session_refuse(session, "%s: %s", zk_source(session->zk), error->message);
    else if (error)
        session_refuse(session,
                       "%s is not the root of a topofs cluster: pick another, or use "
                       "-o storm if it is Storm's",
                       zk_source(session->zk));
    if (error || !check_access(session, is_starting) ||
        (session_may_lead(session) && !cluster_root_restore_folders(session)))
        return NULL;
    return g_steal_pointer(&cluster);
}
