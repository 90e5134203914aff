/*
 * For each input line "ZONE|AFTER|COUNT|SCHEDULE", prints a line of that many due times, in seconds
 * since 1970, or "refused".
 */
#include "topofs/base/timezone.h"
#include "topofs/spec/cron.h"

#include <stdio.h>

static void print_times(char **fields)
{
    struct cron cron;
    g_autofree char *name = timezone_find(fields[0], NULL);
    if (!name || !cron_parse(fields[3], &cron, NULL)) {
        puts("refused");
        return;
    }
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(name);
    msec now = g_ascii_strtoll(fields[1], NULL, 10) * SECOND;
    msec first_due = cron_next(&cron, zone, now);
    for (int64_t left = g_ascii_strtoll(fields[2], NULL, 10); left > 0; left--) {
        msec before = now;
        now = cron_next(&cron, zone, before);
        g_assert_cmpint(cron_newest(&cron, zone, first_due, now), ==, now);
        g_assert_true(now == first_due || cron_newest(&cron, zone, first_due, now - 1) == before);
        printf("%" G_GINT64_FORMAT " ", now / SECOND);
    }
    puts("");
}

int main(void)
{
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        g_auto(GStrv) fields = g_strsplit(g_strchomp(line), "|", 4);
        print_times(fields);
    }
    return 0;
}
