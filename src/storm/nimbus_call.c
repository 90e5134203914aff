#include "nimbus_call.h"

#include "nimbus_socket.h"

#define RETRY_PAUSE (SECOND / 4)
#define TRY_ALLOWANCE (2 * SECOND)
#define LEADER_CHECK_PERIOD (SECOND / 2)

/* FAULT_UNAVAILABLE always means that nothing was done, so it alone is ever tried again. */

struct attempt {
    struct storm_errand *errand;
    struct storm_leader *leader;
    struct nimbus *nimbus;
};

static void attempt_clear(struct attempt *attempt)
{
    g_clear_pointer(&attempt->leader, storm_leader_free);
    g_clear_pointer(&attempt->nimbus, nimbus_free);
}

#define ATTEMPT __attribute__((cleanup(attempt_clear))) struct attempt

static bool is_over(const struct storm_errand *errand)
{
    return errand->recalled || clock_steady() >= errand->deadline;
}

static bool blame_nimbus(const struct attempt *attempt, GError **error)
{
    g_prefix_error(error, "Nimbus at %s:%d ", attempt->leader->host, attempt->leader->port);
    return false;
}

static struct nimbus *connect_to_port(const struct attempt *attempt, int port, GError **error)
{
    const struct storm_errand *errand = attempt->errand;
    return nimbus_connect(attempt->leader->host, port, mailbox_fd(errand->recall), errand->deadline,
                          error);
}

/* For a Nimbus whose plain port has failed. One that serves only TLS still names both. */
static bool serves_only_tls(const struct attempt *attempt)
{
    const struct storm_leader *leader = attempt->leader;
    SCOPED(nimbus) *tls =
        leader->tls_port ? connect_to_port(attempt, leader->tls_port, NULL) : NULL;
    /* It may have opened both since. */
    SCOPED(nimbus) *plain = tls ? connect_to_port(attempt, leader->port, NULL) : NULL;
    return tls && !plain && !is_over(attempt->errand);
}

static bool connect_to_leader(struct attempt *attempt, GError **error)
{
    const struct storm_errand *errand = attempt->errand;
    g_autoptr(GError) damage = NULL;
    enum zk_result result = storm_leader_read(errand->zk, &attempt->leader, &damage);
    if (damage)
        return fail(error, fault_of(damage), "%s", damage->message);
    if (result != ZK_OK)
        return fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(result));
    if (!attempt->leader)
        return fail(error, FAULT_UNAVAILABLE, "no Nimbus leads");
    attempt->nimbus = connect_to_port(attempt, attempt->leader->port, error);
    if (!attempt->nimbus && serves_only_tls(attempt)) {
        g_clear_error(error);
        nimbus_fail_secured("TLS", error);
    }
    return attempt->nimbus || blame_nimbus(attempt, error);
}

static bool was_deposed(const struct attempt *attempt)
{
    SCOPED(storm_leader) *leader = NULL;
    return storm_leader_read(attempt->errand->zk, &leader, NULL) == ZK_OK &&
           !storm_leader_equal(leader, attempt->leader);
}

/* A slow Nimbus has until the deadline, but a frozen one only until another takes over. */
static struct nimbus_reply *await_reply(const struct attempt *attempt,
                                        const struct nimbus_call *call, GError **error)
{
    const struct storm_errand *errand = attempt->errand;
    while (!nimbus_is_answering(attempt->nimbus,
                                MIN(errand->deadline, clock_steady() + LEADER_CHECK_PERIOD))) {
        if (is_over(errand) || was_deposed(attempt)) {
            fail(error, FAULT_UNAVAILABLE, "does not answer");
            return NULL;
        }
    }
    return nimbus_receive(attempt->nimbus, call, errand->deadline, error);
}

