/* The reads and writes of zk.h. Each sends requests on the session, and waits for the replies. */
#include "session.h"

#include "topofs/base/log.h"
#include "topofs/base/text.h"

enum {
    /* A server stops reading from every client once 1,000 requests are waiting. */
    WINDOW = 256,
};

#define THROTTLE_TIMEOUT SECOND
#define LONGEST_PAUSE (SECOND / 10)

struct backoff {
    msec pause;
    msec deadline;
};

/* Pauses, and returns whether to try again. That is safe, since a throttled request has not run. */
static bool backs_off(struct backoff *backoff, enum zk_result result)
{
    if (result != ZK_THROTTLED)
        return false;
    if (backoff->pause == 0)
        backoff->deadline = clock_steady() + THROTTLE_TIMEOUT;
    backoff->pause = CLAMP(2 * backoff->pause, 1, LONGEST_PAUSE);
    g_usleep((gulong)(backoff->pause * G_TIME_SPAN_MILLISECOND));
    return clock_steady() < backoff->deadline;
}

#define RETRY_THROTTLED(result, attempt) \
    for (struct backoff backoff = { 0 }; backs_off(&backoff, (result) = (attempt));)

/*
 * We add the root ourselves. With the library's chroot, a multi aborts the process, and no node
 * above the root can be reached.
 */
static char *absolute_path(const struct zk *zk, const char *path)
{
    if (path[0] == '/')
        return g_strdup(path);
    return g_strconcat(zk->source.root, path[0] ? "/" : "", path, NULL);
}

/* The library passes a completion its context as const. */
static struct zk_request *request_of(const void *context)
{
    return (struct zk_request *)context;
}

static void on_done(int code, const void *context)
{
    zk_request_claim(request_of(context));
    zk_request_finish(request_of(context), code);
}

/* ---- Reading ---- */

void zk_node_clear(struct zk_node *node)
{
    g_clear_pointer(&node->data, g_bytes_unref);
}

static void on_data(int code, const char *data, int length, const struct Stat *stat,
                    const void *context)
{
    struct zk_request *request = request_of(context);
    if (zk_request_claim(request) && code == ZOK) {
        struct zk_node *node = request->reply;
        /* A node without data has the length -1. */
        node->data = length > 0 ? g_bytes_new(data, (size_t)length) : g_bytes_new_static("", 0);
        node->version = stat->version;
        node->session = stat->ephemeralOwner;
        node->created = stat->czxid;
        node->modified = stat->mtime;
        node->children = stat->numChildren;
    }
    zk_request_finish(request, code);
}

static void ask_for_node(struct zk_call *call, const char *path, bool watch, struct zk_node *node)
{
    g_autofree char *absolute = absolute_path(call->zk, path);
    struct zk_request *request = zk_request_new(call, &node->result, node);
    zk_request_watch(request, watch ? ZK_WATCH_NODE : ZK_WATCH_NONE, absolute);
    zk_request_sent(request, zoo_aget(call->zk->handle, absolute, watch, on_data, request));
}

static void on_exists(int code, const struct Stat *stat, const void *context)
{
    struct zk_request *request = request_of(context);
    if (zk_request_claim(request))
        *(bool *)request->reply = stat != NULL;
    /* ZooKeeper sets the watch whether or not the node exists. */
    zk_request_finish(request, code == ZNONODE ? ZOK : code);
}

/* Watches a node that was absent. ZK_OK means that it has been created meanwhile. */
static enum zk_result watch_absent(struct zk_call *call, const char *path)
{
    g_autofree char *absolute = absolute_path(call->zk, path);
    enum zk_result result = ZK_AWAY;
    bool exists = false;
    struct zk_request *request = zk_request_new(call, &result, &exists);
    zk_request_watch(request, ZK_WATCH_NODE, absolute);
    zk_request_sent(request, zoo_aexists(call->zk->handle, absolute, true, on_exists, request));
    if (!zk_call_wait(call, 0))
        return ZK_AWAY;
    return result == ZK_OK && !exists ? ZK_NO_NODE : result;
}

