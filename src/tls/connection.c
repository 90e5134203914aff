#include "connection.h"

#include "topofs/base/files.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

enum {
    CLIENT,
    SERVER
};

/* A certificate has neither the zone of an IPv6 address nor the last dot of a name. */
static bool expect_host(SSL *ssl, const char *given)
{
    g_autofree char *host = g_strndup(given, strcspn(given, "%"));
    if (g_str_has_suffix(host, "."))
        host[strlen(host) - 1] = '\0';
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host))
        return true;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* An empty name would turn the check off. */
    return host[0] && SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

static bool begin(struct connection *connection, X509_STORE *trust)
{
    const struct tls_request *request = &connection->request;
    connection->server =
        socket(request->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    for (int side = CLIENT; side <= SERVER; side++)
        setsockopt(side == CLIENT ? connection->client : connection->server, IPPROTO_TCP,
                   TCP_NODELAY, &(int){ 1 }, sizeof(int));
    if (connect(connection->server, (const struct sockaddr *)&request->address,
                request->address_length) != 0 &&
        errno != EINPROGRESS)
        return false;

    SSL *ssl = connection->ssl = SSL_new(connection->identity.context);
    if (!ssl)
        return false;
    SSL_set_connect_state(ssl);
    SSL_set_read_ahead(ssl, true);
    return SSL_set_fd(ssl, connection->server) && SSL_set1_verify_cert_store(ssl, trust) &&
           expect_host(ssl, request->host);
}

struct connection *connection_open(const struct tls_request *request, int client,
                                   const struct credentials *credentials)
{
    struct connection *connection = g_new0(struct connection, 1);
    connection->request = *request;
    connection->identity = credentials_choose(credentials, client < 0);
    connection->client = client;
    connection->server = -1;
    connection->server_events = POLLOUT;
    connection->is_connecting = true;
    if (!connection->identity.context) {
        connection->refusal = REFUSAL_OF_SERVER;
        connection->trouble = credentials_trouble(credentials);
    }
    connection->has_ended = connection->trouble || !begin(connection, credentials->trust);
    return connection;
}

struct connection *connection_open_trial(const struct tls_request *request,
                                         const struct credentials *credentials)
{
    struct connection *trial = connection_open(request, -1, credentials);
    trial->upward.end = g_strlcpy(trial->upward.bytes, "srvr", sizeof trial->upward.bytes);
    return trial;
}

msec connection_server_expiry(const struct connection *connection)
{
    return pem_wall_time(X509_get0_notAfter(SSL_get0_peer_certificate(connection->ssl)));
}

void connection_free(struct connection *connection)
{
    SSL_free(connection->ssl);
    SSL_CTX_free(connection->identity.context);
    files_close(&connection->client);
    files_close(&connection->server);
    g_free(connection->trouble);
    g_free(connection);
}

static bool is_empty(const struct unsent *unsent)
{
    return unsent->start == unsent->end;
}

void connection_prepare_poll(const struct connection *connection,
                             struct pollfd sockets[CONNECTION_SOCKETS])
{
    sockets[CLIENT] = sockets[SERVER] = (struct pollfd){ .fd = -1 };
    if (!connection || connection->has_ended)
        return;
    int events = POLLRDHUP | (is_empty(&connection->upward) ? POLLIN : 0) |
                 (is_empty(&connection->downward) ? 0 : POLLOUT);
    sockets[CLIENT] = (struct pollfd){ .fd = connection->client, .events = (short)events };
    sockets[SERVER] = (struct pollfd){ .fd = connection->server_events ? connection->server : -1,
                                       .events = connection->server_events };
}

/* Takes the result of a call of OpenSSL that has not succeeded. Returns false if that is final. */
static bool wait_for_server(struct connection *connection, int result)
{
    int code = SSL_get_error(connection->ssl, result);
    if (code == SSL_ERROR_WANT_READ)
        connection->server_events |= POLLIN;
    else if (code == SSL_ERROR_WANT_WRITE)
        connection->server_events |= POLLOUT;
    return code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE;
}

static bool read_client(struct connection *connection, short events)
{
    struct unsent *upward = &connection->upward;
    if (!is_empty(upward) || !(events & POLLIN))
        return !(events & (POLLRDHUP | POLLHUP | POLLERR));
    ssize_t length = recv(connection->client, upward->bytes, sizeof upward->bytes, MSG_DONTWAIT);
    upward->start = 0;
    upward->end = (size_t)MAX(length, 0);
    return length > 0 || (length < 0 && errno == EAGAIN);
}

static bool write_server(struct connection *connection)
{
    struct unsent *upward = &connection->upward;
    if (is_empty(upward))
        return true;
    int result = SSL_write(connection->ssl, upward->bytes, (int)upward->end);
    if (result > 0)
        upward->end = 0;
    return result > 0 || wait_for_server(connection, result);
}

static void write_client(struct connection *connection)
{
    struct unsent *downward = &connection->downward;
    ssize_t sent = send(connection->client, downward->bytes + downward->start,
                        downward->end - downward->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    downward->start += (size_t)MAX(sent, 0);
}

/* Joins the records that have arrived together, so that the client wakes once for them all. */
static int fill_downward(struct connection *connection)
{
    struct unsent *downward = &connection->downward;
    downward->start = downward->end = 0;
    int result;
    do {
        result = SSL_read(connection->ssl, downward->bytes + downward->end,
                          (int)(sizeof downward->bytes - downward->end));
        downward->end += (size_t)MAX(result, 0);
    } while (result > 0 && downward->end < sizeof downward->bytes &&
             SSL_has_pending(connection->ssl));
    connection->has_answer |= downward->end > 0;
    return result;
}

/* It reads until OpenSSL holds nothing, since poll does not see what it holds. */
static bool pass_downward(struct connection *connection)
{
    if (!is_empty(&connection->downward))
        write_client(connection);
    while (is_empty(&connection->downward)) {
        int result = fill_downward(connection);
        bool goes_on = result > 0 || wait_for_server(connection, result);
        if (!is_empty(&connection->downward))
            write_client(connection);
        if (result <= 0)
            return goes_on;
    }
    return true;
}

/* In TLS 1.3 a refusal of our certificate comes after the handshake, and may cut a write short. */
static bool exchange(struct connection *connection)
{
    ERR_clear_error();
    connection->server_events = 0;
    int result = SSL_is_init_finished(connection->ssl) ? 1 : SSL_do_handshake(connection->ssl);
    if (result <= 0)
        return wait_for_server(connection, result);
    bool is_written = write_server(connection);
    ERR_clear_error();
    return pass_downward(connection) && is_written;
}

void connection_advance(struct connection *connection,
                        const struct pollfd sockets[CONNECTION_SOCKETS],
                        const struct credentials *credentials)
{
    bool is_unreachable = connection->is_connecting && sockets[SERVER].revents & POLLERR;
    connection->is_connecting &= !sockets[SERVER].revents;
    connection->has_ended = is_unreachable || !read_client(connection, sockets[CLIENT].revents);
    if (connection->has_ended || connection->is_connecting || exchange(connection))
        return;
    connection->has_ended = true;
    if (!connection->has_answer)
        connection->refusal = refusal_explain(connection->ssl, &connection->request, credentials,
                                              &connection->trouble);
}
