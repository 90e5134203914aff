#include "topofs/base/settings.h"

#include "topofs/base/inifile.h"
#include "topofs/base/labels.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <stddef.h>
#include <unistd.h>

#define LONGEST_SETTING (3650 * DAY)
#define LARGEST_SIZE (1024 * GIB)
#define USUAL_NIMBUS_PORT 6627

/* Each parser replaces the value in `field`, or leaves it and fails. */
typedef bool (*parse_fn)(const char *text, void *field, GError **error);

static bool parse_period(const char *text, void *field, GError **error)
{
    msec period = 0;
    if (!text_parse_duration(text, LONGEST_SETTING, &period, error))
        return false;
    if (period == 0)
        return fail(error, FAULT_INVALID, "must be more than 0");
    *(msec *)field = period;
    return true;
}

static bool parse_switch(const char *text, void *field, GError **error)
{
    return text_parse_switch(text, field, error);
}

static bool parse_size(const char *text, void *field, GError **error)
{
    int64_t size = 0;
    if (!text_parse_size(text, LARGEST_SIZE, &size, error))
        return false;
    if (size < MIB)
        return fail(error, FAULT_INVALID, "%s is too small: the least is 1M", text);
    *(int64_t *)field = size;
    return true;
}

static bool parse_text(const char *text, void *field, GError **error)
{
    if (!text[0])
        return fail(error, FAULT_INVALID, "needs a value");
    g_free(*(char **)field);
    *(char **)field = g_strdup(text);
    return true;
}

/*
 * Makes the path absolute, because the daemon leaves its working folder. It also expands "~/",
 * which no shell does in a file or after "key=".
 */
static bool parse_path(const char *text, void *field, GError **error)
{
    g_autofree char *path = g_str_has_prefix(text, "~/")
                                ? g_build_filename(g_get_home_dir(), text + 2, NULL)
                                : g_canonicalize_filename(text, NULL);
    return parse_text(text[0] ? path : text, field, error);
}

/* No message quotes the address, which may hold a password. */
static bool parse_store(const char *text, void *field, GError **error)
{
    static const char *const schemes[] = { "http", "https", "s3+http", "s3+https" };
    if (text[0] == '/' || g_str_has_prefix(text, "~/"))
        return parse_path(text, field, error);
    g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    if (!uri || text_find(g_uri_get_scheme(uri), TEXT_TABLE(schemes)) < 0 || !g_uri_get_host(uri) ||
        !g_uri_get_host(uri)[0] || g_uri_get_query(uri) || g_uri_get_fragment(uri))
        return fail(error, FAULT_INVALID,
                    "write /FOLDER, https://HOST/PATH or s3+https://HOST/BUCKET/PREFIX");
    if (g_uri_get_userinfo(uri))
        return fail(error, FAULT_INVALID,
                    "a password here would show in logs: put it and its user in netrc-file");
    const char *path = g_uri_get_path(uri);
    if (g_str_has_prefix(g_uri_get_scheme(uri), "s3") && !path[strspn(path, "/")])
        return fail(error, FAULT_INVALID, "name a bucket: s3+https://HOST/BUCKET/PREFIX");
    g_autofree char *address = g_uri_to_string(uri);
    return parse_text(address, field, error);
}

static bool parse_region(const char *text, void *field, GError **error)
{
    if (!text_is_word(text, "-", LIMIT_NAME))
        return fail(error, FAULT_INVALID, "\"%s\" is not a region such as us-east-1", text);
    return parse_text(text, field, error);
}

bool supervisor_id_is_valid(const char *id)
{
    return text_is_word(id, ".-", LIMIT_NAME) && id[0] != '-' && id[0] != '.';
}

static bool parse_id(const char *text, void *field, GError **error)
{
    if (!supervisor_id_is_valid(text))
        return fail(error, FAULT_INVALID,
                    "\"%s\" is not 1 to %d of A-Za-z0-9_.- that start with neither . nor -", text,
                    LIMIT_NAME);
    return parse_text(text, field, error);
}

bool host_is_valid(const char *host)
{
    return text_is_word(host, ".-:", LIMIT_HOST);
}

