/* `control`: splits writes into commands, runs them one at a time, and keeps their outcomes. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops control_file;
