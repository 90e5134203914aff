#include "specs.h"

#include "../inotify/notify.h"
#include "state_file.h"

#include "topofs/base/each.h"
#include "topofs/base/shared_text.h"

#include <inttypes.h>

/* A file's data is its shared text. A version's text never changes. */
static size_t spec_size(G_GNUC_UNUSED struct mount *mount, struct node *file)
{
    return strlen(file->data);
}

static int open_spec(struct handle *handle)
{
    return snapshot_of_text(handle, g_string_new(handle->node->data));
}

static void release_text(G_GNUC_UNUSED struct mount *mount, struct node *file)
{
    shared_text_unref(file->data);
}

static const struct node_ops spec_file = {
    .page_cache = PAGE_CACHE_ALLOWED,
    .size = spec_size,
    .free_data = release_text,
    .open = open_spec,
    .read = state_file_read,
};

static const struct node_type spec_type = { .mode = S_IFREG | 0440, .ops = &spec_file };

static const struct model_version *version_of(const struct node *file)
{
    const struct model_topology *topology = file->parent->parent->data;
    EACH (const struct model_version, version, topology->versions) {
        if (version->number == g_ascii_strtoll(file->name, NULL, 10))
            return version;
    }
    return NULL;
}

/* A version whose stored copy is damaged has no file. */
static void add_missing(struct mount *mount, struct node *specs)
{
    const struct model_topology *topology = specs->parent->data;
    EACH (const struct model_version, version, topology->versions) {
        g_autofree char *name = g_strdup_printf("%" PRId64, version->number);
        if (!version->spec || node_child(specs, name))
            continue;
        struct node *file = notify_add_node(mount, specs, name, &spec_type);
        file->data = (void *)shared_text_ref(version->spec);
        file->mtime = version->time;
    }
}

const struct node_ops specs_folder = { .fill = add_missing };

void specs_update(struct mount *mount, const struct node *folder)
{
    struct node *specs = node_child(folder, "specs");
    if (!specs || !specs->looked_up)
        return;
    g_autoptr(GPtrArray) files = node_children(specs);
    EACH (struct node, file, files) {
        /* After a restore of ZooKeeper, the number may be another version's. */
        const struct model_version *version = version_of(file);
        if (!version || g_strcmp0(version->spec, file->data) != 0)
            notify_remove_node(mount, file);
    }
    add_missing(mount, specs);
}
