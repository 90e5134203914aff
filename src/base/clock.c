#include "topofs/base/clock.h"

#include <glib.h>

msec clock_steady(void)
{
    return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

msec clock_wall(void)
{
    return g_get_real_time() / G_TIME_SPAN_MILLISECOND;
}
