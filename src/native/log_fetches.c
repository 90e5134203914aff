#include "log_fetches.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/base/thread.h"
#include "topofs/store/fetch.h"
#include "topofs/store/layout.h"
#include "topofs/store/quota.h"

#define DELETE_RETRY_DELAY SECOND

enum {
    FOLLOWED_BYTES_PER_SECOND = 4 * MIB
};

struct log_fetch {
    uint64_t call_id;
    char *supervisor;
    struct fetch_request *request;
    char *path; /* of its node, or NULL until we create that */
    bool changed;
    bool answered; /* all that remains is to delete the node */
};

enum fetch_message_kind {
    FETCH_ADD,
    FETCH_CANCEL,
    FETCH_CHANGED,
    FETCH_DISCONNECTED,
    FETCH_STOP,
};

struct fetch_message {
    enum fetch_message_kind kind;
    struct log_fetch *fetch; /* to add */
    uint64_t call_id;        /* to cancel */
    char *path;              /* that changed */
};

struct log_fetches {
    struct mailbox *updates;
    struct mailbox *messages;
    struct zk *zk;
    pthread_t thread;

    GPtrArray *fetches; /* oldest first */
    struct fetch_budget budget;
    msec next_delete;
};

static void fetch_free(struct log_fetch *fetch)
{
    fetch_request_free(fetch->request);
    g_free(fetch->supervisor);
    g_free(fetch->path);
    g_free(fetch);
}

static void fetch_message_free(struct fetch_message *message)
{
    g_clear_pointer(&message->fetch, fetch_free);
    g_free(message->path);
    g_free(message);
}
DEFINE_SCOPED(fetch_message)

/* Takes ownership of `log`. */
static void answer(const struct log_fetches *fetches, struct log_fetch *fetch, enum fault fault,
                   struct fetch_answer *log)
{
    struct update *update = update_new_done(fetch->call_id, fault, NULL);
    update->log = log;
    mailbox_post(fetches->updates, update);
    fetch->answered = true;
}

/* The reader gets only an errno. So if ZooKeeper is the cause, and not the host, we log that. */
static enum fault fault_of_refusal(enum zk_result result)
{
    if (result == ZK_AWAY || result == ZK_LOST)
        return FAULT_UNAVAILABLE;
    if (!zk_result_is_answer(result))
        log_warning("a log cannot be fetched: %s", zk_result_text(result));
    return result == ZK_OVER_QUOTA ? FAULT_NO_ROOM : FAULT_UNREACHABLE;
}

/* This fails at once if the supervisor has no report, and so no session. */
static void create_node(const struct log_fetches *fetches, struct log_fetch *fetch)
{
    g_autofree char *name = g_uuid_string_random();
    g_autofree char *report = layout_path(FOLDER_REPORTS, fetch->supervisor);
    g_autoptr(GBytes) data = fetch_request_encode(fetch->request);
    fetch->path = g_strjoin("/", FOLDER_FETCHES, fetch->supervisor, name, NULL);
    fetch->changed = true;
    const struct zk_op ops[] = {
        { ZK_CHECK, report, NULL, ZK_ANY_VERSION },
        { ZK_CREATE_EPHEMERAL, fetch->path, data, 0 },
    };
    enum zk_result result = quota_commit(fetches->zk, QUOTA_LOG, ops, G_N_ELEMENTS(ops), NULL);
    if (result != ZK_OK)
        answer(fetches, fetch, fault_of_refusal(result), NULL);
    if (result != ZK_OK && result != ZK_LOST)
        g_clear_pointer(&fetch->path, g_free);
}

static void read_node(struct log_fetches *fetches, struct log_fetch *fetch)
{
    ZK_NODE node;
    fetch->changed = false;
    if (zk_get(fetches->zk, fetch->path, true, &node) != ZK_OK) {
        answer(fetches, fetch, fault_of_refusal(node.result), NULL);
        return;
    }
    if (node.version == 0)
        return;
    if (fetch->request->waits)
        fetch_budget_charge(&fetches->budget, g_bytes_get_size(node.data), clock_steady());
    g_autoptr(GError) error = NULL;
    struct fetch_answer *log = fetch->request->is_usage
                                   ? fetch_usage_decode(node.data, &error)
                                   : fetch_answer_decode(node.data, fetch->path, &error);
    if (!log)
        log_warning("the answer that %s sent is damaged: %s", fetch->supervisor, error->message);
    answer(fetches, fetch, log ? FAULT_NONE : FAULT_UNREACHABLE, log);
}

/* After one failed delete the others wait too, since each can take a second. */
static void delete_node(struct log_fetches *fetches, struct log_fetch *fetch)
{
    struct zk_op op = { ZK_DELETE, fetch->path, NULL, ZK_ANY_VERSION };
    enum zk_result result = zk_commit(fetches->zk, &op, 1, NULL);
    if (zk_result_is_answer(result) || result == ZK_DENIED)
        g_clear_pointer(&fetch->path, g_free);
    else
        fetches->next_delete = clock_steady() + DELETE_RETRY_DELAY;
}

