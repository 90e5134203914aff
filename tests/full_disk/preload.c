/*
 * A disk that fills at a chosen call, for LD_PRELOAD. $FULL_DISK is the folder on that disk.
 * Beside it, with these endings, are:
 *   .calls    gets a line "CALL PATH" for each call that needs room
 *   .matched  gets a byte for each such line that matches the pattern $FULL_DISK_AT
 *   .full     is made at match number $FULL_DISK_NTH. Every call fails while it exists.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static int open_beside(const char *ending, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", getenv("FULL_DISK"), ending);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666);
}

/* The offset after an append counts across processes. Returns -1 if there is no such file. */
static long append_beside(const char *ending, int flags, const char *text)
{
    int fd = open_beside(ending, O_WRONLY | O_APPEND | flags);
    if (fd < 0)
        return -1;
    syscall(SYS_write, fd, text, strlen(text));
    long length = lseek(fd, 0, SEEK_CUR);
    syscall(SYS_close, fd);
    return length;
}

static void resolve(int fd, const char *name, char *out, size_t size)
{
    char entry[64] = "/proc/self/cwd";
    if (fd != AT_FDCWD)
        snprintf(entry, sizeof entry, "/proc/self/fd/%d", fd);
    size_t length = 0;
    if (name[0] != '/') {
        ssize_t got = readlink(entry, out, size / 2);
        length = got < 0 ? 0 : (size_t)got;
    }
    snprintf(out + length, size - length, "%s%s", length > 0 && name[0] ? "/" : "", name);
}

enum room {
    ENOUGH,
    RUNS_OUT_NOW,
    NONE
};

static enum room room_for(const char *call, int fd, const char *name)
{
    int before = errno;
    char path[PATH_MAX];
    resolve(fd, name, path, sizeof path);
    const char *disk = getenv("FULL_DISK");
    if (!disk || strncmp(path, disk, strlen(disk)) != 0 || path[strlen(disk)] != '/') {
        errno = before;
        return ENOUGH;
    }

    char line[2 * PATH_MAX];
    snprintf(line, sizeof line, "%s %s\n", call, path + strlen(disk) + 1);
    append_beside(".calls", O_CREAT, line);
    const char *pattern = getenv("FULL_DISK_AT");
    const char *nth = getenv("FULL_DISK_NTH");
    enum room room = append_beside(".full", 0, "") < 0 ? ENOUGH : NONE;
    if (room == ENOUGH && pattern && nth && fnmatch(pattern, line, 0) == 0 &&
        append_beside(".matched", O_CREAT, ".") == strtol(nth, NULL, 10)) {
        append_beside(".full", O_CREAT, "");
        room = RUNS_OUT_NOW;
    }
    errno = room == ENOUGH ? before : ENOSPC;
    return room;
}

static int open_file(int folder, const char *path, int flags, va_list arguments)
{
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    bool creates = (flags & O_CREAT) && faccessat(folder, path, F_OK, 0) != 0;
    if (creates && room_for("create", folder, path) != ENOUGH)
        return -1;
    return REAL(openat64)(folder, path, flags, mode);
}

#define DEFINE_OPEN(name, folder, ...)                      \
    int name(__VA_ARGS__, int flags, ...)                   \
    {                                                       \
        va_list arguments;                                  \
        va_start(arguments, flags);                         \
        int fd = open_file(folder, path, flags, arguments); \
        va_end(arguments);                                  \
        return fd;                                          \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
DEFINE_OPEN(open, AT_FDCWD, const char *path)
DEFINE_OPEN(open64, AT_FDCWD, const char *path)
DEFINE_OPEN(openat, folder, int folder, const char *path)

/* As on a real disk, the write that fills it stores a part. 0 means that it fails. */
static size_t fitting(int fd, size_t length)
{
    enum room room = room_for("write", fd, "");
    return room == ENOUGH ? length : room == RUNS_OUT_NOW ? length / 2 : 0;
}

ssize_t write(int fd, const void *bytes, size_t length)
{
    size_t part = length > 0 ? fitting(fd, length) : 0;
    return part == 0 && length > 0 ? -1 : REAL(write)(fd, bytes, part);
}

ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t offset)
{
    size_t part = length > 0 ? fitting(fd, length) : 0;
    return part == 0 && length > 0 ? -1 : REAL(pwrite64)(fd, bytes, part, offset);
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int mkdirat(int folder, const char *path, mode_t mode)
{
    bool creates = faccessat(folder, path, F_OK, 0) != 0;
    if (creates && room_for("mkdir", folder, path) != ENOUGH)
        return -1;
    return REAL(mkdirat)(folder, path, mode);
}

int rename(const char *from, const char *to)
{
    return room_for("rename", AT_FDCWD, to) == ENOUGH ? REAL(rename)(from, to) : -1;
}

int fsync(int fd)
{
    return room_for("sync", fd, "") == ENOUGH ? REAL(fsync)(fd) : -1;
}

int fdatasync(int fd)
{
    return room_for("sync", fd, "") == ENOUGH ? REAL(fdatasync)(fd) : -1;
}

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    const struct sockaddr_un *local = address.__sockaddr_un__;
    if (local->sun_family == AF_UNIX && room_for("bind", AT_FDCWD, local->sun_path) != ENOUGH)
        return -1;
    return REAL(bind)(fd, address, length);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
