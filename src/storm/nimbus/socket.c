#include "socket.h"

#include "topofs/base/blocking.h"
#include "topofs/base/limits.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECT_TIMEOUT (3 * SECOND)

enum {
    REPLY_BYTES = 32 * MIB
};

/*
 * The first byte of a secured server's answer to a plain request. No frame within REPLY_BYTES
 * starts with any of them.
 */
enum {
    SASL_BAD = 0x03,
    SASL_ERROR = 0x04,
    TLS_ALERT = 0x15,
};

struct nimbus_socket {
    int socket;
    int cancel_fd;
};

/* Returns whether the socket is ready. If not, errno is ETIMEDOUT, even after a cancel. */
static bool await(const struct nimbus_socket *nimbus, short events, msec deadline)
{
    struct pollfd watched[] = { { nimbus->socket, events, 0 }, { nimbus->cancel_fd, POLLIN, 0 } };
    while (poll(watched, G_N_ELEMENTS(watched), clock_poll_timeout(deadline)) < 0 && errno == EINTR)
        continue;
    errno = ETIMEDOUT;
    return watched[0].revents != 0;
}

static bool fail_socket(GError **error)
{
    if (errno == ETIMEDOUT)
        return fail(error, FAULT_UNAVAILABLE, "does not answer");
    return fail(error, FAULT_UNAVAILABLE, "does not answer (%s)", g_strerror(errno));
}

static bool connect_socket(struct nimbus_socket *nimbus, const struct addrinfo *address,
                           msec deadline)
{
    if (nimbus->socket >= 0)
        close(nimbus->socket);
    nimbus->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (nimbus->socket < 0)
        return false;
    if (connect(nimbus->socket, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
        return false;
    if (!await(nimbus, POLLOUT, MIN(deadline, clock_steady() + CONNECT_TIMEOUT)))
        return false;

    int failure = 0;
    socklen_t size = sizeof failure;
    if (getsockopt(nimbus->socket, SOL_SOCKET, SO_ERROR, &failure, &size) < 0)
        return false;
    errno = failure;
    return failure == 0;
}

struct host_lookup {
    char *host;
    char *service;
    int failure;
    struct addrinfo *addresses;
};

static void look_up(void *data)
{
    struct host_lookup *lookup = data;
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    lookup->failure = getaddrinfo(lookup->host, lookup->service, &hints, &lookup->addresses);
}

static void lookup_free(void *data)
{
    struct host_lookup *lookup = data;
    g_clear_pointer(&lookup->addresses, freeaddrinfo);
    g_free(lookup->host);
    g_free(lookup->service);
    g_free(lookup);
}

static struct addrinfo *resolve(const char *host, int port, int cancel_fd, msec deadline,
                                GError **error)
{
    struct host_lookup *lookup = g_new(struct host_lookup, 1);
    *lookup = (struct host_lookup){ g_strdup(host), .service = g_strdup_printf("%d", port) };
    if (!blocking_call(look_up, lookup, lookup_free, cancel_fd, deadline)) {
        fail(error, FAULT_UNAVAILABLE, "has a name that this host has not resolved in time");
        return NULL;
    }
    if (lookup->failure)
        fail(error, FAULT_UNAVAILABLE, "has a name that this host cannot resolve (%s)",
             gai_strerror(lookup->failure));
    struct addrinfo *addresses = g_steal_pointer(&lookup->addresses);
    lookup_free(lookup);
    return addresses;
}

struct nimbus_socket *nimbus_socket_connect(const char *host, int port, int cancel_fd,
                                            msec deadline, GError **error)
{
    struct addrinfo *addresses = resolve(host, port, cancel_fd, deadline, error);
    if (!addresses)
        return NULL;
    SCOPED(nimbus_socket) *nimbus = g_new(struct nimbus_socket, 1);
    *nimbus = (struct nimbus_socket){ .socket = -1, .cancel_fd = cancel_fd };
    const struct addrinfo *address = addresses;
    while (address && !connect_socket(nimbus, address, deadline))
        address = address->ai_next;
    bool connected = address || fail_socket(error);
    freeaddrinfo(addresses);
    return connected ? g_steal_pointer(&nimbus) : NULL;
}

void nimbus_socket_free(struct nimbus_socket *nimbus)
{
    if (nimbus->socket >= 0)
        close(nimbus->socket);
    g_free(nimbus);
}

bool nimbus_socket_fail_tls(GError **error)
{
    return fail(
        error, FAULT_DENIED,
        "is secured with TLS, which topofs does not speak to Nimbus: use the storm command");
}

bool nimbus_socket_send(struct nimbus_socket *nimbus, GBytes *bytes, msec deadline, GError **error)
{
    size_t size;
    const uint8_t *start = g_bytes_get_data(bytes, &size);
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(nimbus->socket, start + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN || !await(nimbus, POLLOUT, deadline))
            return fail_socket(error);
    }
    return true;
}

void nimbus_socket_shutdown(struct nimbus_socket *nimbus)
{
    shutdown(nimbus->socket, SHUT_WR);
}

bool nimbus_socket_wait_readable(struct nimbus_socket *nimbus, msec deadline)
{
    return await(nimbus, POLLIN, deadline);
}

bool nimbus_socket_read(struct nimbus_socket *nimbus, void *bytes, size_t size, msec deadline,
                        GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t received = recv(nimbus->socket, (char *)bytes + done, size - done, 0);
        if (received > 0)
            done += (size_t)received;
        else if (received == 0)
            return fail(error, FAULT_UNAVAILABLE, "closed the connection");
        else if (errno != EAGAIN || !await(nimbus, POLLIN, deadline))
            return fail_socket(error);
    }
    return true;
}

static bool receive_length(struct nimbus_socket *nimbus, size_t *length, msec deadline,
                           GError **error)
{
    uint32_t header;
    if (!nimbus_socket_read(nimbus, &header, sizeof header, deadline, error))
        return false;
    *length = GUINT32_FROM_BE(header);
    if (*length >> 24 == TLS_ALERT)
        return nimbus_socket_fail_tls(error);
    if (*length >> 24 == SASL_BAD || *length >> 24 == SASL_ERROR)
        return fail(error, FAULT_DENIED,
                    "is secured with SASL: mount with nimbus-kerberos or nimbus-secret-file");
    return *length <= REPLY_BYTES ||
           fail(error, FAULT_UNAVAILABLE, "sent a reply of over %d MiB", REPLY_BYTES / MIB);
}

struct nimbus_reply *nimbus_socket_receive(struct nimbus_socket *nimbus,
                                           const struct nimbus_request *request, msec deadline,
                                           GError **error)
{
    size_t length;
    if (!receive_length(nimbus, &length, deadline, error))
        return NULL;
    uint8_t *bytes = g_malloc(length);
    g_autoptr(GBytes) frame = g_bytes_new_take(bytes, length);
    if (!nimbus_socket_read(nimbus, bytes, length, deadline, error))
        return NULL;
    return nimbus_reply_decode(request->method, frame, error);
}
