/*
 * A topology's `specs/`, with the topology file of each kept version. Few are ever read, so the
 * folder gets its files only when someone first looks it up.
 */
#pragma once

#include "../fs/node.h"

extern const struct node_ops specs_folder;

/* Call it when the record of a topology's folder has been replaced. */
void specs_update(struct mount *mount, const struct node *folder);
