/* Writes and reads the file in which the supervisor hands a worker to its keeper. */
#include "topofs/keeper/worker_config.h"

#include "topofs/base/files.h"
#include "topofs/base/text.h"
#include "topofs/store/layout.h"

#include <unistd.h>

/* It is a GKeyFile and not JSON, since paths and variables need not be UTF-8. */
#define GROUP "charter"

static char *worker_config_path(const char *slot_folder)
{
    return g_build_filename(slot_folder, "charter", NULL);
}

void worker_config_free(struct worker_config *config)
{
    g_clear_pointer(&config->report, worker_report_free);
    g_clear_pointer(&config->spec, spec_free);
    g_clear_pointer(&config->account, account_free);
    g_free(config->host);
    g_free(config->folder);
    g_free(config->log);
    g_free(config->ports);
    g_free(config->data);
    g_free(config->data_id);
    g_free(config->cgroup);
    g_free(config->token);
    g_strfreev(config->environment);
    g_free(config);
}

static void put_text(GKeyFile *file, const char *key, const char *text)
{
    if (!text)
        return;
    g_autofree char *escaped = g_strescape(text, "\"");
    g_key_file_set_string(file, GROUP, key, escaped);
}

static char *get_text(GKeyFile *file, const char *key)
{
    g_autofree char *escaped = g_key_file_get_string(file, GROUP, key, NULL);
    return escaped ? g_strcompress(escaped) : NULL;
}

/* Takes ownership of `record`. */
static void put_record(GKeyFile *file, const char *key, GBytes *record)
{
    g_autofree char *text = g_strndup(g_bytes_get_data(record, NULL), g_bytes_get_size(record));
    put_text(file, key, text);
    g_bytes_unref(record);
}

static GBytes *get_record(GKeyFile *file, const char *key)
{
    char *text = get_text(file, key);
    return g_bytes_new_take(text, text ? strlen(text) : 0);
}

static void put_account(GKeyFile *file, const struct account *account)
{
    g_key_file_set_uint64(file, GROUP, "uid", account->uid);
    g_key_file_set_uint64(file, GROUP, "gid", account->gid);
    if (account->groups->len > 0)
        g_key_file_set_integer_list(file, GROUP, "groups", (void *)account->groups->data,
                                    account->groups->len);
}

static struct account *get_account(GKeyFile *file)
{
    if (!g_key_file_has_key(file, GROUP, "uid", NULL) ||
        !g_key_file_has_key(file, GROUP, "gid", NULL))
        return NULL;
    struct account *account = account_new((uid_t)g_key_file_get_uint64(file, GROUP, "uid", NULL),
                                          (gid_t)g_key_file_get_uint64(file, GROUP, "gid", NULL));
    size_t count = 0;
    g_autofree int *groups = g_key_file_get_integer_list(file, GROUP, "groups", &count, NULL);
    g_array_append_vals(account->groups, groups, (guint)count);
    return account;
}

static void put_environment(GKeyFile *file, char **environment)
{
    for (int i = 0; environment[i]; i++) {
        g_autofree char *key = g_strdup_printf("variable-%d", i);
        put_text(file, key, environment[i]);
    }
}

static char **get_environment(GKeyFile *file)
{
    g_autoptr(GStrvBuilder) environment = g_strv_builder_new();
    for (int i = 0;; i++) {
        g_autofree char *key = g_strdup_printf("variable-%d", i);
        g_autofree char *variable = get_text(file, key);
        if (!variable)
            return g_strv_builder_end(environment);
        g_strv_builder_add(environment, variable);
    }
}

bool worker_config_write(const struct worker_config *config, const char *slot_folder,
                         GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    put_record(file, "report", worker_report_encode(config->report));
    put_record(file, "spec", spec_encode(config->spec));
    g_key_file_set_integer(file, GROUP, "version", config->version);
    put_text(file, "status", status_names[config->status]);
    put_account(file, config->account);
    put_text(file, "host", config->host);
    put_text(file, "folder", config->folder);
    g_key_file_set_boolean(file, GROUP, "has-files", config->has_files);
    put_text(file, "log", config->log);
    put_text(file, "ports", config->ports);
    put_text(file, "data", config->data);
    put_text(file, "data-id", config->data_id);
    put_text(file, "cgroup", config->cgroup);
    put_text(file, "token", config->token);
    put_environment(file, config->environment);

    g_autofree char *text = g_key_file_to_data(file, NULL, NULL);
    g_autofree char *path = worker_config_path(slot_folder);
    return files_replace(path, text, 0600, false, error);
}

static struct worker_config *decode(GKeyFile *file)
{
    g_autoptr(GBytes) report = get_record(file, "report");
    g_autoptr(GBytes) spec = get_record(file, "spec");
    g_autofree char *status_name = get_text(file, "status");
    int status = status_name ? text_find(status_name, TEXT_TABLE(status_names)) : -1;

    SCOPED(worker_config) *config = g_new(struct worker_config, 1);
    *config = (struct worker_config){
        .report = worker_report_decode(report, NULL),
        .spec = spec_decode(spec, NULL),
        .version = g_key_file_get_integer(file, GROUP, "version", NULL),
        .status = (enum status)status,
        .account = get_account(file),
        .host = get_text(file, "host"),
        .folder = get_text(file, "folder"),
        .has_files = g_key_file_get_boolean(file, GROUP, "has-files", NULL),
        .log = get_text(file, "log"),
        .ports = get_text(file, "ports"),
        .data = get_text(file, "data"),
        .data_id = get_text(file, "data-id"),
        .cgroup = get_text(file, "cgroup"),
        .token = get_text(file, "token"),
        .environment = get_environment(file),
    };
    bool whole = config->report && config->spec && status >= 0 && config->account &&
                 config->folder && config->log && config->token &&
                 (!config->ports || named_ports_are_valid(config->ports));
    return whole ? g_steal_pointer(&config) : NULL;
}

struct worker_config *worker_config_read(const char *slot_folder, GError **error)
{
    g_autofree char *path = worker_config_path(slot_folder);
    g_autoptr(GKeyFile) file = g_key_file_new();
    struct worker_config *config =
        g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, NULL) ? decode(file) : NULL;
    if (!config)
        fail(error, FAULT_INVALID, "%s is missing or damaged", path);
    return config;
}

bool worker_config_lacks_files(const struct worker_config *config)
{
    g_autofree char *path = g_build_filename(config->folder, WORKER_FILES, NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    return !folder || (config->has_files && !g_dir_read_name(folder));
}

bool worker_config_exists(const char *slot_folder)
{
    g_autofree char *path = worker_config_path(slot_folder);
    return access(path, F_OK) == 0;
}

void worker_config_remove(const char *slot_folder)
{
    g_autofree char *path = worker_config_path(slot_folder);
    unlink(path);
}
