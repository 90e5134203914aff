/* Appends to a worker's log, and rotates it. */
#include "topofs/keeper/worker_log.h"

#include "journald.h"
#include "topofs/keeper/failure.h"

#include "topofs/base/files.h"
#include "topofs/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* We keep more than a failure shows, since trailing blank lines are dropped from it. */
    TAIL_BYTES = 2 * FAILURE_OUTPUT_BYTES
};

struct worker_log {
    char *path;
    int fd;
    int64_t rotate_bytes;
    struct journald *journald; /* or NULL */
    GString *tail;
    int write_error; /* the errno of a loss that no marker shows yet, or 0 */
};

char *worker_log_older_path(const char *path)
{
    return g_strconcat(path, ".1", NULL);
}

static void reopen(struct worker_log *log)
{
    files_close(&log->fd);
    log->fd = open(log->path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
}

struct worker_log *worker_log_open(const char *path, int64_t log_size, struct journald *journald)
{
    struct worker_log *log = g_new0(struct worker_log, 1);
    log->path = g_strdup(path);
    log->fd = -1;
    log->rotate_bytes = MAX(log_size, WORKER_LOG_ROTATE_BYTES);
    log->journald = journald;
    log->tail = g_string_new(NULL);
    reopen(log);
    return log;
}

void worker_log_close(struct worker_log *log)
{
    files_close(&log->fd);
    g_string_free(log->tail, true);
    g_free(log->path);
    g_free(log);
}

static bool ends_in_mid_line(int fd)
{
    char last = '\n';
    off_t size = lseek(fd, 0, SEEK_END);
    return size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
}

static char *marker_line(const struct worker_log *log, const char *text)
{
    return g_strdup_printf("%s" WORKER_LOG_MARKER "%s: %s ---\n",
                           ends_in_mid_line(log->fd) ? "\n" : "", text_time(clock_wall()).text,
                           text);
}

static bool mark_loss(const struct worker_log *log)
{
    g_autofree char *text =
        g_strconcat("some output is missing here: ", g_strerror(log->write_error), NULL);
    g_autofree char *line = marker_line(log, text);
    return files_write_all(log->fd, line, strlen(line));
}

static void store(struct worker_log *log, const char *bytes, size_t length)
{
    struct stat ours;
    bool is_open = fstat(log->fd, &ours) == 0;
    if (is_open && ours.st_size >= log->rotate_bytes) {
        /*
         * Another keeper may have rotated it already: a worker that moves between two slots of one
         * host briefly has two.
         */
        struct stat named;
        g_autofree char *older = worker_log_older_path(log->path);
        if (stat(log->path, &named) == 0 && named.st_ino == ours.st_ino)
            (void)rename(log->path, older);
        is_open = false;
    }
    if (!is_open)
        reopen(log);
    if (log->write_error == 0 || mark_loss(log))
        log->write_error = log->fd >= 0 && files_write_all(log->fd, bytes, length) ? 0 : errno;
    if (log->journald)
        journald_add(log->journald, bytes, length);
}

void worker_log_append(struct worker_log *log, const char *bytes, size_t length)
{
    store(log, bytes, length);

    size_t kept = MIN(length, TAIL_BYTES);
    g_string_append_len(log->tail, bytes + length - kept, (gssize)kept);
    if (log->tail->len > TAIL_BYTES)
        g_string_erase(log->tail, 0, (gssize)(log->tail->len - TAIL_BYTES));
}

void worker_log_mark(struct worker_log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = marker_line(log, text);
    store(log, line, strlen(line));
    g_string_truncate(log->tail, 0);
}

char *worker_log_last_output(const struct worker_log *log)
{
    const char *start = log->tail->str;
    const char *end = start + log->tail->len;
    while (end > start && g_ascii_isspace(end[-1]))
        end--;
    return text_from_last_bytes(start, (size_t)(end - start), FAILURE_OUTPUT_BYTES);
}
