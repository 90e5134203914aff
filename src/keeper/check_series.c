#include "check_series.h"

#define SHORTEST_GAP (SECOND / 100)
#define QUOTE_INTERVAL MINUTE

enum {
    MISSES_TO_FAIL = 2,
    /* The wait for the next check makes a start longer by at most one part in this many. */
    START_PARTS = 10,
    /* A start goes through a few causes, such as a refusal, a timeout and then a 503. */
    PROMPT_QUOTES = 4,
};

struct check_series check_series_new(msec now)
{
    return (struct check_series){ .due = now + SHORTEST_GAP };
}

void check_series_begin(struct check_series *series, const struct spec *spec, msec now)
{
    series->under_way = true;
    series->began = now;
    series->due = now + spec->check_timeout;
}

static void end_check(struct check_series *series, const struct spec *spec, msec now)
{
    series->under_way = false;
    series->due = MAX(series->began + spec->check_interval, now + 1);
}

void check_series_pass(struct check_series *series, const struct spec *spec, msec now)
{
    end_check(series, spec, now);
    series->misses = 0;
    series->quotes = 0;
}

void check_series_miss(struct check_series *series, const struct spec *spec, msec now)
{
    end_check(series, spec, now);
    if (series->misses == 0)
        series->missing_since = now;
    series->misses = MIN(series->misses + 1, MISSES_TO_FAIL);
}

void check_series_hurry(struct check_series *series, msec launched, msec now)
{
    msec gap = MAX((now - launched) / START_PARTS, SHORTEST_GAP);
    series->due = MIN(series->due, now + gap);
}

bool check_series_is_failing(const struct check_series *series)
{
    return series->misses == MISSES_TO_FAIL;
}

static bool names_cause(const char *message, const char *cause)
{
    if (!message || !g_str_has_prefix(message, cause))
        return false;
    char next = message[strlen(cause)];
    return next == '\0' || next == ':';
}

char *check_series_quote(struct check_series *series, const char *message, const char *cause,
                         const char *detail, msec now)
{
    g_autofree char *text = g_strjoin(": ", cause, detail, NULL);
    bool is_prompt = series->quotes < PROMPT_QUOTES && !names_cause(message, cause);
    if (g_strcmp0(text, message) == 0 || (!is_prompt && now < series->quoted_at + QUOTE_INTERVAL))
        return NULL;
    series->quotes = MIN(series->quotes + 1, PROMPT_QUOTES);
    series->quoted_at = now;
    return g_steal_pointer(&text);
}
