/* Finds the lines of a topology file that are valid, but probably a mistake. */
#include "topofs/spec/spec.h"

#include "topofs/base/inifile.h"
#include "topofs/base/text.h"

struct spec_linter {
    const char *origin;
    const struct spec *spec;
    GPtrArray *warnings;
    /* The entry before this one. */
    int line;
    size_t indent;
};

/* Other INI parsers treat such a line as a continuation of the value above. */
static const char *lint_indent(const struct spec_linter *linter, const struct ini_entry *entry)
{
    if (linter->line == 0 || entry->line != linter->line + 1 || entry->indent <= linter->indent)
        return NULL;
    return "this indented line is a key of its own, and does not continue the value above: join "
           "the two, or indent them alike";
}

static bool is_in_topology(const struct ini_entry *entry)
{
    return !entry->section[0] || text_same_keyword(entry->section, "topology");
}

/* A line that is appended to a file lands in its last section. */
static const char *lint_section(const struct ini_entry *entry)
{
    g_autofree char *lower = g_ascii_strdown(entry->key, -1);
    if (is_in_topology(entry) || !spec_has_key(entry->key) || strcmp(lower, entry->key) != 0)
        return NULL;
    return "this is named like a key of [topology], but stands in another section: move it up";
}

static const char *lint_variable(const char *value)
{
    size_t length = strlen(value);
    if (text_names_variable(value) || g_str_has_prefix(value, "~/"))
        return "[env] expands no $ or ~, and keeps any quotes: write the value in full, or set it "
               "in the command";
    if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0])
        return "the quotes are part of the value in [env]: leave them out";
    if (strstr(value, " #") || strstr(value, "\t#") || strstr(value, " ;") || strstr(value, "\t;"))
        return "what follows # or ; is part of the value in [env]: give a comment its own line";
    if (text_has_pasted_edge(value))
        return "the value has a curly quote or an odd space at an end, which stays in it";
    return NULL;
}

static const char *lint_command(const char *value)
{
    const char *closing = value[0] && strchr("\"'", value[0]) ? strchr(value + 1, value[0]) : NULL;
    if (closing && !closing[1] && strchr(value, ' '))
        return "in these quotes the whole command is one program's name: leave them out, unless "
               "that name has a space";
    if (text_has_pasted_edge(value) || strstr(value, "\u00a0"))
        return "the command has a curly quote or a no-break space, which the shell takes for part "
               "of a word";
    return NULL;
}

static const char *lint_check_command(const char *value)
{
    bool is_other_use = g_str_has_suffix(value, "\\&") || g_str_has_suffix(value, "&&");
    if (g_str_has_suffix(value, "&") && !is_other_use)
        return "with & at its end the check passes at once, and what it started is killed: leave "
               "the & out";
    return lint_command(value);
}

static const char *lint_key(const struct spec *spec, const struct ini_entry *entry)
{
    if (text_same_keyword(entry->key, "command"))
        return lint_command(entry->value);
    if (text_same_keyword(entry->key, "heartbeat") && spec->heartbeat == HEARTBEAT_EXEC)
        return lint_check_command(spec->check_target);
    bool times_check = text_same_keyword(entry->key, "check-interval") ||
                       text_same_keyword(entry->key, "check-timeout");
    if (times_check && !spec_has_check(spec))
        return "this key has no effect without a check: set heartbeat to tcp, http PATH or exec "
               "COMMAND";
    if (text_same_keyword(entry->key, "timezone") && !spec->schedule)
        return "this key has no effect without a schedule: a worker's own zone is TZ in [env]";
    return NULL;
}

static bool lint_entry(void *context, const struct ini_entry *entry, G_GNUC_UNUSED GError **error)
{
    struct spec_linter *linter = context;
    /* A line that is accepted there has a URL and a digest, so it was meant as a download. */
    if (text_same_keyword(entry->section, "download"))
        return true;
    const char *warning = lint_indent(linter, entry);
    if (!warning)
        warning = lint_section(entry);
    if (!warning && text_same_keyword(entry->section, "env"))
        warning = lint_variable(entry->value);
    else if (!warning && is_in_topology(entry))
        warning = lint_key(linter->spec, entry);
    if (warning)
        g_ptr_array_add(linter->warnings,
                        g_strdup_printf("%s:%d: %s", linter->origin, entry->line, warning));
    linter->line = entry->line;
    linter->indent = entry->indent;
    return true;
}

void spec_find_warnings(const char *origin, const char *text, GPtrArray *warnings)
{
    SCOPED(spec) *spec = spec_parse(origin, text, strlen(text), NULL);
    struct spec_linter linter = { .origin = origin, .spec = spec, .warnings = warnings };
    if (spec)
        inifile_parse(origin, text, strlen(text), lint_entry, &linter, NULL);
}
