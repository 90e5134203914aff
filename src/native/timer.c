#include "timer.h"

struct timer {
    struct mailbox *messages;
    msec interval;
    msec next_tick;
    GSequence *delayed_events; /* by due time */
};

struct timer *timer_new(msec monitor_interval, struct mailbox *messages)
{
    struct timer *timer = g_new(struct timer, 1);
    *timer = (struct timer){
        .messages = messages,
        .interval = monitor_interval,
        .next_tick = clock_steady() + monitor_interval,
        .delayed_events = g_sequence_new((GDestroyNotify)delayed_event_free),
    };
    return timer;
}

void timer_free(struct timer *timer)
{
    g_sequence_free(timer->delayed_events);
    g_free(timer);
}

static int compare_delayed_events(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct delayed_event *a = left;
    const struct delayed_event *b = right;
    return a->due != b->due ? (a->due > b->due) - (a->due < b->due)
                            : strcmp(a->topology_id, b->topology_id);
}

void timer_arm(struct timer *timer, struct delayed_event *delayed_event)
{
    g_sequence_insert_sorted(timer->delayed_events, delayed_event, compare_delayed_events, NULL);
}

msec timer_fire(struct timer *timer)
{
    msec now = clock_steady();
    if (now >= timer->next_tick) {
        mailbox_post(timer->messages, engine_message_new(MESSAGE_TICK));
        timer->next_tick = now + timer->interval;
    }
    while (!g_sequence_is_empty(timer->delayed_events)) {
        GSequenceIter *first = g_sequence_get_begin_iter(timer->delayed_events);
        struct delayed_event *delayed_event = g_sequence_get(first);
        if (delayed_event->due > now)
            return MIN(delayed_event->due, timer->next_tick);
        struct engine_message *message = engine_message_new(MESSAGE_DELAYED_EVENT);
        message->delayed_event = g_memdup2(delayed_event, sizeof *delayed_event);
        delayed_event->topology_id = NULL;
        g_sequence_remove(first);
        mailbox_post(timer->messages, message);
    }
    return timer->next_tick;
}
