#include "sim.h"

#include "topofs/base/log.h"

#include <stdio.h>

#define START (1000 * SECOND)
#define WALL_AT_ZERO (20000 * DAY)

struct sim sim;

void sim_reset(guint32 seed)
{
    g_clear_pointer(&sim.random, g_rand_free);
    sim = (struct sim){
        .now = START,
        .random = g_rand_new_with_seed(seed),
        .seed = seed,
        .tracing = g_getenv("TRACE") != NULL,
    };
    g_random_set_seed(seed);
}

msec clock_steady(void)
{
    return sim.now + sim.skew;
}

msec clock_wall(void)
{
    return WALL_AT_ZERO + sim.now - sim.skew + sim.wall_step;
}

int pick(int count)
{
    return g_rand_int_range(sim.random, 0, count);
}

msec pick_time(msec most)
{
    return pick((int)most + 1);
}

bool one_in(int count)
{
    return count > 0 && pick(count) == 0;
}

#define FORMAT(message, format)                                     \
    va_list arguments;                                              \
    va_start(arguments, format);                                    \
    g_autofree char *message = g_strdup_vprintf(format, arguments); \
    va_end(arguments)

void trace(const char *format, ...)
{
    if (!sim.tracing)
        return;
    FORMAT(message, format);
    fprintf(stderr, "%8.3f %s\n", (double)(sim.now - START) / SECOND, message);
}

void violation(const char *format, ...)
{
    FORMAT(message, format);
    trace("VIOLATION: %s", message);
    sim.violated = sim.violated ? sim.violated : format;
    if (!sim.tolerant)
        g_error("seed %u: %s\n  to replay it: make sim SEEDS=%u TRACE=1", sim.seed, message,
                sim.seed);
}

void log_info(const char *format, ...)
{
    FORMAT(message, format);
    trace("  log: %s", message);
}

void log_warning(const char *format, ...)
{
    FORMAT(message, format);
    trace("  warning: %s", message);
}

void log_error(const char *format, ...)
{
    FORMAT(message, format);
    violation("a daemon logged an error: %s", message);
}
