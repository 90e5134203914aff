#include "journald.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#define JOURNALD_SOCKET "/run/systemd/journal/socket"
#define RECONNECT_DELAY (SECOND / 2)
#define LONGEST_FLUSH (SECOND / 2)

enum {
    /* A longer line is split, as journald does with a service's output. */
    LONGEST_LINE = 48 * KIB,
    BACKLOG_BYTES = 256 * KIB,
    /* Less while journald is absent, since it may never come. */
    ABSENT_BACKLOG_BYTES = 64 * KIB,
    /* After so many, the keeper reads the worker's output again. */
    LINES_PER_SEND = 64,
};

struct journald {
    char *fields; /* those of every entry, up to the length of MESSAGE */
    int socket;   /* or -1 */
    msec connect_at;
    bool is_behind; /* the backlog has a line that could be sent now */
    GString *backlog;
    uint64_t dropped; /* bytes that came after the backlog, and that journald will not get */
    bool drops_line;  /* the last byte that was dropped did not end its line */
};

static void connect_socket(struct journald *journald)
{
    const struct sockaddr_un address = { AF_UNIX, JOURNALD_SOCKET };
    journald->connect_at = clock_steady() + RECONNECT_DELAY;
    journald->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(journald->socket, (const struct sockaddr *)&address, sizeof address) != 0)
        files_close(&journald->socket);
}

struct journald *journald_new(const struct worker_config *config)
{
    const struct worker_report *worker = config->report;
    g_autofree char *name = topology_name_of(worker->topology_id);
    struct journald *journald = g_new0(struct journald, 1);
    journald->fields = g_strdup_printf("SYSLOG_IDENTIFIER=%s\nPRIORITY=6\nTOPOFS_TOPOLOGY=%s\n"
                                       "TOPOFS_WORKER=%d\nTOPOFS_VERSION=%d\nMESSAGE\n",
                                       name, name, worker->worker, config->version);
    journald->backlog = g_string_new(NULL);
    connect_socket(journald);
    return journald;
}

static size_t backlog_limit(const struct journald *journald)
{
    return journald->socket < 0 ? ABSENT_BACKLOG_BYTES : BACKLOG_BYTES;
}

/* Does nothing until the backlog is empty. It also frees the memory that the full one took. */
static void queue_count_of_dropped(struct journald *journald)
{
    if (journald->dropped == 0 || journald->backlog->len > 0)
        return;
    g_string_free(journald->backlog, true);
    journald->backlog = g_string_new(NULL);
    g_string_printf(journald->backlog,
                    "--- topofs: %" G_GUINT64_FORMAT
                    " bytes are missing here, since journald was away or too slow ---\n",
                    journald->dropped);
    journald->dropped = 0;
}

/* Once dropping has begun, it goes on until the backlog is empty and a new line starts. */
void journald_add(struct journald *journald, const char *bytes, size_t length)
{
    const char *end = bytes + length;
    if (journald->drops_line) {
        const char *line_end = memchr(bytes, '\n', length);
        const char *rest = line_end ? line_end + 1 : end;
        journald->dropped += (uint64_t)(rest - bytes);
        journald->drops_line = !line_end;
        bytes = rest;
    }
    if (bytes == end)
        return;
    /* A worker that buffers its output seldom ends a write at the end of a line. */
    queue_count_of_dropped(journald);
    GString *backlog = journald->backlog;
    size_t count = (size_t)(end - bytes);
    if (journald->dropped == 0 && backlog->len + count <= backlog_limit(journald)) {
        g_string_append_len(backlog, bytes, (gssize)count);
        return;
    }
    const char *last_end = memrchr(backlog->str, '\n', backlog->len);
    size_t whole_lines = last_end ? (size_t)(last_end + 1 - backlog->str) : 0;
    journald->dropped += backlog->len - whole_lines + count;
    journald->drops_line = end[-1] != '\n';
    g_string_truncate(backlog, whole_lines);
}

/* The message is sent with its length, so that no byte of it can start a field. */
static bool send_entry(struct journald *journald, const char *message, size_t length)
{
    uint64_t encoded_length = GUINT64_TO_LE(length);
    struct iovec parts[] = {
        { journald->fields, strlen(journald->fields) },
        { &encoded_length, sizeof encoded_length },
        { (char *)message, length },
        { "\n", 1 },
    };
    const struct msghdr entry = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };
    if (sendmsg(journald->socket, &entry, MSG_NOSIGNAL) >= 0)
        return true;
    if (errno != EAGAIN)
        files_close(&journald->socket);
    return false;
}

/* The bytes of the entry at `start` in the backlog, with any newline; 0 if it is not whole yet. */
static size_t entry_bytes(const GString *backlog, size_t start)
{
    size_t available = backlog->len - start;
    const char *end = memchr(backlog->str + start, '\n', MIN(available, LONGEST_LINE + 1));
    if (end)
        return (size_t)(end + 1 - backlog->str) - start;
    return available > LONGEST_LINE ? LONGEST_LINE : 0;
}

static void send_lines(struct journald *journald)
{
    GString *backlog = journald->backlog;
    size_t sent = 0;
    for (int i = 0; i < LINES_PER_SEND; i++) {
        size_t bytes = entry_bytes(backlog, sent);
        const char *line = backlog->str + sent;
        if (bytes == 0 || !send_entry(journald, line, bytes - (line[bytes - 1] == '\n')))
            break;
        sent += bytes;
    }
    g_string_erase(backlog, 0, (gssize)sent);
}

msec journald_send(struct journald *journald)
{
    if (journald->socket < 0 && clock_steady() >= journald->connect_at)
        connect_socket(journald);
    if (journald->socket >= 0)
        send_lines(journald);
    queue_count_of_dropped(journald);
    journald->is_behind = entry_bytes(journald->backlog, 0) > 0;
    return journald->is_behind && journald->socket < 0 ? journald->connect_at : NEVER;
}

int journald_fd(const struct journald *journald)
{
    return journald->is_behind ? journald->socket : -1;
}

void journald_free(struct journald *journald)
{
    msec deadline = clock_steady() + LONGEST_FLUSH;
    journald->connect_at = 0;
    for (journald_send(journald); journald_fd(journald) >= 0 && clock_steady() < deadline;
         journald_send(journald))
        poll(&(struct pollfd){ .fd = journald->socket, .events = POLLOUT }, 1,
             clock_poll_timeout(deadline));
    files_close(&journald->socket);
    g_string_free(journald->backlog, true);
    g_free(journald->fields);
    g_free(journald);
}
