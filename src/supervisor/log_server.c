#include "log_server.h"

#include "log_retention.h"
#include "usage_meter.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/thread.h"
#include "topofs/store/fetch.h"
#include "topofs/store/layout.h"
#include "topofs/store/quota.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <unistd.h>

#define RETRY_DELAY SECOND
/* How often a log is read that inotify cannot watch, such as one that does not exist yet. */
#define POLL_INTERVAL (SECOND / 10)

enum {
    FOLLOWED_BYTES_PER_SECOND = MIB
};

struct fetch_node {
    char *path;
    struct fetch_request *request; /* NULL once it is answered, or if it never can be */
    msec due;                      /* when to read its log next */
    int watch;                     /* inotify's, on that log */
};

struct log_server {
    const struct zk_link *link;
    pthread_t thread;
    atomic_bool stopping;

    GPtrArray *nodes; /* of struct fetch_node, oldest first */
    msec list_due;
    int inotify; /* -1 until a request first waits */
    struct fetch_budget budget;
    struct usage_meter meter;
};

static void fetch_node_free(void *item)
{
    struct fetch_node *node = item;
    fetch_request_free(node->request);
    g_free(node->path);
    g_free(node);
}

/* The set of the nodes' paths, or NULL if ZooKeeper cannot list them now. */
static GHashTable *list_paths(const struct zk_link *link)
{
    const char *folder = link->fetches_path;
    g_autoptr(GPtrArray) names = NULL;
    if (zk_list(link->zk, folder, true, &names) == ZK_NO_NODE) {
        zk_commit(link->zk, &(struct zk_op){ .kind = ZK_CREATE, .path = folder }, 1, NULL);
        zk_list(link->zk, folder, true, &names);
    }
    if (!names)
        return NULL;
    GHashTable *paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (const char, name, names)
        g_hash_table_add(paths, layout_path(folder, name));
    return paths;
}

static bool add_nodes(struct log_server *server, GHashTable *new_paths)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    EACH_VALUE (char, path, new_paths)
        g_ptr_array_add(paths, path);
    g_autoptr(GArray) read = NULL;
    bool has_all = zk_get_many(server->link->zk, paths, false, &read) == ZK_OK;
    for (guint i = 0; i < paths->len; i++) {
        const struct zk_node *stored = &g_array_index(read, struct zk_node, i);
        if (!stored->data)
            continue;
        struct fetch_node *node = g_new0(struct fetch_node, 1);
        node->path = g_strdup(paths->pdata[i]);
        node->request = stored->version == 0 ? fetch_request_decode(stored->data, NULL) : NULL;
        g_ptr_array_add(server->nodes, node);
    }
    return has_all;
}

/* Forgets the nodes that are gone, and reads the new ones. Returns false after a failure. */
static bool list_nodes(struct log_server *server)
{
    g_autoptr(GHashTable) paths = list_paths(server->link);
    if (!paths)
        return false;
    for (guint i = server->nodes->len; i-- > 0;) {
        const struct fetch_node *node = server->nodes->pdata[i];
        if (!g_hash_table_remove(paths, node->path))
            g_ptr_array_remove_index(server->nodes, i);
    }
    return g_hash_table_size(paths) == 0 || add_nodes(server, paths);
}

/* A watch fires once, so a worker that writes without pause does not keep this thread awake. */
static void watch_log(struct log_server *server, struct fetch_node *node)
{
    g_autofree char *file = state_dir_log_path(server->link->state_dir, node->request->topology_id,
                                               node->request->worker);
    if (server->inotify < 0)
        server->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    node->watch = inotify_add_watch(server->inotify, file, IN_MODIFY | IN_MOVE_SELF | IN_ONESHOT);
    node->due = node->watch < 0 ? clock_steady() + POLL_INTERVAL : NEVER;
}

static void take_inotify_events(struct log_server *server)
{
    /* The watches are on files, so no event has a name. */
    for (struct inotify_event event; read(server->inotify, &event, sizeof event) > 0;) {
        EACH (struct fetch_node, node, server->nodes) {
            if (node->watch == event.wd || event.mask & IN_Q_OVERFLOW)
                node->due = 0;
        }
    }
}

