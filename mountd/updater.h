/* Takes the back end's updates into the tree, a slice at a time, so that none holds a reader up. */
#pragma once

#include "mount.h"

struct updater *updater_new(struct mount *mount);
void updater_free(struct updater *updater);

/* Works for a moment. Fails only on a fatal update. */
bool updater_work(struct updater *updater, GError **error);
/* Whether an update is half done. */
bool updater_is_busy(const struct updater *updater);
