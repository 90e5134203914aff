#include "state_dir.h"

#include "topofs/base/files.h"
#include "topofs/base/labels.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/records/records.h"

#include <sys/utsname.h>
#include <unistd.h>

#define MACHINE_ID_FILE "/etc/machine-id"
#define PRIVATE_FOLDER "supervisor"
#define SCRATCH_FOLDER "scratch"
#define SLOTS_FOLDER "slots"
#define TOPOLOGIES_FOLDER "topologies"

char *state_dir_private_path(const struct state_dir *state_dir, const char *name)
{
    return g_build_filename(state_dir->settings->state_dir, PRIVATE_FOLDER, name, NULL);
}

char *state_dir_slot_folder(const struct state_dir *state_dir, int port)
{
    g_autofree char *slots = state_dir_private_path(state_dir, SLOTS_FOLDER);
    return g_strdup_printf("%s/%d", slots, port);
}

char *state_dir_topology_folder(const struct state_dir *state_dir, const char *topology_id)
{
    return g_build_filename(state_dir->settings->state_dir, TOPOLOGIES_FOLDER, topology_id, NULL);
}

char *state_dir_worker_folder(const struct state_dir *state_dir, const char *topology_id, int port)
{
    g_autofree char *topology = state_dir_topology_folder(state_dir, topology_id);
    return g_strdup_printf("%s/%d", topology, port);
}

char *state_dir_log_path(const struct state_dir *state_dir, const char *topology_id, int worker)
{
    g_autofree char *topology = state_dir_topology_folder(state_dir, topology_id);
    return g_strdup_printf("%s/%d.log", topology, worker);
}

char *state_dir_new_scratch_path(const struct state_dir *state_dir)
{
    g_autofree char *scratch = state_dir_private_path(state_dir, SCRATCH_FOLDER);
    g_autofree char *name = g_uuid_string_random();
    return g_build_filename(scratch, name, NULL);
}

void state_dir_clear_scratch(const struct state_dir *state_dir)
{
    g_autofree char *scratch = state_dir_private_path(state_dir, SCRATCH_FOLDER);
    if (g_file_test(scratch, G_FILE_TEST_EXISTS))
        folder_remover_discard(state_dir->remover, scratch);
}

GArray *state_dir_list_slots(const struct state_dir *state_dir)
{
    GArray *ports = g_array_new(false, false, sizeof(int));
    g_autofree char *path = state_dir_private_path(state_dir, SLOTS_FOLDER);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        int port = 0;
        if (text_parse_count(name, 1, LIMIT_PORT, &port, NULL))
            g_array_append_val(ports, port);
    }
    return ports;
}

GPtrArray *state_dir_list_topologies(const struct state_dir *state_dir)
{
    GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *path = state_dir_topology_folder(state_dir, NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *id; folder && (id = g_dir_read_name(folder));) {
        /* The caller may remove these folders, so leave out any that we did not make. */
        g_autofree char *name = topology_name_of(id);
        if (name)
            g_ptr_array_add(ids, g_strdup(id));
    }
    return ids;
}

static bool make_and_lock_folders(struct state_dir *state_dir, GError **error)
{
    const char *path = state_dir->settings->state_dir;
    g_autofree char *private = state_dir_private_path(state_dir, NULL);
    g_autofree char *lock = state_dir_private_path(state_dir, "lock");
    g_autofree char *topologies = state_dir_topology_folder(state_dir, NULL);
    if (!files_make_state_dir(path, error) || !files_make_folder(private, 0700, error) ||
        !files_make_folder(topologies, 0711, error))
        return false;

    g_autoptr(GError) refusal = NULL;
    state_dir->lock = files_lock(lock, false, &refusal);
    if (fault_of(refusal) == FAULT_BUSY)
        return fail(error, FAULT_BUSY,
                    "another supervisor uses %s: stop it, or give this one its own state-dir",
                    path);
    if (refusal)
        g_propagate_error(error, g_steal_pointer(&refusal));
    return state_dir->lock >= 0;
}

static bool load_instance(struct state_dir *state_dir, GError **error)
{
    g_autofree char *path = state_dir_private_path(state_dir, "instance");
    state_dir->instance = files_read_trimmed(path);
    if (g_uuid_string_is_valid(state_dir->instance))
        return true;
    g_free(state_dir->instance);
    state_dir->instance = g_uuid_string_random();
    return files_replace(path, state_dir->instance, 0600, true, error);
}

/*
 * The id is saved with the machine id. A state-dir that came here in a cloned image names another
 * machine, and its id is then not used.
 */
static char *read_saved_id(const struct state_dir *state_dir)
{
    g_autofree char *path = state_dir_private_path(state_dir, "id");
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return NULL;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autofree char *machine = files_read_trimmed(MACHINE_ID_FILE);
    bool is_ours = lines[0] && g_strcmp0(lines[1], machine) == 0;
    return is_ours && supervisor_id_is_valid(lines[0]) ? g_strdup(lines[0]) : NULL;
}

