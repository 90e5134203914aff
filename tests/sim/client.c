#include "client.h"

#include "sim.h"

struct zk *client_new(msec timeout, zk_notice_fn on_notice, void *context)
{
    struct zk *zk = g_new(struct zk, 1);
    *zk = (struct zk){
        .on_notice = on_notice,
        .context = context,
        .timeout = timeout,
        .node_watches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .child_watches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return zk;
}

static void deliver_in_flight(struct zk *zk)
{
    g_autoptr(GArray) ops = g_steal_pointer(&zk->in_flight);
    if (ops && ensemble_has_session(zk->in_flight_session) &&
        ensemble_commit(zk->in_flight_session, (struct zk_op *)(void *)ops->data, ops->len, NULL) ==
            ZK_OK)
        trace("a commit without a reply lands");
}

void client_free(struct zk *zk)
{
    deliver_in_flight(zk);
    client_cut(zk, 0);
    g_hash_table_unref(zk->node_watches);
    g_hash_table_unref(zk->child_watches);
    g_free(zk);
}

void client_cut(struct zk *zk, msec duration)
{
    zk->reconnect_at = MAX(zk->reconnect_at, sim.now + duration);
    if (!zk->connected)
        return;
    zk->connected = false;
    ensemble_expire_at(zk->session, sim.now + zk->timeout);
    zk->on_notice(zk->context, ZK_DISCONNECTED, NULL);
}

void client_freeze(struct zk *zk)
{
    if (zk->connected)
        ensemble_expire_at(zk->session, sim.now + zk->timeout);
}

void client_thaw(struct zk *zk)
{
    if (!ensemble_has_session(zk->session))
        client_cut(zk, 0);
    else if (zk->connected)
        ensemble_expire_at(zk->session, NEVER);
}

static void notify(struct zk *zk, const struct node_change *change)
{
    if (g_hash_table_remove(zk->node_watches, change->path))
        zk->on_notice(zk->context, ZK_CHANGED, change->path);
    const char *slash = strrchr(change->path, '/');
    if (!change->changes_parent || !slash)
        return;
    g_autofree char *parent = g_strndup(change->path, (size_t)(slash - change->path));
    if (g_hash_table_remove(zk->child_watches, parent))
        zk->on_notice(zk->context, ZK_CHILDREN_CHANGED, parent);
}

static void catch_up(struct zk *zk)
{
    while (zk->seen < ensemble_zxid()) {
        const GArray *changes = ensemble.transactions->pdata[zk->seen++];
        for (guint i = 0; i < changes->len; i++)
            notify(zk, &g_array_index(changes, struct node_change, i));
    }
}

/* A client may give up a session that is still alive, and then reach a server that lags. */
static void reconnect(struct zk *zk)
{
    if (ensemble_has_session(zk->session) && !(zk->commits_per_loss && one_in(4))) {
        /* The leader refuses what a session's former server still sends. */
        if (zk->in_flight_session == zk->session)
            g_clear_pointer(&zk->in_flight, g_array_unref);
        ensemble_expire_at(zk->session, NEVER);
    } else {
        zk->session = ensemble_open_session();
        g_hash_table_remove_all(zk->node_watches);
        g_hash_table_remove_all(zk->child_watches);
        zk->seen = ensemble_zxid();
        if (zk->commits_per_loss) {
            zk->seen -= pick((int)MIN(zk->seen, 20) + 1);
            zk->lag_until = sim.now + pick_time(zk->timeout);
        }
    }
    zk->connected = true;
    zk->on_notice(zk->context, ZK_CONNECTED, NULL);
}

msec client_step(struct zk *zk)
{
    if (zk->in_flight && sim.now >= zk->arrives_at)
        deliver_in_flight(zk);
    if (!zk->connected && sim.now >= zk->reconnect_at)
        reconnect(zk);
    if (zk->connected && sim.now >= zk->lag_until)
        catch_up(zk);

    msec next = zk->in_flight ? zk->arrives_at : NEVER;
    if (!zk->connected)
        return MIN(next, zk->reconnect_at);
    return zk->seen < ensemble_zxid() ? MIN(next, zk->lag_until) : next;
}

/* Returns false if the call fails at once, since the connection is down. */
static bool begin_call(struct zk *zk)
{
    if (zk->connected && zk->interleave)
        zk->interleave(zk->owner);
    if (zk->connected && sim.now >= zk->lag_until)
        catch_up(zk);
    return zk->connected;
}

/* Returns ZK_OK, or an injected error: what is left after the real client has retried. */
static enum zk_result refusal(const struct zk *zk, enum call call)
{
    const struct refusals *refusals = zk->refusals;
    if (!refusals || refusals->call != call || !one_in(refusals->calls_per_refusal))
        return ZK_OK;
    trace("ZooKeeper answers a call with %d", refusals->code);
    return zk_result_of(refusals->code, call == CALL_COMMIT);
}

int64_t zk_session(struct zk *zk)
{
    return zk->connected ? zk->session : 0;
}

const char *zk_source(G_GNUC_UNUSED const struct zk *zk)
{
    return "simulated:2181/topofs";
}

struct zk_tls zk_describe_tls(G_GNUC_UNUSED struct zk *zk)
{
    return (struct zk_tls){ 0 };
}

void zk_node_clear(struct zk_node *node)
{
    g_clear_pointer(&node->data, g_bytes_unref);
}

/* The numbers keep their lengths. */
static GBytes *with_wrong_schedules(const char *bytes, gsize size)
{
    static const char key[] = "\"scheduled-until\":";
    GString *text = g_string_new_len(bytes, (gssize)size);
    for (char *at = text->str; (at = strstr(at, key));) {
        at += strlen(key);
        g_autofree char *wrong = g_strdup_printf(
            "%" G_GINT64_FORMAT, g_ascii_strtoll(at, NULL, 10) + ensemble.schedule_error);
        g_string_overwrite(text, (gsize)(at - text->str), wrong);
    }
    return g_string_free_to_bytes(text);
}

static GBytes *data_to_read(GBytes *stored)
{
    gsize size = 0;
    const char *bytes = g_bytes_get_data(stored, &size);
    if (ensemble.schedule_error != 0 && size > 0)
        return with_wrong_schedules(bytes, size);
    static const char pause[] = "\"canary\":\"paused\"";
    if (!ensemble.loses_pauses || size == 0 || !g_strstr_len(bytes, (gssize)size, pause))
        return g_bytes_ref(stored);
    GString *text = g_string_new_len(bytes, (gssize)size);
    g_string_replace(text, pause, "\"canary\":\"passed\"", 0);
    return g_string_free_to_bytes(text);
}

static struct zk_node read_node(struct zk *zk, enum call call, const char *path)
{
    if (!begin_call(zk))
        return (struct zk_node){ .result = ZK_AWAY };
    enum zk_result refused = refusal(zk, call);
    if (refused != ZK_OK)
        return (struct zk_node){ .result = refused };
    const struct revision *found = ensemble_get(path, zk->seen);
    if (!found)
        return (struct zk_node){ .result = ZK_NO_NODE };
    return (struct zk_node){ ZK_OK,          data_to_read(found->data),
                             found->version, found->session,
                             found->created, .modified = found->modified };
}

enum zk_result zk_get(struct zk *zk, const char *path, bool watch, struct zk_node *node)
{
    *node = read_node(zk, CALL_GET, path);
    if (watch && zk_result_is_answer(node->result))
        g_hash_table_add(zk->node_watches, g_strdup(path));
    return node->result;
}

enum zk_result zk_get_many(struct zk *zk, const GPtrArray *paths, bool watch, GArray **nodes)
{
    *nodes = g_array_new(false, false, sizeof(struct zk_node));
    g_array_set_clear_func(*nodes, (GDestroyNotify)zk_node_clear);
    for (guint i = 0; i < paths->len; i++) {
        struct zk_node node = read_node(zk, CALL_GET_MANY, paths->pdata[i]);
        if (watch && node.result == ZK_OK)
            g_hash_table_add(zk->node_watches, g_strdup(paths->pdata[i]));
        g_array_append_val(*nodes, node);
    }
    return zk_result_of_many(*nodes);
}

enum zk_result zk_list(struct zk *zk, const char *path, bool watch, GPtrArray **names)
{
    if (!begin_call(zk))
        return ZK_AWAY;
    enum zk_result refused = refusal(zk, CALL_LIST);
    if (refused != ZK_OK)
        return refused;
    if (!ensemble_get(path, zk->seen))
        return ZK_NO_NODE;
    *names = ensemble_list(path, zk->seen);
    if (watch)
        g_hash_table_add(zk->child_watches, g_strdup(path));
    return ZK_OK;
}

enum zk_result zk_sync(struct zk *zk)
{
    if (!begin_call(zk))
        return ZK_AWAY;
    enum zk_result refused = refusal(zk, CALL_SYNC);
    if (refused == ZK_OK)
        catch_up(zk);
    return refused;
}

static void op_clear(struct zk_op *op)
{
    g_free((char *)op->path);
    g_bytes_unref(op->data);
}

/* The commit reaches the ensemble late, or never. */
static void lose_on_the_way(struct zk *zk, const struct zk_op *ops, size_t count)
{
    deliver_in_flight(zk);
    client_cut(zk, pick_time(zk->timeout));
    if (one_in(3))
        return;
    zk->in_flight = g_array_new(false, false, sizeof(struct zk_op));
    g_array_set_clear_func(zk->in_flight, (GDestroyNotify)op_clear);
    for (size_t i = 0; i < count; i++) {
        struct zk_op copy = { ops[i].kind, g_strdup(ops[i].path),
                              ops[i].data ? g_bytes_ref(ops[i].data) : NULL, ops[i].version };
        g_array_append_val(zk->in_flight, copy);
    }
    zk->in_flight_session = zk->session;
    zk->arrives_at = sim.now + pick_time(zk->timeout);
}

enum zk_result zk_commit(struct zk *zk, const struct zk_op *ops, size_t count, size_t *culprit)
{
    if (!begin_call(zk))
        return ZK_AWAY;
    enum zk_result injected = refusal(zk, CALL_COMMIT);
    if (injected == ZK_LOST && one_in(2)) {
        ensemble_commit(zk->session, ops, count, NULL);
        catch_up(zk);
    }
    if (injected != ZK_OK)
        return injected;

    bool lost = one_in(zk->commits_per_loss);
    if (lost)
        trace("a commit loses its reply");
    if (lost && one_in(2)) {
        lose_on_the_way(zk, ops, count);
        return ZK_LOST;
    }
    size_t refused = 0;
    enum zk_result result = ensemble_commit(zk->session, ops, count, &refused);
    if (lost)
        client_cut(zk, pick_time(zk->timeout));
    if (!begin_call(zk))
        return ZK_LOST;
    catch_up(zk);
    if (culprit && result != ZK_OK)
        *culprit = refused;
    return result;
}

/* The simulated root has no parents, and its clusters have no secret. */
enum zk_result zk_make_parents(struct zk *zk)
{
    return begin_call(zk) ? ZK_OK : ZK_AWAY;
}

enum zk_result zk_is_open(G_GNUC_UNUSED struct zk *zk, const char *path, G_GNUC_UNUSED bool *open)
{
    violation("a cluster without a secret reads the ACL of \"%s\"", path);
    return ZK_FAILED;
}

enum zk_result zk_restrict(G_GNUC_UNUSED struct zk *zk, const char *path)
{
    violation("a cluster without a secret sets the ACL of \"%s\"", path);
    return ZK_FAILED;
}
