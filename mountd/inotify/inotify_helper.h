/*
 * The inotify helper, which `ps` shows as topofs-poker. inotify reports only real system calls on a
 * mount, so this process repeats each change as such a call, known as a "touch". The daemon lets
 * the call succeed, and changes nothing. The helper is a separate process without the FUSE
 * descriptor, because a thread that is stuck in such a call makes its daemon unkillable.
 */
#pragma once

#include <sys/types.h>

#define INOTIFY_HELPER_ARGUMENT "--poker"

enum touch_action {
    TOUCH_MODIFY,
    TOUCH_CREATE,
    TOUCH_DELETE,
    TOUCH_RENAME,
    TOUCH_EXPIRE, /* makes the kernel drop a folder's cached name; raises no event */
};

enum {
    TOUCH_PATHS_BYTES = 8192
};

/* One packet from the daemon to the helper, which answers with one byte when it is done. */
struct touch_message {
    enum touch_action action;
    mode_t mode;
    dev_t device;
    /* The mountpoint, a path below it, and a rename's new path, each ending with a NUL. */
    char paths[TOUCH_PATHS_BYTES];
};

/* The helper's main function. It inherits its socket and, if there is one, a mountpoint_copy. */
int inotify_helper_main(void);
