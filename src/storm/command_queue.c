#include "command_queue.h"

#include "mirror/status.h"
#include "mirror/topologies.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

enum {
    MAX_RUNNING_CALLS = 8
};

struct queued_command {
    uint64_t call_id;
    struct storm_own_command own_command;
    msec deadline;
    bool canceled;
    struct nimbus_call *call; /* NULL until the command's turn comes */
    bool call_finished;
};

static void queued_command_free(struct queued_command *queued)
{
    g_assert(!queued->call || queued->call_finished);
    g_clear_pointer(&queued->call, nimbus_call_free);
    command_free(queued->own_command.command);
    g_free(queued);
}

void command_queue_init(struct command_queue *queue, struct storm_follower *follower,
                        struct mailbox *updates)
{
    *queue = (struct command_queue){ .follower = follower,
                                     .updates = updates,
                                     .finished_calls = mailbox_new(NULL),
                                     .outage_deadline = NEVER };
}

void command_queue_clear(struct command_queue *queue)
{
    for (GList *link = queue->commands.head; link; link = link->next)
        command_queue_cancel(queue, ((struct queued_command *)link->data)->call_id);
    while (queue->running_calls > 0) {
        mailbox_wait(queue->finished_calls, NEVER);
        command_queue_collect(queue);
    }
    g_queue_clear_full(&queue->commands, (GDestroyNotify)queued_command_free);
    mailbox_free(queue->finished_calls);
}

void command_queue_add(struct command_queue *queue, uint64_t call_id, struct command *command,
                       msec deadline)
{
    struct queued_command *queued = g_new(struct queued_command, 1);
    *queued = (struct queued_command){ .call_id = call_id,
                                       .own_command.command = command,
                                       .deadline = deadline };
    g_queue_push_tail(&queue->commands, queued);
}

void command_queue_cancel(struct command_queue *queue, uint64_t call_id)
{
    for (GList *link = queue->commands.head; link; link = link->next) {
        struct queued_command *queued = link->data;
        if (queued->call_id != call_id)
            continue;
        queued->canceled = true;
        if (queued->call)
            nimbus_call_cancel(queued->call);
    }
}

static struct storm_topology *topology_with_id(const struct command_queue *queue, const char *id)
{
    return g_hash_table_lookup(queue->follower->mirror->topologies, id);
}

static void answer(struct command_queue *queue, struct queued_command *queued, enum fault fault,
                   const char *message)
{
    struct storm_topology *topology =
        queued->call ? topology_with_id(queue, queued->call->id) : NULL;
    if (topology)
        topology->own_command = NULL;
    if (fault == FAULT_UNAVAILABLE && queued->canceled)
        fault = FAULT_INTERRUPTED;
    g_autofree char *explained = NULL;
    if (fault == FAULT_UNAVAILABLE || fault == FAULT_INTERRUPTED)
        explained = g_strdup_printf("%s: nothing was done", message);
    else if (fault == FAULT_IN_DOUBT)
        explained = g_strdup_printf("%s: it was sent, and may still run: see events", message);

    storm_follower_publish(queue->follower, queue->updates);
    mailbox_post(queue->updates,
                 update_new_done(queued->call_id, fault, explained ? explained : message));
    g_queue_remove(&queue->commands, queued);
    queued_command_free(queued);
}

/* Returns a text such as "removal in 30s", or NULL if the topology waits for nothing. */
static char *describe_wait(const struct command_queue *queue, const struct storm_topology *topology)
{
    if (!topology || topology->due == UNKNOWN)
        return NULL;
    const char *what = topology->status == STATUS_KILLED ? "removal" : "placement";
    msec left = topology->due - queue->follower->mirror->now.steady;
    if (left <= 0)
        return g_strdup_printf("%s is due", what);
    return g_strdup_printf("%s in %s", what,
                           text_duration((left + SECOND - 1) / SECOND * SECOND).text);
}

static char *describe_success(const struct command_queue *queue,
                              const struct queued_command *queued)
{
    const struct storm_topology *topology = topology_with_id(queue, queued->call->id);
    char *wait = describe_wait(queue, topology);
    if (wait || !topology)
        return wait ? wait : g_strdup("removed");
    bool unchanged = queued->call->from == topology->status &&
                     queued->own_command.command->verb != VERB_REBALANCE;
    return g_strdup_printf("%s %s", unchanged ? "already" : "now", status_names[topology->status]);
}

