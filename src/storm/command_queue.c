#include "command_queue.h"

#include "mirror/restarts.h"
#include "mirror/status.h"
#include "mirror/topologies.h"
#include "nimbus/delivery.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

enum {
    MAX_RUNNING_CALLS = 8
};

struct queued_command {
    struct storm_call call; /* its id is 0 for a later step of a restart, which nobody waits for */
    struct storm_own_command own_command;
    struct command_delivery delivery;
    msec deadline;
    bool canceled;
    bool call_started; /* it starts when the command's turn comes */
    bool call_finished;
};

static void queued_command_free(struct queued_command *queued)
{
    g_assert(!queued->call_started || queued->call_finished);
    g_clear_error(&queued->call.error);
    g_free(queued->delivery.host);
    command_free(queued->own_command.command);
    g_free(queued);
}

void command_queue_init(struct command_queue *queue, const struct storm_access *access,
                        struct storm_follower *follower)
{
    *queue = (struct command_queue){ .follower = follower, .outage_deadline = NEVER };
    storm_calls_init(&queue->calls, access, MAX_RUNNING_CALLS);
}

void command_queue_clear(struct command_queue *queue)
{
    storm_calls_clear(&queue->calls);
    g_queue_clear_full(&queue->commands, (GDestroyNotify)queued_command_free);
}

static void deliver(struct storm_call *call)
{
    nimbus_deliver(&call->session, &((struct queued_command *)call)->delivery, &call->error);
}

static void note_finished(struct storm_call *call)
{
    ((struct queued_command *)call)->call_finished = true;
}

void command_queue_add(struct command_queue *queue, uint64_t call_id, struct command *command,
                       msec deadline)
{
    struct queued_command *queued = g_new(struct queued_command, 1);
    *queued = (struct queued_command){ .call = { deliver, note_finished, .id = call_id },
                                       .own_command.command = command,
                                       .delivery.own_command = &queued->own_command,
                                       .deadline = deadline };
    g_queue_push_tail(&queue->commands, queued);
}

void command_queue_cancel(struct command_queue *queue, uint64_t call_id)
{
    for (GList *link = queue->commands.head; link; link = link->next) {
        struct queued_command *queued = link->data;
        if (queued->call.id != call_id)
            continue;
        queued->canceled = true;
        if (queued->call_started)
            storm_call_cancel(&queued->call);
    }
}

static struct storm_topology *topology_with_id(const struct command_queue *queue, const char *id)
{
    return g_hash_table_lookup(queue->follower->mirror->topologies, id);
}

static void abandon_restart(struct command_queue *queue, const struct queued_command *queued,
                            const char *why)
{
    struct storm_topology *topology = topology_with_id(queue, queued->own_command.command->id);
    if (topology)
        storm_restarts_abandon(queue->follower->mirror, topology, why);
}

static void answer(struct command_queue *queue, struct queued_command *queued, enum fault fault,
                   const char *message)
{
    struct storm_topology *topology =
        queued->call_started ? topology_with_id(queue, queued->own_command.command->id) : NULL;
    if (topology)
        topology->own_command = NULL;
    if (fault == FAULT_UNAVAILABLE && queued->canceled)
        fault = FAULT_INTERRUPTED;
    g_autofree char *explained = NULL;
    if (fault == FAULT_UNAVAILABLE || fault == FAULT_INTERRUPTED)
        explained = g_strdup_printf("%s: nothing was done", message);
    else if (fault == FAULT_IN_DOUBT)
        explained = g_strdup_printf("%s: it was sent, and may still run: see events", message);

    if (queued->call.id == 0 && fault != FAULT_NONE)
        abandon_restart(queue, queued, explained ? explained : message);
    storm_follower_publish(queue->follower);
    if (queued->call.id != 0)
        mailbox_post(queue->follower->updates,
                     update_new_done(queued->call.id, fault, explained ? explained : message));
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
    const struct storm_topology *topology =
        topology_with_id(queue, queued->own_command.command->id);
    char *wait = describe_wait(queue, topology);
    if (wait || !topology)
        return wait ? wait : g_strdup("removed");
    bool unchanged = queued->delivery.from == topology->status &&
                     queued->own_command.command->verb != VERB_REBALANCE;
    return g_strdup_printf("%s %s", unchanged ? "already" : "now", status_names[topology->status]);
}

static char *accept_restart(struct storm_mirror *mirror, struct storm_topology *topology,
                            const struct queued_command *queued)
{
    int number = queued->own_command.command->number;
    if (topology && number < 0)
        storm_restarts_queue_all(mirror, topology);
    for (guint i = 0; topology && i < topology->workers->len; i++) {
        struct storm_worker *worker = topology->workers->pdata[i];
        /* Its node in ZooKeeper may have told us already. */
        bool is_noted = worker->restart_step == RESTART_ASKED;
        if (!is_noted && worker->placement->port == queued->delivery.port &&
            g_strcmp0(worker->placement->host, queued->delivery.host) == 0)
            storm_restart_note(mirror, worker);
    }
    return number < 0 ? g_strdup("its workers restart in turn, for as long as this mount runs")
                      : g_strdup_printf("worker %d restarts", number);
}

