/* A job's schedule, as a crontab has it, and the times at which it is due. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

enum cron_field {
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY, /* Sunday is 0 */
    CRON_FIELD_COUNT
};

struct cron {
    uint64_t values[CRON_FIELD_COUNT]; /* a bit for each value that matches */
    bool is_starred[CRON_FIELD_COUNT]; /* the field starts with "*", even if a step follows */
};

/* What it accepts is due at some time. */
bool cron_parse(const char *text, struct cron *cron, GError **error);
bool cron_is_valid(const char *text);

/* Times are on the wall clock. This is the first due time that is later than `after`. */
msec cron_next(const struct cron *cron, GTimeZone *zone, msec after);
/* The last due time that is no later than `now`. `due` is one such time. */
msec cron_newest(const struct cron *cron, GTimeZone *zone, msec due, msec now);
