/* A worker's log, asked of its supervisor through a node that lasts only as long as the read. */
#include "internal.h"

#include "topofs/base/log.h"
#include "topofs/store/quota.h"

struct fetch {
    struct engine_message *message;
    char *path;      /* once it is asked for */
    int64_t session; /* in which we watch it */
    bool changed;
    bool canceled;
    bool answered; /* only its node is left to delete */
};

void fetch_free(struct fetch *fetch)
{
    engine_message_free(fetch->message);
    g_free(fetch->path);
    g_free(fetch);
}

void fetches_add(struct engine *engine, struct engine_message *message)
{
    struct fetch *fetch = g_new0(struct fetch, 1);
    fetch->message = g_memdup2(message, sizeof *message);
    *message = (struct engine_message){ 0 };
    g_queue_push_tail(&engine->fetches, fetch);
}

void fetches_cancel(struct engine *engine, uint64_t ticket)
{
    for (const GList *link = engine->fetches.head; link; link = link->next) {
        struct fetch *fetch = link->data;
        fetch->canceled |= fetch->message->ticket == ticket;
    }
}

void fetches_notice(struct engine *engine, const char *path)
{
    for (const GList *link = engine->fetches.head; link; link = link->next) {
        struct fetch *fetch = link->data;
        fetch->changed |= g_strcmp0(fetch->path, path) == 0;
    }
}

static void answer(const struct engine *engine, struct fetch *fetch, enum fault fault, GBytes *log)
{
    g_autofree char *message =
        log ? NULL : g_strdup_printf("%s does not answer", fetch->message->supervisor);
    struct update *update = update_new_done(fetch->message->ticket, fault, message);
    /* A copy: ThreadSanitizer cannot see GLib's count of references across threads. */
    update->log = log ? g_bytes_new(g_bytes_get_data(log, NULL), g_bytes_get_size(log)) : NULL;
    engine_post(engine, update);
    fetch->answered = true;
}

/* The reader gets only an errno, so the log says when the host is not to blame. */
static enum fault fault_of_refusal(enum zk_result result)
{
    if (!zk_result_is_answer(result) && result != ZK_AWAY && result != ZK_LOST)
        log_warning("a log cannot be fetched: %s", zk_result_text(result));
    return result == ZK_OVER_QUOTA ? FAULT_NO_ROOM : FAULT_UNREACHABLE;
}

static void ask(struct engine *engine, struct fetch *fetch)
{
    const struct engine_message *message = fetch->message;
    g_autofree char *name = engine_new_name(engine);
    g_autoptr(GBytes) data = fetch_encode(message->topology_id, message->worker);
    fetch->path = g_strjoin("/", FOLDER_FETCHES, message->supervisor, name, NULL);
    fetch->session = engine->session;
    fetch->changed = true;
    struct zk_op op = { ZK_CREATE_EPHEMERAL, fetch->path, data, 0 };
    enum zk_result result = quota_commit(engine->config.zk, QUOTA_LOG, &op, 1, NULL);
    if (result != ZK_OK)
        answer(engine, fetch, fault_of_refusal(result), NULL);
}

static void collect(struct engine *engine, struct fetch *fetch)
{
    ZK_NODE node;
    fetch->changed = false;
    if (zk_get(engine->config.zk, fetch->path, true, &node) != ZK_OK)
        answer(engine, fetch, fault_of_refusal(node.result), NULL);
    else if (node.version > 0)
        answer(engine, fetch, FAULT_NONE, node.data);
}

static bool is_reachable(const struct engine *engine, const struct fetch *fetch)
{
    if (engine->session == 0 || (fetch->path && fetch->session != engine->session))
        return false;
    const struct supervisor_entry *supervisor =
        state_supervisor(engine->replica.state, fetch->message->supervisor);
    return supervisor && supervisor->present;
}

static void advance(struct engine *engine, struct fetch *fetch)
{
    if (fetch->canceled)
        answer(engine, fetch, FAULT_INTERRUPTED, NULL);
    else if (!is_reachable(engine, fetch) || clock_steady() >= fetch->message->deadline)
        answer(engine, fetch, FAULT_UNREACHABLE, NULL);
    else if (!fetch->path)
        ask(engine, fetch);
    if (!fetch->answered && fetch->changed)
        collect(engine, fetch);
}

static bool delete_node(const struct engine *engine, const struct fetch *fetch)
{
    if (!fetch->path)
        return true;
    struct zk_op op = { ZK_DELETE, fetch->path, NULL, ZK_ANY_VERSION };
    enum zk_result result = zk_commit(engine->config.zk, &op, 1, NULL);
    return zk_result_is_answer(result) || result == ZK_DENIED;
}

void fetches_review(struct engine *engine)
{
    /* After one refusal the other nodes wait, since each try may take a second. */
    bool may_delete = true;
    for (guint left = engine->fetches.length; left > 0; left--) {
        struct fetch *fetch = g_queue_pop_head(&engine->fetches);
        if (!fetch->answered)
            advance(engine, fetch);
        if (fetch->answered && may_delete)
            may_delete = delete_node(engine, fetch);
        if (fetch->answered && may_delete)
            fetch_free(fetch);
        else
            g_queue_push_tail(&engine->fetches, fetch);
    }
}

msec fetches_deadline(const struct engine *engine)
{
    msec deadline = NEVER;
    for (const GList *link = engine->fetches.head; link; link = link->next) {
        const struct fetch *fetch = link->data;
        if (!fetch->answered)
            deadline = MIN(deadline, fetch->message->deadline);
    }
    return deadline;
}
