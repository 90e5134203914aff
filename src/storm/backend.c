/*
 * The back end for an Apache Storm cluster. Its one thread runs the follower, which reads
 * ZooKeeper, and the command queue and the component lookup, which call Nimbus.
 */
#include "command_queue.h"
#include "component_lookup.h"
#include "topofs/base/thread.h"

#include <poll.h>

enum storm_message_kind {
    MESSAGE_NOTICE,
    MESSAGE_COMMAND,
    MESSAGE_CANCEL,
    MESSAGE_STOP,
};

struct storm_message {
    enum storm_message_kind kind;
    enum zk_notice notice;
    char *path; /* of a notice; NULL if the notice is about the connection */
    uint64_t call_id;
    struct command *command;
    msec deadline;
};

struct storm_backend {
    struct mailbox *messages;
    struct mailbox *updates;
    struct zk *zk;
    pthread_t thread;

    /* Only the back end's thread uses the rest. */
    struct storm_mirror *mirror;
    struct storm_follower follower;
    struct command_queue queue;
    struct component_lookup lookup;
    bool stopping;
    bool connected;      /* by the last notice; zk_session can be ahead of this */
    char *stale_reason;  /* why the mirror is not current, or NULL */
    msec next_load;      /* when to try again, while the mirror is stale */
    char *posted_leader; /* these five are what the last link update said */
    char *posted_stale_reason;
    bool posted_loading;
    msec posted_expiry;
    msec posted_server_expiry;
};

static void message_free(void *posted)
{
    struct storm_message *message = posted;
    g_free(message->path);
    g_clear_pointer(&message->command, command_free);
    g_free(message);
}

static void post(struct storm_backend *backend, struct storm_message message)
{
    mailbox_post(backend->messages, g_memdup2(&message, sizeof message));
}

static void on_notice(void *backend, enum zk_notice notice, const char *path)
{
    post(backend, (struct storm_message){
                      .kind = MESSAGE_NOTICE, .notice = notice, .path = g_strdup(path) });
}

static void mark_disconnected(struct storm_backend *backend)
{
    ZK_TLS tls = zk_describe_tls(backend->zk);
    g_free(backend->stale_reason);
    backend->stale_reason =
        tls.refusal ? g_strdup(tls.refusal)
                    : g_strdup_printf("ZooKeeper at %s does not answer", zk_source(backend->zk));
}

static void take_notice(struct storm_backend *backend, const struct storm_message *message)
{
    if (message->path) {
        storm_follower_notice(&backend->follower, message->path);
    } else if (message->notice != ZK_TLS_CHANGED) {
        backend->connected = message->notice == ZK_CONNECTED;
        /* Even with a new connection, the mirror is stale until it has been loaded. */
        mark_disconnected(backend);
    }
    backend->next_load = 0;
}

static void take_messages(struct storm_backend *backend)
{
    for (struct storm_message *message; (message = mailbox_take(backend->messages));) {
        if (message->kind == MESSAGE_NOTICE)
            take_notice(backend, message);
        else if (message->kind == MESSAGE_COMMAND)
            command_queue_add(&backend->queue, message->call_id, g_steal_pointer(&message->command),
                              message->deadline);
        else if (message->kind == MESSAGE_CANCEL)
            command_queue_cancel(&backend->queue, message->call_id);
        else
            backend->stopping = true;
        message_free(message);
    }
}

static void note_failure(struct storm_backend *backend, const GError *error)
{
    backend->next_load = clock_steady() + backend->mirror->settings->monitor_interval;
    bool transient = fault_of(error) == FAULT_UNAVAILABLE;
    if (transient && (!backend->connected || zk_session(backend->zk) == 0)) {
        mark_disconnected(backend);
        return;
    }
    g_free(backend->stale_reason);
    backend->stale_reason = g_strdup(error->message);
    if (!backend->mirror->published && !transient) {
        struct update *fatal = update_new(UPDATE_FATAL);
        fatal->fault = fault_of(error);
        fatal->message = g_strdup(error->message);
        mailbox_post(backend->updates, fatal);
        backend->stopping = true;
    }
}

static void post_link(struct storm_backend *backend, bool loading)
{
    const char *leader = backend->mirror->leader ? backend->mirror->leader->host : NULL;
    ZK_TLS tls = zk_describe_tls(backend->zk);
    if (loading == backend->posted_loading && tls.expires == backend->posted_expiry &&
        tls.server_expires == backend->posted_server_expiry &&
        g_strcmp0(leader, backend->posted_leader) == 0 &&
        g_strcmp0(backend->stale_reason, backend->posted_stale_reason) == 0)
        return;
    backend->posted_loading = loading;
    backend->posted_expiry = tls.expires;
    backend->posted_server_expiry = tls.server_expires;
    g_free(backend->posted_leader);
    g_free(backend->posted_stale_reason);
    backend->posted_leader = g_strdup(leader);
    backend->posted_stale_reason = g_strdup(backend->stale_reason);

    struct update *update = update_new(UPDATE_LINK);
    update->link = (struct link){ .connected = !backend->stale_reason,
                                  .role = ROLE_OBSERVER,
                                  .leader = g_strdup(leader),
                                  .tls = tls.is_on,
                                  .cert_expires = tls.expires,
                                  .server_cert_expires = tls.server_expires,
                                  .loading = loading };
    update->message = g_strdup(backend->stale_reason);
    mailbox_post(backend->updates, update);
}

