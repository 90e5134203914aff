#include "nimbus_call.h"

#include "leader_lock.h"
#include "nimbus_socket.h"
#include "topofs/base/thread.h"

#define RETRY_PAUSE (SECOND / 4)
#define LAST_TRY_MARGIN (2 * SECOND)
#define LEADER_CHECK_PERIOD (SECOND / 2)

/*
 * In this file FAULT_UNAVAILABLE always means that Nimbus did nothing. It is the only fault after
 * which we try again, so no command runs twice.
 */

struct call_attempt {
    struct nimbus_call *call;
    struct storm_leader *leader;
    struct nimbus_socket *nimbus;
};

static void attempt_clear(struct call_attempt *attempt)
{
    g_clear_pointer(&attempt->leader, storm_leader_free);
    g_clear_pointer(&attempt->nimbus, nimbus_socket_free);
}

#define ATTEMPT __attribute__((cleanup(attempt_clear))) struct call_attempt

static bool must_give_up(const struct nimbus_call *call)
{
    return call->canceled || clock_steady() >= call->deadline;
}

static bool prefix_with_nimbus(const struct call_attempt *attempt, GError **error)
{
    g_prefix_error(error, "Nimbus at %s:%d ", attempt->leader->host, attempt->leader->port);
    return false;
}

static struct nimbus_socket *connect_to_port(const struct call_attempt *attempt, int port,
                                             GError **error)
{
    const struct nimbus_call *call = attempt->call;
    return nimbus_socket_connect(attempt->leader->host, port, mailbox_fd(call->cancel),
                                 call->deadline, error);
}

/* Called when the plain port has failed. A Nimbus that serves only TLS still lists both ports. */
static bool serves_only_tls(const struct call_attempt *attempt)
{
    const struct storm_leader *leader = attempt->leader;
    SCOPED(nimbus_socket) *tls =
        leader->tls_port ? connect_to_port(attempt, leader->tls_port, NULL) : NULL;
    /* Nimbus may have been starting, and have opened both ports since. */
    SCOPED(nimbus_socket) *plain = tls ? connect_to_port(attempt, leader->port, NULL) : NULL;
    return tls && !plain && !must_give_up(attempt->call);
}

static bool connect_to_leader(struct call_attempt *attempt, GError **error)
{
    const struct nimbus_call *call = attempt->call;
    g_autoptr(GError) damage = NULL;
    enum zk_result result = storm_leader_lock_read(call->zk, &attempt->leader, &damage);
    if (damage)
        return fail(error, fault_of(damage), "%s", damage->message);
    if (result != ZK_OK)
        return fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(result));
    if (!attempt->leader)
        return fail(error, FAULT_UNAVAILABLE, "no Nimbus leads");
    attempt->nimbus = connect_to_port(attempt, attempt->leader->port, error);
    if (!attempt->nimbus && serves_only_tls(attempt)) {
        g_clear_error(error);
        nimbus_socket_fail_secured("TLS", error);
    }
    return attempt->nimbus || prefix_with_nimbus(attempt, error);
}

static bool leader_has_changed(const struct call_attempt *attempt)
{
    SCOPED(storm_leader) *leader = NULL;
    return storm_leader_lock_read(attempt->call->zk, &leader, NULL) == ZK_OK &&
           !storm_leader_equal(leader, attempt->leader);
}

/* Waits for a slow Nimbus until the deadline, but for a frozen one only until another leads. */
static struct nimbus_reply *await_reply(const struct call_attempt *attempt,
                                        const struct nimbus_request *request, GError **error)
{
    const struct nimbus_call *call = attempt->call;
    while (!nimbus_socket_wait_readable(
        attempt->nimbus, MIN(call->deadline, clock_steady() + LEADER_CHECK_PERIOD))) {
        if (must_give_up(call) || leader_has_changed(attempt)) {
            fail(error, FAULT_UNAVAILABLE, "does not answer");
            return NULL;
        }
    }
    return nimbus_socket_receive(attempt->nimbus, request, call->deadline, error);
}

