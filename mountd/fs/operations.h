/* What the kernel asks of the mount. The session's user data is the struct mount. */
#pragma once

#include "../mount.h"

/* Bounds the work of one request, and how much of a reader's buffer the kernel faults in for it. */
#define LARGEST_READ 16384

extern const struct fuse_lowlevel_ops mount_operations;
