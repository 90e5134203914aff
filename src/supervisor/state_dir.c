#include "state_dir.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/records/records.h"

#define PRIVATE_FOLDER "supervisor"
#define SLOTS_FOLDER "slots"
#define TOPOLOGIES_FOLDER "topologies"

char *site_private_path(const struct site *site, const char *name)
{
    return g_build_filename(site->settings->state_dir, PRIVATE_FOLDER, name, NULL);
}

char *site_slot_folder(const struct site *site, int port)
{
    g_autofree char *slots = site_private_path(site, SLOTS_FOLDER);
    return g_strdup_printf("%s/%d", slots, port);
}

char *site_topology_folder(const struct site *site, const char *topology_id)
{
    return g_build_filename(site->settings->state_dir, TOPOLOGIES_FOLDER, topology_id, NULL);
}

char *site_worker_folder(const struct site *site, const char *topology_id, int port)
{
    g_autofree char *topology = site_topology_folder(site, topology_id);
    return g_strdup_printf("%s/%d", topology, port);
}

char *site_log_path(const struct site *site, const char *topology_id, int worker)
{
    g_autofree char *topology = site_topology_folder(site, topology_id);
    return g_strdup_printf("%s/%d.log", topology, worker);
}

GArray *site_list_slots(const struct site *site)
{
    GArray *ports = g_array_new(false, false, sizeof(int));
    g_autofree char *path = site_private_path(site, SLOTS_FOLDER);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        int port = 0;
        if (text_parse_count(name, 1, LIMIT_PORT, &port, NULL))
            g_array_append_val(ports, port);
    }
    return ports;
}

GPtrArray *site_list_topologies(const struct site *site)
{
    GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *path = site_topology_folder(site, NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *id; folder && (id = g_dir_read_name(folder));) {
        /* These get removed, so leave out what we did not make. */
        g_autofree char *name = topology_name_of(id);
        if (name)
            g_ptr_array_add(ids, g_strdup(id));
    }
    return ids;
}

static bool claim_folders(struct site *site, GError **error)
{
    const char *state_dir = site->settings->state_dir;
    g_autofree char *private = site_private_path(site, NULL);
    g_autofree char *lock = site_private_path(site, "lock");
    g_autofree char *topologies = site_topology_folder(site, NULL);
    if (!files_make_state_dir(state_dir, error) || !files_make_folder(private, 0700, error) ||
        !files_make_folder(topologies, 0711, error))
        return false;

    g_autoptr(GError) refusal = NULL;
    site->lock = files_lock(lock, false, &refusal);
    if (fault_of(refusal) == FAULT_BUSY)
        return fail(error, FAULT_BUSY,
                    "another supervisor uses %s: stop it, or give this one its own state-dir",
                    state_dir);
    if (refusal)
        g_propagate_error(error, g_steal_pointer(&refusal));
    return site->lock >= 0;
}

static bool load_instance(struct site *site, GError **error)
{
    g_autofree char *path = site_private_path(site, "instance");
    if (g_file_get_contents(path, &site->instance, NULL, NULL) &&
        g_uuid_string_is_valid(g_strstrip(site->instance)))
        return true;
    g_free(site->instance);
    site->instance = g_uuid_string_random();
    return files_replace(path, site->instance, 0600, true, error);
}

static char *machine_id(void)
{
    char *text = NULL;
    return g_file_get_contents("/etc/machine-id", &text, NULL, NULL) ? g_strstrip(text)
                                                                     : g_strdup("");
}

/* A state-dir that came here in a cloned image names another machine, whose id is not ours. */
static char *read_saved_id(const struct site *site)
{
    g_autofree char *path = site_private_path(site, "id");
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return NULL;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autofree char *machine = machine_id();
    bool is_ours = lines[0] && g_strcmp0(lines[1], machine) == 0;
    return is_ours && supervisor_id_is_valid(lines[0]) ? g_strdup(lines[0]) : NULL;
}

static bool load_id(struct site *site, GError **error)
{
    const struct settings *settings = site->settings;
    bool is_given = g_hash_table_contains(settings->given, "id");
    site->id = is_given ? NULL : read_saved_id(site);
    site->id_unsaved = !is_given && !site->id;
    if (!site->id)
        site->id = g_strdup(settings->id);
    return supervisor_id_is_valid(site->id) ||
           fail(error, FAULT_INVALID,
                "the host name \"%s\" cannot be an id: give one with -o id=", site->id);
}

bool site_save_id(struct site *site, GError **error)
{
    if (!site->id_unsaved)
        return true;
    g_autofree char *path = site_private_path(site, "id");
    g_autofree char *machine = machine_id();
    g_autofree char *text = g_strdup_printf("%s\n%s\n", site->id, machine);
    site->id_unsaved = !files_replace(path, text, 0600, true, error);
    return !site->id_unsaved;
}

static char *find_warning(const struct site *site)
{
    const struct account *account = site->account;
    const char *secret = site->settings->secret_file;
    if (account_is_ours(account))
        return NULL;
    if (secret && account_can_read(account, secret))
        return g_strdup_printf("workers run as %s, who can read %s: chmod 600 it", account->name,
                               secret);
    g_autofree char *obstacle = account_obstacle(account, site->settings->state_dir);
    if (obstacle)
        return g_strdup_printf("workers run as %s, who cannot pass through %s to their files: "
                               "chmod o+x it, or choose another state-dir",
                               account->name, obstacle);
    return NULL;
}

/* One closed folder in it would make the shell call every missing program "Permission denied". */
static char *workers_path(const struct account *account)
{
    const char *ours = g_getenv("PATH");
    g_auto(GStrv) folders = g_strsplit(ours ? ours : "", ":", -1);
    GString *path = g_string_new(NULL);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *obstacle =
            account_is_ours(account) ? NULL : account_obstacle(account, *folder);
        bool is_closed = obstacle && g_file_test(obstacle, G_FILE_TEST_EXISTS);
        if (g_path_is_absolute(*folder) && !is_closed)
            g_string_append_printf(path, "%s%s", path->len ? ":" : "", *folder);
    }
    if (path->len == 0)
        g_string_assign(path, "/usr/local/bin:/usr/bin:/bin");
    return g_string_free(path, false);
}

struct site *site_open(const struct settings *settings, GError **error)
{
    SCOPED(site) *site = g_new(struct site, 1);
    *site = (struct site){
        .settings = settings,
        .account = account_find(settings->run_as, error),
        .lock = -1,
    };
    g_autofree char *trash = site_private_path(site, "trash");
    if (!site->account || !claim_folders(site, error) || !load_instance(site, error) ||
        !load_id(site, error) || !files_make_folder(trash, 0700, error))
        return NULL;

    g_autofree char *warning = find_warning(site);
    site->warning = warning ? g_utf8_make_valid(warning, -1) : NULL;
    site->path = workers_path(site->account);
    site->janitor = janitor_start(trash);
    return g_steal_pointer(&site);
}

void site_free(struct site *site)
{
    g_clear_pointer(&site->janitor, janitor_stop);
    g_clear_pointer(&site->account, account_free);
    files_close(&site->lock);
    g_free(site->id);
    g_free(site->instance);
    g_free(site->warning);
    g_free(site->path);
    g_free(site);
}
