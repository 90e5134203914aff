#include "timeout.h"

static int compare_times(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    msec first = ((const struct alarm *)a)->due;
    msec second = ((const struct alarm *)b)->due;
    return (first > second) - (first < second);
}

void alarm_set(GSequence *alarms, struct alarm *alarm, msec due)
{
    alarm_cancel(alarm);
    alarm->due = due;
    alarm->place = g_sequence_insert_sorted(alarms, alarm, compare_times, NULL);
}

void alarm_cancel(struct alarm *alarm)
{
    g_clear_pointer(&alarm->place, g_sequence_remove);
}

bool alarm_is_set(const struct alarm *alarm)
{
    return alarm->place != NULL;
}

static struct alarm *earliest(GSequence *alarms)
{
    return g_sequence_is_empty(alarms) ? NULL : g_sequence_get(g_sequence_get_begin_iter(alarms));
}

msec alarms_next(GSequence *alarms)
{
    const struct alarm *alarm = earliest(alarms);
    return alarm ? alarm->due : NEVER;
}

void alarms_ring(GSequence *alarms)
{
    msec now = clock_steady();
    for (struct alarm *alarm; (alarm = earliest(alarms)) && alarm->due <= now;) {
        alarm_cancel(alarm);
        alarm->ring(alarm->context);
    }
}
