#include "main_loop.h"

guint main_loop_watch(int fd, int priority, GUnixFDSourceFunc on_readable, void *context)
{
    g_autoptr(GSource) source = g_unix_fd_source_new(fd, G_IO_IN);
    g_source_set_priority(source, priority);
    g_source_set_callback(source, G_SOURCE_FUNC(on_readable), context, NULL);
    /*
     * No callback runs the loop again. But without this flag, GLib takes the descriptor out of a
     * sorted list for each call and puts it back, which is quadratic when many keepers report.
     */
    g_source_set_can_recurse(source, true);
    return g_source_attach(source, NULL);
}

static gboolean expire(void *context)
{
    struct loop_timer *timer = context;
    timer->source = 0;
    if (timer->on_expiry)
        timer->on_expiry(timer->context);
    return G_SOURCE_REMOVE;
}

void loop_timer_start(struct loop_timer *timer, msec delay)
{
    loop_timer_stop(timer);
    /* GLib takes 32 bits of milliseconds, so a delay of over 49 days ends early. */
    delay = CLAMP(delay, 0, (msec)G_MAXUINT);
    timer->due = clock_steady() + delay;
    timer->source = g_timeout_add((guint)delay, expire, timer);
}

void loop_timer_fire_within(struct loop_timer *timer, msec delay)
{
    if (!timer->source || delay < timer->due - clock_steady())
        loop_timer_start(timer, delay);
}

void loop_timer_fire_soon(void *timer)
{
    loop_timer_fire_within(timer, 0);
}

void loop_timer_stop(struct loop_timer *timer)
{
    g_clear_handle_id(&timer->source, g_source_remove);
}

bool loop_timer_is_running(const struct loop_timer *timer)
{
    return timer->source && clock_steady() < timer->due;
}
