/* `control`: cuts what is written into commands, runs them in turn, and keeps their outcomes. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops control_file;
