#include "pending_commands.h"

#include "topofs/base/each.h"
#include "topofs/store/quota.h"

static void pending_command_free(struct pending_command *pending)
{
    command_free(pending->command);
    g_free(pending->request);
    g_free(pending);
}

void pending_commands_init(struct pending_commands *commands, struct session *session)
{
    *commands = (struct pending_commands){ .session = session };
}

void pending_commands_destroy(struct pending_commands *commands)
{
    g_queue_clear_full(&commands->queue, (GDestroyNotify)pending_command_free);
}

static struct pending_command *find(const struct pending_commands *commands, uint64_t call_id)
{
    for (const GList *link = commands->queue.head; link; link = link->next) {
        if (((struct pending_command *)link->data)->call_id == call_id)
            return link->data;
    }
    return NULL;
}

/* Takes `done`, and posts it unless the mount has already had an answer. */
static void reply(const struct pending_commands *commands, struct pending_command *pending,
                  struct update *done)
{
    if (pending->answered)
        update_free(done);
    else
        mailbox_post(commands->session->config->updates, done);
    pending->answered = true;
}

static void finish_with(struct pending_commands *commands, struct pending_command *pending,
                        struct update *done)
{
    reply(commands, pending, done);
    g_queue_remove(&commands->queue, pending);
    pending_command_free(pending);
}

static void finish(struct pending_commands *commands, struct pending_command *pending,
                   enum fault fault, const char *message)
{
    finish_with(commands, pending, update_new_done(pending->call_id, fault, message));
}

static void refuse(struct pending_commands *commands, struct pending_command *pending,
                   bool has_leader)
{
    g_assert(pending->stage == PENDING_QUEUED);
    const char *cause = commands->session->trouble;
    if (!cause)
        cause = has_leader ? "the leader did not answer in time"
                           : "no mount leads: start one without \"observer\"";
    g_autofree char *message =
        g_strdup_printf("nothing was done: %s", pending->canceled ? "interrupted" : cause);
    finish(commands, pending, pending->canceled ? FAULT_INTERRUPTED : FAULT_UNAVAILABLE, message);
}

static struct update *in_doubt(const struct pending_commands *commands,
                               const struct pending_command *pending)
{
    const char *trouble = commands->session->trouble;
    g_autofree char *message =
        g_strconcat("it was sent, but ZooKeeper's answer was lost: see events",
                    trouble ? "; now " : NULL, trouble, NULL);
    return update_new_done(pending->call_id, FAULT_IN_DOUBT, message);
}

void pending_commands_add(struct pending_commands *commands, uint64_t call_id,
                          struct command *command, msec deadline)
{
    struct pending_command *pending = g_new(struct pending_command, 1);
    *pending =
        (struct pending_command){ .call_id = call_id, .command = command, .deadline = deadline };
    g_queue_push_tail(&commands->queue, pending);
}

void pending_commands_cancel(struct pending_commands *commands, uint64_t call_id)
{
    struct pending_command *pending = find(commands, call_id);
    if (pending)
        pending->canceled = true;
}

/* We have parsed the line, so this comes from an older leader that took over after we sent it. */
static bool leader_lacks_dry_run(const struct pending_command *pending, const struct answer *answer)
{
    return pending->command->dry_run && answer->fault == FAULT_INVALID &&
           g_str_has_prefix(answer->message, "unknown option");
}

static struct update *done_with(const struct pending_command *pending, const struct answer *answer)
{
    if (leader_lacks_dry_run(pending, answer))
        return update_new_done(
            pending->call_id, FAULT_UNSUPPORTED,
            "the leader is an older release that has no --dry-run: upgrade that mount first");
    struct update *done = update_new_done(pending->call_id, answer->fault, answer->message);
    done->warning = g_strdup(answer->warning);
    done->details = g_strdup(answer->details);
    done->followers = answer->followers;
    return done;
}

void pending_commands_answer(struct pending_commands *commands, const struct answer *answer)
{
    for (const GList *link = commands->queue.head; link; link = link->next) {
        struct pending_command *pending = link->data;
        if (g_strcmp0(pending->request, answer->request) == 0) {
            finish_with(commands, pending, done_with(pending, answer));
            return;
        }
    }
}

void pending_commands_doubt(struct pending_commands *commands, bool entries_skipped)
{
    for (const GList *link = commands->queue.head; link; link = link->next) {
        struct pending_command *pending = link->data;
        pending->node_may_be_gone = true;
        pending->may_run_unseen |= entries_skipped;
    }
}

struct pending_command *pending_commands_first_queued(const struct pending_commands *commands)
{
    for (const GList *link = commands->queue.head; link; link = link->next) {
        if (((struct pending_command *)link->data)->stage == PENDING_QUEUED)
            return link->data;
    }
    return NULL;
}