static enum zk_result try_get(struct zk *zk, const char *path, bool watch, struct zk_node *node)
{
    *node = (struct zk_node){ .result = ZK_AWAY };
    ZK_CALL call;
    if (!zk_call_begin(&call, zk))
        return ZK_AWAY;
    do {
        node->result = ZK_AWAY;
        ask_for_node(&call, path, watch, node);
        bool connected = zk_call_wait(&call, 0);
        if (node->result != ZK_NO_NODE || !watch)
            break;
        node->result = connected ? watch_absent(&call, path) : ZK_AWAY;
    } while (node->result == ZK_OK);
    return node->result;
}

enum zk_result zk_get(struct zk *zk, const char *path, bool watch, struct zk_node *node)
{
    enum zk_result result;
    RETRY_THROTTLED (result, try_get(zk, path, watch, node))
        continue;
    return result;
}

static void clear_element(void *node)
{
    zk_node_clear(node);
}

/* Asks for each node whose result is `wanted`, and returns how many those were. */
static guint get_each(struct zk *zk, const GPtrArray *paths, bool watch, GArray *nodes,
                      enum zk_result wanted, unsigned window)
{
    ZK_CALL call;
    bool connected = zk_call_begin(&call, zk);
    guint asked = 0;
    for (guint i = 0; i < paths->len; i++) {
        struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        if (node->result != wanted)
            continue;
        asked++;
        node->result = ZK_AWAY;
        if (connected)
            ask_for_node(&call, paths->pdata[i], watch, node);
        if (connected && call.unanswered >= window)
            connected = zk_call_wait(&call, window / 2);
    }
    zk_call_wait(&call, 0);
    return asked;
}

enum zk_result zk_get_many(struct zk *zk, const GPtrArray *paths, bool watch, GArray **nodes)
{
    *nodes = g_array_sized_new(false, false, sizeof(struct zk_node), paths->len);
    g_array_set_clear_func(*nodes, clear_element);
    for (guint i = 0; i < paths->len; i++)
        g_array_append_vals(*nodes, &(struct zk_node){ .result = ZK_AWAY }, 1);

    guint asked = get_each(zk, paths, watch, *nodes, ZK_AWAY, WINDOW);
    /* Our own requests may be what overloads the server, so each round sends fewer at once. */
    struct backoff backoff = { 0 };
    for (unsigned window = WINDOW / 4; backs_off(&backoff, zk_result_of_many(*nodes));
         window = MAX(window / 4, 1)) {
        guint again = get_each(zk, paths, watch, *nodes, ZK_THROTTLED, window);
        if (again < asked)
            backoff = (struct backoff){ 0 };
        asked = again;
    }
    return zk_result_of_many(*nodes);
}

static void on_children(int code, const struct String_vector *children, const void *context)
{
    struct zk_request *request = request_of(context);
    if (zk_request_claim(request) && code == ZOK) {
        for (int i = 0; i < children->count; i++)
            g_ptr_array_add(request->reply, g_strdup(children->data[i]));
    }
    zk_request_finish(request, code);
}

static enum zk_result add_children(struct zk *zk, const char *path, bool watch, GPtrArray *names)
{
    g_autofree char *absolute = absolute_path(zk, path);
    enum zk_result result = ZK_AWAY;
    ZK_CALL call;
    if (!zk_call_begin(&call, zk))
        return ZK_AWAY;
    struct zk_request *request = zk_request_new(&call, &result, names);
    zk_request_watch(request, watch ? ZK_WATCH_CHILDREN : ZK_WATCH_NONE, absolute);
    zk_request_sent(request, zoo_aget_children(zk->handle, absolute, watch, on_children, request));
    zk_call_wait(&call, 0);
    return result;
}

enum zk_result zk_list(struct zk *zk, const char *path, bool watch, GPtrArray **names)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    enum zk_result result;
    RETRY_THROTTLED (result, add_children(zk, path, watch, found))
        continue;
    if (result == ZK_OK) {
        g_ptr_array_sort(found, text_compare_indirect);
        *names = g_steal_pointer(&found);
    }
    return result;
}

static void on_synced(int code, G_GNUC_UNUSED const char *path, const void *context)
{
    on_done(code, context);
}

static enum zk_result try_sync(struct zk *zk)
{
    enum zk_result result = ZK_AWAY;
    ZK_CALL call;
    if (!zk_call_begin(&call, zk))
        return ZK_AWAY;
    struct zk_request *request = zk_request_new(&call, &result, NULL);
    zk_request_sent(request, zoo_async(zk->handle, "/", on_synced, request));
    zk_call_wait(&call, 0);
    return result;
}

