/* The back end for an Apache Storm cluster: one thread that follows ZooKeeper and sends errands. */
#include "command_queue.h"

#include <poll.h>

enum message_kind {
    MESSAGE_NOTICE,
    MESSAGE_COMMAND,
    MESSAGE_CANCEL,
    MESSAGE_STOP,
};

struct message {
    enum message_kind kind;
    enum zk_notice notice;
    char *path; /* of a notice: NULL if the connection has come or gone */
    uint64_t ticket;
    struct command *command;
    msec deadline;
};

struct backend {
    struct mailbox *messages;
    struct mailbox *updates;
    struct zk *zk;
    pthread_t thread;

    /* The rest is the thread's. */
    struct storm_mirror *mirror;
    struct storm_follower follower;
    struct storm_desk desk;
    bool stopping;
    bool connected;    /* by the last notice, which the session runs ahead of */
    char *trouble;     /* why the mirror is not current, or NULL */
    msec next_load;    /* while there is trouble */
    char *told_leader; /* in the last link */
    char *told_trouble;
    bool told_loading;
};

static void message_free(void *posted)
{
    struct message *message = posted;
    g_free(message->path);
    g_clear_pointer(&message->command, command_free);
    g_free(message);
}

static void post(struct backend *backend, struct message message)
{
    mailbox_post(backend->messages, g_memdup2(&message, sizeof message));
}

static void on_notice(void *backend, enum zk_notice notice, const char *path)
{
    post(backend,
         (struct message){ .kind = MESSAGE_NOTICE, .notice = notice, .path = g_strdup(path) });
}

static void lose_zookeeper(struct backend *backend)
{
    g_free(backend->trouble);
    backend->trouble = g_strdup_printf("ZooKeeper at %s does not answer", zk_source(backend->zk));
}

static void take_notice(struct backend *backend, const struct message *message)
{
    if (message->path) {
        storm_follower_notice(&backend->follower, message->path);
    } else {
        backend->connected = message->notice == ZK_CONNECTED;
        lose_zookeeper(backend); /* even a new connection is of no use until it has been loaded */
    }
    backend->next_load = 0;
}

static void take_messages(struct backend *backend)
{
    for (struct message *message; (message = mailbox_take(backend->messages));) {
        if (message->kind == MESSAGE_NOTICE)
            take_notice(backend, message);
        else if (message->kind == MESSAGE_COMMAND)
            storm_desk_add(&backend->desk, message->ticket, g_steal_pointer(&message->command),
                           message->deadline);
        else if (message->kind == MESSAGE_CANCEL)
            storm_desk_cancel(&backend->desk, message->ticket);
        else
            backend->stopping = true;
        message_free(message);
    }
}

static void note_failure(struct backend *backend, const GError *error)
{
    backend->next_load = clock_steady() + backend->mirror->settings->monitor_interval;
    bool may_pass = fault_of(error) == FAULT_UNAVAILABLE;
    if (may_pass && (!backend->connected || zk_session(backend->zk) == 0)) {
        lose_zookeeper(backend);
        return;
    }
    g_free(backend->trouble);
    backend->trouble = g_strdup(error->message);
    if (!backend->mirror->shown && !may_pass) {
        struct update *fatal = update_new(UPDATE_FATAL);
        fatal->fault = fault_of(error);
        fatal->message = g_strdup(error->message);
        mailbox_post(backend->updates, fatal);
        backend->stopping = true;
    }
}

static void tell_link(struct backend *backend, bool loading)
{
    const char *leader = backend->mirror->leader ? backend->mirror->leader->host : NULL;
    if (loading == backend->told_loading && g_strcmp0(leader, backend->told_leader) == 0 &&
        g_strcmp0(backend->trouble, backend->told_trouble) == 0)
        return;
    backend->told_loading = loading;
    g_free(backend->told_leader);
    g_free(backend->told_trouble);
    backend->told_leader = g_strdup(leader);
    backend->told_trouble = g_strdup(backend->trouble);

    struct update *update = update_new(UPDATE_LINK);
    update->link = (struct link){ .connected = !backend->trouble,
                                  .role = ROLE_OBSERVER,
                                  .leader = g_strdup(leader),
                                  .loading = loading };
    update->message = g_strdup(backend->trouble);
    mailbox_post(backend->updates, update);
}

