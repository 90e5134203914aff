/* `help`: one screen about what this kind of cluster has. */
#pragma once

#include "../fs/node.h"

extern const struct behaviour help_file;
