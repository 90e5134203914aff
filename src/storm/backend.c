/*
 * The back end for an Apache Storm cluster. Its one thread runs the follower, and hands whatever
 * waits for Nimbus or for a program to the command queue, the lookups, the reads and the
 * deployments.
 */
#include "command_queue.h"
#include "deploy/deployments.h"
#include "lookups.h"
#include "reads.h"
#include "topofs/base/log.h"
#include "topofs/base/thread.h"

#include <poll.h>

#define NIMBUS_ALONE                                                                               \
    "this mount polls Nimbus, and cannot show workers-wanted, pending-secs, a supervisor's ports " \
    "and age, or a change that lasts less than monitor-interval"

enum storm_message_kind {
    MESSAGE_NOTICE,
    MESSAGE_COMMAND,
    MESSAGE_READ_LOG,
    MESSAGE_READ_CONFIG,
    MESSAGE_CANCEL,
    MESSAGE_STOP,
};

struct storm_message {
    enum storm_message_kind kind;
    enum zk_notice notice;
    /* A notice's path, a log's supervisor or a config's topology id. NULL for the connection. */
    char *subject;
    uint64_t call_id;
    struct command *command;
    struct fetch_request *request;
    msec deadline;
};

struct storm_backend {
    struct mailbox *messages;
    struct mailbox *stop; /* ends the follower's wait for Nimbus */
    struct mailbox *updates;
    pthread_t thread;

    /* Only the back end's thread uses the rest. */
    char *source;
    struct storm_access access;
    struct storm_follower follower;
    struct command_queue queue;
    struct storm_lookups lookups;
    struct storm_reads reads;
    struct storm_deployments deployments;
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
    g_free(message->subject);
    g_clear_pointer(&message->command, command_free);
    fetch_request_free(message->request);
    g_free(message);
}

static void post(struct storm_backend *backend, struct storm_message message)
{
    mailbox_post(backend->messages, g_memdup2(&message, sizeof message));
}

static void on_notice(void *backend, enum zk_notice notice, const char *path)
{
    post(backend, (struct storm_message){
                      .kind = MESSAGE_NOTICE, .notice = notice, .subject = g_strdup(path) });
}

static struct zk_tls describe_tls(const struct storm_backend *backend)
{
    return backend->access.zk ? zk_describe_tls(backend->access.zk) : (struct zk_tls){ 0 };
}

static void set_stale_reason(struct storm_backend *backend, const char *reason)
{
    g_free(backend->stale_reason);
    backend->stale_reason = g_strdup(reason);
}

static void mark_disconnected(struct storm_backend *backend)
{
    ZK_TLS tls = describe_tls(backend);
    g_autofree char *silence = g_strdup_printf(
        "%s at %s does not answer", backend->access.zk ? "ZooKeeper" : "Nimbus", backend->source);
    set_stale_reason(backend, tls.refusal ? tls.refusal : silence);
}

/* Wait for the connection's notice. After a load, it would cause a needless resync. */
static bool lacks_zookeeper(const struct storm_backend *backend)
{
    return backend->access.zk && (!backend->connected || zk_session(backend->access.zk) == 0);
}

static void take_notice(struct storm_backend *backend, const struct storm_message *message)
{
    if (!backend->access.zk)
        return;
    if (message->subject) {
        zk_follower_notice(&backend->follower.zk, message->subject);
    } else if (message->notice != ZK_TLS_CHANGED) {
        backend->connected = message->notice == ZK_CONNECTED;
        /* Even with a new connection, the mirror is stale until it has been loaded. */
        mark_disconnected(backend);
    }
    backend->next_load = 0;
}

static void take_command(struct storm_backend *backend, struct storm_message *message)
{
    struct command *command = g_steal_pointer(&message->command);
    if (verb_takes_files(command->verb))
        storm_deployments_start(&backend->deployments, message->call_id, command);
    else
        command_queue_add(&backend->queue, message->call_id, command, message->deadline);
}

static void take_cancel(struct storm_backend *backend, uint64_t call_id)
{
    struct storm_call *read = storm_calls_find(&backend->reads.calls, call_id);
    if (read)
        storm_call_cancel(read);
    command_queue_cancel(&backend->queue, call_id);
    storm_deployments_cancel(&backend->deployments, call_id);
}

static void take_message(struct storm_backend *backend, struct storm_message *message)
{
    switch (message->kind) {
    case MESSAGE_NOTICE:
        take_notice(backend, message);
        break;
    case MESSAGE_COMMAND:
        take_command(backend, message);
        break;
    case MESSAGE_READ_LOG:
        storm_reads_start_log(&backend->reads, message->call_id, message->subject,
                              message->request);
        break;
    case MESSAGE_READ_CONFIG:
        storm_reads_start_config(&backend->reads, message->call_id, message->subject,
                                 message->deadline);
        break;
    case MESSAGE_CANCEL:
        take_cancel(backend, message->call_id);
        break;
    case MESSAGE_STOP:
        backend->stopping = true;
        break;
    }
}

