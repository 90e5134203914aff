/* Keeps a topology's newest errors. Storm's own nodes for them disappear with their worker. */
#pragma once

#include "mirror.h"

GHashTable *storm_error_stamps_new(void);
/*
 * Whether a component's last-error node has changed since the previous call. Only then are the
 * component's other errors worth reading.
 */
bool storm_error_is_new(struct storm_topology *topology, const char *path,
                        const struct zk_node *node);
/* Adds an error, unless it is known already. `folder` is the component's node under errors/ID. */
void storm_error_put(struct storm_mirror *mirror, struct storm_topology *topology,
                     const char *folder, const char *path, const struct zk_node *node);
/* The same, for one that Nimbus has told. */
void storm_error_put_info(struct storm_mirror *mirror, struct storm_topology *topology,
                          const struct storm_error_info *info);
