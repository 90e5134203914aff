/* The random topology files and commands of a simulation. */
#pragma once

#include "world.h"

enum {
    TOPOLOGIES = 3 /* t0, t1 and so on */
};

/* Call it once the world has started. */
void draw_start(void);
void *draw_item(const GPtrArray *items);
/* The number of a topology. */
int draw_name(void);
/* Each is for the topology with that number. The caller frees the result. */
char *draw_file(int name);
char *draw_command(int name);
const char *draw_labels(void);
