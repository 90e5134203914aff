/*
 * The poker. inotify hears only real system calls on a mount, so this process repeats each change
 * there as one: the daemon lets the call succeed, and it changes nothing. It is a process, and
 * holds no FUSE descriptor, because a thread caught in such a call makes its daemon unkillable.
 */
#pragma once

#include <sys/types.h>

#define POKER_ARGUMENT "--poker"

enum poke_action {
    POKE_MODIFY,
    POKE_CREATE,
    POKE_DELETE,
    POKE_RENAME,
    POKE_EXPIRE, /* ends the caching of a folder's name, and is not heard */
};

enum {
    POKE_PATHS_BYTES = 8192
};

/* A packet on the poker's socket. It answers each with one byte. */
struct poke_message {
    enum poke_action action;
    mode_t mode;
    dev_t device;
    /* The mountpoint, a path below it, and a rename's new path, each ending with a NUL. */
    char paths[POKE_PATHS_BYTES];
};

/* The whole life of that process, which is passed its socket, and perhaps a mountpoint_copy. */
int poker_main(void);
