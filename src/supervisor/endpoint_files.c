#include "endpoint_files.h"

#include "zk_link.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/store/layout.h"

struct read_list {
    struct endpoint_list *list;
    GError *failure;
};

static void read_list_free(void *item)
{
    struct read_list *read = item;
    endpoint_list_free(read->list);
    g_clear_error(&read->failure);
    g_free(read);
}

GHashTable *endpoint_files_new_lists(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, read_list_free);
}

static void decode_list(struct read_list *read, const struct zk_node *node, const char *path)
{
    GBytes *bytes = zk_link_record_data(node, path, &read->failure);
    if (bytes && !(read->list = endpoint_list_decode(bytes, &read->failure)))
        g_prefix_error(&read->failure, "%s is damaged in ZooKeeper: ", path);
}

static const struct endpoint_list *find_list(GHashTable *lists, const char *name, GError **error)
{
    const struct read_list *read = g_hash_table_lookup(lists, name);
    g_assert(read);
    if (read->failure)
        g_propagate_error(error, g_error_copy(read->failure));
    return read->list;
}

bool endpoint_files_read(GHashTable *lists, struct zk *zk, const GPtrArray *names, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) reads = g_ptr_array_new();
    EACH (const char, name, names) {
        if (g_hash_table_contains(lists, name))
            continue;
        struct read_list *read = g_new0(struct read_list, 1);
        g_hash_table_insert(lists, g_strdup(name), read);
        g_ptr_array_add(reads, read);
        g_ptr_array_add(paths, layout_path(FOLDER_ENDPOINTS, name));
    }
    g_autoptr(GArray) nodes = NULL;
    if (paths->len > 0)
        zk_get_many(zk, paths, false, &nodes);
    for (guint i = 0; i < paths->len; i++)
        decode_list(reads->pdata[i], &g_array_index(nodes, struct zk_node, i), paths->pdata[i]);

    EACH (const char, name, names) {
        if (!find_list(lists, name, error))
            return false;
    }
    return true;
}

/* A file that is right is left alone, since a worker may reload at each change. */
static bool update_file(const char *folder, const char *name, GHashTable *lists, GError **error)
{
    const struct endpoint_list *list = find_list(lists, name, error);
    if (!list)
        return false;
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *last_text = NULL;
    g_file_get_contents(path, &last_text, NULL, NULL);
    g_autofree char *text = endpoint_list_text(list, last_text);
    if (g_strcmp0(text, last_text) == 0)
        return true;
    return (last_text || files_make_folder(folder, 0755, error)) &&
           files_replace(path, text, 0644, false, error);
}

bool endpoint_files_update(const struct worker_config *config, GHashTable *lists, GError **error)
{
    g_autofree char *folder = g_build_filename(config->folder, WORKER_ENDPOINTS, NULL);
    bool updated = true;
    EACH (const char, name, config->spec->uses) {
        if (!update_file(folder, name, lists, updated ? error : NULL))
            updated = false;
    }
    return updated;
}
