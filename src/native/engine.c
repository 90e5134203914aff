/* The engine's round, and what it tells the mount. */
#include "internal.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/store/quota.h"

#include <inttypes.h>

#define RETRY_AFTER_OUTAGE (SECOND / 10)
#define RETRY_AFTER_REFUSAL SECOND

struct engine_message *engine_message_new(enum engine_message_kind kind)
{
    struct engine_message *message = g_new0(struct engine_message, 1);
    message->kind = kind;
    return message;
}

void engine_message_free(struct engine_message *message)
{
    g_clear_pointer(&message->command, command_free);
    g_free(message->topology_id);
    g_free(message->supervisor);
    g_free(message->path);
    g_clear_pointer(&message->delayed_event, delayed_event_free);
    stored_ids_clear(&message->stored_ids);
    g_free(message);
}

void engine_message_post_notice(void *mailbox, enum zk_notice notice, const char *path)
{
    struct engine_message *message = engine_message_new(MESSAGE_NOTICE);
    message->notice = notice;
    message->path = g_strdup(path);
    mailbox_post(mailbox, message);
}

/* A server exits when it cannot write. */
static char *describe_silence(const struct engine_config *config)
{
    const struct backend_config *backend = &config->backend;
    g_autofree char *disk =
        backend->owns_server ? files_describe_full_disk(backend->settings->state_dir) : NULL;
    if (disk)
        return g_strdup_printf("the private ZooKeeper is down, and %s", disk);
    return g_strdup_printf("no ZooKeeper answers at %s", zk_source(config->zk));
}

struct engine *engine_new(const struct engine_config *config)
{
    struct engine *engine = g_new(struct engine, 1);
    *engine = (struct engine){
        .config = *config,
        .settings = config->backend.settings,
        .token = token_new(),
        .trouble = describe_silence(config),
        .unserved_since = clock_steady(),
        .last_tick = clock_steady(),
        .update = update_new(UPDATE_DELTA),
        .answers = answers_new(),
    };
    reports_init(&engine->reports);
    return engine;
}

void engine_free(struct engine *engine)
{
    g_queue_clear_full(&engine->tickets, (GDestroyNotify)ticket_free);
    g_queue_clear_full(&engine->fetches, (GDestroyNotify)fetch_free);
    backlog_clear(&engine->backlog);
    reports_destroy(&engine->reports);
    g_free(engine->election.leader_host);
    g_queue_clear(&engine->replica.entry_sizes);
    g_free(engine->replica.cluster);
    g_clear_pointer(&engine->replica.state, state_free);
    update_free(engine->update);
    g_ptr_array_unref(engine->answers);
    g_free(engine->link.leader);
    g_free(engine->posted_trouble);
    g_free(engine->trouble);
    g_free(engine);
}

char *engine_new_name(struct engine *engine)
{
    return g_strdup_printf("%s-%" PRIu64, engine->token.text, ++engine->names_made);
}

void engine_post(const struct engine *engine, struct update *update)
{
    mailbox_post(engine->config.backend.updates, update);
}

static bool detach(struct engine *engine, char *trouble, msec pause)
{
    election_resign(engine);
    g_clear_pointer(&engine->election.leader_host, g_free);
    engine->session = 0;
    engine->retry_at = clock_steady() + pause;
    g_free(engine->trouble);
    engine->trouble = trouble;
    return false;
}

bool engine_await(struct engine *engine, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    detach(engine, g_strdup_vprintf(format, arguments), RETRY_AFTER_OUTAGE);
    va_end(arguments);
    return false;
}

static bool await_server(struct engine *engine)
{
    g_autofree char *trouble = describe_silence(&engine->config);
    return engine_await(engine, "%s", trouble);
}

bool engine_detach(struct engine *engine, enum zk_result cause)
{
    const char *source = zk_source(engine->config.zk);
    if (cause == ZK_OVER_QUOTA) {
        g_autofree char *explanation = quota_explain(engine->config.zk);
        return engine_refuse(engine, "%s", explanation);
    }
    if (cause == ZK_DENIED || cause == ZK_TOO_BIG)
        return engine_refuse(engine, "%s: %s", source, zk_result_text(cause));
    if (cause == ZK_THROTTLED || cause == ZK_FAILED)
        return engine_await(engine, "%s: %s", source, zk_result_text(cause));
    if (cause == ZK_AWAY || cause == ZK_LOST)
        return await_server(engine);
    return engine_await(engine, "%s is changing under this mount", source);
}