static bool parse_host(const char *text, void *field, GError **error)
{
    if (!host_is_valid(text))
        return fail(error, FAULT_INVALID, "\"%s\" is not a host name or an address", text);
    return parse_text(text, field, error);
}

static bool parse_port(const char *text, void *field, GError **error)
{
    return text_parse_count(text, 1, LIMIT_PORT, field, error);
}

static bool parse_service(const char *text, void *field, GError **error)
{
    if (!text_is_word(text, ".-", LIMIT_NAME))
        return fail(
            error, FAULT_INVALID,
            "write only the first part of Nimbus's principal: nimbus for nimbus/HOST@REALM");
    return parse_text(text, field, error);
}

static bool append_nimbus(GString *list, const char *address, GError **error)
{
    g_autofree char *url = g_strconcat("thrift://", address, NULL);
    g_autofree char *host = NULL;
    int port = -1;
    if (strpbrk(address, "/@?#") ||
        !g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, &port, NULL) ||
        !host_is_valid(host) || port == 0)
        return fail(error, FAULT_INVALID, "\"%s\" is not HOST or HOST:PORT", address);
    g_string_append_printf(list, "%s%s:%d", list->len ? " " : "", host,
                           port < 0 ? USUAL_NIMBUS_PORT : port);
    return true;
}

static bool parse_nimbuses(const char *text, void *field, GError **error)
{
    g_auto(GStrv) addresses = g_strsplit_set(text, ", \t", 0);
    g_autoptr(GString) list = g_string_new(NULL);
    for (char **address = addresses; *address; address++) {
        if (**address && !append_nimbus(list, *address, error))
            return false;
    }
    return parse_text(list->str, field, error);
}

static bool parse_slots(const char *text, void *field, GError **error)
{
    g_autoptr(GArray) slots = slots_parse(text, error);
    if (!slots)
        return false;
    if (slots->len == 0)
        return fail(error, FAULT_INVALID, "needs at least one port");
    g_clear_pointer((GArray **)field, g_array_unref);
    *(GArray **)field = g_steal_pointer(&slots);
    return true;
}

static bool parse_labels(const char *text, void *field, GError **error)
{
    char *labels = labels_parse(text, error);
    if (!labels)
        return false;
    g_free(*(char **)field);
    *(char **)field = labels;
    return true;
}

#define FIELD(name) offsetof(struct settings, name)

