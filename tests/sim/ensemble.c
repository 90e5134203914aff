#include "ensemble.h"

#include "sim.h"

#include "topofs/base/each.h"
#include "topofs/store/layout.h"

struct ensemble ensemble;

static int compare_paths(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    return strcmp(a, b);
}

void ensemble_start(void)
{
    ensemble = (struct ensemble){
        .nodes = g_tree_new_full(compare_paths, NULL, g_free, (GDestroyNotify)g_array_unref),
        .transactions = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
        .expiries = g_array_new(false, true, sizeof(msec)),
    };
    g_array_set_size(ensemble.expiries, 1);
}

void ensemble_stop(void)
{
    g_tree_unref(ensemble.nodes);
    g_ptr_array_unref(ensemble.transactions);
    g_array_unref(ensemble.expiries);
}

int64_t ensemble_zxid(void)
{
    return ensemble.transactions->len;
}

static const struct revision *revision_at(const GArray *history, int64_t zxid)
{
    for (guint i = history ? history->len : 0; i-- > 0;) {
        const struct revision *revision = &g_array_index(history, struct revision, i);
        if (revision->zxid <= zxid)
            return revision->data ? revision : NULL;
    }
    return NULL;
}

const struct revision *ensemble_get(const char *path, int64_t zxid)
{
    return revision_at(g_tree_lookup(ensemble.nodes, path), zxid);
}

GPtrArray *ensemble_list(const char *folder, int64_t zxid)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *prefix = g_strconcat(folder, folder[0] ? "/" : "", NULL);
    for (GTreeNode *node = g_tree_upper_bound(ensemble.nodes, prefix);
         node && g_str_has_prefix(g_tree_node_key(node), prefix); node = g_tree_node_next(node)) {
        const char *name = (const char *)g_tree_node_key(node) + strlen(prefix);
        if (!strchr(name, '/') && revision_at(g_tree_node_value(node), zxid))
            g_ptr_array_add(names, g_strdup(name));
    }
    return names;
}

static bool is_fence(const char *path)
{
    return strcmp(path, NODE_HEAD) == 0 || g_str_has_prefix(path, FOLDER_JOURNAL "/");
}

static enum zk_result check_op(const struct zk_op *op, const struct revision *node)
{
    bool creates = op->kind == ZK_CREATE || op->kind == ZK_CREATE_EPHEMERAL;
    if (node && ensemble.unfenced && is_fence(op->path))
        return ZK_OK;
    if (creates) {
        const char *slash = strrchr(op->path, '/');
        g_autofree char *parent = g_strndup(op->path, slash ? (size_t)(slash - op->path) : 0);
        if (op->path[0] && !ensemble_get(parent, LATEST))
            return ZK_NO_NODE;
        return node ? ZK_EXISTS : ZK_OK;
    }
    if (!node)
        return ZK_NO_NODE;
    if (op->version != ZK_ANY_VERSION && op->version != node->version)
        return ZK_BAD_VERSION;
    g_autoptr(GPtrArray) children = op->kind == ZK_DELETE ? ensemble_list(op->path, LATEST) : NULL;
    return children && children->len > 0 ? ZK_NOT_EMPTY : ZK_OK;
}

static void revision_clear(struct revision *revision)
{
    g_bytes_unref(revision->data);
}

static struct node_change apply_op(const struct zk_op *op, const struct revision *node,
                                   int64_t session)
{
    int64_t zxid = ensemble_zxid() + 1;
    struct revision next = { .created = zxid };
    if (op->kind == ZK_SET) {
        next = *node;
        next.version = (int)((unsigned)next.version + 1);
        if (next.version == ZK_ANY_VERSION && ensemble.skips_any_version)
            next.version = 0;
    } else if (op->kind == ZK_CREATE_EPHEMERAL) {
        next.session = session;
    }
    next.zxid = zxid;
    next.modified = clock_wall();
    if (op->kind != ZK_DELETE)
        next.data = op->data ? g_bytes_ref(op->data) : g_bytes_new_static("", 0);

    GTreeNode *found = g_tree_lookup_node(ensemble.nodes, op->path);
    if (!found) {
        GArray *history = g_array_new(false, false, sizeof(struct revision));
        g_array_set_clear_func(history, (GDestroyNotify)revision_clear);
        found = g_tree_insert_node(ensemble.nodes, g_strdup(op->path), history);
    }
    g_array_append_val((GArray *)g_tree_node_value(found), next);
    return (struct node_change){ g_tree_node_key(found), op->kind != ZK_SET };
}

static void roll_back(const GArray *changes)
{
    for (guint i = 0; i < changes->len; i++) {
        GArray *history =
            g_tree_lookup(ensemble.nodes, g_array_index(changes, struct node_change, i).path);
        g_array_set_size(history, history->len - 1);
    }
}

enum zk_result ensemble_commit(int64_t session, const struct zk_op *ops, size_t count,
                               size_t *culprit)
{
    g_autoptr(GArray) changes = g_array_new(false, false, sizeof(struct node_change));
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct revision *node = ensemble_get(ops[i].path, LATEST);
        bytes += strlen(ops[i].path) + ZK_OP_OVERHEAD;
        bytes += ops[i].data ? g_bytes_get_size(ops[i].data) : 0;
        enum zk_result result = bytes > ZK_COMMIT_BYTES ? ZK_FAILED : check_op(&ops[i], node);
        if (result != ZK_OK) {
            roll_back(changes);
            if (culprit)
                *culprit = i;
            return result;
        }
        if (ops[i].kind != ZK_CHECK) {
            struct node_change change = apply_op(&ops[i], node, session);
            g_array_append_val(changes, change);
        }
    }
    g_ptr_array_add(ensemble.transactions, g_steal_pointer(&changes));
    if (session != 0 && ensemble.on_commit)
        ensemble.on_commit(ops, count);
    return ZK_OK;
}

void ensemble_edit(const char *path, const char *text)
{
    g_autoptr(GBytes) data = text ? g_bytes_new(text, strlen(text)) : NULL;
    struct zk_op op = { text ? ZK_SET : ZK_DELETE, path, data, ZK_ANY_VERSION };
    ensemble_commit(0, &op, 1, NULL);
}

void ensemble_set_version(const char *path, int version)
{
    ((struct revision *)ensemble_get(path, LATEST))->version = version;
}

int64_t ensemble_open_session(void)
{
    msec expiry = NEVER;
    g_array_append_val(ensemble.expiries, expiry);
    return ensemble.expiries->len - 1;
}

bool ensemble_has_session(int64_t session)
{
    return g_array_index(ensemble.expiries, msec, session) != 0;
}

void ensemble_expire_at(int64_t session, msec when)
{
    if (ensemble_has_session(session))
        g_array_index(ensemble.expiries, msec, session) = when;
}

static void end_session(int64_t session)
{
    g_array_index(ensemble.expiries, msec, session) = 0;
    for (GTreeNode *node = g_tree_node_first(ensemble.nodes); node; node = g_tree_node_next(node)) {
        const struct revision *revision = revision_at(g_tree_node_value(node), LATEST);
        if (revision && revision->session == session)
            ensemble_edit(g_tree_node_key(node), NULL);
    }
}

msec ensemble_expire(void)
{
    msec next = NEVER;
    for (guint session = 1; session < ensemble.expiries->len; session++) {
        msec expiry = g_array_index(ensemble.expiries, msec, session);
        if (expiry != 0 && expiry <= sim.now)
            end_session(session);
        else if (expiry != 0)
            next = MIN(next, expiry);
    }
    return next;
}
