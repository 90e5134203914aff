#include "relay.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/ports.h"
#include "topofs/base/thread.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

enum {
    /* The mount and the supervisor need one each. Other users must not use up our descriptors. */
    MAX_CONNECTIONS = 64,
    BUFFER_BYTES = 32 * KIB,
    SIDES = 2,
};

/* One socket of a connection, with the bytes read from it and not yet sent to the other. */
struct side {
    int fd;
    size_t start;
    size_t end;
    char bytes[BUFFER_BYTES];
};

struct relayed_connection {
    struct side sides[SIDES];
};

struct relay {
    int listener;
    int port;
    pthread_t thread;
    struct mailbox *stop;
    GPtrArray *connections;

    pthread_mutex_t lock;
    int server_port;
};

static void connection_free(struct relayed_connection *connection)
{
    for (int i = 0; i < SIDES; i++)
        files_close(&connection->sides[i].fd);
    g_free(connection);
}

static void accept_connection(struct relay *relay)
{
    AUTO_CLOSE int client = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0 || relay->connections->len >= MAX_CONNECTIONS)
        return;
    pthread_mutex_lock(&relay->lock);
    int server = relay->server_port ? port_connect(relay->server_port) : -1;
    pthread_mutex_unlock(&relay->lock);
    if (server < 0)
        return;

    struct relayed_connection *connection = g_new(struct relayed_connection, 1);
    const int fds[SIDES] = { g_steal_fd(&client), server };
    for (int i = 0; i < SIDES; i++) {
        struct side *side = &connection->sides[i];
        side->fd = fds[i];
        side->start = side->end = 0;
        setsockopt(side->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    }
    g_ptr_array_add(relay->connections, connection);
}

/* Copies what it can without waiting. Returns false once either socket has ended. */
static bool forward(struct side *from, const struct side *to, short events)
{
    if (from->start == from->end && events) {
        ssize_t length = recv(from->fd, from->bytes, sizeof from->bytes, MSG_DONTWAIT);
        if (length <= 0)
            return length < 0 && errno == EAGAIN;
        from->start = 0;
        from->end = (size_t)length;
    }
    if (from->start == from->end)
        return true;
    ssize_t sent = send(to->fd, from->bytes + from->start, from->end - from->start,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    from->start += (size_t)MAX(sent, 0);
    return (sent >= 0 || errno == EAGAIN) && !(events & (POLLERR | POLLHUP));
}

static struct pollfd pollfd_of(const struct side *side, const struct side *other)
{
    int events =
        (side->start == side->end ? POLLIN : 0) | (other->start < other->end ? POLLOUT : 0);
    return (struct pollfd){ .fd = side->fd, .events = (short)events };
}

static void poll_once(struct relay *relay)
{
    struct pollfd polled[SIDES * MAX_CONNECTIONS + 2];
    nfds_t count = 0;
    g_assert(relay->connections->len <= MAX_CONNECTIONS);
    EACH (const struct relayed_connection, connection, relay->connections) {
        polled[count++] = pollfd_of(&connection->sides[0], &connection->sides[1]);
        polled[count++] = pollfd_of(&connection->sides[1], &connection->sides[0]);
    }
    polled[count] = (struct pollfd){ .fd = relay->listener, .events = POLLIN };
    polled[count + 1] = (struct pollfd){ .fd = mailbox_fd(relay->stop), .events = POLLIN };
    poll(polled, count + 2, -1);

    for (size_t i = count / SIDES; i-- > 0;) {
        struct side *sides = ((struct relayed_connection *)relay->connections->pdata[i])->sides;
        if (!forward(&sides[0], &sides[1], polled[SIDES * i].revents) ||
            !forward(&sides[1], &sides[0], polled[SIDES * i + 1].revents))
            g_ptr_array_remove_index(relay->connections, (guint)i);
    }
    if (polled[count].revents)
        accept_connection(relay);
}

static void *run(void *context)
{
    struct relay *relay = context;
    while (!mailbox_take(relay->stop))
        poll_once(relay);
    return NULL;
}

struct relay *relay_start(GError **error)
{
    int port = 0;
    int listener = port_listen(&port, error);
    if (listener < 0)
        return NULL;
    struct relay *relay = g_new(struct relay, 1);
    *relay = (struct relay){
        .listener = listener,
        .port = port,
        .stop = mailbox_new(NULL),
        .connections = g_ptr_array_new_with_free_func((GDestroyNotify)connection_free),
    };
    pthread_mutex_init(&relay->lock, NULL);
    thread_start(&relay->thread, "relay", run, relay);
    return relay;
}

void relay_stop(struct relay *relay)
{
    mailbox_post(relay->stop, relay);
    pthread_join(relay->thread, NULL);
    pthread_mutex_destroy(&relay->lock);
    g_ptr_array_unref(relay->connections);
    mailbox_free(relay->stop);
    files_close(&relay->listener);
    g_free(relay);
}

int relay_port(const struct relay *relay)
{
    return relay->port;
}

void relay_set_server(struct relay *relay, int port)
{
    pthread_mutex_lock(&relay->lock);
    relay->server_port = port;
    pthread_mutex_unlock(&relay->lock);
}
