#include "session.h"

#include "tunnel.h"

#include "topofs/base/log.h"
#include "topofs/base/text.h"

#include <signal.h>

#define RESOLVE_RETRY SECOND

/* ---- Watches ---- */

static char *watch_key(enum zk_watch watch, const char *path)
{
    return g_strdup_printf("%c%s", watch, path);
}

/* A watch's share of the packet that restores all watches: a length, and then its path. */
static size_t watch_size(const char *key)
{
    return sizeof(int32_t) + strlen(key + 1);
}

static void remember_watch(struct zk *zk, char *key)
{
    size_t size = watch_size(key);
    if (g_hash_table_add(zk->watches, key))
        zk->watch_bytes += size;
}

static void forget_watch(struct zk *zk, enum zk_watch watch, const char *path)
{
    g_autofree char *key = watch_key(watch, path);
    if (g_hash_table_remove(zk->watches, key))
        zk->watch_bytes -= watch_size(key);
}

/* ---- Calls and their requests ---- */

bool zk_call_begin(struct zk_call *call, struct zk *zk)
{
    *call = (struct zk_call){ .zk = zk };
    pthread_cond_init(&call->progress, NULL);
    pthread_mutex_lock(&zk->lock);
    call->drops = zk->drops;
    /*
     * The library's state changes before it tells us, and zoo_amulti aborts on an expired handle.
     */
    return zk->session != 0 && zoo_state(zk->handle) == ZOO_CONNECTED_STATE;
}

bool zk_call_wait(struct zk_call *call, unsigned unanswered)
{
    call->wake_at = unanswered;
    while (call->unanswered > unanswered)
        pthread_cond_wait(&call->progress, &call->zk->lock);
    return call->drops == call->zk->drops;
}

void zk_call_end(struct zk_call *call)
{
    g_assert(call->unanswered == 0);
    pthread_cond_destroy(&call->progress);
    pthread_mutex_unlock(&call->zk->lock);
}

struct zk_request *zk_request_new(struct zk_call *call, enum zk_result *result, void *reply)
{
    struct zk_request *request = g_new0(struct zk_request, 1);
    request->zk = call->zk;
    request->call = call;
    request->result = result;
    request->reply = reply;
    request->link.data = request;
    g_queue_push_tail_link(&call->zk->requests, &request->link);
    call->unanswered++;
    return request;
}

void zk_request_watch(struct zk_request *request, enum zk_watch watch, const char *path)
{
    if (watch != ZK_WATCH_NONE)
        request->watch = watch_key(watch, path);
}

static void release_caller(struct zk_request *request)
{
    struct zk_call *call = g_steal_pointer(&request->call);
    if (call && --call->unanswered <= call->wake_at)
        pthread_cond_signal(&call->progress);
}

static void request_free(struct zk_request *request)
{
    release_caller(request);
    g_queue_unlink(&request->zk->requests, &request->link);
    g_free(request->watch);
    g_free(request->op_results);
    g_free(request);
}

void zk_request_sent(struct zk_request *request, int code)
{
    if (code == ZBADARGUMENTS) {
        *request->result = ZK_FAILED;
        request_free(request);
    } else if (code != ZOK) {
        /* The handle is dead, but it may have queued the request. end_session frees it. */
        release_caller(request);
    }
}

bool zk_request_claim(struct zk_request *request)
{
    pthread_mutex_lock(&request->zk->lock);
    return request->call != NULL;
}

void zk_request_finish(struct zk_request *request, int code)
{
    struct zk *zk = request->zk;
    if (request->call)
        *request->result = zk_result_of(code, *request->result == ZK_LOST);
    if (request->watch && code == ZOK)
        remember_watch(zk, g_steal_pointer(&request->watch));
    request_free(request);
    pthread_mutex_unlock(&zk->lock);
}

/*
 * Wakes every waiting caller when the connection drops. The library would keep a request that it
 * accepted just after the drop until it had reconnected.
 */
