/*
 * The two kinds of source that the supervisor puts on GLib's default main context: descriptors
 * and one-shot timers. Only the main thread may use them.
 */
#pragma once

#include "topofs/base/clock.h"

#include <glib-unix.h>
#include <stdbool.h>

/* Calls `on_readable` while `fd` is readable. Remove the returned source before closing `fd`. */
guint main_loop_watch(int fd, int priority, GUnixFDSourceFunc on_readable, void *context);

/* The owner sets the first two fields, and stops the timer before freeing it. */
struct loop_timer {
    void (*on_expiry)(void *context); /* NULL only wakes the loop */
    void *context;
    guint source; /* 0 while it is stopped */
    msec due;
};

/* Replaces any earlier start. */
void loop_timer_start(struct loop_timer *timer, msec delay);
/* The same, but it keeps an earlier start that expires sooner. */
void loop_timer_fire_within(struct loop_timer *timer, msec delay);
/* Fires it in the loop's next iteration. It can serve as another timer's `on_expiry`. */
void loop_timer_fire_soon(void *timer);
void loop_timer_stop(struct loop_timer *timer);

/* False once the delay has passed, even if the loop has not called `on_expiry` yet. */
bool loop_timer_is_running(const struct loop_timer *timer);
