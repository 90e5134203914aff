#include "engine.h"

#include "cluster_root.h"
#include "election.h"
#include "leader.h"
#include "link_status.h"
#include "pending_commands.h"
#include "replica_load.h"
#include "reports.h"
#include "uploads.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

#include <inttypes.h>

/* This bounds how long a stream of commits can keep a mount from showing any. */
enum {
    MOST_ALIGNMENTS = 8
};

enum {
    SLOW_PUBLISH = 10, /* milliseconds */
    PAUSE_FACTOR = 10,
};

struct engine {
    struct engine_config config;

    struct session session;
    struct replica replica;
    struct reports reports;
    struct election election;
    struct leader *leader; /* NULL unless this mount leads */
    struct pending_commands commands;
    struct uploads uploads;
    struct link_status link_status;

    bool gave_up; /* the mount cannot start, and has been told so */
    bool tick_due;
    msec last_tick;
};

struct engine *engine_new(const struct engine_config *config)
{
    struct engine *engine = g_new(struct engine, 1);
    *engine = (struct engine){ .config = *config, .last_tick = clock_steady() };
    session_init(&engine->session, config->zk, &engine->config.backend);
    replica_init(&engine->replica);
    reports_init(&engine->reports);
    election_init(&engine->election, &engine->session, config->host);
    pending_commands_init(&engine->commands, &engine->session);
    uploads_init(&engine->uploads, &engine->session);
    link_status_init(&engine->link_status, config->backend.updates);
    return engine;
}

void engine_free(struct engine *engine)
{
    g_clear_pointer(&engine->leader, leader_free);
    link_status_destroy(&engine->link_status);
    uploads_destroy(&engine->uploads);
    pending_commands_destroy(&engine->commands);
    election_destroy(&engine->election);
    reports_destroy(&engine->reports);
    replica_destroy(&engine->replica);
    session_destroy(&engine->session);
    g_free(engine);
}

const struct replica *engine_replica(const struct engine *engine)
{
    return &engine->replica;
}

static void resign(struct engine *engine)
{
    if (!engine->leader)
        return;
    log_info("no longer leading");
    g_clear_pointer(&engine->leader, leader_free);
    engine->replica.may_be_behind = true;
}

/*
 * Call this after each step that may have detached the session, before anything acts as the leader
 * again. A refusal ends a mount that has never loaded. A running mount goes stale and keeps trying.
 */
static void handle_detach(struct engine *engine)
{
    if (engine->session.id != 0)
        return;
    resign(engine);
    election_forget_leader(&engine->election);
    if (!engine->session.is_refused || engine->replica.state || engine->gave_up)
        return;

    struct update *update = update_new(UPDATE_FATAL);
    update->message = g_strdup(engine->session.trouble);
    mailbox_post(engine->config.backend.updates, update);
    engine->gave_up = true;
}

static void detach(struct engine *engine, enum zk_result cause)
{
    session_detach(&engine->session, cause);
    handle_detach(engine);
}

static bool has_news(const struct update *update)
{
    return update->kind == UPDATE_RESET || update->events->len || update->topologies->len ||
           update->supervisors->len || update->gone_topologies->len ||
           update->gone_supervisors->len;
}

/* Posts what has changed, and only then the answers, so that a writer sees its command's effect. */
static void publish(struct engine *engine)
{
    g_assert(!engine->leader || engine->session.id != 0);
    struct replica *replica = &engine->replica;
    struct state *state = replica->state;
    state_after_commit(state, clock_moment(), replica->update);
    if (has_news(replica->update)) {
        mailbox_post(engine->config.backend.updates, replica->update);
        replica->update = update_new(UPDATE_DELTA);
    }
    replica->update->commit_micros = UNKNOWN;

    EACH (const struct answer, answer, replica->answers)
        pending_commands_answer(&engine->commands, answer);
    g_ptr_array_set_size(replica->answers, 0);

    if (!engine->leader)
        state_stand_by(state);
    while (state->delayed_events->len > 0)
        mailbox_post(
            engine->config.delayed_events,
            g_ptr_array_steal_index(state->delayed_events, state->delayed_events->len - 1));
}

