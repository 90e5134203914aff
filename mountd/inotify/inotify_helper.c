#include "inotify_helper.h"

#include "../mountpoint.h"

#include "topofs/base/files.h"
#include "topofs/base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MOUNT_TABLE "/proc/self/mountinfo"

enum {
    SOCKET_FD = PROCESS_FIRST_PASSED_FD,
    COPY_FD,
};

/* Errors are ignored: they mean that the file or the mount has gone, and nobody needs the event. */
static void touch(const struct touch_message *message, int copy)
{
    const char *mountpoint = message->paths;
    const char *path = strchr(mountpoint, '\0') + 1;
    const char *new_path = strchr(path, '\0') + 1;

    /*
     * Open the mountpoint for each touch, because keeping it open would make the mount busy. Then
     * check the device, because after an unmount the path is a real folder.
     */
    AUTO_CLOSE int opened = copy < 0 ? open(mountpoint, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    int root = copy < 0 ? opened : copy;
    if (root < 0 || mountpoint_device(root, "") != message->device)
        return;

    bool folder = S_ISDIR(message->mode);
    if (message->action == TOUCH_MODIFY) {
        /*
         * Setting only the mtime raises IN_MODIFY. So does O_TRUNC, but it zeroes the kernel's
         * size.
         */
        const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_NOW } };
        AUTO_CLOSE int file = openat(root, path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
        if (file >= 0)
            futimens(file, times);
    } else if (message->action == TOUCH_EXPIRE || (message->action == TOUCH_CREATE && folder)) {
        /*
         * mkdir makes the kernel look a cached name up again, and stops there if the folder exists.
         */
        mkdirat(root, path, 0);
    } else if (message->action == TOUCH_CREATE) {
        mknodat(root, path, S_IFREG, 0);
    } else if (message->action == TOUCH_DELETE) {
        unlinkat(root, path, folder ? AT_REMOVEDIR : 0);
    } else {
        (void)renameat(root, path, root, new_path);
    }
}

/* The daemon learns of an unmount only when the last copy of the mount goes, so close ours. */
static void drop_if_unmounted(int *copy)
{
    dev_t device = mountpoint_device(*copy, "");
    g_autofree char *field = g_strdup_printf(" %u:%u ", major(device), minor(device));
    g_autofree char *table = NULL;
    if (!g_file_get_contents(MOUNT_TABLE, &table, NULL, NULL) || !strstr(table, field))
        close(g_steal_fd(copy));
}

int inotify_helper_main(void)
{
    enum {
        DAEMON,
        MOUNTS
    };
    int copy = fcntl(COPY_FD, F_GETFD) >= 0 ? COPY_FD : -1;
    struct pollfd sources[] = {
        [DAEMON] = { .fd = SOCKET_FD, .events = POLLIN },
        [MOUNTS] = { .fd = open(MOUNT_TABLE, O_RDONLY | O_CLOEXEC),
                     .events = POLLPRI,
                     .revents = POLLPRI },
    };
    prctl(PR_SET_NAME, "topofs-poker");
    for (struct touch_message message = { 0 };; poll(sources, G_N_ELEMENTS(sources), -1)) {
        if (sources[MOUNTS].revents && copy >= 0)
            drop_if_unmounted(&copy);
        if (!sources[DAEMON].revents)
            continue;
        if (recv(SOCKET_FD, &message, sizeof message, 0) <= 0)
            return EXIT_SUCCESS;
        touch(&message, copy);
        send(SOCKET_FD, "", 1, MSG_NOSIGNAL);
    }
}
