/* The mount's life: it loads the cluster, mounts, and serves until it is unmounted or signalled. */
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
    int signals; /* a descriptor: any signal that it reads ends the loop */
};

struct loop;

/* Starts the back end, and mounts once that is ready. */
struct loop *loop_start(const struct loop_config *config, GError **error);
/* Returns unmounted. */
bool loop_run(struct loop *loop, GError **error);
/* Stops the back end. */
void loop_free(struct loop *loop);
