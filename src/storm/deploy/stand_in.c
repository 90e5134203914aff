#include "stand_in.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/ports.h"
#include "topofs/base/text.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MOST_CALL_BYTES = 32 * MIB,
    MOST_CLIENTS = 16,
    MOST_NAMES = 100,
    READ_BYTES = 512 * KIB,
};

struct stand_in_client {
    int socket;
    GByteArray *unanswered;
};

static void client_free(void *item)
{
    struct stand_in_client *client = item;
    close(client->socket);
    g_byte_array_unref(client->unanswered);
    g_free(client);
}

/* The listener's `client` is NULL. */
static bool watch(const struct nimbus_stand_in *stand_in, int socket,
                  struct stand_in_client *client)
{
    return epoll_ctl(stand_in->events, EPOLL_CTL_ADD, socket,
                     &(struct epoll_event){ EPOLLIN, { .ptr = client } }) == 0;
}

struct nimbus_stand_in *nimbus_stand_in_new(uid_t user, int jar, GError **error)
{
    SCOPED(nimbus_stand_in) *stand_in = g_new(struct nimbus_stand_in, 1);
    *stand_in = (struct nimbus_stand_in){ .events = epoll_create1(EPOLL_CLOEXEC),
                                          .names = g_ptr_array_new_with_free_func(g_free),
                                          .user = user,
                                          .clients = g_ptr_array_new_with_free_func(client_free),
                                          .jar = jar };
    stand_in->listener = port_listen(&stand_in->port, error);
    if (stand_in->listener < 0)
        return NULL;
    if (watch(stand_in, stand_in->listener, NULL))
        return g_steal_pointer(&stand_in);
    fail_errno(error, "cannot wait for a connection");
    return NULL;
}

void nimbus_stand_in_free(struct nimbus_stand_in *stand_in)
{
    g_clear_pointer(&stand_in->submission, storm_submission_free);
    g_ptr_array_unref(stand_in->names);
    g_free(stand_in->refused_method);
    g_ptr_array_unref(stand_in->clients);
    files_close(&stand_in->listener);
    files_close(&stand_in->events);
    g_free(stand_in);
}

static void accept_client(struct nimbus_stand_in *stand_in)
{
    AUTO_CLOSE int socket = accept4(stand_in->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 || stand_in->clients->len >= MOST_CLIENTS ||
        !port_peer_is_user(socket, stand_in->user))
        return;
    struct stand_in_client *client = g_new(struct stand_in_client, 1);
    *client = (struct stand_in_client){ g_steal_fd(&socket), g_byte_array_new() };
    if (watch(stand_in, client->socket, client))
        g_ptr_array_add(stand_in->clients, client);
    else
        client_free(client);
}

static bool store_chunk(struct nimbus_stand_in *stand_in, GBytes *chunk, GError **error)
{
    size_t length = 0;
    const void *bytes = g_bytes_get_data(chunk, &length);
    int64_t offset = stand_in->jar_size;
    stand_in->jar_size += (int64_t)length;
    if (stand_in->jar_size > LIMIT_PACKAGE_BYTES)
        return fail(error, FAULT_TOO_BIG, "the jar is over the limit of %s",
                    text_size(LIMIT_PACKAGE_BYTES).text);
    return files_write_at(stand_in->jar, offset, bytes, length) ||
           fail_errno(error, "cannot write the jar in state-dir");
}

static bool record(struct nimbus_stand_in *stand_in, struct stand_in_call *call, GError **error)
{
    if (call->refused_method) {
        g_free(stand_in->refused_method);
        stand_in->refused_method = g_steal_pointer(&call->refused_method);
    }
    if (call->submission && stand_in->names->len < MOST_NAMES)
        g_ptr_array_add(stand_in->names, g_strdup(call->submission->name));
    if (stand_in->submission)
        return true;
    stand_in->submission = g_steal_pointer(&call->submission);
    if (call->begins_upload) {
        stand_in->jar_size = 0;
        return ftruncate(stand_in->jar, 0) == 0 ||
               fail_errno(error, "cannot write the jar in state-dir");
    }
    return !call->chunk || store_chunk(stand_in, call->chunk, error);
}

/* Returns whether the connection goes on. */
static bool answer_calls(struct nimbus_stand_in *stand_in, struct stand_in_client *client,
                         GError **error)
{
    GByteArray *unanswered = client->unanswered;
    for (uint32_t length; unanswered->len >= sizeof length;) {
        memcpy(&length, unanswered->data, sizeof length);
        length = GUINT32_FROM_BE(length);
        if (length > MOST_CALL_BYTES)
            return fail(error, FAULT_TOO_BIG, "a call to Nimbus is over the limit of %d MiB",
                        MOST_CALL_BYTES / MIB);
        if (unanswered->len - sizeof length < length)
            break;
        g_autoptr(GBytes) frame = g_bytes_new_static(unanswered->data + sizeof length, length);
        SCOPED(stand_in_call) *call = stand_in_answer(frame, stand_in->port);
        if (!call || !record(stand_in, call, error))
            return false;
        /* A reply is short, so it fits unless the client has stopped reading. */
        size_t size = 0;
        const void *reply = g_bytes_get_data(call->reply, &size);
        if (send(client->socket, reply, size, MSG_NOSIGNAL) != (ssize_t)size)
            return false;
        g_byte_array_remove_range(unanswered, 0, (guint)sizeof length + length);
    }
    return true;
}

static bool serve_client(struct nimbus_stand_in *stand_in, struct stand_in_client *client,
                         GError **error)
{
    GByteArray *unanswered = client->unanswered;
    guint had = unanswered->len;
    g_byte_array_set_size(unanswered, had + READ_BYTES);
    ssize_t length = recv(client->socket, unanswered->data + had, READ_BYTES, 0);
    bool is_open = length > 0 || (length < 0 && errno == EAGAIN);
    g_byte_array_set_size(unanswered, had + (guint)MAX(length, 0));
    return is_open && answer_calls(stand_in, client, error);
}

bool nimbus_stand_in_serve(struct nimbus_stand_in *stand_in, GError **error)
{
    struct epoll_event event;
    if (epoll_wait(stand_in->events, &event, 1, 0) != 1)
        return true;
    struct stand_in_client *client = event.data.ptr;
    GError *failure = NULL;
    if (!client) {
        accept_client(stand_in);
    } else if (!serve_client(stand_in, client, &failure)) {
        /* Closing is not enough while a child of ours, not yet at its exec, has a copy. */
        epoll_ctl(stand_in->events, EPOLL_CTL_DEL, client->socket, NULL);
        g_ptr_array_remove(stand_in->clients, client);
    }
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}
