#include "session.h"

#include "leader_lock.h"
#include "sasl.h"

#include <poll.h>

#define LEADER_CHECK_PERIOD (SECOND / 2)
/* So that a frozen seed leaves time for the next. */
#define SEED_TIMEOUT (5 * SECOND)

void nimbus_session_close(struct nimbus_session *session)
{
    g_clear_pointer(&session->leader, storm_leader_free);
    g_clear_pointer(&session->socket, nimbus_socket_free);
}

bool nimbus_session_is_canceled(const struct nimbus_session *session)
{
    return poll(&(struct pollfd){ mailbox_fd(session->cancel), POLLIN, 0 }, 1, 0) > 0;
}

bool nimbus_session_must_give_up(const struct nimbus_session *session)
{
    return nimbus_session_is_canceled(session) || clock_steady() >= session->deadline;
}

bool nimbus_session_name_in_error(const struct nimbus_session *session, GError **error)
{
    g_prefix_error(error, "Nimbus at %s:%d ", session->leader->host, session->leader->port);
    return false;
}

static struct nimbus_socket *connect_to_port(const struct nimbus_session *session, int port,
                                             GError **error)
{
    return nimbus_socket_connect(session->leader->host, port, mailbox_fd(session->cancel),
                                 session->deadline, error);
}

/* Called when the plain port has failed. A Nimbus that serves only TLS still lists both ports. */
static bool serves_only_tls(const struct nimbus_session *session)
{
    const struct storm_leader *leader = session->leader;
    SCOPED(nimbus_socket) *tls =
        leader->tls_port ? connect_to_port(session, leader->tls_port, NULL) : NULL;
    /* Nimbus may have been starting, and have opened both ports since. */
    SCOPED(nimbus_socket) *plain = tls ? connect_to_port(session, leader->port, NULL) : NULL;
    return tls && !plain && !nimbus_session_must_give_up(session);
}

static bool connect_and_log_in(struct nimbus_session *session, GError **error)
{
    session->socket = connect_to_port(session, session->leader->port, error);
    if (!session->socket && serves_only_tls(session)) {
        g_clear_error(error);
        nimbus_socket_fail_tls(error);
    }
    if (session->socket && nimbus_sasl_is_on(session->access) &&
        !nimbus_sasl_log_in(session->access, session->socket, session->leader->host,
                            mailbox_fd(session->cancel), session->deadline, error))
        g_clear_pointer(&session->socket, nimbus_socket_free);
    return session->socket || nimbus_session_name_in_error(session, error);
}

static bool leader_has_changed(const struct nimbus_session *session)
{
    SCOPED(storm_leader) *leader = NULL;
    return session->access->zk &&
           storm_leader_lock_read(session->access->zk, &leader, NULL) == ZK_OK &&
           !storm_leader_equal(leader, session->leader);
}

/* Waits for a slow Nimbus until the deadline, but for a frozen one only until another leads. */
static struct nimbus_reply *await_reply(const struct nimbus_session *session,
                                        const struct nimbus_request *request, GError **error)
{
    while (!nimbus_socket_wait_readable(
        session->socket, MIN(session->deadline, clock_steady() + LEADER_CHECK_PERIOD))) {
        if (nimbus_session_must_give_up(session) || leader_has_changed(session)) {
            fail(error, FAULT_UNAVAILABLE, "does not answer");
            return NULL;
        }
    }
    return nimbus_socket_receive(session->socket, request, session->deadline, error);
}

/* A Nimbus behind SASL hangs up on a plain request, but it answers a SASL greeting. */
static void explain_hang_up(struct nimbus_session *session, GError **error)
{
    SCOPED(nimbus_request) *greeting = nimbus_request_sasl_greeting();
    nimbus_socket_free(session->socket);
    session->socket = connect_to_port(session, session->leader->port, NULL);
    if (!session->socket ||
        !nimbus_socket_send(session->socket, greeting->frame, session->deadline, NULL))
        return;
    /* A plain Nimbus takes the greeting for the start of a 16 MiB frame, and may wait for more. */
    nimbus_socket_shutdown(session->socket);
    g_autoptr(GError) answer = NULL;
    SCOPED(nimbus_reply) *reply = await_reply(session, greeting, &answer);
    if (!reply && fault_of(answer) == FAULT_DENIED) {
        g_clear_error(error);
        g_propagate_error(error, g_steal_pointer(&answer));
    }
}

static struct nimbus_reply *end_in_failure(struct nimbus_session *session, GError **error)
{
    nimbus_session_name_in_error(session, error);
    nimbus_session_close(session);
    return NULL;
}

static struct nimbus_reply *ask_connected(struct nimbus_session *session,
                                          const struct nimbus_request *request, GError **error)
{
    bool sent = nimbus_socket_send(session->socket, request->frame, session->deadline, error);
    struct nimbus_reply *reply = sent ? await_reply(session, request, error) : NULL;
    if (reply)
        return reply;
    if (!nimbus_sasl_is_on(session->access) && nimbus_socket_wait_readable(session->socket, 0))
        explain_hang_up(session, error);
    return end_in_failure(session, error);
}