enum zk_result zk_sync(struct zk *zk)
{
    enum zk_result result;
    RETRY_THROTTLED (result, try_sync(zk))
        continue;
    return result;
}

/* ---- Writing ---- */

struct multi {
    zoo_op_t *ops;
    GPtrArray *paths;
    size_t bytes;
};

static void multi_clear(struct multi *multi)
{
    g_free(multi->ops);
    g_ptr_array_unref(multi->paths);
}

/* Returns false for a path on which zoo_amulti would abort the process. */
static bool multi_add(struct multi *multi, const struct zk *zk, const struct zk_op *op)
{
    zoo_op_t *out = &multi->ops[multi->paths->len];
    char *path = absolute_path(zk, op->path);
    g_ptr_array_add(multi->paths, path);
    size_t size = op->data ? g_bytes_get_size(op->data) : 0;
    const char *data = size > 0 ? g_bytes_get_data(op->data, NULL) : "";
    multi->bytes += strlen(op->path) + size + ZK_OP_OVERHEAD;

    switch (op->kind) {
    case ZK_CREATE:
    case ZK_CREATE_EPHEMERAL:
        zoo_create_op_init(out, path, data, (int)size, &zk->acl.vector,
                           op->kind == ZK_CREATE ? ZOO_PERSISTENT : ZOO_EPHEMERAL, NULL, 0);
        break;
    case ZK_SET:
        zoo_set_op_init(out, path, data, (int)size, op->version, NULL);
        break;
    case ZK_DELETE:
        zoo_delete_op_init(out, path, op->version);
        break;
    case ZK_CHECK:
        zoo_check_op_init(out, path, op->version);
        break;
    }
    return zk_path_is_valid(path);
}

static void on_committed(int code, const void *context)
{
    struct zk_request *request = request_of(context);
    if (zk_request_claim(request) && code != ZOK) {
        /* Each result is 0 before the operation that failed, and -2 after it. */
        size_t first = 0;
        while (first < request->op_count && request->op_results[first].err == ZOK)
            first++;
        *(size_t *)request->reply = first < request->op_count ? first : 0;
    }
    zk_request_finish(request, code);
}

static enum zk_result send_multi(struct zk *zk, const struct multi *multi, size_t *culprit)
{
    enum zk_result result = ZK_LOST;
    ZK_CALL call;
    if (!zk_call_begin(&call, zk))
        return ZK_AWAY;
    struct zk_request *request = zk_request_new(&call, &result, culprit);
    request->op_count = multi->paths->len;
    request->op_results = g_new0(zoo_op_result_t, request->op_count);
    zk_request_sent(request, zoo_amulti(zk->handle, (int)request->op_count, multi->ops,
                                        request->op_results, on_committed, request));
    zk_call_wait(&call, 0);
    return result;
}

static bool acl_is_guess(struct zk *zk)
{
    pthread_mutex_lock(&zk->lock);
    bool is_guess = zk->acl.is_guess;
    pthread_mutex_unlock(&zk->lock);
    return is_guess;
}

/*
 * A node with a wrong id would be closed to everyone. So if the root cannot tell us the id, a
 * commit that starts with a create also has to read its new node, or else fail as a whole.
 */
static enum zk_result confirm_acl(struct zk *zk, struct multi *multi, const struct zk_op *first)
{
    bool is_open = false;
    enum zk_result result = acl_is_guess(zk) ? zk_is_open(zk, "", &is_open) : ZK_OK;
    if (result == ZK_NO_NODE && first->kind == ZK_CREATE)
        multi_add(multi, zk, &(struct zk_op){ ZK_CHECK, first->path, .version = ZK_ANY_VERSION });
    return result == ZK_NO_NODE || result == ZK_DENIED ? ZK_OK : result;
}

enum zk_result zk_commit(struct zk *zk, const struct zk_op *ops, size_t count, size_t *culprit)
{
    __attribute__((cleanup(multi_clear))) struct multi multi = {
        .ops = g_new0(zoo_op_t, count + 1),
        .paths = g_ptr_array_new_with_free_func(g_free),
    };
    /* The server drops the connection on too big a commit, which would look like a lost reply. */
    size_t index = 0;
    while (index < count && multi_add(&multi, zk, &ops[index]) && multi.bytes <= ZK_COMMIT_BYTES)
        index++;