static void cut_off_calls(struct zk *zk)
{
    zk->session = 0;
    zk->drops++;
    for (const GList *link = zk->requests.head; link; link = link->next)
        release_caller(link->data);
}

/* ---- The library's events ---- */

/* We do this once connected, because zoo_add_auth refuses a handle whose first try has failed. */
static bool authenticate(struct zk *zk)
{
    if (zk->secret && !zk->authenticated)
        zk->authenticated = zoo_add_auth(zk->handle, "digest", zk->secret, (int)strlen(zk->secret),
                                         NULL, NULL) == ZOK;
    return !zk->secret || zk->authenticated;
}

static enum zk_notice on_connected(struct zk *zk)
{
    if (!authenticate(zk))
        return ZK_DISCONNECTED;
    msec granted = zoo_recv_timeout(zk->handle);
    if (granted != zk->timeout && granted != zk->wanted_timeout)
        log_warning("ZooKeeper grants a session-timeout of %s, not %s: see its minSessionTimeout "
                    "and maxSessionTimeout",
                    text_duration(granted).text, text_duration(zk->wanted_timeout).text);
    zk->timeout = granted;
    zk->session = zoo_client_id(zk->handle)->client_id;
    zk->renew_at = NEVER;
    return ZK_CONNECTED;
}

static enum zk_notice on_disconnected(struct zk *zk, int state)
{
    cut_off_calls(zk);
    /* The library restores all watches in one packet, and loops if the server refuses it. */
    bool unrecoverable = state == ZOO_EXPIRED_SESSION_STATE || zk->watch_bytes > ZK_COMMIT_BYTES;
    /*
     * We cannot hear of an expiry while disconnected, and a wiped server never takes an old session
     * back. So we give the session up after its timeout.
     */
    zk->renew_at = MIN(zk->renew_at, clock_steady() + (unrecoverable ? 0 : zk->timeout));
    if (state == ZOO_AUTH_FAILED_STATE)
        log_warning("%s refuses digest authentication, which secret-file needs", zk->source.text);
    return ZK_DISCONNECTED;
}

static enum zk_notice on_watch(struct zk *zk, int type, const char *path)
{
    if (type == ZOO_CHILD_EVENT || type == ZOO_DELETED_EVENT)
        forget_watch(zk, ZK_WATCH_CHILDREN, path);
    if (type == ZOO_CHILD_EVENT)
        return ZK_CHILDREN_CHANGED;
    forget_watch(zk, ZK_WATCH_NODE, path);
    return ZK_CHANGED;
}

static const char *relative_path(const struct zk *zk, const char *path)
{
    if (!g_str_has_prefix(path, zk->source.root))
        return path;
    const char *rest = path + strlen(zk->source.root);
    if (*rest == '/')
        return rest + 1;
    return *rest == '\0' ? rest : path;
}

static void on_event(zhandle_t *handle, int type, int state, const char *path, void *context)
{
    struct zk *zk = context;
    pthread_mutex_lock(&zk->lock);
    if (handle != zk->handle) {
        pthread_mutex_unlock(&zk->lock);
        return;
    }
    enum zk_notice notice;
    if (type != ZOO_SESSION_EVENT)
        notice = on_watch(zk, type, path);
    else if (state == ZOO_CONNECTED_STATE)
        notice = on_connected(zk);
    else
        notice = on_disconnected(zk, state);
    pthread_mutex_unlock(&zk->lock);
    zk->on_notice(zk->context, notice, type == ZOO_SESSION_EVENT ? NULL : relative_path(zk, path));
}

/* ---- Handles ---- */

