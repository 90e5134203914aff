#include "folder.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PLAN "plan.json"
#define NEW_CALL "new.call"
#define OLD_CALL "old.call"
#define WORK_LINK "work"

/* Mounts of several clusters may share a state-dir. */
static char *cluster_folder(const struct storm_access *access)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, access->source, -1);
    return g_strdup_printf("%s/storm/%.16s", access->settings->state_dir, hash);
}

static bool lock_folder(struct deploy_folder *folder, const char *name, GError **error)
{
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->lock < 0 && errno != ENOENT)
        return fail_errno(error, "cannot open %s", folder->path);
    /* The last holder removes the folder before it lets go. */
    struct stat status;
    if (folder->lock < 0 || flock(folder->lock, LOCK_EX | LOCK_NB) != 0 ||
        fstat(folder->lock, &status) != 0 || status.st_nlink == 0)
        return fail(error, FAULT_BUSY, "%s has a submit or an apply under way: see events", name);
    return true;
}

static void folder_free(struct deploy_folder *folder)
{
    files_close(&folder->lock);
    g_free(folder->path);
    g_free(folder);
}

struct deploy_folder *deploy_folder_open(const struct storm_access *access, const char *name,
                                         GError **error)
{
    g_autofree char *parent = cluster_folder(access);
    struct deploy_folder *folder = g_new(struct deploy_folder, 1);
    *folder = (struct deploy_folder){ g_build_filename(parent, name, NULL), .lock = -1 };
    if (!files_make_state_dir(access->settings->state_dir, error) ||
        !files_make_folder(parent, 0700, error) || !files_make_folder(folder->path, 0700, error) ||
        !lock_folder(folder, name, error)) {
        folder_free(folder);
        return NULL;
    }
    /* A mount that was killed has left its folder in /tmp. */
    g_autofree char *link = deploy_folder_path(folder, WORK_LINK);
    folder->work = g_file_read_link(link, NULL);
    deploy_folder_remove_work(folder);
    return folder;
}

static void remove_tree(const char *path)
{
    g_autoptr(GError) error = NULL;
    if (!files_remove_tree(path, &error))
        log_warning("%s", error->message);
}

void deploy_folder_close(struct deploy_folder *folder)
{
    deploy_folder_remove_work(folder);
    if (!deploy_folder_has_plan(folder))
        remove_tree(folder->path);
    folder_free(folder);
}

GPtrArray *deploy_folder_list(const struct storm_access *access)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *parent = cluster_folder(access);
    g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (topology_name_check(name, NULL))
            g_ptr_array_add(names, g_strdup(name));
    }
    return names;
}

char *deploy_folder_path(const struct deploy_folder *folder, const char *file)
{
    return g_build_filename(folder->path, file, NULL);
}

