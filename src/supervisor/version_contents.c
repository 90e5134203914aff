#include "version_contents.h"

#include "worker_setup.h"
#include "zk_link.h"

#include "topofs/base/each.h"
#include "topofs/spec/bundle.h"
#include "topofs/spec/package.h"
#include "topofs/store/layout.h"

static void part_free(void *item)
{
    struct version_part *part = item;
    g_free(part->sha256);
    g_free(part->target);
    g_free(part->object);
    g_free(part->url);
    g_bytes_unref(part->bytes);
    g_free(part);
}

static void add_part(struct version_contents *contents, struct version_part part)
{
    g_ptr_array_add(contents->parts, g_memdup2(&part, sizeof part));
}

static bool add_package(struct version_contents *contents, GBytes *files, GError **error)
{
    SCOPED(package) *package = package_decode(files, error);
    if (!package)
        return false;
    add_part(contents, (struct version_part){
                           .sha256 = g_steal_pointer(&package->sha256),
                           .size = package->size,
                           .target = g_strdup("./"),
                           .object = g_steal_pointer(&package->object),
                           .bytes = g_steal_pointer(&package->archive),
                       });
    return true;
}

static bool add_bundle(struct version_contents *contents, GBytes *files, GError **error)
{
    GPtrArray *bundle = bundle_unpack(files, error);
    if (!bundle)
        return false;
    g_ptr_array_unref(contents->bundle);
    contents->bundle = bundle;
    return true;
}

static GBytes *read_record(struct zk *zk, const char *folder, const char *topology_id, int source,
                           GError **error)
{
    g_autofree char *path = layout_version_path(folder, topology_id, source);
    ZK_NODE node = { 0 };
    node.result = zk_get(zk, path, false, &node);
    GBytes *data = zk_link_record_data(&node, path, error);
    return data ? g_bytes_ref(data) : NULL;
}

struct version_contents *version_contents_read(struct zk *zk, const char *topology_id, int source,
                                               GError **error)
{
    g_autoptr(GBytes) stored = read_record(zk, FOLDER_SPECS, topology_id, source, error);
    SCOPED(spec) *spec = stored ? worker_setup_decode_spec(stored, error) : NULL;
    if (!spec)
        return NULL;
    SCOPED(version_contents) *contents = g_new(struct version_contents, 1);
    contents->bundle = bundle_new();
    contents->parts = g_ptr_array_new_with_free_func(part_free);
    if (!(spec->keys & KEYS_FETCHED))
        return g_steal_pointer(&contents);

    g_autoptr(GBytes) files = read_record(zk, FOLDER_FILES, topology_id, source, error);
    if (!files)
        return NULL;
    if (!(package_is_one(files) ? add_package : add_bundle)(contents, files, error)) {
        g_prefix_error(error, "its stored files are damaged, so apply it again: ");
        return NULL;
    }
    EACH (const struct download, download, spec->downloads) {
        add_part(contents, (struct version_part){
                               .sha256 = g_strdup(download->sha256),
                               .size = UNKNOWN,
                               .target = g_strdup(download->path),
                               .url = g_strdup(download->url),
                           });
    }
    return g_steal_pointer(&contents);
}

void version_contents_free(struct version_contents *contents)
{
    g_ptr_array_unref(contents->bundle);
    g_ptr_array_unref(contents->parts);
    g_free(contents);
}
