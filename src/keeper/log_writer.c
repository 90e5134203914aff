#include "log_writer.h"

#include "topofs/base/clock.h"
#include "topofs/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A turn is one write. A keeper that keeps the lock for this long is stopped or stuck. */
#define LOCK_TIMEOUT SECOND

enum {
    LOCK_RETRY_MICROSECONDS = 200,
    MOST_REOPENS = 100,
};

struct log_writer {
    char *path;
    int64_t rotate_bytes;
    int folder; /* or -1; it holds the lock of `presence` */
    int fd;     /* or -1 */
    off_t end;  /* of our last write to that file, or -1 */
    bool other_is_stuck;
};

char *log_writer_older_path(const char *path)
{
    return g_strconcat(path, ".1", NULL);
}

/* Each writer shares a lock on one byte of the folder, which no rotation replaces. */
static struct flock presence(const struct log_writer *writer, short type)
{
    return (struct flock){ .l_type = type,
                           .l_whence = SEEK_SET,
                           .l_start = g_str_hash(strrchr(writer->path, '/')) % INT32_MAX,
                           .l_len = 1 };
}

static void reopen(struct log_writer *writer)
{
    files_close(&writer->fd);
    writer->fd = open(writer->path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    writer->end = -1;
}

struct log_writer *log_writer_open(const char *path, int64_t rotate_bytes)
{
    g_autofree char *folder = g_path_get_dirname(path);
    struct log_writer *writer = g_new(struct log_writer, 1);
    *writer = (struct log_writer){
        .path = g_strdup(path),
        .rotate_bytes = rotate_bytes,
        .folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .fd = -1,
    };
    struct flock shared = presence(writer, F_RDLCK);
    fcntl(writer->folder, F_OFD_SETLK, &shared);
    reopen(writer);
    return writer;
}

void log_writer_close(struct log_writer *writer)
{
    files_close(&writer->fd);
    files_close(&writer->folder);
    g_free(writer->path);
    g_free(writer);
}

bool log_writer_is_shared(const struct log_writer *writer)
{
    struct flock conflict = presence(writer, F_WRLCK);
    return fcntl(writer->folder, F_OFD_GETLK, &conflict) == 0 && conflict.l_type != F_UNLCK;
}

/* Goes on without the lock rather than stall this worker too. */
static void lock_file(struct log_writer *writer)
{
    msec deadline = writer->other_is_stuck ? 0 : clock_steady() + LOCK_TIMEOUT;
    for (;;) {
        writer->other_is_stuck = flock(writer->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!writer->other_is_stuck || clock_steady() >= deadline)
            return;
        g_usleep(LOCK_RETRY_MICROSECONDS);
    }
}

/* Locks the file that has the log's name now, and returns its size, or -1. */
static off_t lock_newest(struct log_writer *writer)
{
    for (int i = 0; i < MOST_REOPENS; i++) {
        struct stat ours;
        struct stat named;
        lock_file(writer);
        if (fstat(writer->fd, &ours) == 0 && stat(writer->path, &named) == 0 &&
            named.st_ino == ours.st_ino)
            return ours.st_size;
        reopen(writer);
        if (writer->fd < 0)
            break;
    }
    return -1;
}

/* Returns the file's new size. */
static off_t end_line(const struct log_writer *writer, off_t size)
{
    char last = '\n';
    bool is_open = size > 0 && pread(writer->fd, &last, 1, size - 1) == 1 && last != '\n';
    return size + (is_open && files_write_all(writer->fd, "\n", 1));
}

/* Locks the file to append to, and returns its size, or -1. */
static off_t begin_turn(struct log_writer *writer, bool starts_line)
{
    off_t size = lock_newest(writer);
    return starts_line || size != writer->end ? end_line(writer, size) : size;
}

static bool rotate(const struct log_writer *writer)
{
    g_autofree char *older = log_writer_older_path(writer->path);
    return rename(writer->path, older) == 0;
}

bool log_writer_append(struct log_writer *writer, const char *bytes, size_t length,
                       bool starts_line)
{
    off_t size = begin_turn(writer, starts_line);
    if (size >= writer->rotate_bytes && rotate(writer))
        size = begin_turn(writer, starts_line);
    bool written = size >= 0 && files_write_all(writer->fd, bytes, length);
    int cause = errno;
    writer->end = written ? size + (off_t)length : -1;
    flock(writer->fd, LOCK_UN);
    errno = cause;
    return written;
}
