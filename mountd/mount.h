/* Everything that a mount shows and holds. The loop alone touches it, so nothing here is locked. */
#pragma once

#define FUSE_USE_VERSION 35

#include "topofs/model/backend.h"
#include "topofs/view/view.h"

#include <fuse_lowlevel.h>

struct mount {
    const struct settings *settings;
    const char *mountpoint;
    struct fuse_session *session;
    bool initialized; /* the kernel has greeted us */

    const struct backend_kind *backend_kind;
    struct backend *backend;
    struct mailbox *updates;
    struct view_cluster cluster;
    bool loaded; /* the first reset is in */

    GHashTable *nodes; /* by inode number */
    fuse_ino_t last_inode;
    struct node *root;
    struct node *topologies;
    struct node *supervisors;
    GQueue handles;
    GHashTable *snapshot_bytes; /* by the uid that they count against */
    msec longest_request;       /* that the kernel lets us take, with a margin; or NEVER */

    GSequence *timeouts;
    GHashTable *backend_calls; /* by number */
    uint64_t last_call_id;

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
