/* `help`: one screen that explains the files and commands that this back end has. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops help_file;