void pending_command_begin_attempt(struct pending_command *pending, struct session *session)
{
    g_assert(pending->stage == PENDING_QUEUED);
    g_free(pending->request);
    pending->request = session_new_name(session);
    pending->lost_in_session = 0;
    pending->node_may_be_gone = pending->may_run_unseen = false;
}

void pending_command_set_committing(struct pending_command *pending, int64_t commit)
{
    g_assert(pending->stage == PENDING_QUEUED && pending->request);
    pending->stage = PENDING_COMMITTING;
    pending->commit = commit;
}

void pending_commands_requeue(struct pending_commands *commands)
{
    for (const GList *link = commands->queue.head; link; link = link->next) {
        struct pending_command *pending = link->data;
        if (pending->stage == PENDING_COMMITTING)
            pending->stage = PENDING_QUEUED;
    }
}

GArray *pending_commands_ids(const struct pending_commands *commands)
{
    GArray *ids = g_array_new(false, false, sizeof(uint64_t));
    for (const GList *link = commands->queue.head; link; link = link->next)
        g_array_append_val(ids, ((struct pending_command *)link->data)->call_id);
    return ids;
}

/* Whether the mount no longer waits for the command to run. */
static bool is_given_up(const struct pending_command *pending)
{
    return pending->canceled || pending->answered || clock_steady() >= pending->deadline;
}

/* The attempt can no longer be committed, and no entry that we have read answers it. */
static void end_attempt(struct pending_commands *commands, struct pending_command *pending)
{
    if (pending->may_run_unseen)
        finish_with(commands, pending, in_doubt(commands, pending));
    else
        pending->stage = PENDING_QUEUED;
}

void pending_commands_end_attempt(struct pending_commands *commands, uint64_t call_id)
{
    struct pending_command *pending = find(commands, call_id);
    if (pending)
        end_attempt(commands, pending);
}

/*
 * The leader deletes a request in the commit that runs it. So if our delete succeeds, the command
 * has not run and never will. Returns true if the request was already gone.
 */
static bool withdraw(struct session *session, struct pending_command *pending)
{
    g_autofree char *path = layout_path(FOLDER_REQUESTS, pending->request);
    struct zk_op op = { ZK_DELETE, path, NULL, ZK_ANY_VERSION };
    enum zk_result result = zk_commit(session->zk, &op, 1, NULL);
    if (result == ZK_OK) {
        pending->stage = PENDING_QUEUED;
        return false;
    }
    /* ZooKeeper orders calls only within a session: a create from an earlier one may yet arrive. */
    pending->may_run_unseen |=
        pending->lost_in_session != 0 && pending->lost_in_session != session->id;
    return session_check(session, result);
}

bool pending_commands_resolve(struct pending_commands *commands, uint64_t call_id,
                              int64_t last_commit)
{
    struct pending_command *pending = find(commands, call_id);
    if (!pending || commands->session->id == 0)
        return false;
    if (pending->stage == PENDING_FORWARDED && (pending->node_may_be_gone || is_given_up(pending)))
        return withdraw(commands->session, pending);
    if (pending->stage == PENDING_COMMITTING &&
        (pending->may_run_unseen || last_commit >= pending->commit))
        end_attempt(commands, pending);
    return false;
}

/* Returns from when queued commands fail without waiting for a leader. */
static msec give_up_at(const struct pending_commands *commands, msec leaderless_since)
{
    msec timeout = commands->session->config->settings->command_timeout;
    return leaderless_since == NEVER ? NEVER : leaderless_since + timeout;
}

static void expire(struct pending_commands *commands, struct pending_command *pending,
                   msec leaderless_since)
{
    bool waited_for_leader = clock_steady() >= give_up_at(commands, leaderless_since);
    if (pending->stage == PENDING_QUEUED && (is_given_up(pending) || waited_for_leader))
        refuse(commands, pending, leaderless_since == NEVER);
    else if (pending->stage == PENDING_FORWARDED && is_given_up(pending))
        reply(commands, pending, in_doubt(commands, pending));
    else if (pending->stage == PENDING_COMMITTING && is_given_up(pending))
        finish_with(commands, pending, in_doubt(commands, pending));
}

void pending_commands_expire(struct pending_commands *commands, msec leaderless_since)
{
    for (const GList *link = commands->queue.head; link;) {
        struct pending_command *pending = link->data;
        link = link->next;
        expire(commands, pending, leaderless_since);
    }
}

static void op_clear(struct zk_op *op)
{
    g_free((char *)op->path);
    g_bytes_unref(op->data);
}

static struct command *first_command(const GPtrArray *group)
{
    return ((const struct pending_command *)group->pdata[0])->command;
}

static bool is_large(const struct command *command)
{
    return command->files || command->followers;
}