    enum zk_result result = multi.bytes > ZK_COMMIT_BYTES ? ZK_TOO_BIG : ZK_FAILED;
    if (index == count && (result = confirm_acl(zk, &multi, ops)) == ZK_OK) {
        RETRY_THROTTLED (result, send_multi(zk, &multi, &index))
            continue;
    }
    if (result == ZK_DENIED && index > 0 && multi.paths->len > count)
        log_warning("ZooKeeper's digestAlg is not SHA1, so a mount with zk-tls-cert cannot make "
                    "the root: create it with zkCli.sh, as an empty node");
    if (culprit && result != ZK_OK && index < count)
        *culprit = index;
    return result;
}

static enum zk_result make_if_missing(struct zk *zk, const char *path)
{
    /* Read first: without rights on the parent, a create is denied even if the node exists. */
    ZK_NODE node;
    enum zk_result result = zk_get(zk, path, false, &node);
    if (result != ZK_NO_NODE)
        return result == ZK_DENIED ? ZK_OK : result;
    result = zk_commit(zk, &(struct zk_op){ .kind = ZK_CREATE, .path = path }, 1, NULL);
    return result == ZK_EXISTS ? ZK_OK : result;
}

enum zk_result zk_make_parents(struct zk *zk)
{
    const char *root = zk->source.root;
    enum zk_result result = ZK_OK;
    for (const char *end = strchr(root + 1, '/'); end && result == ZK_OK;
         end = strchr(end + 1, '/')) {
        g_autofree char *parent = g_strndup(root, (size_t)(end - root));
        result = make_if_missing(zk, parent);
    }
    return result;
}

/* ---- Access ---- */

struct acl_reply {
    bool is_of_root;
    bool is_open;
};

static void on_acl(int code, struct ACL_vector *acl, G_GNUC_UNUSED struct Stat *stat,
                   const void *context)
{
    struct zk_request *request = request_of(context);
    if (zk_request_claim(request) && code == ZOK) {
        struct acl_reply *reply = request->reply;
        reply->is_open = acl_is_open(acl);
        if (reply->is_of_root)
            own_acl_learn(&request->zk->acl, acl);
    }
    zk_request_finish(request, code);
}

static enum zk_result try_is_open(struct zk *zk, const char *path, bool *open)
{
    g_autofree char *absolute = absolute_path(zk, path);
    enum zk_result result = ZK_AWAY;
    ZK_CALL call;
    if (!zk_call_begin(&call, zk))
        return ZK_AWAY;
    struct acl_reply reply = { .is_of_root = !path[0] };
    struct zk_request *request = zk_request_new(&call, &result, &reply);
    zk_request_sent(request, zoo_aget_acl(zk->handle, absolute, on_acl, request));
    zk_call_wait(&call, 0);
    *open = reply.is_open;
    return result;
}

enum zk_result zk_is_open(struct zk *zk, const char *path, bool *open)
{
    enum zk_result result;
    RETRY_THROTTLED (result, try_is_open(zk, path, open))
        continue;
    return result;
}

static enum zk_result try_restrict(struct zk *zk, const char *path, struct ACL_vector *acl)
{
    g_autofree char *absolute = absolute_path(zk, path);
    enum zk_result result = ZK_LOST;
    ZK_CALL call;
    if (!zk_call_begin(&call, zk))
        return ZK_AWAY;
    struct zk_request *request = zk_request_new(&call, &result, NULL);
    zk_request_sent(request,
                    zoo_aset_acl(zk->handle, absolute, ZK_ANY_VERSION, acl, on_done, request));
    zk_call_wait(&call, 0);
    return result;
}

enum zk_result zk_restrict(struct zk *zk, const char *path)
{
    enum zk_result result;
    RETRY_THROTTLED (result, try_restrict(zk, path, &ZOO_CREATOR_ALL_ACL))
        continue;
    if (result != ZK_OK || !zk->acl.is_spelt_out)
        return result;
    /* That has admitted the certificate too, but has also shown us the secret's id. */
    bool is_open = false;
    result = zk_is_open(zk, path, &is_open);
    if (result == ZK_OK) {
        RETRY_THROTTLED (result, try_restrict(zk, path, &zk->acl.vector))
            continue;
    }
    return result;
}