static bool fail_refused(const struct nimbus_session *session, enum nimbus_method method,
                         const struct nimbus_reply *reply, GError **error)
{
    fail(error, reply->is_absent ? FAULT_NOT_FOUND : reply->refusal, "%s %s (%s)",
         reply->refusal == FAULT_DENIED ? "denies" : "refuses", nimbus_method_name(method),
         reply->message);
    return nimbus_session_name_in_error(session, error);
}

static bool find_leader_in_zookeeper(struct nimbus_session *session, GError **error)
{
    g_autoptr(GError) damage = NULL;
    enum zk_result result = storm_leader_lock_read(session->access->zk, &session->leader, &damage);
    if (damage)
        return fail(error, fault_of(damage), "%s", damage->message);
    if (result != ZK_OK)
        return fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(result));
    return session->leader || fail(error, FAULT_UNAVAILABLE, "no Nimbus leads");
}

/* If the seed leads itself, the session keeps the connection to it. */
static bool ask_seed(struct nimbus_session *session, const char *seed, GError **error)
{
    NIMBUS_SESSION own = { session->access, session->cancel,
                           .deadline = MIN(session->deadline, clock_steady() + SEED_TIMEOUT) };
    g_autofree char *address = g_strconcat(seed, ":0", NULL);
    g_autoptr(GBytes) bytes = g_bytes_new_static(address, strlen(address));
    own.leader = storm_leader_parse(address, bytes);
    g_assert(own.leader);
    SCOPED(nimbus_request) *request = nimbus_request_new(NIMBUS_GET_LEADER, NULL);
    SCOPED(nimbus_reply) *reply =
        connect_and_log_in(&own, error) ? ask_connected(&own, request, error) : NULL;
    if (!reply || reply->refusal == FAULT_DENIED)
        return reply && fail_refused(&own, NIMBUS_GET_LEADER, reply, error);
    if (!reply->leader) {
        fail(error, FAULT_UNAVAILABLE, "knows of no leader");
        return nimbus_session_name_in_error(&own, error);
    }
    session->leader = g_steal_pointer(&reply->leader);
    if (storm_leader_equal(session->leader, own.leader))
        session->socket = g_steal_pointer(&own.socket);
    return true;
}

static bool find_leader_through_seeds(struct nimbus_session *session, GError **error)
{
    g_auto(GStrv) seeds = g_strsplit(session->access->settings->nimbus, " ", 0);
    GError *kept = NULL;
    for (char **seed = seeds; *seed; seed++) {
        g_autoptr(GError) failure = NULL;
        if (ask_seed(session, *seed, &failure)) {
            g_clear_error(&kept);
            return true;
        }
        if (fault_of(kept) != FAULT_DENIED) {
            g_clear_error(&kept);
            kept = g_steal_pointer(&failure);
        }
    }
    g_propagate_error(error, kept);
    return false;
}

static bool connect_to_leader(struct nimbus_session *session, GError **error)
{
    if (session->socket)
        return true;
    nimbus_session_close(session);
    bool is_found = session->access->zk ? find_leader_in_zookeeper(session, error)
                                        : find_leader_through_seeds(session, error);
    return is_found && (session->socket || connect_and_log_in(session, error));
}

struct nimbus_reply *nimbus_ask(struct nimbus_session *session, struct nimbus_request *request,
                                GError **error)
{
    SCOPED(nimbus_request) *owned = request;
    return connect_to_leader(session, error) ? ask_connected(session, owned, error) : NULL;
}

struct nimbus_reply *nimbus_get(struct nimbus_session *session, struct nimbus_request *request,
                                GError **error)
{
    enum nimbus_method method = request->method;
    SCOPED(nimbus_reply) *reply = nimbus_ask(session, request, error);
    if (reply && reply->refusal) {
        fail_refused(session, method, reply, error);
        return NULL;
    }
    return g_steal_pointer(&reply);
}

struct nimbus_reply *nimbus_tell(struct nimbus_session *session, struct nimbus_request *request,
                                 GError **error)
{
    SCOPED(nimbus_request) *owned = request;
    if (!connect_to_leader(session, error))
        return NULL;
    if (!nimbus_socket_send(session->socket, owned->frame, session->deadline, error))
        return end_in_failure(session, error);
    g_autoptr(GError) no_reply = NULL;
    struct nimbus_reply *reply = await_reply(session, owned, &no_reply);
    if (reply)
        return reply;
    fail(error, FAULT_IN_DOUBT, "%s", no_reply->message);
    return end_in_failure(session, error);
}

bool nimbus_probe(struct nimbus_session *session, GError **error)
{
    SCOPED(nimbus_reply) *reply =
        nimbus_ask(session, nimbus_request_new(NIMBUS_GET_LEADER, NULL), error);
    return reply;
}
