#include "keeper_client.h"

#include "topofs/base/files.h"
#include "topofs/keeper/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "socket"
#define STALL_TIMEOUT (2 * SECOND)

/* The address goes through the folder's descriptor, since a socket's path has only 108 bytes. */
static int open_socket(const char *slot_folder, bool as_listener)
{
    AUTO_CLOSE int folder = open(slot_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (folder < 0 || fd < 0)
        return -1;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder);
    if (!as_listener)
        return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? g_steal_fd(&fd) : -1;

    unlinkat(folder, SOCKET_NAME, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0)
        return -1;
    return g_steal_fd(&fd);
}

int keeper_client_make_listener(const char *slot_folder)
{
    return open_socket(slot_folder, true);
}

struct keeper_client *keeper_client_connect(const char *slot_folder, GUnixFDSourceFunc on_readable,
                                            void *context)
{
    int fd = open_socket(slot_folder, false);
    if (fd < 0)
        return NULL;
    struct keeper_client *client = g_new(struct keeper_client, 1);
    *client = (struct keeper_client){
        .socket = fd,
        .watch = main_loop_watch(fd, G_PRIORITY_DEFAULT, on_readable, context),
        .unread_since = NEVER,
    };
    return client;
}

void keeper_client_free(struct keeper_client *client)
{
    g_source_remove(client->watch);
    close(client->socket);
    g_free(client);
}

void keeper_client_send(struct keeper_client *client, const char *command)
{
    if (g_strcmp0(command, client->last_command) != 0 &&
        send(client->socket, command, strlen(command), MSG_NOSIGNAL) > 0)
        client->last_command = command;
}

bool keeper_client_receive(struct keeper_client *client, GBytes **packet)
{
    char bytes[KEEPER_PACKET_BYTES];
    ssize_t length = recv(client->socket, bytes, sizeof bytes, 0);
    /*
     * A keeper that exits with a command unread resets the socket. Its last reports can still be
     * read after that error, and then comes the end of file.
     */
    if (length < 0)
        return errno == EAGAIN || errno == ECONNRESET;
    if (length > 0)
        *packet = g_bytes_new(bytes, (size_t)length);
    return length > 0;
}

void keeper_client_ping(struct keeper_client *client)
{
    int unread = 0;
    if (ioctl(client->socket, SIOCOUTQ, &unread) != 0)
        return;
    msec now = clock_steady();
    client->unread_since = unread > 0 ? MIN(client->unread_since, now) : NEVER;
    client->stalled = unread > 0 && now - client->unread_since >= STALL_TIMEOUT;
    if (unread == 0)
        send(client->socket, KEEPER_PING, strlen(KEEPER_PING), MSG_NOSIGNAL);
}
