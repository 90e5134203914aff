/*
 * Applies the back end's updates to the tree. It works in short time slices, so that a large update
 * does not delay readers.
 */
#pragma once

#include "mount.h"

struct updater *updater_new(struct mount *mount);
void updater_free(struct updater *updater);

/* Works for one time slice. Fails only on UPDATE_FATAL. */
bool updater_work(struct updater *updater, GError **error);
/* Whether an update has been applied only in part. */
bool updater_is_busy(const struct updater *updater);