static bool load(struct storm_backend *backend, GError **error)
{
    /* Wait for the connection's notice. After a load, it would cause a needless resync. */
    if (!backend->connected || zk_session(backend->zk) == 0) {
        ZK_TLS tls = zk_describe_tls(backend->zk);
        return tls.is_refused_by_all
                   ? fail(error, FAULT_DENIED, "%s", tls.refusal)
                   : fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(ZK_AWAY));
    }
    if (backend->mirror->published)
        storm_mirror_resync(backend->mirror);
    else
        post_link(backend, true);
    if (!storm_follower_load(&backend->follower, error))
        return false;
    g_clear_pointer(&backend->stale_reason, g_free);
    storm_follower_publish(&backend->follower, backend->updates);
    return true;
}

static const char *outage_of(const struct storm_backend *backend)
{
    if (backend->stale_reason)
        return backend->stale_reason;
    return backend->mirror->leader ? NULL : "no Nimbus leads";
}

/* Returns when it must be called again. */
static msec do_due_work(struct storm_backend *backend)
{
    msec due = zk_maintain(backend->zk);
    backend->mirror->now = clock_moment();
    command_queue_collect(&backend->queue);
    component_lookup_collect(&backend->lookup);

    g_autoptr(GError) error = NULL;
    if (!backend->stale_reason)
        storm_follower_step(&backend->follower, &error);
    else if (clock_steady() >= backend->next_load)
        load(backend, &error);
    if (!error && !backend->stale_reason && command_queue_advance(&backend->queue, &error))
        component_lookup_start_next(&backend->lookup);
    if (error)
        note_failure(backend, error);
    else if (!backend->stale_reason)
        storm_follower_publish(&backend->follower, backend->updates);
    post_link(backend, false);

    msec next_deadline = command_queue_expire(&backend->queue, outage_of(backend));
    due = MIN(due, next_deadline);
    return MIN(due,
               backend->stale_reason ? backend->next_load : storm_follower_due(&backend->follower));
}

static void *run(void *argument)
{
    struct storm_backend *backend = argument;
    struct pollfd mailboxes[] = { { mailbox_fd(backend->messages), POLLIN, 0 },
                                  { mailbox_fd(backend->queue.finished_calls), POLLIN, 0 },
                                  { mailbox_fd(backend->lookup.finished_calls), POLLIN, 0 } };
    while (!backend->stopping) {
        msec due = do_due_work(backend);
        poll(mailboxes, G_N_ELEMENTS(mailboxes), clock_poll_timeout(due));
        take_messages(backend);
    }
    return NULL;
}

/* The mount knows a back end of either kind only as an opaque `struct backend`. */
static struct storm_backend *backend_of(struct backend *handle)
{
    return (struct storm_backend *)handle;
}

static struct backend *start(const struct backend_config *config, GError **error)
{
    struct storm_backend *backend = g_new0(struct storm_backend, 1);
    backend->messages = mailbox_new(message_free);
    backend->zk = zk_open(config->source, storm_backend.default_root, config->settings, on_notice,
                          backend, error);
    if (!backend->zk) {
        mailbox_free(backend->messages);
        g_free(backend);
        return NULL;
    }
    backend->updates = config->updates;
    backend->mirror = storm_mirror_new(config->settings, zk_source(backend->zk));
    storm_follower_init(&backend->follower, backend->zk, backend->mirror);
    command_queue_init(&backend->queue, &backend->follower, config->updates);
    component_lookup_init(&backend->lookup, &backend->follower);
    mark_disconnected(backend);
    thread_start(&backend->thread, "storm", run, backend);
    return (struct backend *)backend;
}

static void stop(struct backend *handle)
{
    struct storm_backend *backend = backend_of(handle);
    post(backend, (struct storm_message){ .kind = MESSAGE_STOP });
    pthread_join(backend->thread, NULL);
    command_queue_clear(&backend->queue);
    component_lookup_clear(&backend->lookup);
    storm_follower_clear(&backend->follower);
    storm_mirror_free(backend->mirror);
    zk_close(backend->zk);
    mailbox_free(backend->messages);
    g_free(backend->stale_reason);
    g_free(backend->posted_leader);
    g_free(backend->posted_stale_reason);
    g_free(backend);
}

static void post_command(struct backend *handle, uint64_t call_id, struct command *command,
                         msec deadline)
{
    post(backend_of(handle), (struct storm_message){ .kind = MESSAGE_COMMAND,
                                                     .call_id = call_id,
                                                     .command = command,
                                                     .deadline = deadline });
}

static void post_cancel(struct backend *handle, uint64_t call_id)
{
    post(backend_of(handle), (struct storm_message){ .kind = MESSAGE_CANCEL, .call_id = call_id });
}

/* Storm's workers write a heartbeat once a minute, and a new Nimbus takes 20 s to lead. */
static const char *const presets[] = { "heartbeat-timeout=180", "command-timeout=30", NULL };

const struct backend_kind storm_backend = {
    .default_root = "/storm",
    .presets = presets,
    .verbs = VERB_BIT(VERB_ACTIVATE) | VERB_BIT(VERB_DEACTIVATE) | VERB_BIT(VERB_REBALANCE) |
             VERB_BIT(VERB_KILL),
    .start = start,
    .stop = stop,
    .command = post_command,
    .cancel = post_cancel,
};