/* When the fetch can take its next step. */
static msec due_of(const struct log_fetches *fetches, const struct log_fetch *fetch)
{
    if (fetch->answered)
        return fetch->path ? fetches->next_delete : 0;
    if (!fetch->path)
        return fetch->request->waits ? fetches->budget.ready_at : 0;
    return fetch->changed ? 0 : NEVER;
}

/* Returns false once the fetch is over. */
static bool take_step(struct log_fetches *fetches, struct log_fetch *fetch)
{
    if (fetch->answered && fetch->path)
        delete_node(fetches, fetch);
    else if (fetch->path)
        read_node(fetches, fetch);
    else if (!fetch->answered)
        create_node(fetches, fetch);
    return !fetch->answered || fetch->path;
}

/* Takes one step of each fetch, and returns when to go on. */
static msec advance(struct log_fetches *fetches)
{
    msec next = NEVER;
    for (guint i = 0; i < fetches->fetches->len;) {
        struct log_fetch *fetch = fetches->fetches->pdata[i];
        if (clock_steady() >= due_of(fetches, fetch) && !take_step(fetches, fetch)) {
            g_ptr_array_remove_index(fetches->fetches, i);
            continue;
        }
        next = MIN(next, due_of(fetches, fetch));
        i++;
    }
    return next;
}

static void receive(struct log_fetches *fetches, struct fetch_message *message)
{
    if (message->kind == FETCH_ADD) {
        g_ptr_array_add(fetches->fetches, g_steal_pointer(&message->fetch));
        return;
    }
    EACH (struct log_fetch, fetch, fetches->fetches) {
        if (fetch->answered)
            continue;
        if (message->kind == FETCH_CHANGED)
            fetch->changed |= g_strcmp0(fetch->path, message->path) == 0;
        else if (message->kind == FETCH_DISCONNECTED)
            answer(fetches, fetch, FAULT_UNAVAILABLE, NULL);
        else if (fetch->call_id == message->call_id)
            answer(fetches, fetch, FAULT_INTERRUPTED, NULL);
    }
}

static void *run(void *context)
{
    struct log_fetches *fetches = context;
    for (;;) {
        mailbox_wait(fetches->messages, advance(fetches));
        for (;;) {
            SCOPED(fetch_message) *message = mailbox_take(fetches->messages);
            if (!message)
                break;
            if (message->kind == FETCH_STOP)
                return NULL;
            receive(fetches, message);
        }
    }
}

static void post(struct log_fetches *fetches, struct fetch_message message)
{
    mailbox_post(fetches->messages, g_memdup2(&message, sizeof message));
}

struct log_fetches *log_fetches_new(struct mailbox *updates)
{
    struct log_fetches *fetches = g_new(struct log_fetches, 1);
    *fetches = (struct log_fetches){
        .updates = updates,
        .messages = mailbox_new((GDestroyNotify)fetch_message_free),
        .fetches = g_ptr_array_new_with_free_func((GDestroyNotify)fetch_free),
        .budget.bytes_per_second = FOLLOWED_BYTES_PER_SECOND,
    };
    return fetches;
}

void log_fetches_start(struct log_fetches *fetches, struct zk *zk)
{
    fetches->zk = zk;
    thread_start(&fetches->thread, "log-fetches", run, fetches);
}

void log_fetches_stop(struct log_fetches *fetches)
{
    post(fetches, (struct fetch_message){ .kind = FETCH_STOP });
    pthread_join(fetches->thread, NULL);
}

void log_fetches_free(struct log_fetches *fetches)
{
    g_ptr_array_unref(fetches->fetches);
    mailbox_free(fetches->messages);
    g_free(fetches);
}

void log_fetches_add(struct log_fetches *fetches, uint64_t call_id, const char *supervisor,
                     const struct fetch_request *request)
{
    struct log_fetch *fetch = g_new(struct log_fetch, 1);
    *fetch = (struct log_fetch){ .call_id = call_id,
                                 .supervisor = g_strdup(supervisor),
                                 .request = fetch_request_copy(request) };
    post(fetches, (struct fetch_message){ .kind = FETCH_ADD, .fetch = fetch });
}

void log_fetches_cancel(struct log_fetches *fetches, uint64_t call_id)
{
    post(fetches, (struct fetch_message){ .kind = FETCH_CANCEL, .call_id = call_id });
}

bool log_fetches_notice(struct log_fetches *fetches, enum zk_notice notice, const char *path)
{
    if (notice == ZK_DISCONNECTED)
        post(fetches, (struct fetch_message){ .kind = FETCH_DISCONNECTED });
    if (notice != ZK_CHANGED || !g_str_has_prefix(path, FOLDER_FETCHES "/"))
        return false;
    post(fetches, (struct fetch_message){ .kind = FETCH_CHANGED, .path = g_strdup(path) });
    return true;
}
