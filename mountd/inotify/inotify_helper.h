/*
 * The poker. inotify hears only real system calls on a mount, so this process repeats each change
 * there as one: the daemon lets the call succeed, and it changes nothing. It is a process, and
 * holds no FUSE descriptor, because a thread caught in such a call makes its daemon unkillable.
 */
#pragma once

#include <sys/types.h>

#define INOTIFY_HELPER_ARGUMENT "--poker"

enum touch_action {
    TOUCH_MODIFY,
    TOUCH_CREATE,
    TOUCH_DELETE,
    TOUCH_RENAME,
    TOUCH_EXPIRE, /* ends the caching of a folder's name, and is not heard */
};

enum {
    TOUCH_PATHS_BYTES = 8192
};

/* A packet on the poker's socket. It answers each with one byte. */
struct touch_message {
    enum touch_action action;
    mode_t mode;
    dev_t device;
    /* The mountpoint, a path below it, and a rename's new path, each ending with a NUL. */
    char paths[TOUCH_PATHS_BYTES];
};

/* The whole life of that process, which is passed its socket, and perhaps a mountpoint_copy. */
int inotify_helper_main(void);