static void note_failure(struct storm_backend *backend, const GError *error)
{
    /* ZooKeeper tells us when it is back, but Nimbus does not. */
    msec pause = backend->access.settings->monitor_interval;
    backend->next_load = clock_steady() + (backend->access.zk ? pause : MIN(pause, SECOND));
    bool transient = fault_of(error) == FAULT_UNAVAILABLE;
    if (transient && lacks_zookeeper(backend)) {
        mark_disconnected(backend);
        return;
    }
    set_stale_reason(backend, error->message);
    if (!backend->follower.mirror->published && !transient) {
        struct update *fatal = update_new(UPDATE_FATAL);
        fatal->fault = fault_of(error);
        fatal->message = g_strdup(error->message);
        mailbox_post(backend->updates, fatal);
        backend->stopping = true;
    }
}

static void post_link(struct storm_backend *backend, bool loading)
{
    const struct storm_mirror *mirror = backend->follower.mirror;
    const char *leader = mirror->leader ? mirror->leader->host : NULL;
    ZK_TLS tls = describe_tls(backend);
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
                                  .limitation = mirror->from_nimbus_alone ? NIMBUS_ALONE : NULL,
                                  .tls = tls.is_on,
                                  .cert_expires = tls.expires,
                                  .server_cert_expires = tls.server_expires,
                                  .loading = loading };
    update->message = g_strdup(backend->stale_reason);
    mailbox_post(backend->updates, update);
}

/* No call has started yet, so nothing else uses the connection or the mirror. */
static void turn_to_nimbus(struct storm_backend *backend, const GError *cause)
{
    log_warning("%s", cause->message);
    storm_follower_clear(&backend->follower);
    zk_close(g_steal_pointer(&backend->access.zk));
    storm_follower_init(&backend->follower, &backend->access, backend->stop, backend->updates);
}

static bool load_first(struct storm_backend *backend, GError **error)
{
    post_link(backend, true);
    if (!storm_follower_load(&backend->follower, error)) {
        bool is_unreadable =
            fault_of(*error) == FAULT_DENIED || fault_of(*error) == FAULT_UNSUPPORTED;
        if (!is_unreadable || !backend->access.zk || !backend->access.settings->nimbus)
            return false;
        turn_to_nimbus(backend, *error);
        g_clear_error(error);
        if (!storm_follower_load(&backend->follower, error))
            return false;
    }
    if (!backend->access.zk)
        log_info(NIMBUS_ALONE);
    storm_deployments_recover(&backend->deployments);
    return true;
}

static bool load(struct storm_backend *backend, GError **error)
{
    if (lacks_zookeeper(backend)) {
        ZK_TLS tls = describe_tls(backend);
        return tls.is_refused_by_all
                   ? fail(error, FAULT_DENIED, "%s", tls.refusal)
                   : fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(ZK_AWAY));
    }
    bool is_first = !backend->follower.mirror->published;
    if (!is_first)
        storm_mirror_resync(backend->follower.mirror);
    if (!(is_first ? load_first(backend, error) : storm_follower_load(&backend->follower, error)))
        return false;
    set_stale_reason(backend, NULL);
    storm_follower_publish(&backend->follower);
    return true;
}

static const char *outage_of(const struct storm_backend *backend)
{
    if (backend->stale_reason)
        return backend->stale_reason;
    return backend->follower.mirror->leader ? NULL : "no Nimbus leads";
}

static void follow(struct storm_backend *backend)
{
    g_autoptr(GError) error = NULL;
    if (!backend->stale_reason)
        storm_follower_step(&backend->follower, &error);
    else if (clock_steady() >= backend->next_load)
        load(backend, &error);
    if (!error && !backend->stale_reason && command_queue_advance(&backend->queue, &error) &&
        storm_deployments_catch_up(&backend->deployments, &error))
        storm_lookups_start_next(&backend->lookups);
    if (error)
        note_failure(backend, error);
    else if (!backend->stale_reason)
        storm_follower_publish(&backend->follower);
}

/* Returns when it must be called again. */
static msec do_due_work(struct storm_backend *backend)
{
    msec due = backend->access.zk ? zk_maintain(backend->access.zk) : NEVER;
    follow(backend);
    post_link(backend, false);
    storm_deployments_answer(&backend->deployments);

    msec next_deadline = command_queue_expire(&backend->queue, outage_of(backend));
    due = MIN(due, next_deadline);
    return MIN(due,
               backend->stale_reason ? backend->next_load : storm_follower_due(&backend->follower));
}