/* `current` says whether we have read the topology again since the call finished. */
static void answer_with_result(struct command_queue *queue, struct queued_command *queued,
                               bool current)
{
    const GError *error = queued->call->error;
    g_autofree char *message = NULL;
    if (!error && queued->own_command.command->dry_run) {
        message = g_strdup("it passes this mount's checks, but Nimbus may still refuse it");
    } else if (!error && current) {
        storm_status_record_command(queue->follower->mirror, &queued->own_command,
                                    queued->call->from);
        message = describe_success(queue, queued);
    } else if (!error) {
        storm_status_assume_command(queue->follower->mirror, &queued->own_command,
                                    queued->call->from);
        message = g_strdup("Nimbus has accepted it, but this mount is stale");
    } else if (fault_of(error) == FAULT_BUSY) {
        g_autofree char *wait = describe_wait(queue, topology_with_id(queue, queued->call->id));
        g_autofree char *aside = wait ? g_strdup_printf(" (%s)", wait) : g_strdup("");
        message = g_strdup_printf("%s%s: only \"kill\" is accepted now", error->message, aside);
    } else {
        message = g_strdup(error->message);
    }
    answer(queue, queued, fault_of(error), message);
}

void command_queue_collect(struct command_queue *queue)
{
    for (struct nimbus_call *call; (call = mailbox_take(queue->finished_calls));) {
        nimbus_call_join(call);
        for (GList *link = queue->commands.head; link; link = link->next) {
            struct queued_command *queued = link->data;
            queued->call_finished |= queued->call == call;
        }
        g_assert(queue->running_calls > 0);
        queue->running_calls--;
    }
}

static void refuse_unknown(struct command_queue *queue, struct queued_command *queued,
                           bool name_is_taken)
{
    const struct command *command = queued->own_command.command;
    g_autofree char *message =
        command->id
            ? g_strdup_printf("this %s has been removed%s", command->name,
                              name_is_taken ? ", and its name is now another topology's" : "")
            : g_strdup_printf("no topology is named %s: see index", command->name);
    answer(queue, queued, FAULT_NOT_FOUND, message);
}

/*
 * Binds the command to a topology's id. Its call starts once no earlier call for that topology is
 * running.
 */
static bool dispatch(struct command_queue *queue, struct queued_command *queued, GError **error)
{
    struct command *command = queued->own_command.command;
    const struct storm_mirror *mirror = queue->follower->mirror;
    /* The topology may have been submitted a moment ago. */
    if (!g_hash_table_contains(mirror->by_name, command->name) &&
        !storm_follower_catch_up(queue->follower, NULL, error))
        return false;
    struct storm_topology *topology = g_hash_table_lookup(mirror->by_name, command->name);
    if (!topology || (command->id && !g_str_equal(command->id, topology->id))) {
        refuse_unknown(queue, queued, topology);
        return true;
    }
    /* Nimbus takes a name, so it may pick either of two topologies that share one. */
    if (storm_topology_has_namesake(mirror, topology)) {
        answer(queue, queued, FAULT_SYSTEM,
               "two topologies have this name, and Nimbus may take either: see index, and use the "
               "storm command if that does not matter");
        return true;
    }
    if (!command->id)
        command->id = g_strdup(topology->id);

    if (!topology->own_command && queue->running_calls < MAX_RUNNING_CALLS) {
        topology->own_command = &queued->own_command;
        queue->running_calls++;
        /* outage_deadline is from the previous pass, and a leader may have come back since. */
        bool may_wait = mirror->leader || clock_steady() < queue->outage_deadline;
        msec deadline = may_wait ? queued->deadline : queue->outage_deadline;
        queued->call = nimbus_call_start(queue->follower->zk, topology->id, &queued->own_command,
                                         deadline, queue->finished_calls);
    }
    return true;
}

static bool advance_command(struct command_queue *queue, struct queued_command *queued,
                            GError **error)
{
    if (!queued->call)
        return queued->canceled || dispatch(queue, queued, error);
    if (!queued->call_finished)
        return true;
    if (!storm_follower_catch_up(queue->follower, queued->call->id, error))
        return false;
    answer_with_result(queue, queued, true);
    return true;
}

bool command_queue_advance(struct command_queue *queue, GError **error)
{
    for (GList *link = queue->commands.head, *next; link; link = next) {
        next = link->next;
        if (!advance_command(queue, link->data, error))
            return false;
    }
    return true;
}

msec command_queue_expire(struct command_queue *queue, const char *outage)
{
    msec now = clock_steady();
    const msec timeout = queue->follower->mirror->settings->command_timeout;
    queue->outage_deadline = outage ? MIN(queue->outage_deadline, now + timeout) : NEVER;

    msec next_deadline = NEVER;
    for (GList *link = queue->commands.head, *next; link; link = next) {
        next = link->next;
        struct queued_command *queued = link->data;
        if (queued->call && !queued->call_finished)
            continue; /* the call's thread enforces the deadline */
        msec deadline = MIN(queued->deadline, queue->outage_deadline);
        bool waits = !queued->canceled && now < deadline;
        if (waits && !(queued->call && queued->call->error))
            next_deadline = MIN(next_deadline, deadline);
        else if (queued->call)
            answer_with_result(queue, queued, false);
        else
            answer(queue, queued, FAULT_UNAVAILABLE,
                   outage ? outage : "Nimbus has not answered the commands before it");
    }
    return next_deadline;
}
