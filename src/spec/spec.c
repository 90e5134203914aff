/* Parses a topology file, from a table of keys. */
#include "topofs/spec/spec.h"

#include "spec_clashes.h"
#include "spec_values.h"

#include "topofs/base/each.h"
#include "topofs/base/inifile.h"
#include "topofs/base/limits.h"
#include "topofs/base/shared_text.h"
#include "topofs/base/text.h"
#include "topofs/spec/named_ports.h"

#include <stddef.h>

/* A field of struct spec. If it is a string, spec_free frees it. */
#define FIELD(name) .offset = offsetof(struct spec, name), .is_string = IS_STRING(name)
#define IS_STRING(name) _Generic((struct spec){ 0 }.name, char * : true, default : false)

/* The keys of [topology]. A new one goes last: see KEYS_OF_FORMAT_1. */
static const struct spec_key {
    const char *name; /* NULL if no line sets it, so that it is neither found nor suggested */
    parse_fn *parse;
    const char *default_value; /* as a file would give it; NULL leaves the field zero */
    size_t offset;
    bool is_string;
    bool is_verbatim;        /* quotes and what looks like a comment are part of the value */
    const char *stored_name; /* of a row that has no name */
} keys[] = {
    /* clang-format off */
    { "command",         parse_text,         NULL,      FIELD(command), .is_verbatim = true },
    { "workers",         parse_workers,      "1",       .offset = 0 },
    { "message-timeout", parse_duration,     "30",      FIELD(message_timeout) },
    { "directory",       parse_path,         NULL,      FIELD(directory) },
    { "env-file",        parse_path,         NULL,      FIELD(env_file) },
    { "heartbeat",       parse_heartbeat,    "process", .offset = 0, .is_verbatim = true },
    { "watchdog",        parse_period,       "30",      FIELD(watchdog) },
    { "ready-after",     parse_duration,     "1",       FIELD(ready_after) },
    { "stable-after",    parse_duration,     "10",      FIELD(stable_after) },
    { "pause-signal",    parse_pause_signal, "none",    FIELD(pause_signal) },
    { "resume-signal",   parse_pause_signal, "none",    FIELD(resume_signal) },
    { "stop-timeout",    parse_duration,     "30",      FIELD(stop_timeout) },
    { "max-unavailable", parse_workers_or_0, "1",       FIELD(max_unavailable) },
    { .stored_name = "[package]" },
    { .stored_name = "[download]" },
    { "log-size",        parse_log_size,     "64K",     FIELD(log_size) },
    { "journald",        parse_switch,       "off",     FIELD(journald) },
    { .stored_name = "[check]" },
    { .stored_name = "[signal]" },
    { "check-interval",  parse_check_period, "2",       FIELD(check_interval) },
    { "check-timeout",   parse_check_period, "2",       FIELD(check_timeout) },
    { "launch-timeout",  parse_period,       NULL,      FIELD(launch_timeout) },
    { "stop-signal",     parse_stop_signal,  "TERM",    FIELD(stop_signal) },
    { "stop-delay",      parse_duration,     "0",       FIELD(stop_delay) },
    { "max-surge",       parse_workers_or_0, "0",       FIELD(max_surge) },
    { "canary",          parse_workers_or_0, "0",       FIELD(canary) },
    { "promote",         parse_promotion,    "auto",    FIELD(promote) },
    { "auto-rollback",   parse_switch,       "off",     FIELD(auto_rollback) },
    { "uses",            parse_names,        NULL,      .offset = offsetof(struct spec, uses) },
    { .stored_name = "[each]" },
    { "where",           parse_selector,     NULL,      FIELD(where) },
    { "spread",          parse_label_key,    NULL,      FIELD(spread) },
    { "memory",          resources_parse_memory, NULL,  FIELD(reserves.memory) },
    { "cpu",             resources_parse_cpu, NULL,     FIELD(reserves.cpu) },
    { "ports",           port_names_parse,   NULL,      FIELD(ports) },
    { "data",            parse_switch,       "off",     FIELD(data) },
    { "exclusive",       parse_switch,       "off",     FIELD(exclusive) },
    { "kind",            parse_kind,         "service", FIELD(kind) },
    { "retries",         parse_retries,      "0",       FIELD(retries) },
    { "timeout",         parse_timeout,      "none",    FIELD(timeout) },
    { "schedule",        parse_schedule,     "none",    FIELD(schedule) },
    { "timezone",        parse_timezone,     NULL,      FIELD(timezone) },
    /* clang-format on */
};