static struct fetch_answer *read_log(const struct log_server *server,
                                     const struct fetch_request *request)
{
    if (request->size > 0)
        return log_retention_read(server->link->state_dir, request);
    struct fetch_request of_release_1 = { .topology_id = request->topology_id,
                                          .worker = request->worker,
                                          .size = LIMIT_LOG_BYTES };
    struct fetch_answer *answer = log_retention_read(server->link->state_dir, &of_release_1);
    answer->start = LOG_START_UNKNOWN;
    return answer;
}

/* These two return NULL if the answer must wait, and then set when the node is due. */
static GBytes *answer_with_usage(struct log_server *server, struct fetch_node *node)
{
    const GArray *usage = usage_meter_read(&server->meter, &node->due);
    return usage ? fetch_usage_encode(usage) : NULL;
}

static GBytes *answer_with_log(struct log_server *server, struct fetch_node *node)
{
    /* The watch comes first, so that no output can slip in between the read and the watch. */
    if (node->request->waits)
        watch_log(server, node);
    SCOPED(fetch_answer) *answer = read_log(server, node->request);
    size_t length = g_bytes_get_size(answer->text);
    if (node->request->waits && length == 0)
        return NULL;
    if (node->request->waits)
        fetch_budget_charge(&server->budget, length, clock_steady());
    return fetch_answer_encode(answer, node->path);
}

static enum zk_result serve_node(struct log_server *server, struct fetch_node *node)
{
    g_autoptr(GBytes) data =
        node->request->is_usage ? answer_with_usage(server, node) : answer_with_log(server, node);
    if (!data)
        return ZK_OK;
    const struct zk_op op = { .kind = ZK_SET, .path = node->path, .data = data };
    enum zk_result result = quota_commit(server->link->zk, QUOTA_LOG, &op, 1, NULL);
    if (result == ZK_OVER_QUOTA)
        log_warning("a log cannot be sent: %s", zk_result_text(result));
    node->due = clock_steady() + RETRY_DELAY;
    if (zk_result_is_answer(result) || result == ZK_BAD_VERSION)
        g_clear_pointer(&node->request, fetch_request_free);
    return result;
}

static msec due_of(const struct log_server *server, const struct fetch_node *node)
{
    if (!node->request)
        return NEVER;
    return node->request->waits ? MAX(node->due, server->budget.ready_at) : node->due;
}

/* Sends one answer at a time, since heartbeats share the connection and must not queue for long. */
static void serve(struct log_server *server)
{
    if (clock_steady() >= server->list_due)
        server->list_due = list_nodes(server) ? NEVER : clock_steady() + RETRY_DELAY;
    EACH (struct fetch_node, node, server->nodes) {
        if (server->stopping)
            return;
        /* If this reader has given up, others may have too, so list the nodes again first. */
        if (clock_steady() >= due_of(server, node) && serve_node(server, node) == ZK_NO_NODE)
            return;
    }
}

static void wait_for_work(struct log_server *server)
{
    struct mailbox *notices = server->link->fetch_notices;
    msec due = server->list_due;
    EACH (const struct fetch_node, node, server->nodes)
        due = MIN(due, due_of(server, node));
    struct pollfd sources[] = { { .fd = mailbox_fd(notices), .events = POLLIN },
                                { .fd = server->inotify, .events = POLLIN } };
    poll(sources, G_N_ELEMENTS(sources), clock_poll_timeout(due));
    while (mailbox_take(notices))
        server->list_due = 0;
    if (sources[1].revents)
        take_inotify_events(server);
}

static void *run(void *context)
{
    struct log_server *server = context;
    for (wait_for_work(server); !server->stopping; wait_for_work(server))
        serve(server);
    return NULL;
}

struct log_server *log_server_start(const struct zk_link *link)
{
    struct log_server *server = g_new(struct log_server, 1);
    *server = (struct log_server){
        .link = link,
        .nodes = g_ptr_array_new_with_free_func(fetch_node_free),
        .list_due = NEVER,
        .inotify = -1,
        .meter.state_dir = link->state_dir,
        .budget.bytes_per_second = FOLLOWED_BYTES_PER_SECOND,
    };
    thread_start(&server->thread, "log-server", run, server);
    return server;
}

void log_server_stop(struct log_server *server)
{
    server->stopping = true;
    mailbox_post(server->link->fetch_notices, server);
    pthread_join(server->thread, NULL);
    g_ptr_array_unref(server->nodes);
    usage_meter_clear(&server->meter);
    files_close(&server->inotify);
    g_free(server);
}
