#include "topofs/base/inifile.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <ini.h>

struct ini_parser {
    const char *next;
    const char *end;
    int line;
    size_t indent;
    char *text;     /* the current line, trimmed */
    bool continued; /* the previous line ended in a backslash, as in a shell script */
    ini_entry_fn on_entry;
    void *context;
    GError *error;
};

char *inifile_plain_spaces(const char *text)
{
    GString *copy = g_string_new(text);
    g_string_replace(copy, "\xc2\xa0", "  ", 0);
    return g_strdelimit(g_string_free(copy, false), "\v\f", ' ');
}

static char *trimmed(const char *text)
{
    g_autofree char *plain = g_strchomp(inifile_plain_spaces(text));
    size_t start = strspn(plain, " \t");
    return g_strndup(text + start, strlen(plain) - start);
}

static bool check_encoding(const char *line, size_t length, size_t limit, GError **error)
{
    if (!g_utf8_validate_len(line, length, NULL))
        return fail(error, FAULT_INVALID, "this is not UTF-8 text: save the file as UTF-8");
    if (length > limit)
        return fail(error, FAULT_TOO_BIG, "this line is over the limit of %zu bytes", limit);
    return true;
}

static bool is_blank(const char *text)
{
    return !text[0] || text[0] == ';' || text[0] == '#';
}

/* Refuses the lines that inih would misread without an error. */
static bool check_line(struct ini_parser *parser, const char *line)
{
    if (is_blank(line)) {
        parser->continued = false;
        return true;
    }
    if (parser->continued)
        return fail(&parser->error, FAULT_INVALID,
                    "the line before ends in \\, but a value is one line: join the two");
    parser->continued = g_str_has_suffix(line, " \\");

    const char *closing = line[0] == '[' ? strchr(line, ']') : NULL;
    g_autofree char *rest = closing ? trimmed(closing + 1) : NULL;
    if (rest && !is_blank(rest))
        return fail(&parser->error, FAULT_INVALID,
                    "\"%s\" follows a section's header: give it a line of its own", rest);
    return true;
}

static size_t key_length(const char *line)
{
    return strcspn(line, "=:");
}

/*
 * Gives inih one line at a time, because inih does not tell its handler the line's number. By
 * default inih cuts a value at " ;" and a line at 199 bytes, and only Debian's build can be told
 * not to. So inih sees only the start of an entry's key and the separator, and take_entry reads the
 * real line.
 */
static char *read_line(char *buffer, int size, void *stream)
{
    struct ini_parser *parser = stream;
    if (parser->error || parser->next == parser->end)
        return NULL;
    parser->line++;

    const char *start = parser->next;
    const char *stop = start;
    while (stop < parser->end && *stop != '\n' && *stop != '\r')
        stop++;
    bool crlf = parser->end - stop >= 2 && stop[0] == '\r' && stop[1] == '\n';
    parser->next = stop + (stop < parser->end) + crlf;

    /* A byte order mark may start any line, since people join files with cat. */
    start += text_mark_length(start, (size_t)(stop - start));
    size_t length = (size_t)(stop - start);
    if (!check_encoding(start, length, LIMIT_SPEC_BYTES, &parser->error))
        return NULL;
    g_autofree char *whole = g_strndup(start, length);
    g_free(parser->text);
    const char *line = parser->text = trimmed(whole);
    parser->indent = strspn(whole, " \t");
    size_t shown = line[0] == '[' ? strlen(line) : key_length(line);
    g_snprintf(buffer, (gulong)size, "%.*s%.1s", (int)MIN(shown, (size_t)size / 2), line,
               line + shown);
    return check_line(parser, line) ? buffer : NULL;
}

static int take_entry(void *user, const char *section, G_GNUC_UNUSED const char *key,
                      G_GNUC_UNUSED const char *value)
{
    struct ini_parser *parser = user;
    size_t length = key_length(parser->text);
    g_autofree char *whole_key = g_strndup(parser->text, length);
    g_autofree char *bare_section = trimmed(section);
    g_autofree char *bare_key = trimmed(whole_key);
    g_autofree char *bare_value = trimmed(parser->text + length + 1);
    struct ini_entry entry = { bare_section, bare_key, bare_value, parser->line, parser->indent };
    parser->on_entry(parser->context, &entry, &parser->error);
    /* Always a success, so that inih reports only syntax errors. read_line stops at ours. */
    return 1;
}

bool inifile_parse(const char *origin, const char *text, size_t length, ini_entry_fn on_entry,
                   void *context, GError **error)
{
    struct ini_parser parser = { text, text + length, .on_entry = on_entry, .context = context };
    int bad_line = ini_parse_stream(read_line, &parser, take_entry, &parser);
    g_free(parser.text);
    if (bad_line != 0) {
        g_clear_error(&parser.error);
        return fail(error, FAULT_INVALID, "%s:%d: expected \"key = value\" or \"[section]\"",
                    origin, bad_line);
    }
    if (parser.error) {
        g_propagate_prefixed_error(error, parser.error, "%s:%d: ", origin, parser.line);
        return false;
    }
    return true;
}

char *inifile_plain_value(const char *value)
{
    g_autofree char *plain = inifile_plain_spaces(value);
    const char *closing = plain[0] == '"' || plain[0] == '\'' ? strchr(plain + 1, plain[0]) : NULL;
    const char *end = closing ? closing : plain;
    while (*end && !(strchr(";#", *end) && (end == plain || g_ascii_isspace(end[-1]))))
        end++;
    while (end > plain && g_ascii_isspace(end[-1]))
        end--;
    if (closing && closing + 1 == end)
        return g_strndup(value + 1, (size_t)(closing - plain - 1));
    return g_strndup(value, (size_t)(end - plain));
}
