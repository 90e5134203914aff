/* `logs/WORKER`: a worker's output, which is fetched from its host only when someone reads it. */
#pragma once

#include "../fs/node.h"

/* Adds and removes files in `logs`, if the topology's folder has one, to match the workers. */
void logs_update(struct mount *mount, const struct node *folder);
