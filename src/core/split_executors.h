/* Groups each component's tasks into executors, and splits those among the workers. */
#pragma once

#include "topofs/records/records.h"

/* One worker's executors. */
struct executor_share {
    GArray *executors; /* sorted: first those that it has now, and afterwards those that it gets */
    bool restarting;   /* it restarts anyway, so changing its executors costs nothing */
    guint quota;       /* how many it gets; split_executors sets this */
};

/*
 * Puts each executor in exactly one share. The shares then differ in size by at most one, and as
 * few of them as possible have changed.
 */
void split_executors(const GPtrArray *components, struct executor_share *shares, guint count);