static void *run(void *argument)
{
    struct storm_backend *backend = argument;
    struct storm_calls *pools[] = { &backend->queue.calls, &backend->lookups.calls,
                                    &backend->reads.calls, &backend->deployments.calls };
    struct pollfd mailboxes[G_N_ELEMENTS(pools) + 1] = { { mailbox_fd(backend->messages), POLLIN,
                                                           0 } };
    for (size_t i = 0; i < G_N_ELEMENTS(pools); i++)
        mailboxes[i + 1] = (struct pollfd){ mailbox_fd(pools[i]->ended), POLLIN, 0 };
    while (!backend->stopping) {
        backend->follower.mirror->now = clock_moment();
        for (size_t i = 0; i < G_N_ELEMENTS(pools); i++)
            storm_calls_collect(pools[i]);
        msec due = do_due_work(backend);
        poll(mailboxes, G_N_ELEMENTS(mailboxes), clock_poll_timeout(due));
        for (struct storm_message *message; (message = mailbox_take(backend->messages));) {
            take_message(backend, message);
            message_free(message);
        }
    }
    return NULL;
}

/* The mount knows a back end of either kind only as an opaque `struct backend`. */
static struct storm_backend *backend_of(struct backend *handle)
{
    return (struct storm_backend *)handle;
}

static bool open_access(struct storm_backend *backend, const struct backend_config *config,
                        GError **error)
{
    const struct settings *settings = config->settings;
    struct storm_access *access = &backend->access;
    access->settings = settings;
    if (settings->nimbus_secret_file &&
        !(access->secret = zk_secret_read(settings->nimbus_secret_file, error)))
        return false;
    if (settings->storm_home && !storm_deployments_check_home(settings->storm_home, error))
        return false;
    if (config->source && !(access->zk = zk_open(config->source, storm_backend.default_root,
                                                 settings, on_notice, backend, error)))
        return false;
    access->source = backend->source =
        g_strdup(access->zk ? zk_source(access->zk) : settings->nimbus);
    return true;
}

static void backend_free(struct storm_backend *backend)
{
    g_clear_pointer(&backend->access.zk, zk_close);
    g_free(backend->access.secret);
    g_free(backend->source);
    mailbox_free(backend->messages);
    mailbox_free(backend->stop);
    g_free(backend->stale_reason);
    g_free(backend->posted_leader);
    g_free(backend->posted_stale_reason);
    g_free(backend);
}

static struct backend *start(const struct backend_config *config, GError **error)
{
    struct storm_backend *backend = g_new0(struct storm_backend, 1);
    backend->messages = mailbox_new(message_free);
    backend->stop = mailbox_new(NULL);
    backend->updates = config->updates;
    if (!open_access(backend, config, error)) {
        backend_free(backend);
        return NULL;
    }
    const struct storm_access *access = &backend->access;
    storm_follower_init(&backend->follower, access, backend->stop, config->updates);
    command_queue_init(&backend->queue, access, &backend->follower);
    storm_lookups_init(&backend->lookups, access, &backend->follower);
    storm_reads_init(&backend->reads, access, &backend->follower);
    storm_deployments_init(&backend->deployments, access, &backend->follower);
    mark_disconnected(backend);
    thread_start(&backend->thread, "storm", run, backend);
    return (struct backend *)backend;
}

static void stop(struct backend *handle)
{
    struct storm_backend *backend = backend_of(handle);
    post(backend, (struct storm_message){ .kind = MESSAGE_STOP });
    mailbox_post(backend->stop, backend);
    pthread_join(backend->thread, NULL);
    command_queue_clear(&backend->queue);
    storm_lookups_clear(&backend->lookups);
    storm_reads_clear(&backend->reads);
    storm_deployments_clear(&backend->deployments);
    storm_follower_clear(&backend->follower);
    backend_free(backend);
}

static void post_log_read(struct backend *handle, uint64_t call_id, const char *supervisor,
                          const struct fetch_request *request)
{
    post(backend_of(handle), (struct storm_message){ .kind = MESSAGE_READ_LOG,
                                                     .call_id = call_id,
                                                     .subject = g_strdup(supervisor),
                                                     .request = fetch_request_copy(request) });
}

static void post_config_read(struct backend *handle, uint64_t call_id, const char *topology_id,
                             msec deadline)
{
    post(backend_of(handle), (struct storm_message){ .kind = MESSAGE_READ_CONFIG,
                                                     .call_id = call_id,
                                                     .subject = g_strdup(topology_id),
                                                     .deadline = deadline });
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
             VERB_BIT(VERB_KILL) | VERB_BIT(VERB_SUBMIT) | VERB_BIT(VERB_APPLY) |
             VERB_BIT(VERB_RESTART) | VERB_BIT(VERB_LOG_LEVEL),
    .features = FEATURE_JARS,
    .start = start,
    .stop = stop,
    .command = post_command,
    .read_log = post_log_read,
    .read_config = post_config_read,
    .cancel = post_cancel,
};
