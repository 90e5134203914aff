/* The root: that it is ours, that it is closed if it should be, and that its folders are there. */
#include "internal.h"

#include "topofs/base/log.h"

static const char *const folders[] = {
    FOLDER_TOPOLOGIES,  FOLDER_ASSIGNMENTS, FOLDER_ERRORS,  FOLDER_SPECS,   FOLDER_FILES,
    FOLDER_SUPERVISORS, FOLDER_ORDERS,      FOLDER_REPORTS, FOLDER_FETCHES, FOLDER_REQUESTS,
    FOLDER_JOURNAL,     FOLDER_AUDIT,       NODE_TERM,
};

/* Another mount that does the same at the same time is no failure. */
static bool written(struct engine *engine, enum zk_result result)
{
    return result == ZK_EXISTS || result == ZK_BAD_VERSION || engine_reached(engine, result);
}

/* An operator may have made an empty root beforehand, to give it a quota or an ACL. */
static bool found_cluster(struct engine *engine, const struct zk_node *empty_root)
{
    struct zk *zk = engine->config.zk;
    g_autoptr(GBytes) root = root_encode(token_new().text);
    g_autoptr(GBytes) head = head_encode(&(struct head){ 0 });
    struct zk_op ops[G_N_ELEMENTS(folders) + 2] = {
        { empty_root ? ZK_SET : ZK_CREATE, NODE_ROOT, root, empty_root ? empty_root->version : 0 },
        { ZK_CREATE, NODE_HEAD, head, 0 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        ops[i + 2] = (struct zk_op){ .kind = ZK_CREATE, .path = folders[i] };

    enum zk_result result = ZK_OK;
    if (!empty_root)
        result = zk_make_parents(zk);
    else if (engine->settings->secret_file)
        result = zk_restrict(zk, NODE_ROOT);
    return engine_reached(engine, result) &&
           written(engine, zk_commit(zk, ops, G_N_ELEMENTS(ops), NULL));
}

/* Leaves a root with data in `root`. */
static bool read_or_found(struct engine *engine, struct zk_node *root)
{
    struct zk *zk = engine->config.zk;
    g_autoptr(GPtrArray) children = engine_list(engine, NODE_ROOT, false);
    if (!children || !engine_reached(engine, zk_get(zk, NODE_ROOT, false, root)))
        return false;
    if (root->data && (g_bytes_get_size(root->data) > 0 || children->len > 0))
        return true;
    if (!engine_may_lead(engine))
        return engine_await(engine, "%s holds no cluster yet: start a mount that may lead",
                            zk_source(zk));
    if (!found_cluster(engine, root->data ? root : NULL))
        return false;
    zk_node_clear(root);
    enum zk_result result = zk_get(zk, NODE_ROOT, false, root);
    return result == ZK_OK || engine_detach(engine, result);
}

static bool check_access(struct engine *engine)
{
    struct zk *zk = engine->config.zk;
    if (!engine->settings->secret_file) {
        if (!engine->replica.state)
            log_warning("%s has no secret-file: whoever reaches ZooKeeper can run code on every "
                        "supervisor",
                        zk_source(zk));
        return true;
    }
    bool open = false;
    if (!engine_reached(engine, zk_is_open(zk, NODE_ROOT, &open)))
        return false;
    return !open || engine_refuse(engine,
                                  "%s was made without a secret, and is open to all: use a new "
                                  "root, or mount it without secret-file",
                                  zk_source(zk));
}

/* Whoever may write in these could fill the server, or put a root of their own in place of ours. */
static bool close_server(struct engine *engine)
{
    static const char *const paths[] = { "/", "/zookeeper", "/zookeeper/quota" };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        bool open = false;
        if (!engine_reached(engine, zk_is_open(engine->config.zk, paths[i], &open)) ||
            (open && !engine_reached(engine, zk_restrict(engine->config.zk, paths[i]))))
            return false;
    }
    return true;
}

bool root_restore_folders(struct engine *engine)
{
    g_autoptr(GPtrArray) present = engine_list(engine, NODE_ROOT, false);
    for (size_t i = 0; present && i < G_N_ELEMENTS(folders); i++) {
        if (g_ptr_array_find_with_equal_func(present, folders[i], g_str_equal, NULL))
            continue;
        log_warning("%s/%s was deleted, and is made again", zk_source(engine->config.zk),
                    folders[i]);
        struct zk_op op = { .kind = ZK_CREATE, .path = folders[i] };
        if (!written(engine, zk_commit(engine->config.zk, &op, 1, NULL)))
            return false;
    }
    return present != NULL;
}

char *root_prepare(struct engine *engine)
{
    ZK_NODE root = { 0 };
    if ((engine->config.backend.owns_server && !close_server(engine)) ||
        !read_or_found(engine, &root))
        return NULL;

    g_autoptr(GError) error = NULL;
    g_autofree char *cluster = root_decode(root.data, &error);
    if (fault_of(error) == FAULT_UNSUPPORTED)
        engine_refuse(engine, "%s: %s", zk_source(engine->config.zk), error->message);
    else if (error)
        engine_refuse(engine,
                      "%s is not the root of a topofs cluster: pick another, or use "
                      "-o storm if it is Storm's",
                      zk_source(engine->config.zk));
    if (error || !check_access(engine) ||
        (engine_may_lead(engine) && !root_restore_folders(engine)))
        return NULL;
    return g_steal_pointer(&cluster);
}
