/* The main loop. It loads the cluster, mounts, and serves until an unmount or a signal. */
#pragma once

#include "mount.h"
#include "mountpoint.h"

struct loop_config {
    const struct settings *settings;
    const struct backend_kind *kind;
    const char *source;
    const char *mountpoint;
    struct mount_flags flags;
    bool private_cluster;
    int signals; /* a signalfd: any signal read from it ends the loop */
};

struct loop;

/* Starts the back end, waits until it is ready, and then mounts. */
struct loop *loop_start(const struct loop_config *config, GError **error);
/* Serves requests. The filesystem is unmounted by the time that this returns. */
bool loop_run(struct loop *loop, GError **error);
/* Also stops the back end. */
void loop_free(struct loop *loop);
