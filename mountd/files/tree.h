/* The file table: every name in the tree, with its mode and what stands behind it. */
#pragma once

#include "../fs/node.h"

/* The data of such a folder is its model record, until the folder is gone. */
extern const struct node_type topology_folder, supervisor_folder;

void tree_build(struct mount *mount);
void tree_destroy(struct mount *mount);

/* What the files in a folder are about, now. */
struct view tree_view(const struct mount *mount, const struct node *folder);
