/* The file table: every name in the tree, with its mode and the code that serves it. */
#pragma once

#include "../fs/node.h"

/* Creates the root and its fixed children. The updater adds the topologies and supervisors. */
void tree_build(struct mount *mount);
void tree_destroy(struct mount *mount);
