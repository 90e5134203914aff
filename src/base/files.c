#include "topofs/base/files.h"

#include "topofs/base/limits.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

void files_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool files_make_folder(const char *path, mode_t mode, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_mkdir_with_parents(parent, 0755) != 0 || g_mkdir_with_parents(path, (int)mode) != 0 ||
        chmod(path, mode) != 0)
        return fail_errno(error, "cannot make the folder %s", path);
    return true;
}

bool files_make_state_dir(const char *path, GError **error)
{
    struct stat folder;
    if (stat(path, &folder) != 0)
        return files_make_folder(path, 0711, error);
    if (!S_ISDIR(folder.st_mode) || folder.st_uid != geteuid() || (folder.st_mode & S_IWOTH))
        return fail(error, FAULT_DENIED,
                    "state-dir %s must be a folder that we own and others cannot write to: "
                    "mend it with chown and chmod, or choose another",
                    path);
    return true;
}

char *files_read_trimmed(const char *path)
{
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : g_strdup("");
}

bool files_write_at(int fd, int64_t offset, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written =
            pwrite(fd, (const char *)bytes + done, length - done, offset + (int64_t)done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool files_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(fd, (const char *)bytes + done, length - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

/*
 * g_file_set_contents_full will not do: it syncs whenever it replaces a file, and it applies the
 * umask.
 */
bool files_replace(const char *path, const char *text, mode_t mode, bool durable, GError **error)
{
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0 || fchmod(fd, mode) != 0 || !files_write_all(fd, text, strlen(text)) ||
        (durable && fsync(fd) != 0) || rename(draft, path) != 0) {
        fail_errno(error, "cannot write %s", path);
        unlink(draft);
        return false;
    }
    return true;
}

char *files_describe_full_disk(const char *path)
{
    enum {
        NEARLY_FULL_BYTES = 32 * MIB
    };
    struct statvfs disk;
    if (statvfs(path, &disk) != 0)
        return NULL;
    if (disk.f_files > 0 && disk.f_favail == 0)
        return g_strdup_printf("the disk of %s is full, with no inode free: make room", path);
    uint64_t free = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (disk.f_blocks == 0 || free >= NEARLY_FULL_BYTES)
        return NULL;
    return g_strdup_printf("the disk of %s is full, with %" G_GUINT64_FORMAT " KiB free: make room",
                           path, free / KIB);
}

static bool remove_at(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;

    /* Workers may leave read-only folders, as in a module cache. Root can empty them anyway. */
    if (geteuid() != 0 && fchmodat(parent, name, 0700, 0) != 0 && errno != EPERM)
        return false;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        files_close(&fd);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_at(fd, entry->d_name);
    }
    closedir(folder);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool files_remove_tree(const char *path, GError **error)
{
    return remove_at(AT_FDCWD, path) || fail_errno(error, "cannot remove %s", path);
}

int files_lock(const char *path, bool wait, GError **error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB)) == 0)
        return g_steal_fd(&fd);
    if (errno == EWOULDBLOCK)
        fail(error, FAULT_BUSY, "another process holds %s", path);
    else
        fail_errno(error, "cannot lock %s", path);
    return -1;
}