/* A Nimbus behind SASL hangs up on a plain request, but it answers a SASL greeting. */
static void explain_hang_up(struct nimbus_call *call, GError **error)
{
    ATTEMPT attempt = { .call = call };
    SCOPED(nimbus_request) *greeting = nimbus_request_sasl_greeting();
    if (!connect_to_leader(&attempt, NULL) ||
        !nimbus_socket_send(attempt.nimbus, greeting, call->deadline, NULL))
        return;
    /* A plain Nimbus takes the greeting for the start of a 16 MiB frame, and may wait for more. */
    nimbus_socket_shutdown(attempt.nimbus);
    g_autoptr(GError) answer = NULL;
    SCOPED(nimbus_reply) *reply = await_reply(&attempt, greeting, &answer);
    if (!reply && fault_of(answer) == FAULT_DENIED) {
        g_clear_error(error);
        g_propagate_error(error, g_steal_pointer(&answer));
    }
}

/* Sends a request that changes nothing, and returns the reply. */
static struct nimbus_reply *ask(const struct call_attempt *attempt,
                                const struct nimbus_request *request, GError **error)
{
    bool sent = nimbus_socket_send(attempt->nimbus, request, attempt->call->deadline, error);
    struct nimbus_reply *reply = sent ? await_reply(attempt, request, error) : NULL;
    if (reply)
        return reply;
    if (nimbus_socket_wait_readable(attempt->nimbus, 0))
        explain_hang_up(attempt->call, error);
    prefix_with_nimbus(attempt, error);
    return NULL;
}

static void fetch_components(struct nimbus_call *call)
{
    ATTEMPT attempt = { .call = call };
    if (!connect_to_leader(&attempt, &call->error))
        return;
    SCOPED(nimbus_request) *request = nimbus_request_topology_info(call->id);
    SCOPED(nimbus_reply) *reply = ask(&attempt, request, &call->error);
    if (reply && reply->task_ranges->len > 0)
        call->task_ranges = g_array_ref(reply->task_ranges);
    else if (reply && reply->refusal == FAULT_DENIED)
        fail(&call->error, FAULT_DENIED, "Nimbus denies them (%s)", reply->message);
}

/*
 * Reads the topology's current StormBase. Fails if it is gone, or if its status bars the command.
 */
static struct storm_base *read_allowing_base(const struct nimbus_call *call, int *version,
                                             GError **error)
{
    const struct command *command = call->own_command->command;
    g_autofree char *path = g_strconcat("storms/", call->id, NULL);
    ZK_NODE node = { .result = zk_sync(call->zk) };
    if (node.result == ZK_OK)
        zk_get(call->zk, path, false, &node);
    if (storm_node_failure_is_transient(node.result) || node.result == ZK_NO_NODE) {
        if (node.result != ZK_NO_NODE)
            fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(node.result));
        else
            fail(error, FAULT_NOT_FOUND, "%s has been removed", command->name);
        return NULL;
    }

    SCOPED(storm_base) *base =
        storm_node_check(&node, error) ? storm_base_decode(node.data, error) : NULL;
    if (!base) {
        g_prefix_error(error, "cannot read %s/%s: ", zk_source(call->zk), path);
        return NULL;
    }
    if (status_pending_event(base->status) && command->verb != VERB_KILL) {
        fail(error, FAULT_BUSY, "%s is %s", command->name, status_names[base->status]);
        return NULL;
    }
    *version = node.version;
    return g_steal_pointer(&base);
}

/* Nimbus's messages mislead, so we read ZooKeeper again to learn what a refusal meant. */
static bool explain_refusal(const struct call_attempt *attempt, const struct nimbus_reply *reply,
                            int version_before, GError **error)
{
    const char *verdict = reply->refusal == FAULT_DENIED ? "denies it" : "refuses it";
    enum fault fault = reply->refusal;
    if (fault == FAULT_UNAVAILABLE) {
        g_autoptr(GError) read_error = NULL;
        int version;
        SCOPED(storm_base) *base = read_allowing_base(attempt->call, &version, &read_error);
        if (fault_of(read_error) == FAULT_BUSY || fault_of(read_error) == FAULT_NOT_FOUND)
            return fail(error, fault_of(read_error), "%s", read_error->message);
        if (!base || version != version_before)
            fault = FAULT_IN_DOUBT;
        verdict = "refuses it, as one that does not lead would";
    }
    fail(error, fault, "%s (%s)", verdict, reply->message);
    return prefix_with_nimbus(attempt, error);
}

