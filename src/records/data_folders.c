/* Lists of data folders, as a supervisor's record, orders and report have them. */
#include "topofs/records/records.h"

#include "topofs/base/each.h"

static void *copy_folder(const void *item, G_GNUC_UNUSED void *unused)
{
    struct data_folder *copy = g_memdup2(item, sizeof *copy);
    copy->topology = g_strdup(copy->topology);
    copy->id = g_strdup(copy->id);
    return copy;
}

static void free_folder(void *item)
{
    struct data_folder *folder = item;
    g_free(folder->topology);
    g_free(folder->id);
    g_free(folder);
}

GPtrArray *data_folders_new(void)
{
    return g_ptr_array_new_with_free_func(free_folder);
}

GPtrArray *data_folders_copy(const GPtrArray *folders)
{
    return g_ptr_array_copy((GPtrArray *)folders, copy_folder, NULL);
}

struct data_folder *data_folders_add(GPtrArray *folders, const struct data_folder *folder)
{
    struct data_folder *copy = copy_folder(folder, NULL);
    g_ptr_array_add(folders, copy);
    return copy;
}

struct data_folder *data_folders_find(const GPtrArray *folders, const char *topology, int worker)
{
    EACH (struct data_folder, folder, folders) {
        if (folder->worker == worker && strcmp(folder->topology, topology) == 0)
            return folder;
    }
    return NULL;
}

bool data_folders_contain(const GPtrArray *folders, const struct data_folder *folder)
{
    const struct data_folder *found = data_folders_find(folders, folder->topology, folder->worker);
    return found && strcmp(found->id, folder->id) == 0;
}

bool data_folders_equal(const GPtrArray *a, const GPtrArray *b)
{
    for (guint i = 0; i < a->len && a->len == b->len; i++) {
        const struct data_folder *one = a->pdata[i];
        const struct data_folder *other = b->pdata[i];
        if (one->worker != other->worker || one->state != other->state ||
            strcmp(one->id, other->id) != 0 || strcmp(one->topology, other->topology) != 0)
            return false;
    }
    return a->len == b->len;
}

char *data_folder_path(const char *data_dir, const char *topology, int worker)
{
    return g_strdup_printf("%s/%s/%d/files", data_dir, topology, worker);
}