static zhandle_t *new_handle(struct zk *zk, const char *addresses)
{
    /* The library's threads inherit this mask, and so never take the program's signals. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    zhandle_t *handle = zookeeper_init(addresses, on_event, (int)MIN(zk->wanted_timeout, DAY), NULL,
                                       zk, ZOO_NO_LOG_CLIENTENV);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (handle)
        zoo_set_servers_resolution_delay(handle, -1);
    return handle;
}

/*
 * We resolve names ourselves, since a disconnected library looks them up on each turn of its loop.
 */
static char *find_addresses(const struct zk *zk, GError **error)
{
    g_autoptr(GArray) servers = zk_source_resolve(&zk->source, error);
    if (!servers || !zk->tunnel)
        return servers ? zk_addresses_format(servers) : NULL;
    g_autoptr(GArray) entrances = tunnel_route(zk->tunnel, servers, error);
    return entrances ? zk_addresses_format(entrances) : NULL;
}

static void start_session(struct zk *zk)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *addresses = find_addresses(zk, &error);
    if (error && !zk->warned_unresolved)
        log_warning("%s: still trying", error->message);
    zk->warned_unresolved = error != NULL;

    pthread_mutex_lock(&zk->lock);
    zk->handle = addresses ? new_handle(zk, addresses) : NULL;
    zk->renew_at = clock_steady() + (zk->handle ? zk->timeout : RESOLVE_RETRY);
    pthread_mutex_unlock(&zk->lock);
}

/* The caller holds the lock. We release it while the library's threads end, as they may need it. */
static void end_session(struct zk *zk)
{
    zhandle_t *handle = g_steal_pointer(&zk->handle);
    cut_off_calls(zk);
    pthread_mutex_unlock(&zk->lock);
    if (handle)
        zookeeper_close(handle);
    pthread_mutex_lock(&zk->lock);

    for (struct zk_request *request; (request = g_queue_peek_head(&zk->requests));)
        request_free(request);
    g_hash_table_remove_all(zk->watches);
    zk->watch_bytes = 0;
    zk->authenticated = false;
}

msec zk_maintain(struct zk *zk)
{
    pthread_mutex_lock(&zk->lock);
    if (clock_steady() >= zk->renew_at) {
        end_session(zk);
        pthread_mutex_unlock(&zk->lock);
        start_session(zk);
        pthread_mutex_lock(&zk->lock);
    }
    msec next = zk->renew_at;
    pthread_mutex_unlock(&zk->lock);
    return next;
}

static void silence_library(void)
{
    zoo_set_debug_level((ZooLogLevel)0);
}

struct zk *zk_open(const char *source, const char *default_root, const struct settings *settings,
                   zk_notice_fn on_notice, void *context, GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_library);

    struct zk *zk = g_new0(struct zk, 1);
    pthread_mutex_init(&zk->lock, NULL);
    zk->watches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    zk->wanted_timeout = zk->timeout = settings->session_timeout;
    zk->on_notice = on_notice;
    zk->context = context;

    bool ready = zk_source_parse(&zk->source, source, default_root, error);
    if (ready && settings->secret_file) {
        zk->secret = zk_secret_read(settings->secret_file, error);
        ready = zk->secret != NULL;
    }
    if (ready && settings_use_tls(settings)) {
        zk->tunnel = tunnel_open(&zk->source, settings, on_notice, context, error);
        ready = zk->tunnel != NULL;
    }
    own_acl_init(&zk->acl, zk->secret, settings->tls_cert != NULL);
    if (!ready) {
        zk_close(zk);
        return NULL;
    }
    start_session(zk);
    return zk;
}

void zk_close(struct zk *zk)
{
    pthread_mutex_lock(&zk->lock);
    end_session(zk);
    pthread_mutex_unlock(&zk->lock);
    g_clear_pointer(&zk->tunnel, tunnel_close);
    pthread_mutex_destroy(&zk->lock);
    own_acl_clear(&zk->acl);
    g_hash_table_unref(zk->watches);
    zk_source_clear(&zk->source);
    g_free(zk->secret);
    g_free(zk);
}

int64_t zk_session(struct zk *zk)
{
    pthread_mutex_lock(&zk->lock);
    int64_t session = zk->session;
    pthread_mutex_unlock(&zk->lock);
    return session;
}

const char *zk_source(const struct zk *zk)
{
    return zk->source.text;
}

struct zk_tls zk_describe_tls(struct zk *zk)
{
    return zk->tunnel ? tunnel_describe(zk->tunnel) : (struct zk_tls){ 0 };
}