/* For the verbs that change no status. */
static char *accept_other(struct command_queue *queue, const struct queued_command *queued)
{
    struct storm_mirror *mirror = queue->follower->mirror;
    const struct command *command = queued->own_command.command;
    if (queued->call.id != 0)
        storm_status_record_other(mirror, command);
    if (command->verb == VERB_RESTART)
        return accept_restart(mirror, topology_with_id(queue, command->id), queued);
    if (!command->level)
        return g_strdup_printf("%s has its own level again", nimbus_logger_of(command));
    return g_strdup_printf("%s is at %s for %s", nimbus_logger_of(command), command->level,
                           text_duration(nimbus_wait_of(command)).text);
}

/* `current` says whether we have read the topology again since the call finished. */
static void answer_with_result(struct command_queue *queue, struct queued_command *queued,
                               bool current)
{
    const GError *error = queued->call.error;
    g_autofree char *message = NULL;
    if (!error && queued->own_command.command->dry_run) {
        message = g_strdup("it passes this mount's checks, but Nimbus may still refuse it");
    } else if (!error && !storm_status_follows_verb(queued->own_command.command->verb)) {
        message = accept_other(queue, queued);
    } else if (!error && current) {
        storm_status_record_command(queue->follower->mirror, &queued->own_command,
                                    queued->delivery.from);
        message = describe_success(queue, queued);
    } else if (!error) {
        storm_status_assume_command(queue->follower->mirror, &queued->own_command,
                                    queued->delivery.from);
        message = g_strdup("Nimbus has accepted it, but this mount is stale");
    } else if (fault_of(error) == FAULT_BUSY) {
        g_autofree char *wait =
            describe_wait(queue, topology_with_id(queue, queued->own_command.command->id));
        g_autofree char *aside = wait ? g_strdup_printf(" (%s)", wait) : g_strdup("");
        message = g_strdup_printf("%s%s: only \"kill\" is accepted now", error->message, aside);
    } else {
        message = g_strdup(error->message);
    }
    answer(queue, queued, fault_of(error), message);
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

/* A restart of all workers begins with the first. */
static bool choose_slot(struct queued_command *queued, const struct storm_topology *topology,
                        GError **error)
{
    guint number = (guint)MAX(queued->own_command.command->number, 0);
    if (topology->workers->len == 0)
        return fail(error, FAULT_INVALID, "%s has no worker: see its info", topology->name);
    if (number >= topology->workers->len)
        return fail(error, FAULT_INVALID, "%s has no worker %u: see its assignment", topology->name,
                    number);
    const struct storm_worker *worker = topology->workers->pdata[number];
    queued->delivery.host = g_strdup(worker->placement->host ? worker->placement->host : "");
    queued->delivery.port = worker->placement->port;
    return true;
}

static void start_call(struct command_queue *queue, struct queued_command *queued,
                       struct storm_topology *topology)
{
    g_autoptr(GError) error = NULL;
    if (queued->own_command.command->verb == VERB_RESTART &&
        !choose_slot(queued, topology, &error)) {
        answer(queue, queued, fault_of(error), error->message);
        return;
    }
    topology->own_command = &queued->own_command;
    queued->call_started = true;
    /* outage_deadline is from the previous pass, and a leader may have come back since. */
    bool may_wait = queue->follower->mirror->leader || clock_steady() < queue->outage_deadline;
    storm_calls_start(&queue->calls, &queued->call,
                      may_wait ? queued->deadline : queue->outage_deadline);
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

    if (!topology->own_command && queue->calls.running.length < MAX_RUNNING_CALLS)
        start_call(queue, queued, topology);
    return true;
}

static bool advance_command(struct command_queue *queue, struct queued_command *queued,
                            GError **error)
{
    if (!queued->call_started)
        return queued->canceled || dispatch(queue, queued, error);
    if (!queued->call_finished)
        return true;
    if (!storm_follower_catch_up(queue->follower, queued->own_command.command->id, error))
        return false;
    answer_with_result(queue, queued, true);
    return true;
}

static void add_due_restarts(struct command_queue *queue)
{
    struct storm_mirror *mirror = queue->follower->mirror;
    for (const struct storm_worker *worker; (worker = storm_restarts_take_next(mirror));) {
        g_autofree char *line = g_strdup_printf("restart %d", worker->number);
        struct command *command = command_parse(line, strlen(line), CONTROL_TOPOLOGY,
                                                worker->topology->name, ALL_VERBS, NULL);
        command->id = g_strdup(worker->topology->id);
        command_queue_add(queue, 0, command, clock_steady() + mirror->settings->command_timeout);
    }
}

bool command_queue_advance(struct command_queue *queue, GError **error)
{
    add_due_restarts(queue);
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
        if (queued->call_started && !queued->call_finished)
            continue; /* the call's thread enforces the deadline */
        msec deadline = MIN(queued->deadline, queue->outage_deadline);
        bool waits = !queued->canceled && now < deadline;
        if (waits && !(queued->call_started && queued->call.error))
            next_deadline = MIN(next_deadline, deadline);
        else if (queued->call_started)
            answer_with_result(queue, queued, false);
        else
            answer(queue, queued, FAULT_UNAVAILABLE,
                   outage ? outage : "Nimbus has not answered the commands before it");
    }
    return next_deadline;
}
