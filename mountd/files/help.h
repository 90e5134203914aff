/* `help`: one screen about what this kind of cluster has. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops help_file;
