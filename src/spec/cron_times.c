/*
 * Finds a schedule's due times. Here a time is in seconds since 1970, and a local time is that plus
 * the zone's offset. An interval is GLib's: a stretch of time with one offset.
 */
#include "topofs/spec/cron.h"

enum {
    MINUTE_SECONDS = 60,
    HOUR_MINUTES = 60,
    DAY_MINUTES = 24 * HOUR_MINUTES,
    JULIAN_OF_1970 = 719163,
};

/* So that no clock, however wrong, leaves the calendar. */
#define LAST_TIME ((msec)2000 * 365 * DAY)

static bool matches(const struct cron *cron, enum cron_field field, int value)
{
    return cron->values[field] >> value & 1;
}

/* As in Vixie cron: if both kinds of day are named, either will do. */
static bool matches_date(const struct cron *cron, int64_t days)
{
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_julian(&date, (guint32)(JULIAN_OF_1970 + days));
    bool by_day = matches(cron, CRON_DAY, g_date_get_day(&date));
    bool by_weekday = matches(cron, CRON_WEEKDAY, (int)g_date_get_weekday(&date) % G_DATE_SUNDAY);
    bool needs_both = cron->is_starred[CRON_DAY] || cron->is_starred[CRON_WEEKDAY];
    return matches(cron, CRON_MONTH, (int)g_date_get_month(&date)) &&
           (needs_both ? by_day && by_weekday : by_day || by_weekday);
}

/* The first local time from `local` on that matches, whether the zone has it or not. */
static int64_t first_match(const struct cron *cron, int64_t local)
{
    int64_t minutes = (local + MINUTE_SECONDS - 1) / MINUTE_SECONDS;
    int minute = (int)(minutes % DAY_MINUTES);
    for (int64_t days = minutes / DAY_MINUTES;; days++, minute = 0) {
        for (bool is_day = matches_date(cron, days); is_day && minute < DAY_MINUTES; minute++) {
            if (matches(cron, CRON_HOUR, minute / HOUR_MINUTES) &&
                matches(cron, CRON_MINUTE, minute % HOUR_MINUTES))
                return (days * DAY_MINUTES + minute) * MINUTE_SECONDS;
        }
    }
}

static int interval_at(GTimeZone *zone, int64_t time)
{
    return g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, time);
}

/* The first time past the interval. That is no earlier than `low`, and no later than `high`. */
static int64_t end_of_interval(GTimeZone *zone, int interval, int64_t low, int64_t high)
{
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (interval_at(zone, middle) == interval)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Whether the clocks showed this local time in the interval before, too. */
static bool is_repeated(GTimeZone *zone, int interval, int64_t local)
{
    return interval > 0 &&
           interval_at(zone, local - g_time_zone_get_offset(zone, interval - 1)) < interval;
}

msec cron_next(const struct cron *cron, GTimeZone *zone, msec after)
{
    if (after >= LAST_TIME)
        return NEVER;
    int64_t from = MAX(after, DAY) / SECOND + 1;
    for (int interval = interval_at(zone, from - 1);;) {
        int offset = g_time_zone_get_offset(zone, interval);
        int64_t local = first_match(cron, from + offset);
        int64_t due = local - offset;
        if (interval_at(zone, due) == interval) {
            if (cron->is_starred[CRON_HOUR] || !is_repeated(zone, interval, local))
                return due * SECOND;
            from = due + 1;
            continue;
        }
        from = end_of_interval(zone, interval, from, due);
        interval = interval_at(zone, from);
        bool is_skipped = local < from + g_time_zone_get_offset(zone, interval);
        if (is_skipped)
            return from * SECOND;
    }
}

/* It halves the time between, since a clock that steps may pass millions of due times. */
msec cron_newest(const struct cron *cron, GTimeZone *zone, msec due, msec now)
{
    for (msec last = now; due < last;) {
        msec middle = due + (last - due) / 2;
        msec next = cron_next(cron, zone, middle);
        if (next <= last)
            due = next;
        else
            last = middle;
    }
    return due;
}
