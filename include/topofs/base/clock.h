/* Time in milliseconds. Deadlines use the monotonic clock; wall time is only shown to people. */
#pragma once

#include <stdint.h>

typedef int64_t msec;

#define SECOND ((msec)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX
/* A time, or any other number, that is not known. */
#define UNKNOWN INT64_MIN

struct moment {
    msec steady;
    msec wall;
};

msec clock_steady(void);
msec clock_wall(void);
/* Like the steady clock, but it also counts the time in which the host is suspended. */
msec clock_boot(void);

static inline struct moment clock_moment(void)
{
    return (struct moment){ .steady = clock_steady(), .wall = clock_wall() };
}

/* The timeout that makes poll() return at `deadline`, which may be past or NEVER. */
static inline int clock_poll_timeout(msec deadline)
{
    if (deadline == NEVER)
        return -1;
    msec left = deadline - clock_steady();
    return left < 0 ? 0 : (int)(left < DAY ? left : DAY);
}