/* A Nimbus behind SASL hangs up on a plain call without a word, but it answers a greeting. */
static void explain_hang_up(struct storm_errand *errand, GError **error)
{
    ATTEMPT attempt = { .errand = errand };
    SCOPED(nimbus_call) *greeting = nimbus_call_sasl_greeting();
    if (!connect_to_leader(&attempt, NULL) ||
        !nimbus_send(attempt.nimbus, greeting, errand->deadline, NULL))
        return;
    /* To a plain Nimbus it is the start of a 16 MiB frame, and one may wait for the rest. */
    nimbus_end_sending(attempt.nimbus);
    g_autoptr(GError) answer = NULL;
    SCOPED(nimbus_reply) *reply = await_reply(&attempt, greeting, &answer);
    if (!reply && fault_of(answer) == FAULT_DENIED) {
        g_clear_error(error);
        g_propagate_error(error, g_steal_pointer(&answer));
    }
}

/* For calls that change nothing. */
static struct nimbus_reply *ask(const struct attempt *attempt, const struct nimbus_call *call,
                                GError **error)
{
    bool sent = nimbus_send(attempt->nimbus, call, attempt->errand->deadline, error);
    struct nimbus_reply *reply = sent ? await_reply(attempt, call, error) : NULL;
    if (reply)
        return reply;
    if (nimbus_is_answering(attempt->nimbus, 0))
        explain_hang_up(attempt->errand, error);
    blame_nimbus(attempt, error);
    return NULL;
}

static void fetch_components(struct storm_errand *errand)
{
    ATTEMPT attempt = { .errand = errand };
    if (!connect_to_leader(&attempt, &errand->error))
        return;
    SCOPED(nimbus_call) *call = nimbus_call_topology_info(errand->id);
    SCOPED(nimbus_reply) *reply = ask(&attempt, call, &errand->error);
    if (reply && reply->task_runs->len > 0)
        errand->task_runs = g_array_ref(reply->task_runs);
    else if (reply && reply->refusal == FAULT_DENIED)
        fail(&errand->error, FAULT_DENIED, "Nimbus denies them (%s)", reply->message);
}

/* The topology's record as it is now, if that allows the command. */
static struct storm_base *inspect(const struct storm_errand *errand, int *version, GError **error)
{
    const struct command *command = errand->sender->command;
    g_autofree char *path = g_strconcat("storms/", errand->id, NULL);
    ZK_NODE node = { .result = zk_sync(errand->zk) };
    if (node.result == ZK_OK)
        zk_get(errand->zk, path, false, &node);
    if (storm_read_may_pass(node.result) || node.result == ZK_NO_NODE) {
        if (node.result != ZK_NO_NODE)
            fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(node.result));
        else
            fail(error, FAULT_NOT_FOUND, "%s has been removed", command->name);
        return NULL;
    }

    SCOPED(storm_base) *base =
        storm_node_check(&node, error) ? storm_base_decode(node.data, error) : NULL;
    if (!base) {
        g_prefix_error(error, "cannot read %s/%s: ", zk_source(errand->zk), path);
        return NULL;
    }
    if (status_pending_event(base->status) && command->verb != VERB_KILL) {
        fail(error, FAULT_BUSY, "%s is %s", command->name, status_names[base->status]);
        return NULL;
    }
    *version = node.version;
    return g_steal_pointer(&base);
}

/* Nimbus's own words mislead, so what ZooKeeper holds now decides what a refusal meant. */
static bool explain_refusal(const struct attempt *attempt, const struct nimbus_reply *reply,
                            int version_before, GError **error)
{
    const char *verdict = reply->refusal == FAULT_DENIED ? "denies it" : "refuses it";
    enum fault fault = reply->refusal;
    if (fault == FAULT_UNAVAILABLE) {
        g_autoptr(GError) obstacle = NULL;
        int version;
        SCOPED(storm_base) *base = inspect(attempt->errand, &version, &obstacle);
        if (fault_of(obstacle) == FAULT_BUSY || fault_of(obstacle) == FAULT_NOT_FOUND)
            return fail(error, fault_of(obstacle), "%s", obstacle->message);
        if (!base || version != version_before)
            fault = FAULT_IN_DOUBT;
        verdict = "refuses it, as one that does not lead would";
    }
    fail(error, fault, "%s (%s)", verdict, reply->message);
    return blame_nimbus(attempt, error);
}

