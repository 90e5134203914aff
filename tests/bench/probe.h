/* What the meter can time. A probe that fails ends the process: no figure is better than a false
 * one. */
#pragma once

#include <err.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <time.h>

typedef int64_t nsec;

#define NSEC_PER_MSEC ((nsec)1000000)

static inline nsec nsec_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * NSEC_PER_MSEC + now.tv_nsec;
}

struct probe {
    const struct probe_kind *kind;
    char **words; /* those after its name, and then NULL */
    void *state;
    unsigned runs; /* so far */
};

struct probe_kind {
    const char *name;
    const char *usage; /* it needs a word for each of these */
    nsec (*run)(struct probe *probe);
};

/* Each ends with a row that has no name. */
extern const struct probe_kind check_probes[], file_probes[], zookeeper_probes[];
