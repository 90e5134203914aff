#include "due_times.h"

#include "entries.h"

#include "topofs/base/timezone.h"
#include "topofs/spec/cron.h"

/* NULL if this host lacks it. */
static GTimeZone *read_schedule(const struct spec *spec, struct cron *cron)
{
    bool parsed = cron_parse(spec->schedule, cron, NULL);
    g_assert(parsed);
    return g_time_zone_new_identifier(spec->timezone ? spec->timezone : TIMEZONE_UTC);
}

msec due_times_next(const struct topology_entry *entry)
{
    const struct topology *topology = entry->record;
    const struct spec *spec = entry_current_spec(entry);
    if (!topology->is_job || topology->status != STATUS_ACTIVE || !spec->schedule)
        return NEVER;
    struct cron cron;
    g_autoptr(GTimeZone) zone = read_schedule(spec, &cron);
    return zone ? cron_next(&cron, zone, topology->scheduled_until) : UNKNOWN;
}

msec due_times_newest(const struct topology_entry *entry, msec now)
{
    struct cron cron;
    g_autoptr(GTimeZone) zone = read_schedule(entry_current_spec(entry), &cron);
    if (!zone)
        return UNKNOWN;
    return cron_newest(&cron, zone, cron_next(&cron, zone, entry->record->scheduled_until), now);
}

bool due_times_are_ahead(const struct topology *topology, msec now)
{
    return topology->scheduled_until > now + DAY;
}

char *due_times_describe(const struct spec *spec, msec after)
{
    static const char *const separators[] = { "", ", ", " and " };
    struct cron cron;
    g_autoptr(GTimeZone) zone = read_schedule(spec, &cron);
    GString *out = g_string_new(NULL);
    for (size_t i = 0; zone && i < G_N_ELEMENTS(separators); i++) {
        after = cron_next(&cron, zone, after);
        if (after == NEVER)
            break;
        g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(after / SECOND);
        g_autoptr(GDateTime) local = g_date_time_to_timezone(utc, zone);
        g_autofree char *text = g_date_time_format(local, "%a %F %R %Z");
        g_string_append_printf(out, "%s%s", separators[i], text);
    }
    return g_string_free(g_string_append(out, out->len > 0 ? "" : "at unknown times"), false);
}