static bool load_id(struct state_dir *state_dir, GError **error)
{
    const struct settings *settings = state_dir->settings;
    bool is_given = g_hash_table_contains(settings->given, "id");
    state_dir->id = is_given ? NULL : read_saved_id(state_dir);
    state_dir->id_unsaved = !is_given && !state_dir->id;
    if (!state_dir->id)
        state_dir->id = g_strdup(settings->id);
    return supervisor_id_is_valid(state_dir->id) ||
           fail(error, FAULT_INVALID,
                "the host name \"%s\" cannot be an id: give one with -o id=", state_dir->id);
}

bool state_dir_save_id(struct state_dir *state_dir, GError **error)
{
    if (!state_dir->id_unsaved)
        return true;
    g_autofree char *path = state_dir_private_path(state_dir, "id");
    g_autofree char *machine = files_read_trimmed(MACHINE_ID_FILE);
    g_autofree char *text = g_strdup_printf("%s\n%s\n", state_dir->id, machine);
    state_dir->id_unsaved = !files_replace(path, text, 0600, true, error);
    return !state_dir->id_unsaved;
}

static char *find_warning(const struct state_dir *state_dir)
{
    const struct account *account = state_dir->account;
    const char *secrets[] = { state_dir->settings->secret_file, state_dir->settings->netrc_file };
    if (account_is_ours(account))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++) {
        if (secrets[i] && account_can_read(account, secrets[i]))
            return g_strdup_printf("workers run as %s, who can read %s: chmod 600 it",
                                   account->name, secrets[i]);
    }
    g_autofree char *obstacle = account_obstacle(account, state_dir->settings->state_dir);
    g_autofree char *before_data =
        state_dir->settings->data_dir ? account_obstacle(account, state_dir->data_dir) : NULL;
    if (!obstacle && before_data && g_file_test(before_data, G_FILE_TEST_EXISTS))
        return g_strdup_printf("workers run as %s, who cannot pass through %s to their data: "
                               "chmod o+x it, or choose another data-dir",
                               account->name, before_data);
    if (obstacle)
        return g_strdup_printf("workers run as %s, who cannot pass through %s to their files: "
                               "chmod o+x it, or choose another state-dir",
                               account->name, obstacle);
    return NULL;
}

/*
 * Our PATH without the folders that the workers' user cannot enter. With one such folder, the shell
 * would report every missing program as "Permission denied".
 */
static char *make_workers_path(const struct account *account)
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

static void describe_host(struct state_dir *state_dir)
{
    const struct settings *settings = state_dir->settings;
    struct utsname system;
    uname(&system);
    state_dir->labels = labels_add_builtin(settings->labels, state_dir->id, system.machine);
    state_dir->capacity = settings->capacity;
    if (!state_dir->capacity.memory)
        state_dir->capacity.memory =
            sysconf(_SC_PHYS_PAGES) * (int64_t)sysconf(_SC_PAGESIZE) / MIB * MIB;
    if (!state_dir->capacity.cpu)
        state_dir->capacity.cpu = (int64_t)g_get_num_processors() * CORE;
    state_dir->data_dir = settings->data_dir ? g_strdup(settings->data_dir)
                                             : g_build_filename(settings->state_dir, "data", NULL);
}

struct state_dir *state_dir_open(const struct settings *settings, GError **error)
{
    SCOPED(state_dir) *state_dir = g_new(struct state_dir, 1);
    *state_dir = (struct state_dir){
        .settings = settings,
        .account = account_find(settings->run_as, error),
        .lock = -1,
    };
    g_autofree char *trash = state_dir_private_path(state_dir, "trash");
    if (!state_dir->account || !make_and_lock_folders(state_dir, error) ||
        !load_instance(state_dir, error) || !load_id(state_dir, error) ||
        !files_make_folder(trash, 0700, error))
        return NULL;

    describe_host(state_dir);
    g_autofree char *warning = find_warning(state_dir);
    state_dir->warning = warning ? g_utf8_make_valid(warning, -1) : NULL;
    state_dir->workers_path = make_workers_path(state_dir->account);
    state_dir->remover = folder_remover_start(trash);
    return g_steal_pointer(&state_dir);
}

void state_dir_free(struct state_dir *state_dir)
{
    g_clear_pointer(&state_dir->remover, folder_remover_stop);
    g_clear_pointer(&state_dir->account, account_free);
    files_close(&state_dir->lock);
    g_free(state_dir->id);
    g_free(state_dir->instance);
    g_free(state_dir->warning);
    g_free(state_dir->workers_path);
    g_free(state_dir->labels);
    g_free(state_dir->data_dir);
    g_free(state_dir);
}