static const struct setting {
    const char *name;
    enum settings_scope scope;
    parse_fn parse;
    size_t field;
    const char *default_text;
    const char *meaning;
} table[] = {
    /* clang-format off */
    { "monitor-interval",   SCOPE_MOUNT,      parse_period, FIELD(monitor_interval),   "10",
      "period of the monitor event" },
    { "heartbeat-timeout",  SCOPE_MOUNT,      parse_period, FIELD(heartbeat_timeout),  "30",
      "silence after which a worker or supervisor is lost" },
    { "launch-timeout",     SCOPE_MOUNT,      parse_period, FIELD(launch_timeout),     "120",
      "time that a new worker has for its first heartbeat" },
    { "avoid-period",       SCOPE_MOUNT,      parse_period, FIELD(avoid_period),       "30m",
      "how long a slot that fails workers is avoided" },
    { "cleanup-interval",   SCOPE_MOUNT,      parse_period, FIELD(cleanup_interval),   "10",
      "period of the cleanup" },
    { "inbox-expiry",       SCOPE_MOUNT,      parse_period, FIELD(inbox_expiry),       "1h",
      "how long an untouched inbox entry is kept" },
    { "inbox-size",         SCOPE_MOUNT,      parse_size,   FIELD(inbox_size),         "8G",
      "the most that the whole inbox holds" },
    { "store-retention",    SCOPE_MOUNT,      parse_period, FIELD(store_retention),    "1d",
      "how long an object outlasts its last use" },
    { "audit-retention",    SCOPE_MOUNT,      parse_period, FIELD(audit_retention),    "30d",
      "how long the events of commands are kept" },
    { "command-timeout",    SCOPE_MOUNT,      parse_period, FIELD(command_timeout),    "15",
      "longest that a command waits" },
    { "observer",           SCOPE_MOUNT,      parse_switch, FIELD(observer),           NULL,
      "take commands, but never lead" },
    { "ro",                 SCOPE_MOUNT,      parse_switch, FIELD(read_only),          NULL,
      "take no commands, and never lead" },
    { "allow_other",        SCOPE_MOUNT,      parse_switch, FIELD(allow_other),        NULL,
      "let other users read the mount" },
    { "operators",          SCOPE_MOUNT,      parse_text,   FIELD(operators),          NULL,
      "group that may write, besides the owner and root" },
    { "storm",              SCOPE_MOUNT,      parse_switch, FIELD(storm),              NULL,
      "SOURCE is the ZooKeeper of an Apache Storm cluster" },
    { "storm-home",         SCOPE_MOUNT,      parse_path,   FIELD(storm_home),         NULL,
      "where Storm is installed, for submit and apply of a jar" },
    { "submit-timeout",     SCOPE_MOUNT,      parse_period, FIELD(submit_timeout),     "60",
      "longest that a jar's main may run" },
    { "nimbus",             SCOPE_MOUNT,      parse_nimbuses, FIELD(nimbus),           NULL,
      "Storm's nimbus.seeds, for a mount that cannot read its ZooKeeper" },
    { "nimbus-secret-file", SCOPE_MOUNT,      parse_path,   FIELD(nimbus_secret_file), NULL,
      "holds user:password for a Nimbus that takes DIGEST-MD5" },
    { "nimbus-kerberos",    SCOPE_MOUNT,      parse_service, FIELD(nimbus_kerberos),   NULL,
      "the service name of a Nimbus that takes Kerberos" },
    { "logviewer-port",     SCOPE_MOUNT,      parse_port,   FIELD(logviewer_port),     "8000",
      "of the logviewer on each of Storm's hosts" },
    { "session-timeout",    SCOPE_BOTH,       parse_period, FIELD(session_timeout),    "6",
      "of the ZooKeeper session" },
    { "secret-file",        SCOPE_BOTH,       parse_path,   FIELD(secret_file),        NULL,
      "holds user:password for ZooKeeper's digest ACLs" },
    { "zk-tls-ca",          SCOPE_BOTH,       parse_path,   FIELD(tls_ca),             NULL,
      "PEM file with the CA of ZooKeeper's servers; it turns TLS on" },
    { "zk-tls-cert",        SCOPE_BOTH,       parse_path,   FIELD(tls_cert),           NULL,
      "PEM file with our certificate, for mutual TLS" },
    { "zk-tls-key",         SCOPE_BOTH,       parse_path,   FIELD(tls_key),            NULL,
      "PEM file with that certificate's key" },
    { "state-dir",          SCOPE_BOTH,       parse_path,   FIELD(state_dir),          NULL,
      "local files: ~/.local/state/topofs, or /var/lib/topofs" },
    { "store",              SCOPE_BOTH,       parse_store,  FIELD(store),              NULL,
      "a folder, or an https:// or s3+https:// URL, for large programs" },
    { "store-region",       SCOPE_BOTH,       parse_region, FIELD(store_region),       "us-east-1",
      "the region for which S3 requests are signed" },
    { "netrc-file",         SCOPE_BOTH,       parse_path,   FIELD(netrc_file),         NULL,
      "holds passwords and S3 keys, by host" },
    { "id",                 SCOPE_SUPERVISOR, parse_id,     FIELD(id),                 NULL,
      "the supervisor's name: by default, the host name" },
    { "host",               SCOPE_SUPERVISOR, parse_host,   FIELD(host),               NULL,
      "the address that peers use: by default, the host name" },
    { "slots",              SCOPE_SUPERVISOR, parse_slots,  FIELD(slots),              "7700-7715",
      "ports, with one worker in each" },
    { "heartbeat-interval", SCOPE_SUPERVISOR, parse_period, FIELD(heartbeat_interval), "3",
      "period of the supervisor's report" },
    { "fetch-timeout",      SCOPE_SUPERVISOR, parse_period, FIELD(fetch_timeout),      "30",
      "longest that a fetch or a download may stall" },
    { "run-as",             SCOPE_SUPERVISOR, parse_text,   FIELD(run_as),             NULL,
      "the workers' user: our own, or nobody for root" },
    { "labels",             SCOPE_SUPERVISOR, parse_labels, FIELD(labels),             NULL,
      "words and pairs for `where` and `spread`, as in 'ssd zone=a'" },
    { "memory",             SCOPE_SUPERVISOR, resources_parse_memory, FIELD(capacity.memory), NULL,
      "what workers may reserve: by default, all of the host's" },
    { "cpu",                SCOPE_SUPERVISOR, resources_parse_cpu, FIELD(capacity.cpu), NULL,
      "the cores that workers may reserve: by default, all" },
    { "data-dir",           SCOPE_SUPERVISOR, parse_path,   FIELD(data_dir),           NULL,
      "workers' lasting folders: by default, data/ in state-dir" },
    { "cgroup",             SCOPE_SUPERVISOR, parse_path,   FIELD(cgroup),             NULL,
      "a delegated cgroup v2 folder, in which workers get their limits" },
    /* clang-format on */
};

