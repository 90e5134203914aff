/*
 * This mount's commands, from the write() to its one answer. A command runs only in a commit whose
 * journal entry carries its answer. So it is sent again, or refused as not done, only when the last
 * attempt can no longer be committed and we have read every entry since.
 */
#include "internal.h"

#include "topofs/base/each.h"
#include "topofs/base/text.h"
#include "topofs/store/quota.h"

void ticket_free(struct ticket *ticket)
{
    command_free(ticket->command);
    g_free(ticket->request);
    g_free(ticket);
}

void ticket_name(struct engine *engine, struct ticket *ticket)
{
    g_free(ticket->request);
    ticket->request = engine_new_name(engine);
    ticket->session = 0;
    ticket->suspect = ticket->blind = false;
}

static struct ticket *find_ticket(const struct engine *engine, uint64_t number)
{
    for (const GList *link = engine->tickets.head; link; link = link->next) {
        if (((struct ticket *)link->data)->number == number)
            return link->data;
    }
    return NULL;
}

/* Takes the update. */
static void reply(const struct engine *engine, struct ticket *ticket, struct update *done)
{
    if (ticket->abandoned)
        update_free(done);
    else
        engine_post(engine, done);
    ticket->abandoned = true;
}

static void finish_with(struct engine *engine, struct ticket *ticket, struct update *done)
{
    reply(engine, ticket, done);
    g_queue_remove(&engine->tickets, ticket);
    ticket_free(ticket);
}

static void finish(struct engine *engine, struct ticket *ticket, enum fault fault,
                   const char *message)
{
    finish_with(engine, ticket, update_new_done(ticket->number, fault, message));
}

static void refuse(struct engine *engine, struct ticket *ticket)
{
    const char *cause = engine->trouble;
    if (!cause)
        cause = engine->election.leader_host ? "the leader did not answer in time"
                                             : "no mount leads: start one without \"observer\"";
    g_autofree char *message =
        g_strdup_printf("nothing was done: %s", ticket->canceled ? "interrupted" : cause);
    finish(engine, ticket, ticket->canceled ? FAULT_INTERRUPTED : FAULT_UNAVAILABLE, message);
}

static struct update *in_doubt(const struct engine *engine, const struct ticket *ticket)
{
    g_autofree char *message =
        g_strconcat("it was sent, but ZooKeeper's answer was lost: see events",
                    engine->trouble ? "; now " : NULL, engine->trouble, NULL);
    return update_new_done(ticket->number, FAULT_IN_DOUBT, message);
}

void tickets_add(struct engine *engine, struct engine_message *message)
{
    struct ticket *ticket = g_new0(struct ticket, 1);
    ticket->number = message->ticket;
    ticket->command = g_steal_pointer(&message->command);
    ticket->deadline = message->deadline;
    g_queue_push_tail(&engine->tickets, ticket);
}

void tickets_cancel(struct engine *engine, uint64_t number)
{
    struct ticket *ticket = find_ticket(engine, number);
    if (ticket)
        ticket->canceled = true;
}

void tickets_answer(struct engine *engine, const struct answer *answer)
{
    for (const GList *link = engine->tickets.head; link; link = link->next) {
        struct ticket *ticket = link->data;
        if (g_strcmp0(ticket->request, answer->request) == 0) {
            struct update *done = update_new_done(ticket->number, answer->fault, answer->message);
            done->warning = g_strdup(answer->warning);
            finish_with(engine, ticket, done);
            return;
        }
    }
}

void tickets_doubt(struct engine *engine, bool blind)
{
    for (const GList *link = engine->tickets.head; link; link = link->next) {
        struct ticket *ticket = link->data;
        ticket->suspect = true;
        ticket->blind |= blind;
    }
}

static bool is_over(const struct ticket *ticket)
{
    return ticket->canceled || ticket->abandoned || clock_steady() >= ticket->deadline;
}

/* Its last attempt can no longer run, and no answer has come. */
static void conclude_unanswered(struct engine *engine, struct ticket *ticket)
{
    if (ticket->blind)
        finish_with(engine, ticket, in_doubt(engine, ticket));
    else
        ticket->stage = TICKET_QUEUED;
}

static bool read_latest(struct engine *engine)
{
    if (!engine->election.leading &&
        (!engine_reached(engine, zk_sync(engine->config.zk)) || !replica_follow(engine)))
        return false;
    engine_publish(engine);
    return true;
}

static void withdraw(struct engine *engine, struct ticket *ticket)
{
    g_autofree char *path = layout_path(FOLDER_REQUESTS, ticket->request);
    struct zk_op op = { ZK_DELETE, path, NULL, ZK_ANY_VERSION };
    enum zk_result result = zk_commit(engine->config.zk, &op, 1, NULL);
    if (result == ZK_OK) {
        ticket->stage = TICKET_QUEUED;
        return;
    }
    /* A create whose reply was lost in another session is not ordered before this delete. */
    ticket->blind |= ticket->session != 0 && ticket->session != engine->session;
    uint64_t number = ticket->number;
    if (engine_reached(engine, result) && read_latest(engine) && find_ticket(engine, number))
        conclude_unanswered(engine, ticket);
}

