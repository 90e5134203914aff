/* Cutting tasks into executors, and dealing those over workers. */
#pragma once

#include "topofs/records/records.h"

struct hand {
    GArray *executors; /* what the worker would like to keep; afterwards, what it has. Sorted */
    bool restarting;   /* whatever it is dealt */
    guint quota;
};

/* Each executor goes to one hand. Hands differ in size by one at most, and the fewest change. */
void deal_executors(const GPtrArray *components, struct hand *hands, guint count);

bool executors_equal(const GArray *a, const GArray *b);
