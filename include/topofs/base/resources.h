/* Memory and processor time: what a worker reserves, and what a host has. Pure. */
#pragma once

#include "topofs/base/text.h"

enum {
    CORE = 1000
};

struct resources {
    int64_t memory; /* in bytes */
    int64_t cpu;    /* in thousandths of a core */
};

static inline struct resources resources_add(struct resources a, struct resources b)
{
    return (struct resources){ a.memory + b.memory, a.cpu + b.cpu };
}

static inline struct resources resources_subtract(struct resources a, struct resources b)
{
    return (struct resources){ a.memory - b.memory, a.cpu - b.cpu };
}

static inline bool resources_equal(struct resources a, struct resources b)
{
    return a.memory == b.memory && a.cpu == b.cpu;
}

/* A worker that reserves nothing fits even where less than nothing is left. */
static inline bool resource_fits(int64_t wanted, int64_t left)
{
    return wanted == 0 || wanted <= left;
}

static inline bool resources_fit(struct resources wanted, struct resources left)
{
    return resource_fits(wanted.memory, left.memory) && resource_fits(wanted.cpu, left.cpu);
}

/* Each sets an int64_t, or leaves it and fails: "512M", and "0.5" or "500m". */
bool resources_parse_memory(const char *text, void *field, GError **error);
bool resources_parse_cpu(const char *text, void *field, GError **error);
struct short_text resources_cores(int64_t cpu); /* 2, 0.25: exact */
