/* Adds up what a topology's executors have counted, for each spout and bolt. */
#pragma once

#include "mirror.h"

/* Returns the lines of `components`, as struct model_component. */
GArray *storm_components_list(const struct storm_topology *topology);
/* Says which spout's tuples fail and which bolt is near its capacity, or returns NULL. */
char *storm_components_describe_trouble(const struct storm_topology *topology);
