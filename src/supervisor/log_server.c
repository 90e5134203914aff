#include "log_server.h"

#include "topofs/keeper/worker_log.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"
#include "topofs/base/thread.h"
#include "topofs/store/layout.h"
#include "topofs/store/quota.h"

#include <stdatomic.h>

#define RETRY_DELAY SECOND

struct log_server {
    const struct zk_link *link;
    pthread_t thread;
    atomic_bool stopping;
};

static enum zk_result answer(const struct zk_link *link, const char *path,
                             const struct zk_node *request)
{
    int worker = 0;
    g_autofree char *topology_id =
        request->data && request->version == 0 ? fetch_decode(request->data, &worker, NULL) : NULL;
    if (!topology_id)
        return ZK_OK;
    g_autofree char *file = state_dir_log_path(link->state_dir, topology_id, worker);
    g_autoptr(GBytes) log = worker_log_read(file, LIMIT_LOG_BYTES);
    const struct zk_op op = { .kind = ZK_SET, .path = path, .data = log };
    return quota_commit(link->zk, QUOTA_LOG, &op, 1, NULL);
}

/* The requests' paths, or NULL if ZooKeeper cannot list them now. */
static GPtrArray *list_requests(const struct zk_link *link)
{
    const char *folder = link->fetches_path;
    g_autoptr(GPtrArray) names = NULL;
    if (zk_list(link->zk, folder, true, &names) == ZK_NO_NODE) {
        zk_commit(link->zk, &(struct zk_op){ .kind = ZK_CREATE, .path = folder }, 1, NULL);
        zk_list(link->zk, folder, true, &names);
    }
    if (!names)
        return NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(folder, name));
    return paths;
}

/*
 * Sends one log at a time, since heartbeats share the connection and must not queue behind many.
 * Returns false if the caller should try again later.
 */
static bool serve(const struct log_server *server)
{
    const struct zk_link *link = server->link;
    g_autoptr(GPtrArray) paths = list_requests(link);
    g_autoptr(GArray) requests = NULL;
    if (!paths)
        return false;
    bool served = zk_get_many(link->zk, paths, false, &requests) == ZK_OK;
    for (guint i = 0; i < paths->len && !server->stopping; i++) {
        enum zk_result result =
            answer(link, paths->pdata[i], &g_array_index(requests, struct zk_node, i));
        /*
         * This reader has given up, and others may have too. The deletion of its request fires the
         * watch, so the thread lists the requests again.
         */
        if (result == ZK_NO_NODE)
            return true;
        if (result == ZK_OVER_QUOTA)
            log_warning("a log cannot be sent: %s", zk_result_text(result));
        served &= result == ZK_OK;
    }
    return served;
}

static void *run(void *context)
{
    struct log_server *server = context;
    struct mailbox *notices = server->link->fetch_notices;
    for (msec due = NEVER;;) {
        mailbox_wait(notices, due);
        while (mailbox_take(notices))
            due = 0;
        if (server->stopping)
            return NULL;
        if (clock_steady() >= due)
            due = serve(server) ? NEVER : clock_steady() + RETRY_DELAY;
    }
}

struct log_server *log_server_start(const struct zk_link *link)
{
    struct log_server *server = g_new0(struct log_server, 1);
    server->link = link;
    thread_start(&server->thread, "log-server", run, server);
    return server;
}

void log_server_stop(struct log_server *server)
{
    server->stopping = true;
    mailbox_post(server->link->fetch_notices, server);
    pthread_join(server->thread, NULL);
    g_free(server);
}