static enum role role_of(const struct engine *engine)
{
    if (engine->leader)
        return ROLE_LEADER;
    return session_may_lead(&engine->session) ? ROLE_STANDBY : ROLE_OBSERVER;
}

static void post_link(struct engine *engine, bool loading)
{
    const struct leader_node *leader = engine->election.leader;
    ZK_TLS tls = zk_describe_tls(engine->config.zk);
    struct link link = { .connected = engine->session.id != 0,
                         .role = role_of(engine),
                         .leader = leader ? leader->host : NULL,
                         .tls = tls.is_on,
                         .cert_expires = tls.expires,
                         .server_cert_expires = tls.server_expires,
                         .loading = loading };
    link_status_set(&engine->link_status, &link, engine->session.trouble);
}

static void note_change(struct engine *engine, const char *path)
{
    if (strcmp(path, NODE_HEAD) == 0)
        engine->replica.may_be_behind = true;
    else if (strcmp(path, layout_election_path(engine->election.format)) == 0)
        engine->election.needs_check = true;
    else if (g_str_has_prefix(path, FOLDER_REPORTS "/"))
        worklist_add(&engine->reports.changed, path + strlen(FOLDER_REPORTS "/"));
    else if (strcmp(path, FOLDER_REPORTS) == 0 || strcmp(path, FOLDER_REQUESTS) == 0)
        detach(engine, ZK_NO_NODE); /* It was deleted or made, so its children are not watched. */
}

static void receive_notice(struct engine *engine, enum zk_notice notice, const char *path)
{
    switch (notice) {
    case ZK_CONNECTED:
        engine->session.retry_at = 0;
        break;
    case ZK_DISCONNECTED:
        detach(engine, ZK_AWAY);
        break;
    case ZK_TLS_CHANGED:
        /* It may be the cause of an outage. */
        if (zk_session(engine->config.zk) == 0)
            detach(engine, ZK_AWAY);
        break;
    case ZK_CHANGED:
        note_change(engine, path);
        break;
    case ZK_CHILDREN_CHANGED:
        if (strcmp(path, FOLDER_REPORTS) == 0)
            engine->reports.list_changed = true;
        else if (strcmp(path, FOLDER_REQUESTS) == 0 && engine->leader)
            leader_mark_requests_changed(engine->leader);
        break;
    }
}

void engine_receive(struct engine *engine, struct engine_message *taken)
{
    SCOPED(engine_message) *message = taken;
    switch (message->kind) {
    case MESSAGE_COMMAND:
        pending_commands_add(&engine->commands, message->call_id,
                             g_steal_pointer(&message->command), message->deadline);
        break;
    case MESSAGE_BEGIN_UPLOAD:
    case MESSAGE_END_UPLOAD:
        uploads_add(&engine->uploads, g_steal_pointer(&message));
        break;
    case MESSAGE_CANCEL:
        pending_commands_cancel(&engine->commands, message->call_id);
        uploads_cancel(&engine->uploads, message->call_id);
        break;
    case MESSAGE_NOTICE:
        receive_notice(engine, message->notice, message->path);
        break;
    case MESSAGE_DELAYED_EVENT:
        if (engine->leader)
            leader_add_delayed_event(engine->leader, g_steal_pointer(&message->delayed_event));
        break;
    case MESSAGE_TICK:
        engine->tick_due = true;
        break;
    case MESSAGE_STORED_IDS:
        if (engine->leader)
            leader_take_stored_ids(engine->leader, &message->stored_ids);
        break;
    case MESSAGE_STOP:
        break;
    }
}

static bool load(struct engine *engine, const char *cluster)
{
    g_assert(!engine->leader);
    if (!replica_load(&engine->replica, &engine->session, cluster))
        return false;
    pending_commands_doubt(&engine->commands, true);
    reports_forget(&engine->reports);
    /* Without the reports, the mount would show every worker as starting. */
    return reports_read(&engine->reports, &engine->session, engine->replica.state);
}

