#include "timeout.h"

static int compare_times(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    msec first = ((const struct timeout *)a)->due;
    msec second = ((const struct timeout *)b)->due;
    return (first > second) - (first < second);
}

void timeout_set(GSequence *timeouts, struct timeout *timeout, msec due)
{
    g_assert(timeout->callback);
    timeout_cancel(timeout);
    timeout->due = due;
    timeout->position = g_sequence_insert_sorted(timeouts, timeout, compare_times, NULL);
}

void timeout_cancel(struct timeout *timeout)
{
    g_clear_pointer(&timeout->position, g_sequence_remove);
}

bool timeout_is_set(const struct timeout *timeout)
{
    return timeout->position != NULL;
}

static struct timeout *earliest(GSequence *timeouts)
{
    return g_sequence_is_empty(timeouts) ? NULL
                                         : g_sequence_get(g_sequence_get_begin_iter(timeouts));
}

msec timeout_next_due(GSequence *timeouts)
{
    const struct timeout *timeout = earliest(timeouts);
    return timeout ? timeout->due : NEVER;
}

void timeout_run_due(GSequence *timeouts)
{
    msec now = clock_steady();
    for (struct timeout *timeout; (timeout = earliest(timeouts)) && timeout->due <= now;) {
        timeout_cancel(timeout);
        timeout->callback(timeout->context);
    }
}
