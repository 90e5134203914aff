/* A topology's folder `logs`, which has a file for each worker. */
#pragma once

#include "../fs/node.h"

/* Adds and removes files in `logs`, if the topology's folder has one, to match the workers. */
void logs_update(struct mount *mount, const struct node *folder);

extern const struct node_ops logs_folder;