G_STATIC_ASSERT(G_N_ELEMENTS(keys) < 63);

const char *spec_key_name(int bit)
{
    if (bit >= (int)G_N_ELEMENTS(keys))
        return NULL;
    return keys[bit].name ? keys[bit].name : keys[bit].stored_name;
}

key_set spec_known_keys(void)
{
    return ((key_set)1 << G_N_ELEMENTS(keys)) - 1;
}

const char *spec_first_key(key_set set)
{
    g_assert(set != 0);
    const char *name = spec_key_name(__builtin_ctzll(set));
    return name ? name : "(unknown)";
}

char *spec_describe_first_key(key_set set)
{
    const char *name = spec_first_key(set);
    if (strcmp(name, spec_first_key(KEY_PACKAGE)) == 0)
        return g_strdup("links, archives and large files");
    if (strcmp(name, spec_first_key(KEY_CHECK)) == 0)
        return g_strdup("a tcp, http or exec heartbeat");
    if (strcmp(name, spec_first_key(KEY_EACH)) == 0)
        return g_strdup("\"workers = each\"");
    return g_strconcat(name[0] == '[' ? "" : "the key ", name, NULL);
}

static void *field_of(struct spec *spec, const struct spec_key *key)
{
    return (char *)spec + key->offset;
}

static void set_defaults(struct spec *spec)
{
    for (const struct spec_key *key = keys; key < keys + G_N_ELEMENTS(keys); key++) {
        if (key->default_value && !key->parse(key->default_value, field_of(spec, key), NULL))
            g_assert_not_reached();
    }
}

struct spec_parser {
    struct spec *spec;
    GPtrArray *task_counts; /* [tasks], kept apart because it may come before [executors] */
    GHashTable *lines;      /* where each key was set, by key_id */
};

/* Identifies a key, to detect repeats. Letter case matters only for variables and paths. */
static char *key_id(const char *section, const char *key)
{
    char *id = g_strconcat(section, " ", key, NULL);
    bool keeps_case = strcmp(section, "env") == 0 || strcmp(section, "download") == 0;
    for (char *at = id; *at && !keeps_case; at++)
        *at = g_ascii_tolower(*at);
    return id;
}

static int line_of(const struct spec_parser *parser, const char *section, const char *key)
{
    g_autofree char *id = key_id(section, key);
    const int *line = g_hash_table_lookup(parser->lines, id);
    return line ? *line : 0;
}

static bool mark_as_set(struct spec_parser *parser, const char *section, const char *key, int line,
                        GError **error)
{
    int earlier = line_of(parser, section, key);
    if (earlier)
        return fail(error, FAULT_INVALID, "\"%s\" is already set on line %d", key, earlier);
    g_hash_table_insert(parser->lines, key_id(section, key), g_memdup2(&line, sizeof line));
    return true;
}

static bool take_key(struct spec_parser *parser, const struct ini_entry *entry, GError **error)
{
    int found = text_find(entry->key, TEXT_TABLE(keys));
    if (found < 0)
        return fail(error, FAULT_INVALID, "unknown key \"%s\"%s", entry->key,
                    text_suggest(entry->key, TEXT_TABLE(keys)).text);
    const struct spec_key *key = &keys[found];
    if (!mark_as_set(parser, "topology", key->name, entry->line, error))
        return false;

    parser->spec->keys |= (key_set)1 << found;
    g_autofree char *plain = inifile_plain_value(entry->value);
    const char *value = key->is_verbatim ? entry->value : plain;
    if (key->parse(value, field_of(parser->spec, key), error))
        return true;
    g_prefix_error(error, "%s: ", key->name);
    return false;
}

bool spec_has_key(const char *key)
{
    return text_find(key, TEXT_TABLE(keys)) >= 0;
}