static void *field_of(struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->field;
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){
        .state_dir = geteuid() == 0 ? g_strdup("/var/lib/topofs")
                                    : g_build_filename(g_get_user_state_dir(), "topofs", NULL),
        .id = g_strdup(g_get_host_name()),
        .host = g_strdup(g_get_host_name()),
        .given = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        if (table[i].default_text)
            table[i].parse(table[i].default_text, field_of(settings, &table[i]), NULL);
    }
}

void settings_clear(struct settings *settings)
{
    g_free(settings->operators);
    g_free(settings->storm_home);
    g_free(settings->nimbus);
    g_free(settings->nimbus_secret_file);
    g_free(settings->nimbus_kerberos);
    g_free(settings->secret_file);
    g_free(settings->tls_ca);
    g_free(settings->tls_cert);
    g_free(settings->tls_key);
    g_free(settings->state_dir);
    g_free(settings->store);
    g_free(settings->store_region);
    g_free(settings->netrc_file);
    g_free(settings->id);
    g_free(settings->host);
    g_free(settings->run_as);
    g_free(settings->labels);
    g_free(settings->data_dir);
    g_free(settings->cgroup);
    g_array_unref(settings->slots);
    g_hash_table_unref(settings->given);
}

static const struct setting *find_setting(const char *key, enum settings_scope scope,
                                          GError **error)
{
    int found = text_find(key, TEXT_TABLE(table));
    if (found < 0) {
        fail(error, FAULT_INVALID, "unknown setting \"%s\"%s", key,
             text_suggest(key, TEXT_TABLE(table)).text);
        return NULL;
    }
    if (!(table[found].scope & scope)) {
        fail(error, FAULT_INVALID, "\"%s\" is a setting of a %s", key,
             scope == SCOPE_MOUNT ? "supervisor, not of a mount" : "mount, not of a supervisor");
        return NULL;
    }
    return &table[found];
}

static bool assign(struct settings *settings, const struct setting *setting, const char *value,
                   GError **error)
{
    void *field = field_of(settings, setting);
    if (!setting->parse(value, field, error)) {
        g_prefix_error(error, "%s: ", setting->name);
        return false;
    }
    bool may_be_path = setting->parse == parse_path || setting->parse == parse_store;
    const char *text = may_be_path ? *(char **)field : value;
    g_hash_table_insert(settings->given, (char *)setting->name, g_strdup(text));
    return true;
}

bool settings_apply(struct settings *settings, enum settings_scope scope, const char *option,
                    GError **error)
{
    const char *equals = strchrnul(option, '=');
    g_autofree char *key = g_strstrip(g_strndup(option, (size_t)(equals - option)));
    const struct setting *setting = find_setting(key, scope, error);
    if (!setting)
        return false;
    if (!*equals && setting->parse != parse_switch)
        return fail(error, FAULT_INVALID, "%s needs a value: write %s=VALUE", key, key);
    return assign(settings, setting, *equals ? equals + 1 : "on", error);
}

