/* `config`, on a Storm mount. It holds secrets, so it is fetched for each reader and never kept. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops config_file;
