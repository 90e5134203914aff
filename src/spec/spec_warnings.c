/* The lines of a topology file that are valid, and probably a mistake. */
#include "topofs/spec/spec.h"

#include "topofs/base/inifile.h"
#include "topofs/base/text.h"

struct reviewer {
    const char *origin;
    GPtrArray *warnings;
    /* The entry before this one. */
    int line;
    size_t indent;
};

/* Other programs take such a line for more of the value above. */
static const char *review_indent(const struct reviewer *reviewer, const struct ini_entry *entry)
{
    if (reviewer->line == 0 || entry->line != reviewer->line + 1 ||
        entry->indent <= reviewer->indent)
        return NULL;
    return "this indented line is a key of its own, and does not continue the value above: join "
           "the two, or indent them alike";
}

/* A line that is appended to a file lands in its last section. */
static const char *review_place(const struct ini_entry *entry)
{
    bool is_elsewhere = entry->section[0] && !text_same_keyword(entry->section, "topology");
    g_autofree char *lower = g_ascii_strdown(entry->key, -1);
    if (!is_elsewhere || !spec_has_key(entry->key) || strcmp(lower, entry->key) != 0)
        return NULL;
    return "this is named like a key of [topology], but stands in another section: move it up";
}

static const char *review_variable(const char *value)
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

static bool review(void *context, const struct ini_entry *entry, G_GNUC_UNUSED GError **error)
{
    struct reviewer *reviewer = context;
    const char *warning = review_indent(reviewer, entry);
    if (!warning)
        warning = review_place(entry);
    if (!warning && text_same_keyword(entry->section, "env"))
        warning = review_variable(entry->value);
    if (warning)
        g_ptr_array_add(reviewer->warnings,
                        g_strdup_printf("%s:%d: %s", reviewer->origin, entry->line, warning));
    reviewer->line = entry->line;
    reviewer->indent = entry->indent;
    return true;
}

void spec_find_warnings(const char *origin, const char *text, GPtrArray *warnings)
{
    struct reviewer reviewer = { .origin = origin, .warnings = warnings };
    inifile_parse(origin, text, strlen(text), review, &reviewer, NULL);
}