void settings_preset(struct settings *settings, const char *option)
{
    g_auto(GStrv) parts = g_strsplit(option, "=", 2);
    const struct setting *setting = find_setting(parts[0], SCOPE_BOTH, NULL);
    g_assert(setting && parts[1]);
    if (!g_hash_table_contains(settings->given, setting->name))
        setting->parse(parts[1], field_of(settings, setting), NULL);
}

struct file_reader {
    struct settings *settings;
    struct settings *unused; /* takes the sections of the other program */
    enum settings_scope scope;
    int first_line[SCOPE_BOTH][G_N_ELEMENTS(table)];
};

static bool take_file_entry(void *context, const struct ini_entry *entry, GError **error)
{
    static const char *const sections[] = {
        [SCOPE_MOUNT] = "mount",
        [SCOPE_SUPERVISOR] = "supervisor",
    };
    struct file_reader *reader = context;
    int section = text_find(entry->section, TEXT_TABLE(sections));
    if (section < 0)
        return fail(error, FAULT_INVALID, "\"%s\" must stand under [mount] or [supervisor]",
                    entry->key);
    enum settings_scope scope = (enum settings_scope)section;
    const struct setting *setting = find_setting(entry->key, scope, error);
    if (!setting)
        return false;

    int *first_line = &reader->first_line[section][setting - table];
    if (*first_line)
        return fail(error, FAULT_INVALID, "\"%s\" is already set on line %d", entry->key,
                    *first_line);
    *first_line = entry->line;

    g_autofree char *value = inifile_plain_value(entry->value);
    return assign(scope & reader->scope ? reader->settings : reader->unused, setting, value, error);
}

bool settings_read_file(struct settings *settings, enum settings_scope scope, const char *path,
                        GError **error)
{
    g_autofree char *text = NULL;
    size_t length = 0;
    if (!g_file_get_contents(path, &text, &length, error))
        return false;

    struct settings unused;
    settings_init(&unused);
    struct file_reader reader = { .settings = settings, .unused = &unused, .scope = scope };
    bool ok = inifile_parse(path, text, length, take_file_entry, &reader, error);
    settings_clear(&unused);
    return ok;
}

void settings_split(const char *list, GPtrArray *options)
{
    g_autoptr(GString) option = g_string_new(NULL);
    for (const char *at = list;; at++) {
        /* No key starts with a digit, so this comma is inside a list of slots. */
        bool separates = *at == ',' && !g_ascii_isdigit(at[1]);
        if (*at && !separates) {
            at += *at == '\\' && (at[1] == ',' || at[1] == '\\');
            g_string_append_c(option, *at);
            continue;
        }
        if (option->len > 0)
            g_ptr_array_add(options, g_strdup(option->str));
        g_string_truncate(option, 0);
        if (!*at)
            return;
    }
}

void settings_to_arguments(const struct settings *settings, enum settings_scope scope,
                           GPtrArray *argv)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        const char *value = g_hash_table_lookup(settings->given, table[i].name);
        if (!value || !(table[i].scope & scope))
            continue;
        GString *option = g_string_new(NULL);
        g_string_printf(option, "%s=%s", table[i].name, value);
        g_string_replace(option, "\\", "\\\\", 0);
        g_string_replace(option, ",", "\\,", 0);
        g_ptr_array_add(argv, g_strdup("-o"));
        g_ptr_array_add(argv, g_string_free(option, false));
    }
}

bool settings_use_tls(const struct settings *settings)
{
    return settings->tls_ca || settings->tls_cert || settings->tls_key;
}

void settings_describe(enum settings_scope scope, GString *out)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        const struct setting *setting = &table[i];
        if (!(setting->scope & scope))
            continue;
        g_autofree char *form =
            g_strconcat(setting->name, setting->parse == parse_switch ? NULL : "=",
                        setting->default_text, NULL);
        g_string_append_printf(out, "  %-22s %s\n", form, setting->meaning);
    }
}
