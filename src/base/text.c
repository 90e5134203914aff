#include "topofs/base/text.h"

#include <inttypes.h>
#include <time.h>

#define DIGITS "0123456789"

static const struct unit {
    const char *name;
    msec length;
} units[] = {
    { "d", DAY }, { "h", HOUR }, { "m", MINUTE }, { "s", SECOND }, { "ms", 1 }, { "", SECOND },
};

/* Adds one number with its unit to `sum`, and moves past them. Returns the unit, or NULL. */
static const struct unit *take_term(const char **text, double *sum)
{
    size_t length = strspn(*text, DIGITS ".");
    g_autofree char *number = g_strndup(*text, length);
    char *end = NULL;
    double amount = g_ascii_strtod(number, &end);
    *text += length + strspn(*text + length, " \t");
    g_autofree char *name = g_strndup(*text, strcspn(*text, DIGITS "."));
    int unit = text_find(name, TEXT_TABLE(units));
    if (end == number || *end || unit < 0)
        return NULL;
    *text += strlen(name);
    *sum += amount * (double)units[unit].length;
    return &units[unit];
}

/* Several terms, as in 1m30s, each need a unit smaller than the last. */
static bool sum_terms(const char *text, double *sum)
{
    const struct unit *last = take_term(&text, sum);
    while (last && *text) {
        const struct unit *unit = take_term(&text, sum);
        last = unit && unit > last && unit->name[0] ? unit : NULL;
    }
    return last != NULL;
}

bool text_parse_duration(const char *text, msec limit, msec *duration, GError **error)
{
    if (text[0] == '-' && strspn(text + 1, DIGITS ".") > 0)
        return fail(error, FAULT_INVALID, "\"%s\" is negative: a duration is 0 or more", text);
    double exact = 0;
    if (!sum_terms(text, &exact))
        return fail(error, FAULT_INVALID, "\"%s\" is not a duration such as 30, 1.5, 250ms or 5m",
                    text);
    if (exact > (double)limit)
        return fail(error, FAULT_TOO_BIG, "\"%s\" is over the limit of %s", text,
                    text_duration(limit).text);
    /* Rounds up, but ignores the tiny error with which a double represents a number like 1.1. */
    *duration = (msec)(exact + 0.9999);
    return true;
}

bool text_parse_count(const char *text, int least, int limit, int *count, GError **error)
{
    const char *digits = text + (text[0] == '-' || text[0] == '+');
    if (!digits[0] || digits[strspn(digits, DIGITS)])
        return fail(error, FAULT_INVALID, "\"%s\" is not a whole number", text);
    int64_t value = g_ascii_strtoll(text, NULL, 10);
    if (value < least)
        return fail(error, FAULT_INVALID, "%s is too small: the least is %d", text, least);
    if (value > limit)
        return fail(error, FAULT_TOO_BIG, "%s is over the limit of %d", text, limit);
    *count = (int)value;
    return true;
}

static const char size_units[] = "KMGT";

/* Returns the bytes that a unit such as "K", "mb" or "GiB" stands for, or 0. */
static int64_t size_unit(const char *name)
{
    if (!name[0] || text_same_keyword(name, "B"))
        return 1;
    const char *unit = strchr(size_units, g_ascii_toupper(name[0]));
    bool ends_well =
        !name[1] || text_same_keyword(name + 1, "B") || text_same_keyword(name + 1, "iB");
    return unit && ends_well ? (int64_t)1 << (10 * (unit - size_units + 1)) : 0;
}