/* A line that is appended to a file lands in its last section. */
static const char *misplacement_hint(const struct ini_entry *entry)
{
    return spec_has_key(entry->key) ? " (it belongs under [topology])" : "";
}

static bool add_count(GPtrArray *components, const struct ini_entry *entry, int least,
                      GError **error)
{
    if (!component_name_is_valid(entry->key))
        return fail(error, FAULT_INVALID,
                    "\"%s\" is not a component's name: use 1 to %d of A-Za-z0-9_%s", entry->key,
                    LIMIT_COMPONENT_NAME, misplacement_hint(entry));
    if (components->len == LIMIT_COMPONENTS)
        return fail(error, FAULT_TOO_BIG, "over the limit of %d components", LIMIT_COMPONENTS);

    g_autofree char *value = inifile_plain_value(entry->value);
    int count = 0;
    if (!text_parse_count(value, least, LIMIT_TASKS, &count, error)) {
        g_prefix_error(error, "%s%s: ", entry->key, misplacement_hint(entry));
        return false;
    }
    components_add(components, entry->key, count, count);
    return true;
}

static bool take_executors(struct spec_parser *parser, const struct ini_entry *entry,
                           GError **error)
{
    return mark_as_set(parser, "executors", entry->key, entry->line, error) &&
           add_count(parser->spec->components, entry, 1, error);
}

static bool take_tasks(struct spec_parser *parser, const struct ini_entry *entry, GError **error)
{
    return mark_as_set(parser, "tasks", entry->key, entry->line, error) &&
           add_count(parser->task_counts, entry, 0, error);
}

static bool take_variable(struct spec_parser *parser, const struct ini_entry *entry, GError **error)
{
    if (!text_is_word(entry->key, "", LIMIT_SPEC_BYTES) || g_ascii_isdigit(entry->key[0]))
        return fail(
            error, FAULT_INVALID,
            "\"%s\" is not a variable's name: use A-Za-z0-9_ and do not start with a digit%s",
            entry->key, misplacement_hint(entry));
    if (g_str_has_prefix(entry->key, "TOPOFS_"))
        return fail(error, FAULT_INVALID, "topofs sets the variables TOPOFS_*: rename \"%s\"",
                    entry->key);
    if (!mark_as_set(parser, "env", entry->key, entry->line, error))
        return false;
    g_ptr_array_add(parser->spec->env, g_strconcat(entry->key, "=", entry->value, NULL));
    return true;
}

static bool check_no_clash(const struct spec_parser *parser, const struct download *download,
                           GError **error)
{
    EACH (const struct download, earlier, parser->spec->downloads) {
        if (download_clashes(earlier, download))
            return fail(error, FAULT_INVALID,
                        "\"%s\" and line %d's \"%s\" make one path both a file and a folder: "
                        "rename one",
                        download->path, line_of(parser, "download", earlier->path), earlier->path);
    }
    return true;
}

static bool take_download(struct spec_parser *parser, const struct ini_entry *entry, GError **error)
{
    if (parser->spec->downloads->len == LIMIT_DOWNLOADS)
        return fail(error, FAULT_TOO_BIG, "over the limit of %d downloads: put some in an archive",
                    LIMIT_DOWNLOADS);
    SCOPED(download) *download = download_parse(entry->key, entry->value, error);
    if (!download && spec_has_key(entry->key))
        g_prefix_error(error, "%s%s: ", entry->key, misplacement_hint(entry));
    if (!download || !mark_as_set(parser, "download", download->path, entry->line, error) ||
        !check_no_clash(parser, download, error))
        return false;
    parser->spec->keys |= KEY_DOWNLOAD;
    g_ptr_array_add(parser->spec->downloads, g_steal_pointer(&download));
    return true;
}

