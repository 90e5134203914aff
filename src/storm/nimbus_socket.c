#include "nimbus_socket.h"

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
static const struct {
    uint8_t first_byte;
    const char *name;
} security_protocols[] = {
    { 0x03, "SASL" },
    { 0x04, "SASL" },
    { 0x15, "TLS" },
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

struct nimbus_socket *nimbus_socket_connect(const char *host, int port, int cancel_fd,
                                            msec deadline, GError **error)
{
    g_autofree char *service = g_strdup_printf("%d", port);
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    struct addrinfo *addresses;
    int failure = getaddrinfo(host, service, &hints, &addresses);
    if (failure) {
        fail(error, FAULT_UNAVAILABLE, "has a name that this host cannot resolve (%s)",
             gai_strerror(failure));
        return NULL;
    }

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

bool nimbus_socket_fail_secured(const char *security, GError **error)
{
    return fail(error, FAULT_DENIED,
                "is secured with %s, which topofs does not speak: use the storm command", security);
}

bool nimbus_socket_send(struct nimbus_socket *nimbus, const struct nimbus_request *request,
                        msec deadline, GError **error)
{
    size_t size;
    const uint8_t *bytes = g_bytes_get_data(request->frame, &size);
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(nimbus->socket, bytes + done, size - done, MSG_NOSIGNAL);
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

static bool receive_exactly(struct nimbus_socket *nimbus, uint8_t *bytes, size_t size,
                            msec deadline, GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t received = recv(nimbus->socket, bytes + done, size - done, 0);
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
    if (!receive_exactly(nimbus, (uint8_t *)&header, sizeof header, deadline, error))
        return false;
    *length = GUINT32_FROM_BE(header);
    for (size_t i = 0; i < G_N_ELEMENTS(security_protocols); i++) {
        if (*length >> 24 == security_protocols[i].first_byte)
            return nimbus_socket_fail_secured(security_protocols[i].name, error);
    }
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
    if (!receive_exactly(nimbus, bytes, length, deadline, error))
        return NULL;
    return nimbus_reply_decode(request->method, frame, error);
}