bool text_parse_size(const char *text, int64_t limit, int64_t *size, GError **error)
{
    size_t length = strspn(text, DIGITS ".");
    g_autofree char *number = g_strndup(text, length);
    char *end = NULL;
    double amount = g_ascii_strtod(number, &end);
    const char *rest = text + length;
    while (*rest == ' ' || *rest == '\t' || g_str_has_prefix(rest, "\u00a0"))
        rest = g_utf8_next_char(rest);
    int64_t unit = size_unit(rest);
    if (end == number || *end || unit == 0 || (unit == 1 && strchr(number, '.')))
        return fail(error, FAULT_INVALID, "\"%s\" is not a size such as 64K, 512M or 1.5G", text);
    if (amount * (double)unit > (double)limit)
        return fail(error, FAULT_TOO_BIG, "\"%s\" is over the limit of %s", text,
                    text_size(limit).text);
    *size = (int64_t)(amount * (double)unit);
    return true;
}

bool text_parse_switch(const char *text, bool *on, GError **error)
{
    static const char *const words[] = { "off", "on", "no", "yes", "false", "true", "0", "1" };
    int found = text_find(text, TEXT_TABLE(words));
    if (found < 0)
        return fail(error, FAULT_INVALID, "\"%s\" is neither on nor off", text);
    *on = found % 2;
    return true;
}

struct short_text text_size(int64_t bytes)
{
    double amount = (double)bytes;
    int steps = 0;
    /* What would be rounded to 1024 takes the next unit. */
    for (; size_units[steps] && amount >= 1023.95; steps++)
        amount /= 1024;
    int64_t tenths = (int64_t)(amount * 10 + 0.5);
    struct short_text out;
    /* A precision of 0 prints nothing, for a zero as for a string. */
    g_snprintf(out.text, sizeof out.text, "%" PRId64 "%s%.0d%.*s", tenths / 10,
               tenths % 10 ? "." : "", (int)(tenths % 10), steps > 0,
               size_units + MAX(steps - 1, 0));
    return out;
}

struct short_text text_seconds(msec duration)
{
    struct short_text out;
    int length =
        g_snprintf(out.text, sizeof out.text, "%s%" PRId64 ".%03" PRId64, duration < 0 ? "-" : "",
                   ABS(duration) / SECOND, ABS(duration) % SECOND);
    while (out.text[length - 1] == '0')
        length--;
    out.text[length - (out.text[length - 1] == '.')] = '\0';
    return out;
}

struct short_text text_duration(msec duration)
{
    if (duration < MINUTE) {
        struct short_text out = text_seconds(duration);
        g_strlcat(out.text, "s", sizeof out.text);
        return out;
    }
    const struct unit *major = units;
    while (duration < major->length)
        major++;
    const struct unit *minor = major + 1;
    msec rest = duration % major->length / minor->length;

    struct short_text out;
    g_snprintf(out.text, sizeof out.text, "%" PRId64 "%s%.0" PRId64 "%s", duration / major->length,
               major->name, rest, rest ? minor->name : "");
    return out;
}

struct short_text text_time(msec wall)
{
    struct short_text out = { "-" };
    time_t seconds = (time_t)(wall / SECOND);
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        (void)strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return out;
}

/*
 * These are escaped: control characters, line separators, the marks that reverse the text around
 * them, and the unusual spaces in pasted text. Otherwise a message that quotes a wrong value could
 * look as if the value were right.
 */
static bool is_unsafe(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    return type == G_UNICODE_CONTROL || type == G_UNICODE_LINE_SEPARATOR ||
           type == G_UNICODE_PARAGRAPH_SEPARATOR || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0xa0 || c == 0x200b || c == 0xfeff;
}

