#include "topofs/base/clock.h"

#include <glib.h>
#include <time.h>

msec clock_steady(void)
{
    return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

msec clock_wall(void)
{
    return g_get_real_time() / G_TIME_SPAN_MILLISECOND;
}

msec clock_boot(void)
{
    struct timespec now = { 0 };
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}
