#include "log_fetches.h"

#include "topofs/base/log.h"
#include "topofs/store/quota.h"

struct log_fetch {
    struct engine_message *message;
    char *path;      /* of its node, or NULL until we create that */
    int64_t session; /* in which we created and watch the node */
    bool changed;
    bool canceled;
    bool answered; /* all that remains is to delete the node */
};

static void fetch_free(struct log_fetch *fetch)
{
    engine_message_free(fetch->message);
    g_free(fetch->path);
    g_free(fetch);
}

void log_fetches_init(struct log_fetches *fetches, struct session *session)
{
    *fetches = (struct log_fetches){ .session = session };
}

void log_fetches_destroy(struct log_fetches *fetches)
{
    g_queue_clear_full(&fetches->queue, (GDestroyNotify)fetch_free);
}

void log_fetches_add(struct log_fetches *fetches, struct engine_message *message)
{
    struct log_fetch *fetch = g_new0(struct log_fetch, 1);
    fetch->message = message;
    g_queue_push_tail(&fetches->queue, fetch);
}

void log_fetches_cancel(struct log_fetches *fetches, uint64_t call_id)
{
    for (const GList *link = fetches->queue.head; link; link = link->next) {
        struct log_fetch *fetch = link->data;
        fetch->canceled |= fetch->message->call_id == call_id;
    }
}

void log_fetches_mark_changed(struct log_fetches *fetches, const char *path)
{
    for (const GList *link = fetches->queue.head; link; link = link->next) {
        struct log_fetch *fetch = link->data;
        fetch->changed |= g_strcmp0(fetch->path, path) == 0;
    }
}

static void answer(const struct session *session, struct log_fetch *fetch, enum fault fault,
                   GBytes *log)
{
    g_autofree char *message =
        log ? NULL : g_strdup_printf("%s does not answer", fetch->message->supervisor);
    struct update *update = update_new_done(fetch->message->call_id, fault, message);
    /* The log is copied, since ThreadSanitizer cannot follow GLib's reference counts. */
    update->log = log ? g_bytes_new(g_bytes_get_data(log, NULL), g_bytes_get_size(log)) : NULL;
    mailbox_post(session->config->updates, update);
    fetch->answered = true;
}

/* The reader gets only an errno. So if ZooKeeper is the cause, and not the host, we log that. */
static enum fault fault_of_refusal(enum zk_result result)
{
    if (!zk_result_is_answer(result) && result != ZK_AWAY && result != ZK_LOST)
        log_warning("a log cannot be fetched: %s", zk_result_text(result));
    return result == ZK_OVER_QUOTA ? FAULT_NO_ROOM : FAULT_UNREACHABLE;
}

static void create_node(struct session *session, struct log_fetch *fetch)
{
    const struct engine_message *message = fetch->message;
    g_autofree char *name = session_new_name(session);
    g_autoptr(GBytes) data = fetch_encode(message->topology_id, message->worker);
    fetch->path = g_strjoin("/", FOLDER_FETCHES, message->supervisor, name, NULL);
    fetch->session = session->id;
    fetch->changed = true;
    struct zk_op op = { ZK_CREATE_EPHEMERAL, fetch->path, data, 0 };
    enum zk_result result = quota_commit(session->zk, QUOTA_LOG, &op, 1, NULL);
    if (result != ZK_OK)
        answer(session, fetch, fault_of_refusal(result), NULL);
}

static void read_node(struct session *session, struct log_fetch *fetch)
{
    ZK_NODE node;
    fetch->changed = false;
    if (zk_get(session->zk, fetch->path, true, &node) != ZK_OK)
        answer(session, fetch, fault_of_refusal(node.result), NULL);
    else if (node.version > 0)
        answer(session, fetch, FAULT_NONE, node.data);
}

static bool is_reachable(const struct session *session, const struct state *state,
                         const struct log_fetch *fetch)
{
    if (session->id == 0 || (fetch->path && fetch->session != session->id))
        return false;
    const struct supervisor_entry *supervisor = state_supervisor(state, fetch->message->supervisor);
    return supervisor && supervisor->present;
}

static void advance(struct session *session, const struct state *state, struct log_fetch *fetch)
{
    if (fetch->canceled)
        answer(session, fetch, FAULT_INTERRUPTED, NULL);
    else if (!is_reachable(session, state, fetch) || clock_steady() >= fetch->message->deadline)
        answer(session, fetch, FAULT_UNREACHABLE, NULL);
    else if (!fetch->path)
        create_node(session, fetch);
    if (!fetch->answered && fetch->changed)
        read_node(session, fetch);
}

static bool delete_node(const struct session *session, const struct log_fetch *fetch)
{
    if (!fetch->path)
        return true;
    struct zk_op op = { ZK_DELETE, fetch->path, NULL, ZK_ANY_VERSION };
    enum zk_result result = zk_commit(session->zk, &op, 1, NULL);
    return zk_result_is_answer(result) || result == ZK_DENIED;
}

void log_fetches_advance(struct log_fetches *fetches, const struct state *state)
{
    /* After one failed delete the others wait for a later round, since each can take a second. */
    bool may_delete = true;
    for (guint left = fetches->queue.length; left > 0; left--) {
        struct log_fetch *fetch = g_queue_pop_head(&fetches->queue);
        if (!fetch->answered)
            advance(fetches->session, state, fetch);
        if (fetch->answered && may_delete)
            may_delete = delete_node(fetches->session, fetch);
        if (fetch->answered && may_delete)
            fetch_free(fetch);
        else
            g_queue_push_tail(&fetches->queue, fetch);
    }
}

msec log_fetches_deadline(const struct log_fetches *fetches)
{
    msec deadline = NEVER;
    for (const GList *link = fetches->queue.head; link; link = link->next) {
        const struct log_fetch *fetch = link->data;
        if (!fetch->answered)
            deadline = MIN(deadline, fetch->message->deadline);
    }
    return deadline;
}
