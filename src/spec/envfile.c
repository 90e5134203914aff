/* Parses an env-file, and warns where a shell or dotenv would read it differently. */
#include "topofs/spec/envfile.h"

#include "topofs/base/text.h"

#define SPACES " \t\v\f"

struct envfile_parser {
    const char *origin;
    const char *line; /* the start of the line being read */
    const char *end;  /* the end of that line, or of the last line of its value */
    int number;
    GPtrArray *warnings;
};

static void warn(const struct envfile_parser *parser, const char *text)
{
    g_ptr_array_add(parser->warnings,
                    g_strdup_printf("%s:%d: %s", parser->origin, parser->number, text));
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool starts_comment(const char *text)
{
    size_t spaces = strspn(text, SPACES);
    return spaces > 0 && text[spaces] == '#';
}

/* The quote that ends the value, if only spaces or a comment follow it. It may be lines later. */
static const char *closing_quote(const char *value)
{
    const char *at = value + 1;
    while (*at && *at != *value)
        at += *value == '"' && *at == '\\' && at[1] ? 2 : 1;
    if (!*at)
        return NULL;
    char next = at[1 + strspn(at + 1, SPACES)];
    return !next || next == '\n' || starts_comment(at + 1) ? at : NULL;
}

/* The shell and dotenv treat these differently from us, and mostly from each other too. */
static void warn_of_escapes(const struct envfile_parser *parser, const char *value)
{
    if (strchr(value, '\\'))
        warn(parser, "a backslash stays in the value as it is: single quotes say that you mean it");
    if (text_names_variable(value))
        warn(parser, "$ is not expanded here: single quotes say that you mean it");
}

static char *take_unquoted(const struct envfile_parser *parser, const char *start)
{
    g_autofree char *rest = g_strchomp(g_strndup(start, (size_t)(parser->end - start)));
    const char *value = rest + strspn(rest, SPACES);
    size_t length = strlen(value);
    if (is_quote(value[0])) {
        warn(parser, "the value's quotes do not pair up, so some stay in it: use one pair");
        bool is_wrapped = length >= 2 && value[length - 1] == value[0];
        return is_wrapped ? g_strndup(value + 1, length - 2) : g_strdup(value);
    }

    bool has_comment = false;
    for (const char *at = rest; *at; at++)
        has_comment |= starts_comment(at);
    if (has_comment)
        warn(parser, "what follows # is part of the value: put the value in quotes, or the comment "
                     "on a line of its own");
    else if (length > 0 && (!g_utf8_validate(value, -1, NULL) || text_has_pasted_edge(value)))
        warn(parser, "the value is not UTF-8, or has a curly quote or an odd space at an end: "
                     "single quotes say that you mean it");
    warn_of_escapes(parser, value);
    return g_strdup(value);
}

static char *take_value(struct envfile_parser *parser, const char *start)
{
    const char *opening = start + strspn(start, SPACES);
    const char *closing = is_quote(*opening) ? closing_quote(opening) : NULL;
    if (!closing)
        return take_unquoted(parser, start);
    char *value = g_strndup(opening + 1, (size_t)(closing - opening - 1));
    if (*opening == '"')
        warn_of_escapes(parser, value);
    parser->end = strchrnul(closing, '\n');
    return value;
}

static bool take_line(struct envfile_parser *parser, GPtrArray *variables, GError **error)
{
    /* A byte order mark may start any line, since people join files with cat. */
    const char *at = parser->line;
    at += text_mark_length(at, (size_t)(parser->end - at));
    at += strspn(at, SPACES);
    if (at == parser->end || *at == '#')
        return true;
    if (g_str_has_prefix(at, "export ") || g_str_has_prefix(at, "export\t"))
        at += strlen("export ");

    const char *equals = memchr(at, '=', (size_t)(parser->end - at));
    if (!equals)
        return fail(error, FAULT_INVALID, "expected KEY=value");
    g_autofree char *key = g_strstrip(g_strndup(at, (size_t)(equals - at)));
    if (!text_is_word(key, "", strlen(key)) || g_ascii_isdigit(key[0]))
        return fail(error, FAULT_INVALID, "a name takes A-Za-z0-9_ and starts with no digit");
    if (g_str_has_prefix(key, "TOPOFS_"))
        return fail(error, FAULT_INVALID, "names that start with TOPOFS_ are set by topofs");

    g_autofree char *value = take_value(parser, equals + 1);
    g_ptr_array_add(variables, g_strconcat(key, "=", value, NULL));
    return true;
}

GPtrArray *envfile_parse(const char *origin, const char *text, size_t length, GPtrArray *warnings,
                         GError **error)
{
    if (memchr(text, '\0', length)) {
        fail(error, FAULT_INVALID, "%s: holds a NUL byte: save it as UTF-8", origin);
        return NULL;
    }
    g_autoptr(GString) whole = g_string_new_len(text, (gssize)length);
    g_string_replace(whole, "\r\n", "\n", 0);
    g_strdelimit(whole->str, "\r", '\n');

    g_autoptr(GPtrArray) variables = g_ptr_array_new_with_free_func(g_free);
    struct envfile_parser parser = { origin, whole->str, .number = 1, .warnings = warnings };
    while (*parser.line) {
        parser.end = strchrnul(parser.line, '\n');
        if (!take_line(&parser, variables, error)) {
            g_prefix_error(error, "%s:%d: ", origin, parser.number);
            return NULL;
        }
        for (; *parser.line && parser.line <= parser.end; parser.line++)
            parser.number += *parser.line == '\n';
    }
    return g_steal_pointer(&variables);
}
