/* Takes the back end's updates into the tree, a slice at a time, so that none holds a reader up. */
#pragma once

#include "mount.h"

struct follower *follower_new(struct mount *mount);
void follower_free(struct follower *follower);

/* Works for a moment. Fails only on a fatal update. */
bool follower_work(struct follower *follower, GError **error);
/* Whether an update is half done. */
bool follower_is_busy(const struct follower *follower);
