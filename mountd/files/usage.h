/* `usage`, of a topology or a supervisor. Each open asks the workers' hosts. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops usage_file;