static void resolve(struct engine *engine, struct ticket *ticket)
{
    if (engine->session == 0)
        return;
    if (ticket->stage == TICKET_FORWARDED && (ticket->suspect || is_over(ticket)))
        withdraw(engine, ticket);
    else if (ticket->stage == TICKET_COMMITTING &&
             (ticket->blind || engine->replica.head.commit >= ticket->commit))
        conclude_unanswered(engine, ticket);
}

static bool has_been_unserved(const struct engine *engine)
{
    return engine->unserved_since != NEVER &&
           clock_steady() - engine->unserved_since >= engine->settings->command_timeout;
}

static void expire(struct engine *engine, struct ticket *ticket)
{
    if (ticket->stage == TICKET_QUEUED && (is_over(ticket) || has_been_unserved(engine)))
        refuse(engine, ticket);
    else if (ticket->stage == TICKET_FORWARDED && is_over(ticket))
        reply(engine, ticket, in_doubt(engine, ticket));
    else if (ticket->stage == TICKET_COMMITTING && is_over(ticket))
        finish_with(engine, ticket, in_doubt(engine, ticket));
}

/* By number, because reading the journal for one ticket may answer and free any other. */
static void for_each_ticket(struct engine *engine, void (*action)(struct engine *, struct ticket *))
{
    g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(uint64_t));
    for (const GList *link = engine->tickets.head; link; link = link->next)
        g_array_append_val(numbers, ((struct ticket *)link->data)->number);
    for (guint i = 0; i < numbers->len; i++) {
        struct ticket *ticket = find_ticket(engine, g_array_index(numbers, uint64_t, i));
        if (ticket)
            action(engine, ticket);
    }
}

void tickets_review(struct engine *engine)
{
    if (!engine->tickets.head)
        return;
    for_each_ticket(engine, resolve);
    for_each_ticket(engine, expire);
}

static void op_clear(struct zk_op *op)
{
    g_free((char *)op->path);
    g_bytes_unref(op->data);
}

static bool carries_files(const GPtrArray *tickets)
{
    return ((const struct ticket *)tickets->pdata[0])->command->files != NULL;
}

/* Adds a create for each of the first queued tickets that fit in one commit. */
static void gather(struct engine *engine, GPtrArray *tickets, GArray *ops)
{
    size_t bytes = 0;
    for (const GList *link = engine->tickets.head; link; link = link->next) {
        struct ticket *ticket = link->data;
        if (ticket->stage != TICKET_QUEUED)
            continue;
        /* One with files goes alone, so that a quota that refuses it refuses no other. */
        if (ops->len > 0 && (ticket->command->files || carries_files(tickets)))
            return;
        g_autoptr(GBytes) data = request_encode(ticket->command);
        bytes += g_bytes_get_size(data) + 2 * (size_t)ZK_OP_OVERHEAD;
        if (bytes > ZK_COMMIT_BYTES && ops->len > 0)
            return;
        ticket_name(engine, ticket);
        struct zk_op op = { ZK_CREATE_EPHEMERAL, layout_path(FOLDER_REQUESTS, ticket->request),
                            g_steal_pointer(&data), 0 };
        g_array_append_val(ops, op);
        g_ptr_array_add(tickets, ticket);
    }
}

static void refuse_for_size(struct engine *engine, struct ticket *ticket, enum zk_result result)
{
    if (result == ZK_TOO_BIG) {
        finish(engine, ticket, FAULT_TOO_BIG, "it would pass ZooKeeper's 1 MB: use smaller files");
        return;
    }
    g_autofree char *explanation = quota_explain(engine->config.zk);
    finish(engine, ticket, FAULT_NO_ROOM, explanation);
}

bool tickets_forward(struct engine *engine)
{
    for (;;) {
        g_autoptr(GPtrArray) tickets = g_ptr_array_new();
        g_autoptr(GArray) ops = g_array_new(false, false, sizeof(struct zk_op));
        g_array_set_clear_func(ops, (GDestroyNotify)op_clear);
        gather(engine, tickets, ops);
        if (ops->len == 0)
            return true;

        enum zk_result result = quota_commit(
            engine->config.zk, carries_files(tickets) ? QUOTA_NEW_VERSION : QUOTA_UPKEEP,
            &g_array_index(ops, struct zk_op, 0), ops->len, NULL);
        if (result == ZK_TOO_BIG || result == ZK_OVER_QUOTA) {
            refuse_for_size(engine, tickets->pdata[0], result);
            continue;
        }
        EACH (struct ticket, ticket, tickets) {
            ticket->stage = result == ZK_OK || result == ZK_LOST ? TICKET_FORWARDED : TICKET_QUEUED;
            ticket->session = result == ZK_LOST ? engine->session : 0;
        }
        if (result != ZK_OK)
            return engine_detach(engine, result);
    }
}

msec tickets_deadline(const struct engine *engine)
{
    msec deadline = NEVER;
    for (const GList *link = engine->tickets.head; link; link = link->next) {
        const struct ticket *ticket = link->data;
        if (!ticket->abandoned)
            deadline = MIN(deadline, ticket->deadline);
        if (ticket->stage == TICKET_QUEUED && engine->unserved_since != NEVER)
            deadline = MIN(deadline, engine->unserved_since + engine->settings->command_timeout);
    }
    return deadline;
}