static int open_file(const struct deploy_folder *folder, const char *file, int flags,
                     GError **error)
{
    int fd = openat(folder->lock, file, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        fail_errno(error, "cannot open %s/%s", folder->path, file);
    return fd;
}

int deploy_folder_create(const struct deploy_folder *folder, const char *file, GError **error)
{
    return open_file(folder, file, O_WRONLY | O_CREAT | O_TRUNC, error);
}

int deploy_folder_read(const struct deploy_folder *folder, const char *file, GError **error)
{
    return open_file(folder, file, O_RDONLY, error);
}

bool deploy_folder_make_work(struct deploy_folder *folder, GError **error)
{
    folder->work = g_dir_make_tmp("topofs-main-XXXXXX", error);
    return folder->work && (symlinkat(folder->work, folder->lock, WORK_LINK) == 0 ||
                            fail_errno(error, "cannot write in %s", folder->path));
}

void deploy_folder_remove_work(struct deploy_folder *folder)
{
    if (!folder->work)
        return;
    remove_tree(folder->work);
    unlinkat(folder->lock, WORK_LINK, 0);
    g_clear_pointer(&folder->work, g_free);
}

void deploy_plan_clear(struct deploy_plan *plan)
{
    g_free(plan->old_id);
    g_free(plan->token);
    g_clear_pointer(&plan->old, storm_submission_free);
    g_clear_pointer(&plan->new, storm_submission_free);
    g_free(plan->refusal);
}

bool deploy_folder_has_plan(const struct deploy_folder *folder)
{
    return faccessat(folder->lock, PLAN, F_OK, 0) == 0;
}

/* A submission is stored as the call that carries it, without the frame's length. */
static bool write_call(const struct deploy_folder *folder, const char *file,
                       const struct storm_submission *submission, GError **error)
{
    SCOPED(nimbus_request) *request = nimbus_request_submit(submission, "");
    size_t length = 0;
    const char *frame = g_bytes_get_data(request->frame, &length);
    AUTO_CLOSE int fd = deploy_folder_create(folder, file, error);
    return fd >= 0 && (files_write_all(fd, frame + sizeof(int32_t), length - sizeof(int32_t)) ||
                       fail_errno(error, "cannot write %s/%s", folder->path, file));
}

static struct storm_submission *read_call(const struct deploy_folder *folder, const char *file,
                                          GError **error)
{
    g_autofree char *path = deploy_folder_path(folder, file);
    char *text = NULL;
    size_t length = 0;
    if (!g_file_get_contents(path, &text, &length, error))
        return NULL;
    g_autoptr(GBytes) frame = g_bytes_new_take(text, length);
    SCOPED(stand_in_call) *call = stand_in_answer(frame, 0);
    if (call && call->submission)
        return g_steal_pointer(&call->submission);
    fail(error, FAULT_SYSTEM, "%s is damaged", path);
    return NULL;
}

static bool sync_file(const struct deploy_folder *folder, const char *file, GError **error)
{
    AUTO_CLOSE int fd = deploy_folder_read(folder, file, error);
    return fd >= 0 &&
           (fsync(fd) == 0 || fail_errno(error, "cannot write %s/%s", folder->path, file));
}

static bool write_files(const struct deploy_folder *folder, const struct deploy_plan *plan,
                        GError **error)
{
    static const char *const files[] = { NEW_JAR, OLD_JAR, NEW_CALL, OLD_CALL,
                                         ".",     "..",    "../..",  "../../.." };
    if (!write_call(folder, NEW_CALL, plan->new, error) ||
        !write_call(folder, OLD_CALL, plan->old, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if (!sync_file(folder, files[i], error))
            return false;
    }
    return true;
}

bool deploy_folder_write_plan(const struct deploy_folder *folder, struct deploy_plan *plan,
                              const struct command *command, GError **error)
{
    if (!deploy_folder_has_plan(folder) && !write_files(folder, plan, error))
        return false;
    plan->time = clock_wall();
    json_auto_t *object = json_pack(
        "{ss ss sI sb ss* ss* ss* ss*}", "old-id", plan->old_id, "token", plan->token, "time",
        (json_int_t)plan->time, "has-sent", plan->has_sent, "refusal", plan->refusal, "user",
        command->user, "host", command->host, "reason", command->reason);
    g_autofree char *text = json_dumps(object, JSON_INDENT(1));
    g_autofree char *path = deploy_folder_path(folder, PLAN);
    if (!text)
        return fail(error, FAULT_SYSTEM, "cannot write %s: a name in it is not UTF-8", path);
    return files_replace(path, text, 0600, true, error) && sync_file(folder, ".", error);
}

static char *text_of(const json_t *object, const char *key)
{
    return g_strdup(json_string_value(json_object_get(object, key)));
}

bool deploy_folder_read_plan(const struct deploy_folder *folder, struct deploy_plan *plan,
                             struct command *command, GError **error)
{
    g_autofree char *path = deploy_folder_path(folder, PLAN);
    json_auto_t *object = json_load_file(path, 0, NULL);
    plan->old_id = text_of(object, "old-id");
    plan->token = text_of(object, "token");
    plan->time = json_integer_value(json_object_get(object, "time"));
    plan->has_sent = json_is_true(json_object_get(object, "has-sent"));
    plan->refusal = text_of(object, "refusal");
    command->user = text_of(object, "user");
    command->host = text_of(object, "host");
    command->reason = text_of(object, "reason");
    if (!plan->old_id || !plan->token || plan->time <= 0)
        return fail(error, FAULT_SYSTEM, "%s is damaged", path);
    plan->old = read_call(folder, OLD_CALL, error);
    plan->new = plan->old ? read_call(folder, NEW_CALL, error) : NULL;
    return plan->new;
}

void deploy_folder_drop_plan(const struct deploy_folder *folder)
{
    if (unlinkat(folder->lock, PLAN, 0) == 0)
        fsync(folder->lock);
}

void deploy_folder_set_aside(struct deploy_folder *folder)
{
    /* No topology's name has this character. */
    g_autofree char *aside = g_strdup_printf("%s~%" PRId64, folder->path, clock_wall() / SECOND);
    if (rename(folder->path, aside) != 0)
        return;
    g_free(folder->path);
    folder->path = g_steal_pointer(&aside);
}
