/* Parses a schedule. */
#include "topofs/spec/cron.h"

#include "topofs/base/inifile.h"
#include "topofs/base/text.h"

enum {
    SHORT_NAME = 3,
    SUNDAY_AT_END = 7,
    LEAP_YEAR = 2000,
};

static const char *const month_names[] = { "january",  "february", "march",  "april",     "may",
                                           "june",     "july",     "august", "september", "october",
                                           "november", "december", NULL };
static const char *const weekday_names[] = { "sunday",   "monday", "tuesday",  "wednesday",
                                             "thursday", "friday", "saturday", NULL };

static const struct cron_field_form {
    const char *noun;
    int least;
    int most;
    const char *const *names; /* from `least` on; or NULL */
    const char *hint;
} forms[CRON_FIELD_COUNT] = {
    [CRON_MINUTE] = { "minute", 0, 59, NULL, "" },
    [CRON_HOUR] = { "hour", 0, 23, NULL, "" },
    [CRON_DAY] = { "day of the month", 1, 31, NULL, "" },
    [CRON_MONTH] = { "month", 1, 12, month_names, ", or jan to dec" },
    [CRON_WEEKDAY] = { "day of the week", 0, SUNDAY_AT_END, weekday_names, ", or mon to sun" },
};

static const struct {
    const char *name;
    const char *fields;
} macros[] = {
    { "@hourly", "0 * * * *" },   { "@daily", "0 0 * * *" },   { "@midnight", "0 0 * * *" },
    { "@weekly", "0 0 * * 0" },   { "@monthly", "0 0 1 * *" }, { "@yearly", "0 0 1 1 *" },
    { "@annually", "0 0 1 1 *" },
};

static bool parse_number(const char *text, int least, int most, int *number)
{
    guint64 value = 0;
    bool ok = g_ascii_string_to_unsigned(text, 10, (guint64)least, (guint64)most, &value, NULL);
    *number = (int)value;
    return ok;
}

static bool parse_value(const struct cron_field_form *form, const char *text, int *value,
                        GError **error)
{
    size_t length = strlen(text);
    for (int i = 0; form->names && form->names[i] && length >= SHORT_NAME; i++) {
        *value = form->least + i;
        if (g_ascii_strncasecmp(text, form->names[i], length) == 0)
            return true;
    }
    return parse_number(text, form->least, form->most, value) ||
           fail(error, FAULT_INVALID, "\"%s\" is no %s: use * or %d to %d%s", text, form->noun,
                form->least, form->most, form->hint);
}

/* With a step, a single value stands for the range from there on. */
static bool parse_range(const struct cron_field_form *form, const char *text, bool has_step,
                        int *first, int *last, GError **error)
{
    *first = form->least;
    *last = form->most;
    if (strcmp(text, "*") == 0)
        return true;
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    if (!parse_value(form, ends[0] ? ends[0] : "", first, error))
        return false;
    if (!ends[1]) {
        *last = has_step ? form->most : *first;
        return true;
    }
    if (!parse_value(form, ends[1], last, error))
        return false;
    if (form->names == weekday_names && *last == 0 && *first > 0)
        *last = SUNDAY_AT_END;
    return *first <= *last ||
           fail(error, FAULT_INVALID, "the range %s runs backwards: write %d-%d,%d-%d", text,
                *first, form->most, form->least, *last);
}

static bool add_item(const struct cron_field_form *form, const char *text, uint64_t *values,
                     GError **error)
{
    const char *slash = strchr(text, '/');
    g_autofree char *range = g_strndup(text, strcspn(text, "/"));
    int first = 0;
    int last = 0;
    int step = 1;
    int longest = form->most - form->least + 1;
    if (!parse_range(form, range, slash != NULL, &first, &last, error))
        return false;
    if (slash && !parse_number(slash + 1, 1, longest, &step))
        return fail(error, FAULT_INVALID,
                    "\"%s\" is no step for the %s: use 1 to %d, since each field counts by itself",
                    slash + 1, form->noun, longest);
    g_assert(first >= 0);
    for (int value = first; value <= last; value += step)
        *values |= (uint64_t)1 << value;
    return true;
}

static bool parse_field(struct cron *cron, enum cron_field field, const char *text, GError **error)
{
    cron->is_starred[field] = text[0] == '*';
    g_auto(GStrv) items = g_strsplit(text, ",", 0);
    for (char **item = items; *item; item++) {
        if (!add_item(&forms[field], *item, &cron->values[field], error))
            return false;
    }
    return true;
}

/* A space beside a comma ends no field. */
static GPtrArray *split_fields(const char *text)
{
    g_autofree char *spaced = inifile_plain_spaces(text);
    g_auto(GStrv) words = g_strsplit_set(spaced, " \t", 0);
    GPtrArray *fields = g_ptr_array_new_with_free_func(g_free);
    for (char **word = words; *word; word++) {
        char *last = fields->len > 0 ? fields->pdata[fields->len - 1] : NULL;
        if (last && (**word == ',' || g_str_has_suffix(last, ","))) {
            fields->pdata[fields->len - 1] = g_strconcat(last, *word, NULL);
            g_free(last);
        } else if (**word) {
            g_ptr_array_add(fields, g_strdup(*word));
        }
    }
    return fields;
}

/* Every date falls on every day of the week in some year. */
static bool check_date_comes(const struct cron *cron, GError **error)
{
    int first_day = __builtin_ctzll(cron->values[CRON_DAY]);
    bool comes = !cron->is_starred[CRON_DAY] && !cron->is_starred[CRON_WEEKDAY];
    for (GDateMonth month = G_DATE_JANUARY; month <= G_DATE_DECEMBER; month++)
        comes |= (cron->values[CRON_MONTH] >> month & 1) &&
                 first_day <= g_date_get_days_in_month(month, LEAP_YEAR);
    return comes || fail(error, FAULT_INVALID,
                         "none of its months has a day %d, so it would never run: change the day "
                         "or the month",
                         first_day);
}

static bool parse_macro(const char *text, struct cron *cron, GError **error)
{
    int found = text_find(text, TEXT_TABLE(macros));
    if (found < 0)
        return fail(error, FAULT_INVALID,
                    "\"%s\" is none of @hourly, @daily, @weekly, @monthly and @yearly: use one "
                    "alone, or five fields as in \"30 2 * * *\"",
                    text);
    return cron_parse(macros[found].fields, cron, error);
}

bool cron_parse(const char *text, struct cron *cron, GError **error)
{
    if (text[0] == '@')
        return parse_macro(text, cron, error);
    *cron = (struct cron){ 0 };
    g_autoptr(GPtrArray) fields = split_fields(text);
    if (fields->len != CRON_FIELD_COUNT)
        return fail(error, FAULT_INVALID,
                    "it has %u field%s: write minute, hour, day, month and day of the week, as in "
                    "\"30 2 * * *\"%s",
                    fields->len, fields->len == 1 ? "" : "s",
                    fields->len > CRON_FIELD_COUNT ? ", with no seconds, year or command"
                                                   : ", or a word such as @daily");
    for (enum cron_field field = 0; field < CRON_FIELD_COUNT; field++) {
        if (!parse_field(cron, field, fields->pdata[field], error))
            return false;
    }
    uint64_t weekdays = cron->values[CRON_WEEKDAY];
    cron->values[CRON_WEEKDAY] = (weekdays | weekdays >> SUNDAY_AT_END) & ~(1U << SUNDAY_AT_END);
    return check_date_comes(cron, error);
}

bool cron_is_valid(const char *text)
{
    return cron_parse(text, &(struct cron){ 0 }, NULL);
}
