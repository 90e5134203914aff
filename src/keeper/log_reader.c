#include "topofs/keeper/log_reader.h"

#include "topofs/keeper/worker_log.h"

#include "topofs/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FINGERPRINTED_BYTES = KIB,
    FINGERPRINT_DIGITS = 15,
    MOST_OPENS = 100,
    NOT_FOUND = -1,
};

static struct log_file open_file(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct statx status;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_BTIME, &status) != 0)
        return (struct log_file){ .fd = -1 };
    int64_t birth = status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec;
    return (struct log_file){ g_steal_fd(&fd), (int64_t)status.stx_size, status.stx_ino,
                              status.stx_mask & STATX_BTIME ? birth : 0 };
}

static uint64_t inode_at(const char *path)
{
    struct log_file file = open_file(path);
    files_close(&file.fd);
    return file.inode;
}

/* The two files follow each other only if there was no rotation between the two opens. */
struct log_reader log_reader_open(const char *path)
{
    g_autofree char *older = worker_log_older_path(path);
    for (int i = 0; i < MOST_OPENS; i++) {
        struct log_reader log;
        log.older = open_file(older);
        log.newer = open_file(path);
        if (inode_at(older) == log.older.inode)
            return log;
        log_reader_close(&log);
    }
    return (struct log_reader){ .older.fd = -1, .newer.fd = -1 };
}

void log_reader_close(struct log_reader *log)
{
    files_close(&log->older.fd);
    files_close(&log->newer.fd);
}

static int64_t size_of(const struct log_reader *log)
{
    return log->older.size + log->newer.size;
}

/* Appends those of the bytes from `start` to `end` that the file has. False if it has shrunk. */
static bool read_file(GString *out, const struct log_file *file, int64_t start, int64_t end)
{
    start = MAX(start, 0);
    int64_t wanted = MIN(end, file->size) - start;
    if (wanted <= 0)
        return true;
    size_t before = out->len;
    g_string_set_size(out, before + (size_t)wanted);
    ssize_t got = pread(file->fd, out->str + before, (size_t)wanted, start);
    g_string_truncate(out, before + (size_t)MAX(got, 0));
    return got == wanted;
}

static GString *read_range(const struct log_reader *log, int64_t start, int64_t end)
{
    GString *text = g_string_new(NULL);
    if (read_file(text, &log->older, start, end))
        read_file(text, &log->newer, start - log->older.size, end - log->older.size);
    return text;
}

/* An inode alone would not do: a new file often gets that of the one that a rotation has dropped.
 */
static int64_t fingerprint(const struct log_file *file, int64_t offset)
{
    g_autoptr(GString) known = g_string_new(NULL);
    g_string_printf(known, "%" G_GUINT64_FORMAT " %" G_GINT64_FORMAT " ", file->inode, file->birth);
    read_file(known, file, offset - FINGERPRINTED_BYTES, offset);
    g_autofree char *digest =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)known->str, known->len);
    digest[FINGERPRINT_DIGITS] = '\0';
    return g_ascii_strtoll(digest, NULL, 16);
}

static struct log_cursor cursor_at(const struct log_reader *log, int64_t position)
{
    bool is_older = position <= log->older.size;
    int64_t offset = is_older ? position : position - log->older.size;
    return (struct log_cursor){ offset, fingerprint(is_older ? &log->older : &log->newer, offset) };
}

static bool has_cursor(const struct log_file *file, struct log_cursor cursor)
{
    return cursor.offset > 0 && cursor.offset <= file->size &&
           fingerprint(file, cursor.offset) == cursor.fingerprint;
}

static int64_t find_cursor(const struct log_reader *log, struct log_cursor cursor)
{
    if (has_cursor(&log->newer, cursor))
        return log->older.size + cursor.offset;
    return has_cursor(&log->older, cursor) ? cursor.offset : NOT_FOUND;
}

/* Whether no rotation has dropped a file yet. The first file starts with a keeper's marker. */
static bool is_whole(const struct log_reader *log)
{
    if (log->older.size == 0)
        return true;
    g_autoptr(GString) first = read_range(log, 0, strlen(WORKER_LOG_MARKER));
    return strcmp(first->str, WORKER_LOG_MARKER) == 0;
}

static struct fetch_answer *answer_from(const struct log_reader *log, int64_t position,
                                        enum log_start start)
{
    GString *text = read_range(log, position, position + LOG_ANSWER_BYTES);
    /* The rest may be gone before it is asked for, so end with a whole line. */
    const char *line_end = memrchr(text->str, '\n', text->len);
    if (line_end && position + LOG_ANSWER_BYTES < size_of(log))
        g_string_truncate(text, (size_t)(line_end + 1 - text->str));

    int64_t end = position + (int64_t)text->len;
    struct fetch_answer answer = { start, cursor_at(log, end), size_of(log) - end,
                                   .text = g_string_free_to_bytes(text) };
    return g_memdup2(&answer, sizeof answer);
}

static struct fetch_answer *answer_without_cursor(const struct log_reader *log, int64_t size)
{
    int64_t position = MAX(size_of(log) - size, 0);
    return answer_from(log, position,
                       position == 0 && is_whole(log) ? LOG_START_BEGINNING : LOG_START_LATER);
}

struct fetch_answer *log_reader_answer(const struct log_reader *retired,
                                       const struct log_reader *live,
                                       const struct fetch_request *request)
{
    int64_t position = find_cursor(live, request->cursor);
    if (position != NOT_FOUND)
        return answer_from(live, position, LOG_START_CURSOR);

    position = find_cursor(retired, request->cursor);
    if (position == size_of(retired))
        return answer_from(live, 0, is_whole(live) ? LOG_START_CURSOR : LOG_START_LATER);
    if (position != NOT_FOUND) {
        struct fetch_answer *answer = answer_from(retired, position, LOG_START_CURSOR);
        answer->remaining += size_of(live);
        return answer;
    }
    return answer_without_cursor(request->has_left && size_of(live) == 0 ? retired : live,
                                 request->size);
}