static bool send_command(const struct call_attempt *attempt, const struct nimbus_request *request,
                         int version, GError **error)
{
    struct nimbus_call *call = attempt->call;
    call->own_command->sent = true;
    if (!nimbus_socket_send(attempt->nimbus, request, call->deadline, error)) {
        call->own_command->sent = false;
        return prefix_with_nimbus(attempt, error);
    }

    g_autoptr(GError) no_reply = NULL;
    SCOPED(nimbus_reply) *reply = await_reply(attempt, request, &no_reply);
    if (!reply) {
        fail(error, FAULT_IN_DOUBT, "%s", no_reply->message);
        return prefix_with_nimbus(attempt, error);
    }
    if (reply->refusal == FAULT_NONE)
        return true;
    call->own_command->sent = false;
    return explain_refusal(attempt, reply, version, error);
}

static bool try_command(struct nimbus_call *call, GError **error)
{
    /* First report what is wrong with the command whether or not Nimbus is up. */
    int version;
    SCOPED(storm_base) *base = read_allowing_base(call, &version, error);
    SCOPED(nimbus_request) *request =
        base ? nimbus_request_command(call->own_command->command, base, error) : NULL;
    ATTEMPT attempt = { .call = call };
    if (!request || !connect_to_leader(&attempt, error))
        return false;

    /* A frozen Nimbus would run the command whenever it woke, so check that it answers now. */
    SCOPED(nimbus_request) *probe = nimbus_request_probe();
    SCOPED(nimbus_reply) *probe_reply = ask(&attempt, probe, error);
    /* Nimbus takes a name and no id, so check at the last moment that the topology still exists. */
    SCOPED(storm_base) *latest = probe_reply ? read_allowing_base(call, &version, error) : NULL;
    if (!latest)
        return false;
    if (must_give_up(call))
        return fail(error, FAULT_UNAVAILABLE, "Nimbus or ZooKeeper answered too late");
    call->from = latest->status;
    return call->own_command->command->dry_run || send_command(&attempt, request, version, error);
}

static void deliver_command(struct nimbus_call *call)
{
    /*
     * Start no try just before the deadline: if it were cut short, the outcome would be in doubt.
     */
    msec last_try = call->deadline - MIN(LAST_TRY_MARGIN, (call->deadline - clock_steady()) / 2);
    while (!try_command(call, &call->error) && fault_of(call->error) == FAULT_UNAVAILABLE) {
        mailbox_wait(call->cancel, MIN(call->deadline, clock_steady() + RETRY_PAUSE));
        if (call->canceled || clock_steady() >= last_try)
            return;
        g_clear_error(&call->error);
    }
}

static void *run(void *argument)
{
    struct nimbus_call *call = argument;
    if (call->own_command)
        deliver_command(call);
    else
        fetch_components(call);
    mailbox_post(call->finished_calls, call);
    return NULL;
}

struct nimbus_call *nimbus_call_start(struct zk *zk, const char *id,
                                      struct storm_own_command *own_command, msec deadline,
                                      struct mailbox *finished_calls)
{
    struct nimbus_call *call = g_new(struct nimbus_call, 1);
    *call = (struct nimbus_call){ .id = g_strdup(id),
                                  .own_command = own_command,
                                  .deadline = deadline,
                                  .zk = zk,
                                  .finished_calls = finished_calls,
                                  .cancel = mailbox_new(NULL) };
    thread_start(&call->thread, "nimbus-call", run, call);
    return call;
}

void nimbus_call_cancel(struct nimbus_call *call)
{
    if (!atomic_exchange(&call->canceled, true))
        mailbox_post(call->cancel, call);
}

void nimbus_call_join(struct nimbus_call *call)
{
    pthread_join(call->thread, NULL);
}

void nimbus_call_free(struct nimbus_call *call)
{
    g_free(call->id);
    g_clear_error(&call->error);
    g_clear_pointer(&call->task_ranges, g_array_unref);
    mailbox_free(call->cancel);
    g_free(call);
}
