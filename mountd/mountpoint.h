/* System calls on the mountpoint. None of them blocks for ever on a mount that does not answer. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

#include <sys/types.h>

#define FUSE_DEVICE "/dev/fuse"

/* Returns the absolute path with symbolic links resolved. The caller frees it. */
char *mountpoint_resolve(const char *path, GError **error);
/* Detaches a dead daemon's mount, fails if a live one is there, and checks that FUSE is usable. */
bool mountpoint_prepare(const char *path, GError **error);

/* The flags of mount(8) that the kernel enforces. */
struct mount_flags {
    bool read_only; /* only in a remount: see fs/access.h */
    bool no_exec;
    bool no_symfollow;
};

/* Changes only this mountpoint, and not the inotify helper's copy of the mount. Needs root. */
bool mountpoint_set_flags(const char *path, struct mount_flags flags, GError **error);
/* The same for a mount that another process serves. */
bool mountpoint_remount(const char *path, struct mount_flags flags, GError **error);
/* Sets `error` after a mount has failed, with the likely cause if libfuse's log lacks it. */
bool mountpoint_fail(const char *path, GError **error);
/* How long a request may take before the kernel aborts the whole mount, or NEVER. */
msec mountpoint_request_timeout(void);

/*
 * The device of `path`, relative to `folder`, or 0. It sends no request to a FUSE daemon, so the
 * loop may call it.
 */
dev_t mountpoint_device(int folder, const char *path);
/*
 * Returns a descriptor of a detached copy of the mount. Using the copy does not make the mount
 * busy, but the copy does keep the filesystem alive. Returns -1 if the user is not root and may not
 * create a user namespace.
 */
int mountpoint_copy(const char *path);
/* An id that successive daemons on this mountpoint share. The caller frees it. */
char *mountpoint_identity(const char *path);