bool engine_refuse(struct engine *engine, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    detach(engine, g_strdup_vprintf(format, arguments), RETRY_AFTER_REFUSAL);
    va_end(arguments);
    if (engine->replica.state)
        return false;

    struct update *update = update_new(UPDATE_FATAL);
    update->message = g_strdup(engine->trouble);
    engine_post(engine, update);
    engine->fatal = true;
    return false;
}

bool engine_reached(struct engine *engine, enum zk_result result)
{
    return zk_result_is_answer(result) || engine_detach(engine, result);
}

GPtrArray *engine_list(struct engine *engine, const char *folder, bool watch)
{
    GPtrArray *names = NULL;
    if (!engine_reached(engine, zk_list(engine->config.zk, folder, watch, &names)))
        return NULL;
    return names ? names : g_ptr_array_new();
}

GArray *engine_get_many(struct engine *engine, const GPtrArray *paths, bool watch)
{
    g_autoptr(GArray) nodes = NULL;
    enum zk_result result = zk_get_many(engine->config.zk, paths, watch, &nodes);
    if (result == ZK_OK)
        return g_steal_pointer(&nodes);
    if (result != ZK_DENIED) {
        engine_detach(engine, result);
        return NULL;
    }
    guint closed = 0;
    while (g_array_index(nodes, struct zk_node, closed).result != ZK_DENIED)
        closed++;
    engine_refuse(engine, "%s/%s: access is denied: check secret-file, and this node's ACL",
                  zk_source(engine->config.zk), (char *)paths->pdata[closed]);
    return NULL;
}

bool engine_may_lead(const struct engine *engine)
{
    return !engine->settings->observer && !engine->settings->read_only;
}

static bool has_news(const struct update *update)
{
    return update->kind == UPDATE_RESET || update->events->len || update->topologies->len ||
           update->supervisors->len || update->gone_topologies->len ||
           update->gone_supervisors->len;
}

void engine_publish(struct engine *engine)
{
    struct state *state = engine->replica.state;
    state_after_commit(state, clock_steady(), engine->update);
    if (has_news(engine->update)) {
        engine_post(engine, engine->update);
        engine->update = update_new(UPDATE_DELTA);
    }
    engine->update->commit_micros = UNKNOWN;

    EACH (const struct answer, answer, engine->answers)
        tickets_answer(engine, answer);
    g_ptr_array_set_size(engine->answers, 0);

    if (!engine->election.leading)
        state_stand_by(state);
    while (state->delayed_events->len > 0)
        mailbox_post(
            engine->config.delayed_events,
            g_ptr_array_steal_index(state->delayed_events, state->delayed_events->len - 1));
}

static enum role role_of(const struct engine *engine)
{
    if (engine->election.leading)
        return ROLE_LEADER;
    return engine_may_lead(engine) ? ROLE_STANDBY : ROLE_OBSERVER;
}

static void post_link(struct engine *engine, bool loading)
{
    struct link link = { engine->session != 0, role_of(engine), engine->election.leader_host,
                         loading };
    if (link.leader)
        engine->unserved_since = NEVER;
    else
        engine->unserved_since = MIN(engine->unserved_since, clock_steady());
    if (link.connected == engine->link.connected && link.role == engine->link.role &&
        link.loading == engine->link.loading && g_strcmp0(link.leader, engine->link.leader) == 0 &&
        g_strcmp0(engine->trouble, engine->posted_trouble) == 0)
        return;

    g_free(engine->link.leader);
    g_free(engine->posted_trouble);
    engine->link = link;
    engine->link.leader = g_strdup(link.leader);
    engine->posted_trouble = g_strdup(engine->trouble);

    struct update *update = update_new(UPDATE_LINK);
    update->link = link;
    update->link.leader = g_strdup(link.leader);
    update->message = g_strdup(engine->trouble);
    engine_post(engine, update);
}

static void note_change(struct engine *engine, const char *path)
{
    if (strcmp(path, NODE_HEAD) == 0)
        engine->replica.behind = true;
    else if (strcmp(path, NODE_LEADER) == 0)
        engine->election.in_question = true;
    else if (g_str_has_prefix(path, FOLDER_REPORTS "/"))
        worklist_add(&engine->reports.changed, path + strlen(FOLDER_REPORTS "/"));
    else if (g_str_has_prefix(path, FOLDER_FETCHES "/"))
        fetches_notice(engine, path);
    else if (strcmp(path, FOLDER_REPORTS) == 0 || strcmp(path, FOLDER_REQUESTS) == 0)
        engine_detach(engine, ZK_NO_NODE); /* deleted by hand, and its watch with it */
}

