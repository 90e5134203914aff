#include "fuzz.h"

#include "topofs/spec/cron.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static GTimeZone *zone;
    if (!zone)
        zone = g_time_zone_new_identifier("Europe/Berlin");
    g_autofree char *text = g_strndup(size > 0 ? (const char *)data : "", size);
    struct cron cron;
    g_autoptr(GError) error = NULL;
    bool parsed = cron_parse(text, &cron, &error);
    g_assert_true(parsed != (error != NULL));
    if (!parsed)
        return 0;
    /* The rarest date, February 29 on one day of the week, comes within 40 years. */
    msec after = 20000 * DAY + g_str_hash(text) * (msec)100;
    msec due = cron_next(&cron, zone, after);
    g_assert_true(due > after && due < after + 41 * (365 * DAY) && due % MINUTE == 0);
    g_assert_true(cron_next(&cron, zone, due - 1) == due);
    return 0;
}
