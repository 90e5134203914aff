#include "data_dir.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/text.h"
#include "topofs/keeper/data_id.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* No topology has this name. */
#define TRASH ".trash"

static char *files_of(const struct data_dir *data_dir, const char *topology, int worker)
{
    return data_folder_path(data_dir->state_dir->data_dir, topology, worker);
}

static void find_folders_of(const struct data_dir *data_dir, char *topology, GPtrArray *found)
{
    g_autofree char *path = g_build_filename(data_dir->state_dir->data_dir, topology, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        int worker = 0;
        if (!text_parse_count(name, 0, LIMIT_WORKERS - 1, &worker, NULL) ||
            data_folders_find(found, topology, worker))
            continue;
        g_autofree char *files = files_of(data_dir, topology, worker);
        g_autofree char *id = data_id_read(files);
        if (id)
            data_folders_add(found, &(struct data_folder){ topology, worker, .id = id });
    }
}

static int compare_folders(const void *a, const void *b)
{
    const struct data_folder *one = *(struct data_folder *const *)a;
    const struct data_folder *other = *(struct data_folder *const *)b;
    int by_name = strcmp(one->topology, other->topology);
    return by_name ? by_name : one->worker - other->worker;
}

static void find_folders(struct data_dir *data_dir)
{
    g_autoptr(GPtrArray) before = data_dir->folders;
    data_dir->folders = data_folders_new();
    g_autoptr(GDir) listing = g_dir_open(data_dir->state_dir->data_dir, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (topology_name_check(name, NULL))
            find_folders_of(data_dir, (char *)name, data_dir->folders);
    }
    g_ptr_array_sort(data_dir->folders, compare_folders);
    data_dir->has_changed |= !data_folders_equal(before, data_dir->folders);
}

/* One that exists keeps its mode, since the operator may have made it. */
static bool ensure_folder(const char *path, GError **error)
{
    return g_file_test(path, G_FILE_TEST_IS_DIR) || files_make_folder(path, 0711, error);
}

static bool sync_folder(const char *path, GError **error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || fail_errno(error, "cannot sync %s", path);
}

static bool make_for_worker(const struct data_dir *data_dir, const char *files, GError **error)
{
    g_autofree char *draft = g_strconcat(files, ".new", NULL);
    if (!files_make_folder(draft, 0700, error))
        return false;
    AUTO_CLOSE int fd = open(draft, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return (fd >= 0 && account_give(data_dir->state_dir->account, fd) && fsync(fd) == 0 &&
            rename(draft, files) == 0) ||
           fail_errno(error, "cannot make the folder %s", files);
}

/* The id is on the disk before the folder is, and the folder before it is reported. */
static bool create(const struct data_dir *data_dir, const struct data_folder *folder,
                   GError **error)
{
    const char *root = data_dir->state_dir->data_dir;
    g_autofree char *files = files_of(data_dir, folder->topology, folder->worker);
    g_autofree char *worker = g_path_get_dirname(files);
    g_autofree char *topology = g_path_get_dirname(worker);
    g_autofree char *id_file = g_build_filename(worker, DATA_ID_FILE, NULL);
    g_autofree char *id = g_strconcat(folder->id, "\n", NULL);
    if (g_file_test(files, G_FILE_TEST_EXISTS) || g_file_test(files, G_FILE_TEST_IS_SYMLINK))
        return fail(error, FAULT_EXISTS, "%s is in the way of a new data folder", files);
    return ensure_folder(root, error) && ensure_folder(topology, error) &&
           ensure_folder(worker, error) && files_replace(id_file, id, 0644, true, error) &&
           sync_folder(worker, error) && sync_folder(topology, error) && sync_folder(root, error) &&
           make_for_worker(data_dir, files, error) && sync_folder(worker, error);
}

static bool start_remover(struct data_dir *data_dir, GError **error)
{
    g_autofree char *trash = g_build_filename(data_dir->state_dir->data_dir, TRASH, NULL);
    if (!data_dir->remover && files_make_folder(trash, 0700, error))
        data_dir->remover = folder_remover_start(trash);
    return data_dir->remover != NULL;
}

static bool discard(struct data_dir *data_dir, const struct data_folder *folder, GError **error)
{
    g_autofree char *files = files_of(data_dir, folder->topology, folder->worker);
    g_autofree char *worker = g_path_get_dirname(files);
    g_autofree char *topology = g_path_get_dirname(worker);
    if (!start_remover(data_dir, error))
        return false;
    folder_remover_discard(data_dir->remover, worker);
    if (g_file_test(files, G_FILE_TEST_EXISTS))
        return fail(error, FAULT_SYSTEM, "cannot delete %s", files);
    log_info("discarded %s", files);
    rmdir(topology);
    return true;
}

/* Returns whether there was anything to do. */
static bool follow_orders(struct data_dir *data_dir)
{
    g_autoptr(GError) error = NULL;
    bool has_acted = false;
    EACH (const struct data_folder, folder, data_dir->ordered) {
        bool exists = data_folders_contain(data_dir->folders, folder);
        if (folder->state == DATA_PLANNED && !exists)
            has_acted |= create(data_dir, folder, error ? NULL : &error);
        else if (folder->state == DATA_DISCARDED && exists)
            has_acted |= discard(data_dir, folder, error ? NULL : &error);
    }
    if (g_strcmp0(error ? error->message : NULL, data_dir->trouble) == 0)
        return has_acted;
    if (error)
        log_warning("%s; still trying", error->message);
    g_free(data_dir->trouble);
    data_dir->trouble = error ? g_strdup(error->message) : NULL;
    data_dir->has_changed = true;
    return has_acted;
}

void data_dir_update(struct data_dir *data_dir)
{
    find_folders(data_dir);
    if (follow_orders(data_dir))
        find_folders(data_dir);
}

struct data_dir *data_dir_new(const struct state_dir *state_dir)
{
    struct data_dir *data_dir = g_new(struct data_dir, 1);
    *data_dir = (struct data_dir){ state_dir, data_folders_new(), .ordered = data_folders_new() };
    g_autofree char *trash = g_build_filename(state_dir->data_dir, TRASH, NULL);
    if (g_file_test(trash, G_FILE_TEST_IS_DIR))
        start_remover(data_dir, NULL);
    find_folders(data_dir);
    return data_dir;
}

void data_dir_free(struct data_dir *data_dir)
{
    g_clear_pointer(&data_dir->remover, folder_remover_stop);
    g_ptr_array_unref(data_dir->folders);
    g_ptr_array_unref(data_dir->ordered);
    g_free(data_dir->trouble);
    g_free(data_dir);
}

void data_dir_set_orders(struct data_dir *data_dir, const GPtrArray *ordered)
{
    g_ptr_array_unref(data_dir->ordered);
    data_dir->ordered = ordered ? data_folders_copy(ordered) : data_folders_new();
    if (data_dir->ordered->len > 0)
        data_dir_update(data_dir);
}

bool data_dir_serves(const struct data_dir *data_dir, const struct order *order)
{
    if (!order->data_id)
        return true;
    g_autofree char *name = topology_name_of(order->topology_id);
    return data_folders_contain(data_dir->folders,
                                &(struct data_folder){ name, order->worker, .id = order->data_id });
}
