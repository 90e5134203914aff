#include "log_text.h"

enum {
    /* Two texts that share less may do so by chance. */
    LEAST_OVERLAP = KIB,
    LEAST_TRIM = 64 * KIB,
};

struct log_source *log_source_new(const char *supervisor)
{
    struct log_source *source = g_new0(struct log_source, 1);
    source->supervisor = g_strdup(supervisor);
    source->recent = g_string_new(NULL);
    return source;
}

void log_source_free(struct log_source *source)
{
    g_string_free(source->recent, true);
    g_free(source->supervisor);
    g_free(source);
}

bool log_source_lacks_cursor(const struct log_source *source)
{
    return source->recent->len > 0 && source->cursor.offset == 0;
}

void log_text_mark(GString *out, const char *format, ...)
{
    if (out->len > 0 && out->str[out->len - 1] != '\n')
        g_string_append_c(out, '\n');
    g_string_append(out, "--- topofs mount: ");
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(out, format, arguments);
    va_end(arguments);
    g_string_append(out, " ---\n");
}

void log_text_append_lines(GString *out, const char *bytes, size_t length)
{
    const char *line_end = memchr(bytes, '\n', length);
    size_t skipped = line_end ? (size_t)(line_end + 1 - bytes) : 0;
    g_string_append_len(out, bytes + skipped, (gssize)(length - skipped));
}

static bool ends_match(const GString *known, const char *end, size_t length)
{
    return memcmp(known->str + known->len - length, end - length, length) == 0;
}

/*
 * How many bytes at the start of `bytes` are known already. A log that repeats itself fits in
 * several ways, and then this takes the most, so that nothing is shown twice.
 */
static size_t find_overlap(const GString *known, const char *bytes, size_t length)
{
    size_t least = MIN(known->len, LEAST_OVERLAP);
    for (size_t overlap = length; least > 0 && overlap >= least; overlap--) {
        if (ends_match(known, bytes + overlap, least) &&
            ends_match(known, bytes + overlap, MIN(overlap, known->len)))
            return overlap;
    }
    return 0;
}

/* Places the last bytes of a log by their content. `*skipped` becomes how many to leave out. */
static enum log_start place_without_cursor(const GString *known, const char *bytes, size_t length,
                                           size_t *skipped)
{
    *skipped = find_overlap(known, bytes, length);
    if (*skipped > 0)
        return LOG_START_CURSOR;
    if (length < LIMIT_LOG_BYTES)
        return LOG_START_BEGINNING;
    /* An overlap that was too short to trust may still be real. */
    *skipped = known->len > 0 ? LEAST_OVERLAP : 0;
    return LOG_START_LATER;
}

static void remember(struct log_source *source, const struct fetch_answer *answer,
                     enum log_start start, const char *bytes, size_t length)
{
    GString *recent = source->recent;
    if (start != LOG_START_CURSOR)
        g_string_truncate(recent, 0);
    g_string_append_len(recent, bytes, (gssize)length);
    if (recent->len > LIMIT_LOG_BYTES)
        g_string_erase(recent, 0, (gssize)(recent->len - LIMIT_LOG_BYTES));
    source->cursor = answer->cursor;
    source->is_complete &= length == 0;
}

void log_text_add(struct log_text *text, struct log_source *source,
                  const struct fetch_request *request, const struct fetch_answer *answer)
{
    size_t length = g_bytes_get_size(answer->text);
    const char *bytes = length > 0 ? g_bytes_get_data(answer->text, NULL) : "";
    if (length == 0 && !request->has_left)
        return;
    size_t skipped = 0;
    enum log_start start = answer->start;
    if (start == LOG_START_UNKNOWN || log_source_lacks_cursor(source))
        start = place_without_cursor(source->recent, bytes, length, &skipped);
    bytes += skipped;
    length -= skipped;

    /* A first request asks only for the end, so it misses nothing. */
    bool has_begun = source->recent->len > 0;
    bool is_cut = start == LOG_START_LATER && (has_begun || request->size == LOG_SIZE_ALL);
    if (start == LOG_START_LATER && !is_cut) {
        /* The previous host's part would seem to lead up to this one. */
        text->start = log_text_end(text);
        g_string_truncate(text->kept, 0);
    }
    if (is_cut || (start == LOG_START_BEGINNING && has_begun && !source->is_complete))
        log_text_mark(text->kept, "some output is missing here: %s no longer had it",
                      source->supervisor);
    if (is_cut)
        log_text_append_lines(text->kept, bytes, length);
    else
        g_string_append_len(text->kept, bytes, (gssize)length);
    if (g_bytes_get_size(answer->text) > 0)
        remember(source, answer, start, bytes, length);
}

int64_t log_text_end(const struct log_text *text)
{
    return text->start + (int64_t)text->kept->len;
}

/* A new string, since an old one would keep the memory that a slow reader once needed. */
void log_text_trim(struct log_text *text, int64_t position)
{
    int64_t dropped = position - text->start;
    int64_t rest = log_text_end(text) - position;
    if (dropped < MAX(LEAST_TRIM, rest / 4))
        return;
    GString *kept = g_string_new_len(text->kept->str + dropped, rest);
    g_string_free(text->kept, true);
    *text = (struct log_text){ kept, position };
}
