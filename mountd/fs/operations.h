/*
 * The FUSE request handlers. Each finds the node, checks access, and then calls the node's ops or
 * the inbox. The session's user data is the struct mount.
 */
#pragma once

#include "../mount.h"

/* Limits the work of one read, and how much of the reader's buffer the kernel faults in for it. */
#define LARGEST_READ 16384

extern const struct fuse_lowlevel_ops mount_operations;