static void note(struct engine *engine, enum zk_notice notice, const char *path)
{
    switch (notice) {
    case ZK_CONNECTED:
        engine->retry_at = 0;
        break;
    case ZK_DISCONNECTED:
        engine_detach(engine, ZK_AWAY);
        break;
    case ZK_CHANGED:
        note_change(engine, path);
        break;
    case ZK_CHILDREN_CHANGED:
        engine->reports.list_changed |= strcmp(path, FOLDER_REPORTS) == 0;
        engine->backlog.requests_changed |= strcmp(path, FOLDER_REQUESTS) == 0;
        break;
    }
}

void engine_receive(struct engine *engine, struct engine_message *taken)
{
    SCOPED(engine_message) *message = taken;
    switch (message->kind) {
    case MESSAGE_COMMAND:
        tickets_add(engine, message);
        break;
    case MESSAGE_READ_LOG:
        fetches_add(engine, message);
        break;
    case MESSAGE_CANCEL:
        tickets_cancel(engine, message->ticket);
        fetches_cancel(engine, message->ticket);
        break;
    case MESSAGE_NOTICE:
        note(engine, message->notice, message->path);
        break;
    case MESSAGE_DELAYED_EVENT:
        if (engine->election.leading)
            g_queue_push_tail(&engine->backlog.delayed_events,
                              g_steal_pointer(&message->delayed_event));
        break;
    case MESSAGE_TICK:
        engine->tick_due = true;
        break;
    case MESSAGE_STORED_IDS:
        stored_ids_clear(&engine->backlog.stored_ids);
        engine->backlog.stored_ids = message->stored_ids;
        message->stored_ids = (struct stored_ids){ 0 };
        break;
    case MESSAGE_STOP:
        break;
    }
}

static bool attach(struct engine *engine)
{
    int64_t session = zk_session(engine->config.zk);
    if (engine->session != 0 && engine->session != session)
        engine_detach(engine, ZK_AWAY);
    if (engine->session != 0)
        return true;
    if (session == 0 || engine->fatal || clock_steady() < engine->retry_at)
        return false;

    /* A new session may be on a server that is behind what we have already seen. */
    if (!engine_reached(engine, zk_sync(engine->config.zk)))
        return false;
    if (!engine->replica.state)
        post_link(engine, true);
    g_autofree char *cluster = root_prepare(engine);
    tickets_doubt(engine, false);
    reports_doubt(&engine->reports);
    if (!cluster || !replica_attach(engine, cluster))
        return false;

    engine->session = session;
    g_clear_pointer(&engine->trouble, g_free);
    engine->replica.state->trusted_since = engine->last_tick = clock_steady();
    engine->election.in_question = true;
    return true;
}

/* A tick that is very late means that this process stood still, and could hear nobody. */
static void tick(struct engine *engine)
{
    msec now = clock_steady();
    const struct settings *settings = engine->settings;
    if (now - engine->last_tick > settings->monitor_interval + settings->heartbeat_timeout / 2)
        engine->replica.state->trusted_since = now;
    engine->last_tick = now;
    engine->tick_due = false;
    state_tick(engine->replica.state, now);
}

static bool catch_up(struct engine *engine)
{
    if (!attach(engine))
        return false;
    bool follows = engine->replica.behind && !engine->election.leading;
    if (follows && (!replica_peek(engine) || !replica_follow(engine)))
        return false;
    /* Nobody is judged silent while a report waits to be read. */
    bool reports_wanted = engine->tick_due || clock_steady() >= reports_due(&engine->reports);
    if (reports_wanted && !reports_read(engine))
        return false;
    if (engine->tick_due)
        tick(engine);
    engine_publish(engine);
    return !engine->election.in_question || election_review(engine);
}

static msec next_round(const struct engine *engine)
{
    msec next = MIN(tickets_deadline(engine), fetches_deadline(engine));
    if (engine->session == 0)
        return zk_session(engine->config.zk) && !engine->fatal ? MIN(next, engine->retry_at) : next;
    if (engine->election.in_question)
        return 0;
    next = MIN(next, reports_due(&engine->reports));
    if (!engine->election.leading)
        return engine->replica.behind ? 0 : next;
    return lead_has_work(engine) ? 0 : MIN(next, engine->backlog.next_cleanup);
}

msec engine_work(struct engine *engine)
{
    catch_up(engine);
    post_link(engine, false);
    tickets_review(engine);
    fetches_review(engine);
    if (engine->election.leading)
        lead_work(engine);
    else if (engine->election.leader_host)
        tickets_forward(engine);
    post_link(engine, false);
    return next_round(engine);
}
