/* Decodes what an executor has counted, as far as `components` needs it. Pure. */
#pragma once

#include "thrift.h"

/* The window of `components`, which is also the one that Storm works a capacity out from. */
#define STORM_WINDOW "600"
#define STORM_WINDOW_SECONDS 600

struct storm_executor {
    int32_t first;
    int32_t last;
};

enum component_kind {
    COMPONENT_UNKNOWN,
    COMPONENT_SPOUT,
    COMPONENT_BOLT,
    COMPONENT_KIND_COUNT
};

/* Every number is at least 0, and small enough that all of a topology's can be added up. */
struct storm_statistics {
    struct storm_executor tasks; /* first, so that storm_executor_compare can sort these */
    enum component_kind kind;

    /* Over the window. */
    int64_t emitted;
    int64_t acked;
    int64_t failed;
    int64_t timed;     /* the tuples that a bolt has executed, or that a spout has had acked */
    double total_time; /* of those tuples, in milliseconds */

    /* Since the executor started. */
    int64_t all_acked;
    int64_t all_failed;
};

/* Reads an ExecutorStats. It leaves `tasks` alone. */
void storm_statistics_read(struct thrift *in, struct storm_statistics *statistics);
/* Whether Storm has added this component or stream by itself, as it does "__acker". */
bool storm_is_system_name(const char *name);
