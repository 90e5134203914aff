/* The state of one mount. Only the loop's thread uses it, so nothing here is locked. */
#pragma once

#define FUSE_USE_VERSION 35

#include "topofs/model/backend.h"
#include "topofs/view/view.h"

#include <fuse_lowlevel.h>

struct mount {
    const struct settings *settings;
    const char *mountpoint;
    bool is_private; /* the cluster is this mount's own */
    struct fuse_session *session;
    dev_t device;
    bool initialized; /* the kernel has sent FUSE_INIT */

    const struct backend_kind *backend_kind;
    struct backend *backend;
    struct mailbox *updates;
    struct view_cluster cluster;
    bool loaded; /* the first UPDATE_RESET has been applied */

    GHashTable *nodes; /* by inode number */
    fuse_ino_t last_inode;
    struct node *root;
    struct node *topologies;
    struct node *supervisors;
    GQueue handles;
    GHashTable *snapshot_bytes; /* by uid: the size of the snapshots charged to that user */
    msec longest_request;       /* the kernel's time limit for a request, less a margin; or NEVER */

    GSequence *timeouts;
    GHashTable *backend_calls; /* those that await an answer, by id */
    uint64_t last_call_id;
    int transfer_calls; /* an epoll descriptor for those under way */

    struct access *access;
    struct updater *updater;
    struct inbox *inbox;
    struct touch_queue *touch_queue;
    struct waits *waits;
};

/* Whether the back end has this `enum feature`. Every back end has 0. */
static inline bool mount_has_feature(const struct mount *mount, unsigned feature)
{
    return (mount->backend_kind->features & feature) == feature;
}
