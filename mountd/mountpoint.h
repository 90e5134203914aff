/* The folder that a mount covers. Nothing here waits for ever on a mount that does not answer. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

#include <sys/types.h>

#define FUSE_DEVICE "/dev/fuse"

/* Its absolute path with no links, which the caller frees. */
char *mountpoint_resolve(const char *path, GError **error);
/* Detaches what a dead daemon left there, refuses a live one, and checks that FUSE can be used. */
bool mountpoint_prepare(const char *path, GError **error);

/* What mount(8) can set that the kernel enforces. */
struct mount_flags {
    bool read_only; /* only in a remount: see access.h */
    bool no_exec;
    bool no_symfollow;
};

/* Of this one mountpoint, so the poker's copy stays as it is. It needs root. */
bool mountpoint_set_flags(const char *path, struct mount_flags flags, GError **error);
/* The same for a mount that another process serves. */
bool mountpoint_remount(const char *path, struct mount_flags flags, GError **error);
/* Says why a mount may have failed, besides what libfuse has logged. */
bool mountpoint_fail(const char *path, GError **error);
/* How long a request may take before the kernel aborts the whole mount, or NEVER. */
msec mountpoint_request_timeout(void);

/* The device of `path` below `folder`, or 0. It asks no FUSE daemon, so the loop may call it. */
dev_t mountpoint_device(int folder, const char *path);
/*
 * A descriptor of a detached copy of the mount, whose use does not make the mount busy. It does
 * keep the filesystem alive. -1 for a user who is neither root nor allowed a user namespace.
 */
int mountpoint_copy(const char *path);
/* A name that is the same for each daemon in turn at this mountpoint. The caller frees it. */
char *mountpoint_identity(const char *path);