static bool load(struct backend *backend, GError **error)
{
    /* A load ahead of its connection's notice would be followed by a resync of nothing. */
    if (!backend->connected || zk_session(backend->zk) == 0)
        return fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(ZK_AWAY));
    if (backend->mirror->shown)
        storm_mirror_resync(backend->mirror);
    else
        tell_link(backend, true);
    if (!storm_follower_load(&backend->follower, error))
        return false;
    g_clear_pointer(&backend->trouble, g_free);
    storm_desk_publish(&backend->desk);
    return true;
}

static const char *outage_of(const struct backend *backend)
{
    if (backend->trouble)
        return backend->trouble;
    return backend->mirror->leader ? NULL : "no Nimbus leads";
}

/* Does what is due, and gives the time by which to come back. */
static msec turn(struct backend *backend)
{
    msec due = zk_maintain(backend->zk);
    backend->mirror->now = clock_moment();
    storm_desk_collect(&backend->desk);

    g_autoptr(GError) error = NULL;
    if (!backend->trouble)
        storm_follower_step(&backend->follower, &error);
    else if (clock_steady() >= backend->next_load)
        load(backend, &error);
    if (!error && !backend->trouble)
        storm_desk_serve(&backend->desk, &error);
    if (error)
        note_failure(backend, error);
    else if (!backend->trouble)
        storm_desk_publish(&backend->desk);
    tell_link(backend, false);

    msec next_deadline = storm_desk_expire(&backend->desk, outage_of(backend));
    due = MIN(due, next_deadline);
    return MIN(due, backend->trouble ? backend->next_load : storm_follower_due(&backend->follower));
}

static void *run(void *argument)
{
    struct backend *backend = argument;
    struct pollfd doorbells[] = { { mailbox_fd(backend->messages), POLLIN, 0 },
                                  { mailbox_fd(backend->desk.returns), POLLIN, 0 } };
    while (!backend->stopping) {
        msec due = turn(backend);
        poll(doorbells, G_N_ELEMENTS(doorbells), clock_poll_timeout(due));
        take_messages(backend);
    }
    return NULL;
}

static struct backend *start(const struct backend_config *config, GError **error)
{
    struct backend *backend = g_new0(struct backend, 1);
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
    storm_desk_init(&backend->desk, &backend->follower, config->updates);
    lose_zookeeper(backend);
    if (pthread_create(&backend->thread, NULL, run, backend) != 0)
        g_error("cannot start a thread");
    return backend;
}

static void stop(struct backend *backend)
{
    post(backend, (struct message){ .kind = MESSAGE_STOP });
    pthread_join(backend->thread, NULL);
    storm_desk_clear(&backend->desk);
    storm_follower_clear(&backend->follower);
    storm_mirror_free(backend->mirror);
    zk_close(backend->zk);
    mailbox_free(backend->messages);
    g_free(backend->trouble);
    g_free(backend->told_leader);
    g_free(backend->told_trouble);
    g_free(backend);
}

static void take_command(struct backend *backend, uint64_t ticket, struct command *command,
                         msec deadline)
{
    post(backend,
         (struct message){
             .kind = MESSAGE_COMMAND, .ticket = ticket, .command = command, .deadline = deadline });
}

static void cancel(struct backend *backend, uint64_t ticket)
{
    post(backend, (struct message){ .kind = MESSAGE_CANCEL, .ticket = ticket });
}

/* Workers report once a minute, and a new Nimbus takes 20 s to lead. */
static const char *const presets[] = { "heartbeat-timeout=180", "command-timeout=30", NULL };

const struct backend_kind storm_backend = {
    .default_root = "/storm",
    .presets = presets,
    .verbs = VERB_BIT(VERB_ACTIVATE) | VERB_BIT(VERB_DEACTIVATE) | VERB_BIT(VERB_REBALANCE) |
             VERB_BIT(VERB_KILL),
    .start = start,
    .stop = stop,
    .command = take_command,
    .cancel = cancel,
};