static bool send_command(const struct attempt *attempt, const struct nimbus_call *call, int version,
                         GError **error)
{
    struct storm_errand *errand = attempt->errand;
    errand->sender->sent = true;
    if (!nimbus_send(attempt->nimbus, call, errand->deadline, error)) {
        errand->sender->sent = false;
        return blame_nimbus(attempt, error);
    }

    g_autoptr(GError) silence = NULL;
    SCOPED(nimbus_reply) *reply = await_reply(attempt, call, &silence);
    if (!reply) {
        fail(error, FAULT_IN_DOUBT, "%s", silence->message);
        return blame_nimbus(attempt, error);
    }
    if (reply->refusal == FAULT_NONE)
        return true;
    errand->sender->sent = false;
    return explain_refusal(attempt, reply, version, error);
}

static bool try_command(struct storm_errand *errand, GError **error)
{
    /* What is wrong whether or not Nimbus is up is said first. */
    int version;
    SCOPED(storm_base) *base = inspect(errand, &version, error);
    SCOPED(nimbus_call) *call =
        base ? nimbus_call_command(errand->sender->command, base, error) : NULL;
    ATTEMPT attempt = { .errand = errand };
    if (!call || !connect_to_leader(&attempt, error))
        return false;

    /* A frozen Nimbus runs what is in its socket whenever it wakes: see that it is awake. */
    SCOPED(nimbus_call) *probe = nimbus_call_probe();
    SCOPED(nimbus_reply) *sign_of_life = ask(&attempt, probe, error);
    /* Nimbus takes a name, so see at the last moment that the name is still this topology's. */
    SCOPED(storm_base) *latest = sign_of_life ? inspect(errand, &version, error) : NULL;
    if (!latest)
        return false;
    if (is_over(errand))
        return fail(error, FAULT_UNAVAILABLE, "Nimbus or ZooKeeper answered too late");
    errand->from = latest->status;
    return send_command(&attempt, call, version, error);
}

static void deliver_command(struct storm_errand *errand)
{
    /* A try that the deadline cut short would turn a plain refusal into a doubt. */
    msec last_try = errand->deadline - MIN(TRY_ALLOWANCE, (errand->deadline - clock_steady()) / 2);
    while (!try_command(errand, &errand->error) && fault_of(errand->error) == FAULT_UNAVAILABLE) {
        mailbox_wait(errand->recall, MIN(errand->deadline, clock_steady() + RETRY_PAUSE));
        if (errand->recalled || clock_steady() >= last_try)
            return;
        g_clear_error(&errand->error);
    }
}

static void *run(void *argument)
{
    struct storm_errand *errand = argument;
    if (errand->sender)
        deliver_command(errand);
    else
        fetch_components(errand);
    mailbox_post(errand->returns, errand);
    return NULL;
}

struct storm_errand *storm_errand_start(struct zk *zk, const char *id, struct storm_sender *sender,
                                        msec deadline, struct mailbox *returns)
{
    struct storm_errand *errand = g_new(struct storm_errand, 1);
    *errand = (struct storm_errand){ .id = g_strdup(id),
                                     .sender = sender,
                                     .deadline = deadline,
                                     .zk = zk,
                                     .returns = returns,
                                     .recall = mailbox_new(NULL) };
    if (pthread_create(&errand->thread, NULL, run, errand) != 0)
        g_error("cannot start a thread");
    return errand;
}

void storm_errand_recall(struct storm_errand *errand)
{
    if (!atomic_exchange(&errand->recalled, true))
        mailbox_post(errand->recall, errand);
}

void storm_errand_join(struct storm_errand *errand)
{
    pthread_join(errand->thread, NULL);
}

void storm_errand_free(struct storm_errand *errand)
{
    g_free(errand->id);
    g_clear_error(&errand->error);
    g_clear_pointer(&errand->task_runs, g_array_unref);
    mailbox_free(errand->recall);
    g_free(errand);
}