/* Brings the replica to the head: by the journal if it can, and otherwise by a load. */
static bool follow_journal(struct engine *engine)
{
    g_assert(!engine->leader);
    enum follow_result result = replica_follow(&engine->replica, &engine->session);
    if (result != FOLLOW_DIVERGED)
        return result == FOLLOW_CURRENT;
    publish(engine);
    g_autofree char *cluster =
        cluster_root_prepare(&engine->session, false, engine->replica.head.format);
    return cluster && load(engine, cluster);
}

static bool doubt_reports(struct engine *engine)
{
    return state_doubt_reports(engine->replica.state, engine->replica.update->events,
                               &engine->reports.changed);
}

/*
 * The journal and the reports arrive apart. With either ahead of the other, a mount would show that
 * one worker has left `endpoints`, but not yet that another has taken its place.
 */
static bool align_with_reports(struct engine *engine)
{
    struct reports *reports = &engine->reports;
    for (int round = 0; round < MOST_ALIGNMENTS; round++) {
        if (doubt_reports(engine) &&
            !reports_read(reports, &engine->session, engine->replica.state))
            return false;
        if (!reports->are_ahead)
            return true;
        reports->are_ahead = false;
        if (!follow_journal(engine))
            return false;
    }
    return true;
}

static bool follow(struct engine *engine)
{
    return follow_journal(engine) && align_with_reports(engine);
}

static bool peek_and_follow(struct engine *engine)
{
    bool advanced = false;
    if (!replica_peek(&engine->replica, &engine->session, &advanced))
        return false;
    if (advanced && !doubt_reports(engine))
        publish(engine);
    return follow_journal(engine);
}

static bool attach(struct engine *engine, int64_t session_id)
{
    struct session *session = &engine->session;
    struct replica *replica = &engine->replica;
    /* A new session may be on a server that is behind what we have already seen. */
    if (!session_check(session, zk_sync(session->zk)))
        return false;
    bool is_starting = !replica->state;
    if (is_starting)
        post_link(engine, true);
    g_autofree char *cluster = cluster_root_prepare(
        session, is_starting, is_starting ? FORMAT_NEWEST : replica->head.format);
    pending_commands_doubt(&engine->commands, false);
    reports_mark_all_changed(&engine->reports);
    if (!cluster)
        return false;
    bool is_same_cluster = g_strcmp0(cluster, replica->cluster) == 0;
    if (!(is_same_cluster ? follow(engine) : load(engine, cluster)))
        return false;

    session_attach(session, session_id);
    replica->state->trusted_since = engine->last_tick = clock_steady();
    engine->election.needs_check = true;
    return true;
}

static bool ensure_attached(struct engine *engine)
{
    int64_t session_id = zk_session(engine->config.zk);
    if (engine->session.id != 0 && engine->session.id != session_id)
        detach(engine, ZK_AWAY);
    if (engine->session.id != 0)
        return true;
    if (session_id == 0 || engine->gave_up || clock_steady() < engine->session.retry_at)
        return false;
    return attach(engine, session_id);
}

/* A very late tick means that this process was stopped, so the silence is no supervisor's fault. */
static void tick(struct engine *engine)
{
    msec now = clock_steady();
    const struct settings *settings = engine->config.backend.settings;
    if (now - engine->last_tick > settings->monitor_interval + settings->heartbeat_timeout / 2)
        engine->replica.state->trusted_since = now;
    engine->last_tick = now;
    engine->tick_due = false;
    state_tick(engine->replica.state, clock_moment());
}

/* Reads what has changed in ZooKeeper, and shows it to the mount. */
static bool catch_up(struct engine *engine)
{
    if (engine->replica.may_be_behind && !engine->leader && !peek_and_follow(engine))
        return false;
    engine->tick_due |= clock_steady() >= engine->replica.state->tick_at;
    /* A tick must not find a supervisor silent while its report waits to be read. */
    bool reports_wanted = engine->tick_due || clock_steady() >= reports_due(&engine->reports);
    if (reports_wanted && !reports_read(&engine->reports, &engine->session, engine->replica.state))
        return false;
    if (!engine->leader && !align_with_reports(engine))
        return false;
    if (engine->tick_due)
        tick(engine);
    /* A topology costs as much to publish for one report as for many, so let them gather. */
    msec began = clock_steady();
    publish(engine);
    msec took = clock_steady() - began;
    if (reports_wanted && took >= SLOW_PUBLISH)
        reports_pause(&engine->reports, PAUSE_FACTOR * took);
    return true;
}