static bool take_entry(void *context, const struct ini_entry *entry, GError **error)
{
    static const struct {
        const char *name;
        bool (*take)(struct spec_parser *parser, const struct ini_entry *entry, GError **error);
    } sections[] = {
        { "", take_key },        { "topology", take_key }, { "executors", take_executors },
        { "tasks", take_tasks }, { "env", take_variable }, { "download", take_download },
    };
    int found = text_find(entry->section, TEXT_TABLE(sections));
    if (found < 0)
        return fail(
            error, FAULT_INVALID,
            "unknown section [%s]%s: use [topology], [executors], [tasks], [env] or [download]",
            entry->section, text_suggest(entry->section, TEXT_TABLE(sections)).text);
    return sections[found].take(context, entry, error);
}

static bool apply_task_counts(const struct spec_parser *parser, const char *origin, GError **error)
{
    EACH (const struct component, given, parser->task_counts) {
        struct component *component = components_find(parser->spec->components, given->name);
        if (!component)
            return fail(error, FAULT_INVALID,
                        "%s:%d: unknown component \"%s\": list it under [executors]", origin,
                        line_of(parser, "tasks", given->name), given->name);
        component->tasks = given->tasks;
        component->executors = MIN(component->executors, component->tasks);
    }
    return true;
}

static bool check_spec(const struct spec *spec, const char *origin, GError **error)
{
    if (!spec->command)
        return fail(error, FAULT_INVALID,
                    "%s: there is no command: add \"command = PROGRAM\" under [topology]", origin);
    int tasks = 0;
    EACH (const struct component, component, spec->components)
        tasks += component->tasks;
    if (tasks > LIMIT_TASKS)
        return fail(error, FAULT_TOO_BIG, "%s: %d tasks in all are over the limit of %d", origin,
                    tasks, LIMIT_TASKS);
    if (tasks == 0 && spec->components->len > 0)
        return fail(error, FAULT_INVALID, "%s: no component has a task: give one at least 1",
                    origin);
    return true;
}

static bool check_no_key_clashes(const struct spec_parser *parser, const char *origin,
                                 GError **error)
{
    struct clash clash =
        spec_find_clash(parser->spec, line_of(parser, "topology", "stop-signal") != 0);
    return !clash.key || fail(error, FAULT_INVALID, "%s:%d: %s: %s", origin,
                              line_of(parser, "topology", clash.key), clash.key, clash.problem);
}

struct spec *spec_new(void)
{
    struct spec *spec = g_new0(struct spec, 1);
    spec->uses = g_ptr_array_new_with_free_func(g_free);
    spec->components = components_new();
    spec->env = g_ptr_array_new_with_free_func(g_free);
    spec->downloads = g_ptr_array_new_with_free_func((GDestroyNotify)download_free);
    return spec;
}

struct spec *spec_parse(const char *origin, const char *text, size_t length, GError **error)
{
    if (length > LIMIT_SPEC_BYTES) {
        fail(error, FAULT_TOO_BIG, "%s: the file is over the limit of %d KiB", origin,
             LIMIT_SPEC_BYTES / KIB);
        return NULL;
    }
    SCOPED(spec) *spec = spec_new();
    set_defaults(spec);
    g_autoptr(GString) bytes = g_string_new_len(text, (gssize)length);
    spec->text = shared_text_of(bytes->str);

    g_autoptr(GPtrArray) task_counts = components_new();
    g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct spec_parser parser = { spec, task_counts, lines };
    if (!inifile_parse(origin, bytes->str, length, take_entry, &parser, error) ||
        !apply_task_counts(&parser, origin, error) || !check_spec(spec, origin, error) ||
        !check_no_key_clashes(&parser, origin, error))
        return NULL;
    return g_steal_pointer(&spec);
}

struct spec *spec_ref(struct spec *spec)
{
    spec->further_owners++;
    return spec;
}

void spec_free(struct spec *spec)
{
    if (!spec || spec->further_owners-- > 0)
        return;
    shared_text_unref(spec->text);
    for (const struct spec_key *key = keys; key < keys + G_N_ELEMENTS(keys); key++) {
        if (key->is_string)
            g_free(*(char **)field_of(spec, key));
    }
    g_free(spec->check_target);
    g_ptr_array_unref(spec->uses);
    g_ptr_array_unref(spec->components);
    g_ptr_array_unref(spec->env);
    g_ptr_array_unref(spec->downloads);
    g_free(spec);
}