/* Adds the oldest queued commands that fit in one commit to `group`, and their creates to `ops`. */
static void gather(struct pending_commands *commands, GPtrArray *group, GArray *ops)
{
    size_t bytes = 0;
    for (const GList *link = commands->queue.head; link; link = link->next) {
        struct pending_command *pending = link->data;
        if (pending->stage != PENDING_QUEUED)
            continue;
        /* A large command goes alone, so that a quota that refuses it refuses no other. */
        if (ops->len > 0 && (is_large(pending->command) || is_large(first_command(group))))
            return;
        g_autoptr(GBytes) data = request_encode(pending->command);
        bytes += g_bytes_get_size(data) + 2 * (size_t)ZK_OP_OVERHEAD;
        if (bytes > ZK_COMMIT_BYTES && ops->len > 0)
            return;
        pending_command_begin_attempt(pending, commands->session);
        g_autofree char *unique = pending->request;
        pending->request = request_name(unique, data);
        struct zk_op op = { ZK_CREATE_EPHEMERAL, layout_path(FOLDER_REQUESTS, pending->request),
                            g_steal_pointer(&data), 0 };
        g_array_append_val(ops, op);
        g_ptr_array_add(group, pending);
    }
}

static void refuse_for_size(struct pending_commands *commands, struct pending_command *pending,
                            enum zk_result result)
{
    if (result == ZK_TOO_BIG) {
        finish(commands, pending, FAULT_TOO_BIG,
               "it would pass ZooKeeper's 1 MB: use smaller files");
        return;
    }
    g_autofree char *explanation = quota_explain(commands->session->zk);
    finish(commands, pending, FAULT_NO_ROOM, explanation);
}

/* The verb, option or key of a command that the leader lacks, which the caller frees, or NULL. */
static char *unsupported_feature(const struct command *command, const struct leader_node *leader)
{
    if (!(leader->verbs & VERB_BIT(command->verb)))
        return g_strdup_printf("\"%s\"", verb_name(command->verb));
    if (command->dry_run && !leader->dry_run)
        return g_strdup("--dry-run");
    if (!command->spec || leader->keys == spec_known_keys())
        return NULL;
    SCOPED(spec) *spec = command_parse_spec(command, NULL);
    key_set missing = spec ? spec->keys & ~leader->keys : 0;
    if (missing & KEY_PACKAGE)
        return g_strdup("support for links, archives and large files");
    return missing ? g_strdup_printf("\"%s\"", spec_first_key(missing)) : NULL;
}

/* An older leader would refuse these too, but could only call the word a typing mistake. */
static void refuse_unsupported(struct pending_commands *commands, const struct leader_node *leader)
{
    for (const GList *link = commands->queue.head; link;) {
        struct pending_command *pending = link->data;
        link = link->next;
        g_autofree char *feature =
            pending->stage == PENDING_QUEUED ? unsupported_feature(pending->command, leader) : NULL;
        if (!feature)
            continue;
        g_autofree char *message = g_strdup_printf(
            "the leader, on %s, is an older release that has no %s: upgrade that mount first",
            leader->host, feature);
        finish(commands, pending, FAULT_UNSUPPORTED, message);
    }
}

void pending_commands_forward(struct pending_commands *commands, const struct leader_node *leader)
{
    refuse_unsupported(commands, leader);
    for (;;) {
        g_autoptr(GPtrArray) group = g_ptr_array_new();
        g_autoptr(GArray) ops = g_array_new(false, false, sizeof(struct zk_op));
        g_array_set_clear_func(ops, (GDestroyNotify)op_clear);
        gather(commands, group, ops);
        if (ops->len == 0)
            return;

        struct command *first = first_command(group);
        enum zk_result result =
            quota_commit(commands->session->zk, is_large(first) ? QUOTA_NEW_VERSION : QUOTA_UPKEEP,
                         &g_array_index(ops, struct zk_op, 0), ops->len, NULL);
        if (result == ZK_TOO_BIG || result == ZK_OVER_QUOTA) {
            if (first->followers)
                g_clear_pointer(&first->followers, g_ptr_array_unref);
            else
                refuse_for_size(commands, group->pdata[0], result);
            continue;
        }
        EACH (struct pending_command, pending, group) {
            pending->stage =
                result == ZK_OK || result == ZK_LOST ? PENDING_FORWARDED : PENDING_QUEUED;
            pending->lost_in_session = result == ZK_LOST ? commands->session->id : 0;
        }
        if (result != ZK_OK) {
            session_detach(commands->session, result);
            return;
        }
    }
}

msec pending_commands_deadline(const struct pending_commands *commands, msec leaderless_since)
{
    msec deadline = NEVER;
    for (const GList *link = commands->queue.head; link; link = link->next) {
        const struct pending_command *pending = link->data;
        if (!pending->answered)
            deadline = MIN(deadline, pending->deadline);
        if (pending->stage == PENDING_QUEUED)
            deadline = MIN(deadline, give_up_at(commands, leaderless_since));
    }
    return deadline;
}
