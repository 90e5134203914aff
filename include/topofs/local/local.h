/*
 * The private cluster: a ZooKeeper on loopback and one supervisor, with their data in state-dir. A
 * thread starts either again if it dies. Both die with this process, and the workers then run on
 * until the next mount adopts them.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/settings.h"

struct local_cluster;

/*
 * Returns once ZooKeeper answers. If an earlier daemon is still stopping, this waits for it first.
 * It starts a thread, and takes locks that a fork would share. So daemonise, fork the inotify
 * helper and block signals before you call it.
 *
 * It sets `settings->secret_file` to the cluster's own secret. The supervisor comes up once a back
 * end has made the root.
 */
struct local_cluster *local_start(struct settings *settings, GError **error);

/* Returns "127.0.0.1:PORT", for the back end. */
const char *local_source(const struct local_cluster *cluster);

/* Call this as soon as the mount is gone. A new mount then waits for us, instead of failing. */
void local_unmounted(struct local_cluster *cluster);

/* Stops the workers, the supervisor and ZooKeeper, and frees `cluster`. Stop the back end first. */
void local_stop(struct local_cluster *cluster);
