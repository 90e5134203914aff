#include "topofs/spec/jar_spec.h"

#include "topofs/base/inifile.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

static bool set_jar(struct jar_spec *spec, const char *value, GError **error)
{
    spec->jar = inifile_plain_value(value);
    if (!spec->jar[0] || strpbrk(spec->jar, ":*"))
        return fail(error, FAULT_INVALID, "jar: name one file, with no \":\" or \"*\" in its path");
    return true;
}

static bool set_main(struct jar_spec *spec, const char *value, GError **error)
{
    spec->main = inifile_plain_value(value);
    if (!g_regex_match_simple("^[\\pL_$][\\pL\\pN_$.]*$", spec->main, 0, 0))
        return fail(
            error, FAULT_INVALID,
            "main: \"%s\" is not a class such as com.example.Words: its arguments go in args",
            spec->main);
    return true;
}

static bool set_args(struct jar_spec *spec, const char *value, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return g_shell_parse_argv(value, NULL, &spec->args, &cause) ||
           cause->code == G_SHELL_ERROR_EMPTY_STRING ||
           fail(error, FAULT_INVALID, "args: a quote is not closed, or the line ends in \\");
}

static const struct {
    const char *name;
    bool (*set)(struct jar_spec *spec, const char *value, GError **error);
} keys[] = {
    { "jar", set_jar },
    { "main", set_main },
    { "args", set_args },
};

struct jar_spec_parser {
    struct jar_spec *spec;
    int lines[G_N_ELEMENTS(keys)];
};

static bool take_entry(void *context, const struct ini_entry *entry, GError **error)
{
    struct jar_spec_parser *parser = context;
    if (entry->section[0] && !text_same_keyword(entry->section, "topology"))
        return fail(error, FAULT_INVALID, "a Storm topology has no section [%s]", entry->section);
    int key = text_find(entry->key, TEXT_TABLE(keys));
    if (key < 0)
        return fail(error, FAULT_INVALID,
                    "unknown key \"%s\"%s: a Storm topology has only jar, main and args",
                    entry->key, text_suggest(entry->key, TEXT_TABLE(keys)).text);
    if (parser->lines[key])
        return fail(error, FAULT_INVALID, "\"%s\" is already set on line %d", entry->key,
                    parser->lines[key]);
    parser->lines[key] = entry->line;
    return keys[key].set(parser->spec, entry->value, error);
}

struct jar_spec *jar_spec_parse(const char *origin, const char *text, size_t length, GError **error)
{
    if (length > LIMIT_SPEC_BYTES) {
        fail(error, FAULT_TOO_BIG, "%s: the file is over the limit of %d KiB", origin,
             LIMIT_SPEC_BYTES / KIB);
        return NULL;
    }
    SCOPED(jar_spec) *spec = g_new0(struct jar_spec, 1);
    if (!inifile_parse(origin, text, length, take_entry, &(struct jar_spec_parser){ .spec = spec },
                       error))
        return NULL;
    if (!spec->jar || !spec->main) {
        fail(error, FAULT_INVALID, "%s: a key is missing: add a line such as \"%s\"", origin,
             spec->jar ? "main = com.example.Words" : "jar = words.jar");
        return NULL;
    }
    if (!spec->args)
        spec->args = g_new0(char *, 1);
    return g_steal_pointer(&spec);
}

void jar_spec_free(struct jar_spec *spec)
{
    g_free(spec->jar);
    g_free(spec->main);
    g_strfreev(spec->args);
    g_free(spec);
}
