#include "spool_folder.h"

#include "../mountpoint.h"

#include "topofs/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40 /* as in the kernel */
};

struct walk {
    dev_t forbidden;
    int folder; /* the last one reached */
    int links;
};

/* Returns 0 or an errno. It takes one name at a time, to stop before it asks the mount anything. */
static int follow(struct walk *walk, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name; name++) {
        const char *step = **name ? *name : name == names ? "/" : ".";
        AUTO_CLOSE int next = openat(walk->folder, step, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return errno;
        if (mountpoint_device(next, "") == walk->forbidden)
            return EDEADLK;
        char target[PATH_MAX] = "";
        if (readlinkat(next, "", target, sizeof target - 1) < 0) {
            files_close(&walk->folder);
            walk->folder = g_steal_fd(&next);
            continue;
        }
        int error = ++walk->links > MOST_LINKS ? ELOOP : follow(walk, target);
        if (error)
            return error;
    }
    return 0;
}

/* Opens the state-dir or, if it is missing, the nearest folder on the way. Returns 0 or an errno.
 */
static int open_nearest(const struct mount *mount, int *folder)
{
    struct walk walk = { .forbidden = mount->device, .folder = AT_FDCWD };
    int error = follow(&walk, mount->settings->state_dir);
    *folder = walk.folder;
    return error;
}

int spool_folder_open_file(const struct mount *mount, GError **error)
{
    const char *path = mount->settings->state_dir;
    AUTO_CLOSE int nearest = -1;
    int obstacle = open_nearest(mount, &nearest);
    if (obstacle == EDEADLK) {
        fail(error, FAULT_INVALID, "the mount hides %s", path);
        return -1;
    }
    if (obstacle == ENOENT && !files_make_state_dir(path, error))
        return -1;
    int file = open(path, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        fail_errno(error, "cannot make an unnamed file in %s", path);
    return file;
}

size_t spool_folder_room(const struct mount *mount)
{
    AUTO_CLOSE int nearest = -1;
    int obstacle = open_nearest(mount, &nearest);
    struct statvfs disk;
    if ((obstacle && obstacle != ENOENT) || faccessat(nearest, ".", W_OK, 0) != 0 ||
        fstatvfs(nearest, &disk) != 0)
        return 0;
    return disk.f_bavail * disk.f_frsize;
}
