/* Packs and unpacks a version's files, and checks their paths and limits. */
#include "topofs/spec/bundle.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

#include <jansson.h>

static void free_entry(void *item)
{
    struct bundle_entry *entry = item;
    g_free(entry->path);
    g_bytes_unref(entry->content);
    g_free(entry);
}

GPtrArray *bundle_new(void)
{
    return g_ptr_array_new_with_free_func(free_entry);
}

void bundle_add(GPtrArray *bundle, const char *path, bool executable, GBytes *content)
{
    struct bundle_entry entry = {
        .path = g_strdup(path),
        .executable = executable && content,
        .content = content ? g_bytes_ref(content) : NULL,
    };
    g_ptr_array_add(bundle, g_memdup2(&entry, sizeof entry));
}

static bool check_path(const char *path, GHashTable *folders, GError **error)
{
    if (!g_utf8_validate(path, -1, NULL))
        return fail(error, FAULT_INVALID, "the name \"%s\" is not UTF-8: rename it", path);
    if (strlen(path) > LIMIT_BUNDLE_PATH)
        return fail(error, FAULT_TOO_BIG, "the path \"%s\" is over the limit of %d bytes", path,
                    LIMIT_BUNDLE_PATH);

    /* Only the last part needs a check: the others had theirs in their folders' entries. */
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(error, FAULT_INVALID, "the path \"%s\" has an empty, \".\" or \"..\" part",
                    path);
    g_autofree char *parent = slash ? g_strndup(path, (size_t)(slash - path)) : NULL;
    if (parent && !g_hash_table_contains(folders, parent))
        return fail(error, FAULT_INVALID, "\"%s\" is not inside a folder that goes with it", path);
    return true;
}

static bool check_paths(const GPtrArray *bundle, GError **error)
{
    g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal);
    const char *previous = NULL;
    EACH (const struct bundle_entry, entry, bundle) {
        if (!check_path(entry->path, folders, error))
            return false;
        if (previous && strcmp(previous, entry->path) >= 0)
            return fail(error, FAULT_INVALID, "\"%s\" is listed twice or out of order",
                        entry->path);
        if (!entry->content)
            g_hash_table_add(folders, entry->path);
        previous = entry->path;
    }
    return true;
}

bool bundle_check_limits(int64_t bytes, int files, int folders, GError **error)
{
    if (bytes > LIMIT_BUNDLE_BYTES)
        return fail(error, FAULT_TOO_BIG,
                    "the files hold %" G_GINT64_FORMAT " bytes, over the limit of %d KiB", bytes,
                    LIMIT_BUNDLE_BYTES / KIB);
    if (files > LIMIT_BUNDLE_FILES)
        return fail(error, FAULT_TOO_BIG, "%d files are over the limit of %d", files,
                    LIMIT_BUNDLE_FILES);
    if (folders > LIMIT_BUNDLE_FILES)
        return fail(error, FAULT_TOO_BIG, "%d folders are over the limit of %d", folders,
                    LIMIT_BUNDLE_FILES);
    return true;
}

static bool check_limits(const GPtrArray *bundle, GError **error)
{
    int64_t bytes = 0;
    int files = 0;
    EACH (const struct bundle_entry, entry, bundle) {
        files += entry->content != NULL;
        bytes += entry->content ? (int64_t)g_bytes_get_size(entry->content) : 0;
    }
    return bundle_check_limits(bytes, files, (int)bundle->len - files, error);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp((*(const struct bundle_entry *const *)a)->path,
                  (*(const struct bundle_entry *const *)b)->path);
}

/* A folder is an entry with no size. */
static char *list_entries(const GPtrArray *bundle)
{
    json_auto_t *list = json_array();
    EACH (const struct bundle_entry, entry, bundle) {
        json_t *size =
            entry->content ? json_integer((json_int_t)g_bytes_get_size(entry->content)) : NULL;
        json_array_append_new(list,
                              json_pack("{s:s, s:o*, s:o*}", "path", entry->path, "size", size,
                                        "executable", entry->executable ? json_true() : NULL));
    }
    return json_dumps(list, JSON_COMPACT);
}

GBytes *bundle_pack(GPtrArray *bundle, GError **error)
{
    g_ptr_array_sort(bundle, compare_entries);
    if (!check_limits(bundle, error) || !check_paths(bundle, error))
        return NULL;

    g_autofree char *list = list_entries(bundle);
    if (strlen(list) > LIMIT_BUNDLE_LIST_BYTES) {
        fail(error, FAULT_TOO_BIG,
             "the list of files is over the limit of %d KiB: shorten their names",
             LIMIT_BUNDLE_LIST_BYTES / KIB);
        return NULL;
    }
    GString *packed = g_string_append_c(g_string_new(list), '\n');
    EACH (const struct bundle_entry, entry, bundle) {
        size_t size = 0;
        const char *bytes = entry->content ? g_bytes_get_data(entry->content, &size) : NULL;
        g_string_append_len(packed, bytes, (gssize)size);
    }
    return g_string_free_to_bytes(packed);
}

/* Reads the entry's content at `*offset`, and advances `*offset` past it. */
static bool unpack_entry(GPtrArray *bundle, json_t *item, GBytes *packed, size_t *offset,
                         GError **error)
{
    const char *path = NULL;
    json_int_t size = 0;
    int executable = false;
    if (json_unpack(item, "{s:s, s?I, s?b}", "path", &path, "size", &size, "executable",
                    &executable) != 0)
        return fail(error, FAULT_INVALID, "entry %u of the list of files is damaged", bundle->len);
    if (size < 0 || (uint64_t)size > g_bytes_get_size(packed) - *offset)
        return fail(error, FAULT_INVALID, "the bytes of \"%s\" are cut short", path);

    g_autoptr(GBytes) content = json_object_get(item, "size")
                                    ? g_bytes_new_from_bytes(packed, *offset, (size_t)size)
                                    : NULL;
    *offset += (size_t)size;
    bundle_add(bundle, path, executable, content);
    return true;
}

static bool unpack_entries(GPtrArray *bundle, GBytes *packed, GError **error)
{
    size_t length = 0;
    const char *bytes = g_bytes_get_data(packed, &length);
    const char *end =
        length > 0 ? memchr(bytes, '\n', MIN(length, LIMIT_BUNDLE_LIST_BYTES + 1)) : NULL;
    json_auto_t *list = end ? json_loadb(bytes, (size_t)(end - bytes), 0, NULL) : NULL;
    if (!json_is_array(list))
        return fail(error, FAULT_INVALID, "the list of files is damaged");

    size_t offset = (size_t)(end - bytes) + 1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!unpack_entry(bundle, json_array_get(list, i), packed, &offset, error))
            return false;
    }
    return offset == length ||
           fail(error, FAULT_INVALID, "%zu bytes belong to no file", length - offset);
}

GPtrArray *bundle_unpack(GBytes *packed, GError **error)
{
    g_autoptr(GPtrArray) bundle = bundle_new();
    if (!unpack_entries(bundle, packed, error) || !check_limits(bundle, error) ||
        !check_paths(bundle, error))
        return NULL;
    return g_steal_pointer(&bundle);
}
