#include "worker_setup.h"

#include "endpoint_files.h"
#include "topofs/keeper/process_tree.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/text.h"
#include "topofs/spec/bundle.h"
#include "topofs/store/layout.h"
#include "topofs/view/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char *assignment_path(const struct state_dir *state_dir, const char *topology_id)
{
    g_autofree char *folder = state_dir_topology_folder(state_dir, topology_id);
    return g_build_filename(folder, TOPOLOGY_ASSIGNMENT, NULL);
}

bool worker_setup_write_assignment(const struct state_dir *state_dir, const char *topology_id,
                                   const struct assignment *assignment, GError **error)
{
    g_autoptr(GPtrArray) workers = assignment_to_model(assignment);
    g_autoptr(GString) text = g_string_new(NULL);
    view_placements(text, workers);

    g_autofree char *folder = state_dir_topology_folder(state_dir, topology_id);
    g_autofree char *path = assignment_path(state_dir, topology_id);
    return files_make_folder(folder, 0711, error) &&
           files_replace(path, text->str, 0644, false, error);
}

/* Each folder has an entry before its contents, so no path that gets here leads through a link. */
static int create_entry(int folder, const struct bundle_entry *entry)
{
    if (entry->content)
        return openat(folder, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (mkdirat(folder, entry->path, 0700) != 0 && errno != EEXIST)
        return -1;
    return openat(folder, entry->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool write_entry(int folder, const struct bundle_entry *entry, const struct account *owner)
{
    size_t length = 0;
    const void *bytes = entry->content ? g_bytes_get_data(entry->content, &length) : NULL;
    mode_t mode = entry->executable || !entry->content ? 0755 : 0644;
    AUTO_CLOSE int fd = create_entry(folder, entry);
    if (fd < 0)
        return errno == EEXIST;
    return files_write_all(fd, bytes, length) && fchmod(fd, mode) == 0 && account_give(owner, fd);
}

bool worker_setup_add_bundle(const char *path, const GPtrArray *bundle, const struct account *owner,
                             GError **error)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(error, "cannot open %s", path);
    EACH (const struct bundle_entry, entry, bundle) {
        if (write_entry(folder, entry, owner))
            continue;
        if (errno == ENOTDIR)
            return fail(error, FAULT_INVALID,
                        "%s is a submitted folder, but a download makes it a file or a link: "
                        "rename one of them",
                        entry->path);
        return fail_errno(error, "cannot write %s/%s", path, entry->path);
    }
    return account_give(owner, folder) || fail_errno(error, "cannot give away %s", path);
}

bool worker_setup_move_files(const struct state_dir *state_dir, struct worker_config *config,
                             const char *copy, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(copy, 0, NULL);
    config->has_files = listing && g_dir_read_name(listing);

    g_autofree char *files = g_build_filename(config->folder, WORKER_FILES, NULL);
    folder_remover_discard(state_dir->remover, files);
    bool moved =
        files_make_folder(config->folder, 0711, error) &&
        (rename(copy, files) == 0 || fail_errno(error, "cannot make the folder %s", files));
    if (!moved)
        folder_remover_discard(state_dir->remover, copy);
    return moved;
}

/* The files are unpacked under another name first, so that no worker starts with half of them. */
bool worker_setup_unpack_files(const struct state_dir *state_dir, struct worker_config *config,
                               const GPtrArray *bundle, GError **error)
{
    g_autofree char *draft = g_build_filename(config->folder, WORKER_FILES ".new", NULL);
    folder_remover_discard(state_dir->remover, draft);
    return files_make_folder(config->folder, 0711, error) &&
           (mkdir(draft, 0700) == 0 || fail_errno(error, "cannot make the folder %s", draft)) &&
           worker_setup_add_bundle(draft, bundle, config->account, error) &&
           worker_setup_move_files(state_dir, config, draft, error);
}

/* Takes "KEY=value", and replaces an earlier value. */
G_GNUC_PRINTF(2, 3) static void set_variable(char ***environment, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *variable = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(GStrv) parts = g_strsplit(variable, "=", 2);
    *environment = g_environ_setenv(*environment, parts[0], parts[1], true);
}

static char *list_tasks(const struct placement *placement, int component)
{
    GString *tasks = g_string_new(NULL);
    for (guint i = 0; i < placement->executors->len; i++) {
        const struct executor *executor = &g_array_index(placement->executors, struct executor, i);
        if (executor->component != component)
            continue;
        for (int task = executor->first; task <= executor->last; task++)
            g_string_append_printf(tasks, "%s%d", tasks->len ? " " : "", task);
    }
    return g_string_free(tasks, false);
}

static void set_tasks(char ***environment, const struct worker_records *records)
{
    const GPtrArray *components = records->assignment->components;
    for (guint i = 0; i < components->len; i++) {
        const struct component *component = components->pdata[i];
        g_autofree char *tasks = list_tasks(records->placement, (int)i);
        set_variable(environment, "TOPOFS_TASKS_%s=%s", component->name, tasks);
        set_variable(environment, "TOPOFS_TOTAL_%s=%d", component->name, component->tasks);
    }
}

static void set_run(char ***environment, const struct order *order,
                    const struct assignment *assignment)
{
    set_variable(environment, "TOPOFS_JOB_RUN=%" G_GINT64_FORMAT, assignment->run);
    set_variable(environment, "TOPOFS_JOB_TRY=%d", order->try_number);
    if (assignment->due != UNKNOWN)
        set_variable(environment, "TOPOFS_JOB_DUE=%s", text_time(assignment->due).text);
}

static void set_ports(char ***environment, const char *ports)
{
    g_auto(GStrv) pairs = g_strsplit(ports ? ports : "", ",", 0);
    for (char **pair = pairs; *pair; pair++)
        set_variable(environment, "TOPOFS_PORT_%s", g_strdelimit(*pair, ":", '='));
}

static char **make_environment(const struct state_dir *state_dir, const struct order *order,
                               const struct worker_config *config, const char *files)
{
    const char *language = g_getenv("LANG");
    char **environment = NULL;
    set_variable(&environment, "PATH=%s", state_dir->workers_path);
    set_variable(&environment, "HOME=%s",
                 state_dir->account->home ? state_dir->account->home : files);
    set_variable(&environment, "USER=%s", state_dir->account->name);
    set_variable(&environment, "LOGNAME=%s", state_dir->account->name);
    set_variable(&environment, "SHELL=%s",
                 state_dir->account->shell ? state_dir->account->shell : "/bin/sh");
    set_variable(&environment, "LANG=%s", language && language[0] ? language : "C.UTF-8");
    set_variable(&environment, "PYTHONUNBUFFERED=1");
    EACH (const char, variable, config->spec->env) {
        set_variable(&environment, "%s", variable);
    }

    g_autofree char *name = topology_name_of(order->topology_id);
    g_autofree char *assignment = assignment_path(state_dir, order->topology_id);
    set_variable(&environment, "TOPOFS_TOPOLOGY=%s", name);
    set_variable(&environment, "TOPOFS_ID=%s", order->topology_id);
    set_variable(&environment, "TOPOFS_WORKER=%d", order->worker);
    set_variable(&environment, "TOPOFS_PORT=%d", order->port);
    set_ports(&environment, order->ports);
    if (config->data)
        set_variable(&environment, "TOPOFS_DATA=%s", config->data);
    set_variable(&environment, "TOPOFS_GENERATION=%" G_GINT64_FORMAT, order->generation);
    set_variable(&environment, "TOPOFS_STATUS_FILE=%s/%s", config->folder, WORKER_STATUS);
    set_variable(&environment, "TOPOFS_ASSIGNMENT_FILE=%s", assignment);
    if (config->spec->uses->len > 0)
        set_variable(&environment, "TOPOFS_ENDPOINTS=%s/%s", config->folder, WORKER_ENDPOINTS);
    set_variable(&environment, "%s=%s", PROCESS_TREE_VARIABLE, config->token);
    if (config->spec->heartbeat == HEARTBEAT_NOTIFY)
        set_variable(&environment, "WATCHDOG_USEC=%" G_GINT64_FORMAT,
                     config->spec->watchdog * G_TIME_SPAN_MILLISECOND);
    return environment;
}

struct spec *worker_setup_decode_spec(GBytes *bytes, GError **error)
{
    SCOPED(spec) *spec = spec_decode(bytes, error);
    if (!spec) {
        g_prefix_error(error, "its stored topology file is damaged, so apply it again: ");
        return NULL;
    }
    /* The leader has checked this, but the supervisor may have been downgraded since. */
    if (spec->keys & KEY_UNKNOWN) {
        fail(error, FAULT_UNSUPPORTED,
             "this supervisor does not know a key of its topology file: upgrade the supervisor");
        return NULL;
    }
    return g_steal_pointer(&spec);
}

GPtrArray *worker_setup_decode_bundle(GBytes *bytes, GError **error)
{
    GPtrArray *bundle = bundle_unpack(bytes, error);
    if (!bundle)
        g_prefix_error(error, "its stored files are damaged, so apply it again: ");
    return bundle;
}

/* The leader may have placed the worker while its topology file could not be read. */
static bool check_order(const struct order *order, const struct spec *spec, GError **error)
{
    return (spec->data == (order->data_id != NULL) && spec->exclusive == (order->lease > 0) &&
            spec_is_job(spec) == (order->try_number > 0) &&
            port_names_count(spec->ports) == named_ports_numbers(order->ports).count) ||
           fail(error, FAULT_INVALID,
                "its placement lacks what its topology file needs: restart it");
}

struct worker_config *worker_setup_prepare(const struct state_dir *state_dir,
                                           const struct order *order,
                                           const struct worker_records *records, GError **error)
{
    g_autofree char *name = topology_name_of(order->topology_id);
    SCOPED(worker_config) *config = g_new(struct worker_config, 1);
    *config = (struct worker_config){
        .spec = records->spec,
        .version = order->version,
        .account = account_copy(state_dir->account),
        .host = g_strdup(records->placement->host),
        .folder = state_dir_worker_folder(state_dir, order->topology_id, order->port),
        .log = state_dir_log_path(state_dir, order->topology_id, order->worker),
        .ports = g_strdup(order->ports),
        .data = order->data_id ? data_folder_path(state_dir->data_dir, name, order->worker) : NULL,
        .data_id = g_strdup(order->data_id),
        .token = g_uuid_string_random(),
    };

    g_autofree char *files = g_build_filename(config->folder, WORKER_FILES, NULL);
    folder_remover_discard(state_dir->remover, config->folder);
    if (records->copy ? !worker_setup_move_files(state_dir, config, records->copy, error)
                      : !worker_setup_unpack_files(state_dir, config, records->bundle, error))
        return NULL;
    if (!check_order(order, config->spec, error))
        return NULL;
    config->environment = make_environment(state_dir, order, config, files);
    set_tasks(&config->environment, records);
    if (spec_is_job(config->spec))
        set_run(&config->environment, order, records->assignment);
    return g_steal_pointer(&config);
}