static bool election_is_due(const struct engine *engine)
{
    return election_needs_check(&engine->election, engine->replica.head.format);
}

static void take_over(struct engine *engine)
{
    int term_version = 0;
    if (!follow(engine) || !election_read_term(&engine->session, &term_version))
        return;
    publish(engine);
    /* If we have just learnt of an upgrade, the vacant node was that of the old format. */
    if (engine->election.format != engine->replica.head.format)
        return;
    if (election_claim(&engine->election, &engine->replica, term_version) != ELECTION_LEADING)
        return;
    log_info("leading, in term %" PRId64, engine->replica.head.term);
    engine->leader = leader_new(&engine->election, &engine->replica, &engine->commands,
                                engine->config.cleanup_requests, zk_next_version(term_version));
    publish(engine);
}

static void run_election(struct engine *engine)
{
    enum election_result result =
        election_check(&engine->election, engine->replica.head.format, engine->leader != NULL);
    if (result != ELECTION_LEADING)
        resign(engine);
    if (result == ELECTION_VACANT)
        take_over(engine);
}

/* Delivers the answers of all that has been committed by now. A leader has them all already. */
static bool read_all_answers(struct engine *engine)
{
    struct session *session = &engine->session;
    if (!engine->leader && (!session_check(session, zk_sync(session->zk)) || !follow(engine)))
        return false;
    publish(engine);
    return true;
}

/* Finds out what became of the commands that are in doubt, overdue or canceled. */
static void resolve_commands(struct engine *engine)
{
    g_autoptr(GArray) ids = pending_commands_ids(&engine->commands);
    for (guint i = 0; i < ids->len; i++) {
        uint64_t id = g_array_index(ids, uint64_t, i);
        if (pending_commands_resolve(&engine->commands, id, engine->replica.head.commit) &&
            read_all_answers(engine))
            pending_commands_end_attempt(&engine->commands, id);
    }
}

/* An upload is refused from our own state, which must therefore be current. */
static void advance_uploads(struct engine *engine)
{
    if (uploads_are_waiting(&engine->uploads) && engine->session.id != 0 &&
        read_all_answers(engine))
        uploads_advance(&engine->uploads, engine->replica.state);
    handle_detach(engine);
    uploads_expire(&engine->uploads);
}

static void lead(struct engine *engine)
{
    if (!leader_gather(engine->leader) || !leader_has_work(engine->leader))
        return;
    leader_commit(engine->leader);
    handle_detach(engine);
    publish(engine);
}

static msec next_round(const struct engine *engine)
{
    const struct session *session = &engine->session;
    msec next = pending_commands_deadline(&engine->commands, engine->link_status.leaderless_since);
    next = MIN(next, uploads_deadline(&engine->uploads));
    if (session->id == 0)
        return zk_session(session->zk) && !engine->gave_up ? MIN(next, session->retry_at) : next;
    if (election_is_due(engine))
        return 0;
    next = MIN(next, reports_due(&engine->reports));
    next = MIN(next, engine->replica.state->tick_at);
    if (!engine->leader)
        return engine->replica.may_be_behind ? 0 : next;
    return leader_has_work(engine->leader) ? 0 : MIN(next, leader_next_work(engine->leader));
}

msec engine_work(struct engine *engine)
{
    if (ensure_attached(engine) && catch_up(engine) && election_is_due(engine))
        run_election(engine);
    handle_detach(engine);
    post_link(engine, false);

    resolve_commands(engine);
    handle_detach(engine);
    pending_commands_expire(&engine->commands, engine->link_status.leaderless_since);
    advance_uploads(engine);

    if (engine->leader)
        lead(engine);
    else if (engine->election.leader)
        pending_commands_forward(&engine->commands, engine->election.leader);
    handle_detach(engine);
    post_link(engine, false);
    return next_round(engine);
}
