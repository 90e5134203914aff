#include "draft.h"

#include "progress.h"
#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "wording.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SYNC_STEP_BYTES = 2 * MIB,
    MOST_UNSYNCED_BYTES = 16 * SYNC_STEP_BYTES,
};

struct draft {
    char *path;
    char *name; /* NULL while it has none */
    int folder;
    int fd;
    int64_t size;
    int64_t started; /* bytes that are on their way to the disk */
    int64_t synced;  /* bytes that are there */
};

char *draft_name(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    return g_strdup_printf("%s/.%s.partial", folder, name);
}

static bool create(struct draft *draft, mode_t mode)
{
    g_autofree char *folder = g_path_get_dirname(draft->path);
    if ((draft->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return false;
    draft->fd = openat(draft->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (draft->fd < 0 && errno == EOPNOTSUPP) {
        draft->name = draft_name(draft->path);
        unlink(draft->name);
        draft->fd = open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    }
    return draft->fd >= 0;
}

struct draft *draft_new(const char *path, mode_t mode, GError **error)
{
    SCOPED(draft) *draft = g_new(struct draft, 1);
    *draft = (struct draft){ .path = g_strdup(path), .folder = -1, .fd = -1 };
    if (create(draft, mode))
        return g_steal_pointer(&draft);
    fail_io(error, "write", path);
    return NULL;
}

void draft_free(struct draft *draft)
{
    files_close(&draft->fd);
    files_close(&draft->folder);
    if (draft->name)
        unlink(draft->name);
    g_free(draft->name);
    g_free(draft->path);
    g_free(draft);
}

/* Waits in small steps, because one long fsync would look like a stall. */
static bool sync_up_to(struct draft *draft, int64_t end)
{
    for (; draft->synced + SYNC_STEP_BYTES <= end; draft->synced += SYNC_STEP_BYTES) {
        if (sync_file_range(draft->fd, draft->synced, SYNC_STEP_BYTES,
                            SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) != 0 &&
            errno != ENOSYS)
            return false;
        progress_note();
    }
    return true;
}

bool draft_append(void *context, const void *bytes, size_t length, GError **error)
{
    struct draft *draft = context;
    if (!files_write_all(draft->fd, bytes, length))
        return fail_io(error, "write", draft->path);
    draft->size += (int64_t)length;
    for (; draft->started + SYNC_STEP_BYTES <= draft->size; draft->started += SYNC_STEP_BYTES)
        sync_file_range(draft->fd, draft->started, SYNC_STEP_BYTES, SYNC_FILE_RANGE_WRITE);
    return sync_up_to(draft, draft->size - MOST_UNSYNCED_BYTES) ||
           fail_io(error, "write", draft->path);
}

static bool publish(struct draft *draft)
{
    if (draft->name)
        return rename(draft->name, draft->path) == 0;
    g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", draft->fd);
    unlink(draft->path);
    return linkat(AT_FDCWD, self, AT_FDCWD, draft->path, AT_SYMLINK_FOLLOW) == 0;
}

bool draft_commit(struct draft *draft, GError **error)
{
    if (!sync_up_to(draft, draft->size) || fsync(draft->fd) != 0 || !publish(draft))
        return fail_io(error, "write", draft->path);
    g_clear_pointer(&draft->name, g_free);
    progress_note();
    /* Some network filesystems cannot sync a folder, and have no need to. */
    if (fsync(draft->folder) == 0 || errno == EINVAL)
        return true;
    fail_io(error, "write", draft->path);
    unlink(draft->path);
    return false;
}