static void append_escaped(GString *out, const char *text, const char *also)
{
    while (*text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(c)) {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        const char *next = g_utf8_next_char(text);
        if (c == '\n' || c == '\r' || c == '\t')
            g_string_append(out, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (is_unsafe(c))
            g_string_append_printf(out, "\\u%04x", c);
        else if (strchr(also, *text))
            g_string_append_printf(out, "\\%c", *text);
        else
            g_string_append_len(out, text, next - text);
        text = next;
    }
}

void text_append_escaped(GString *out, const char *text)
{
    append_escaped(out, text, "");
}

void text_append_quoted(GString *out, const char *text)
{
    g_string_append_c(out, '"');
    append_escaped(out, text, "\"\\");
    g_string_append_c(out, '"');
}

char *text_from_bytes(const char *bytes, size_t length, size_t limit)
{
    char *text = g_utf8_make_valid(length > 0 ? bytes : "", (gssize)length);
    if (strlen(text) > limit)
        *g_utf8_find_prev_char(text, text + limit + 1) = '\0';
    return text;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

char *text_from_last_bytes(const char *bytes, size_t length, size_t limit)
{
    g_autofree char *text = g_utf8_make_valid(length > 0 ? bytes : "", (gssize)length);
    const char *start = text + strlen(text) - MIN(strlen(text), limit);
    while (continues_character(*start))
        start++;
    return g_strdup(start);
}

bool text_names_variable(const char *text)
{
    for (const char *at = text; (at = strchr(at, '$')); at++) {
        if (g_ascii_isalpha(at[1]) || (at[1] && strchr("_{(", at[1])))
            return true;
    }
    return false;
}

static bool is_typographic(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    return type == G_UNICODE_INITIAL_PUNCTUATION || type == G_UNICODE_FINAL_PUNCTUATION ||
           (c > 0x7f && (type == G_UNICODE_SPACE_SEPARATOR || is_unsafe(c)));
}

bool text_has_pasted_edge(const char *text)
{
    return text[0] && (is_typographic(g_utf8_get_char(text)) ||
                       is_typographic(g_utf8_get_char(g_utf8_prev_char(strchr(text, '\0')))));
}

size_t text_mark_length(const char *text, size_t length)
{
    static const char mark[] = "\xef\xbb\xbf";
    return length >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

bool text_is_word(const char *text, const char *extra, size_t limit)
{
    size_t length = 0;
    for (; text[length]; length++) {
        if (!g_ascii_isalnum(text[length]) && text[length] != '_' && !strchr(extra, text[length]))
            return false;
    }
    return length >= 1 && length <= limit;
}

static int fold(char c)
{
    return c == '_' ? '-' : g_ascii_tolower(c);
}

bool text_same_keyword(const char *a, const char *b)
{
    while (*a && fold(*a) == fold(*b)) {
        a++;
        b++;
    }
    return !*a && !*b;
}

static const char *row_name(const void *table, size_t row, size_t stride)
{
    const char *name = NULL;
    memcpy(&name, (const char *)table + row * stride, sizeof name);
    return name;
}

int text_find(const char *word, const void *table, size_t count, size_t stride)
{
    for (size_t row = 0; row < count; row++) {
        const char *name = row_name(table, row, stride);
        if (name && text_same_keyword(word, name))
            return (int)row;
    }
    return -1;
}

/* Whether at most `edits` insertions, deletions or substitutions turn one word into the other. */
static bool within_edits(const char *a, const char *b, int edits)
{
    while (*a && fold(*a) == fold(*b)) {
        a++;
        b++;
    }
    if (!*a && !*b)
        return true;
    if (edits == 0)
        return false;
    return (*a && within_edits(a + 1, b, edits - 1)) || (*b && within_edits(a, b + 1, edits - 1)) ||
           (*a && *b && within_edits(a + 1, b + 1, edits - 1));
}

struct suggestion text_suggest(const char *word, const void *table, size_t count, size_t stride)
{
    struct suggestion out = { "" };
    for (int edits = 1; edits <= 2 && !out.text[0]; edits++) {
        for (size_t row = 0; row < count && !out.text[0]; row++) {
            const char *name = row_name(table, row, stride);
            if (name && strlen(name) > (size_t)edits + 1 && within_edits(word, name, edits))
                g_snprintf(out.text, sizeof out.text, " (did you mean \"%s\"?)", name);
        }
    }
    return out;
}

int text_compare_keys(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    return strcmp(a, b);
}

int text_compare_indirect(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}
