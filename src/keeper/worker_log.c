/* Turns a worker's output and the keeper's markers into the lines of its log. */
#include "topofs/keeper/worker_log.h"

#include "journald.h"
#include "log_writer.h"
#include "topofs/keeper/failure.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <errno.h>

enum {
    /* We keep more than a failure shows, since trailing blank lines are dropped from it. */
    TAIL_BYTES = 2 * FAILURE_OUTPUT_BYTES,
    MOST_HELD_BYTES = 64 * KIB,
};

struct worker_log {
    struct log_writer *writer;
    struct journald *journald; /* or NULL */
    GString *tail;
    GString *held;    /* an unfinished line, into which another keeper would write; or NULL */
    bool in_mid_line; /* of the worker's output */
    int write_error;  /* the errno of a loss that no marker shows yet, or 0 */
};

char *worker_log_older_path(const char *path)
{
    return log_writer_older_path(path);
}

struct worker_log *worker_log_open(const char *path, int64_t log_size, struct journald *journald)
{
    struct worker_log *log = g_new0(struct worker_log, 1);
    log->writer = log_writer_open(path, MAX(log_size, WORKER_LOG_ROTATE_BYTES));
    log->journald = journald;
    log->tail = g_string_new(NULL);
    return log;
}

static char *marker_line(const char *text)
{
    return g_strdup_printf(WORKER_LOG_MARKER "%s: %s ---\n", text_time(clock_wall()).text, text);
}

static bool mark_loss(const struct worker_log *log)
{
    g_autofree char *text =
        g_strconcat("some output is missing here: ", g_strerror(log->write_error), NULL);
    g_autofree char *line = marker_line(text);
    return log_writer_append(log->writer, line, strlen(line), true);
}

static void store(struct worker_log *log, const char *bytes, size_t length, bool starts_line)
{
    if (log->write_error == 0 || mark_loss(log))
        log->write_error = log_writer_append(log->writer, bytes, length, starts_line) ? 0 : errno;
}

/* Stores the first `length` bytes that are held. */
static void release(struct worker_log *log, size_t length)
{
    if (length > 0)
        store(log, log->held->str, length, false);
    g_string_erase(log->held, 0, (gssize)length);
    if (log->held->len == 0)
        g_string_free(g_steal_pointer(&log->held), true);
}

static void release_all(struct worker_log *log)
{
    if (log->held)
        release(log, log->held->len);
}

void worker_log_close(struct worker_log *log)
{
    release_all(log);
    log_writer_close(log->writer);
    g_string_free(log->tail, true);
    g_free(log);
}

static void store_output(struct worker_log *log, const char *bytes, size_t length)
{
    bool must_hold = log->in_mid_line && log_writer_is_shared(log->writer);
    if (!must_hold && !log->held) {
        store(log, bytes, length, false);
        return;
    }
    if (!log->held)
        log->held = g_string_new(NULL);
    GString *held = g_string_append_len(log->held, bytes, (gssize)length);
    const char *line_end = memrchr(held->str, '\n', held->len);
    size_t whole = line_end ? (size_t)(line_end + 1 - held->str) : 0;
    release(log, must_hold && held->len - whole <= MOST_HELD_BYTES ? whole : held->len);
}

bool worker_log_release(struct worker_log *log)
{
    if (log->held && !log_writer_is_shared(log->writer))
        release_all(log);
    return log->held == NULL;
}

void worker_log_append(struct worker_log *log, const char *bytes, size_t length)
{
    if (length == 0)
        return;
    log->in_mid_line = bytes[length - 1] != '\n';
    store_output(log, bytes, length);
    if (log->journald)
        journald_add(log->journald, bytes, length);

    size_t kept = MIN(length, TAIL_BYTES);
    g_string_append_len(log->tail, bytes + length - kept, (gssize)kept);
    if (log->tail->len > TAIL_BYTES)
        g_string_erase(log->tail, 0, (gssize)(log->tail->len - TAIL_BYTES));
}

void worker_log_note(struct worker_log *log, const char *text)
{
    g_autofree char *line = marker_line(text);
    release_all(log);
    store(log, line, strlen(line), true);
    if (log->journald && log->in_mid_line)
        journald_add(log->journald, "\n", 1);
    if (log->journald)
        journald_add(log->journald, line, strlen(line));
    log->in_mid_line = false;
}

void worker_log_mark(struct worker_log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    worker_log_note(log, text);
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
