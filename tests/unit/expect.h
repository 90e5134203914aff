/* What the unit tests of the parsers share. */
#pragma once

#include "topofs/base/error.h"

/* A property runs this many seeds, from 0. A failure's log names the last one. */
enum {
    PROPERTY_SEEDS = 300
};

static inline GRand *seeded(guint32 seed)
{
    g_test_message("seed %u", seed);
    return g_rand_new_with_seed(seed);
}

/* `input` is only for the log. */
static inline void expect_failure(const char *input, const GError *error, enum fault fault,
                                  const char *words)
{
    if (!error)
        g_error("accepted: %.300s", input);
    if (fault_of(error) != fault || !strstr(error->message, words))
        g_error("%.300s\n  gave %s: %s\n  not %s: %s", input, fault_name(fault_of(error)),
                error->message, fault_name(fault), words);
}
