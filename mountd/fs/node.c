#include "node.h"

#include <unistd.h>

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

void node_invalidate_attributes(struct mount *mount, struct node *node)
{
    /* A negative offset leaves the page cache alone, so this cannot block. */
    if (node->attributes_cached && mount->session)
        fuse_lowlevel_notify_inval_inode(mount->session, node->inode, -1, 0);
    node->attributes_cached = false;
}

void node_update_mtime(struct mount *mount, struct node *node)
{
    node->mtime = clock_wall();
    node_invalidate_attributes(mount, node);
}

/* Most nodes point to the name in their row of the file table. The others own a copy. */
static void set_name(struct node *node, const char *name)
{
    const char *old = node->name;
    node->name = name == node->type->name ? name : g_strdup(name);
    if (old != node->type->name)
        g_free((char *)old);
}

static void attach(struct mount *mount, struct node *node, struct node *parent)
{
    g_assert(parent->children);
    node->parent = node_ref(parent);
    g_tree_insert(parent->children, (char *)node->name, node);
    if (!parent->type->ops->hides_children)
        node_update_mtime(mount, parent);
}

static void detach(struct mount *mount, struct node *node)
{
    g_tree_remove(node->parent->children, node->name);
    if (!node->parent->type->ops->hides_children)
        node_update_mtime(mount, node->parent);
}

struct node *node_add(struct mount *mount, struct node *parent, const char *name,
                      const struct node_type *type)
{
    size_t late_rows = 0;
    while (type->has_late_children && type->children[late_rows].name)
        late_rows++;
    struct node *node = g_malloc(sizeof *node + late_rows * sizeof *node->late_mtimes);
    *node = (struct node){
        .inode = ++mount->last_inode,
        .type = type,
        .name = type->name,
        .children = S_ISDIR(type->mode) ? g_tree_new(compare_names) : NULL,
        .mtime = clock_wall(),
        .mode = type->mode,
        .owner = parent ? parent->owner : geteuid(),
        .references = 1,
    };
    for (size_t row = 0; row < late_rows; row++)
        node->late_mtimes[row] = node->mtime;
    set_name(node, name);
    g_hash_table_add(mount->nodes, node);
    if (parent)
        attach(mount, node, parent);

    for (const struct node_type *child = type->children; child && child->name; child++) {
        if (mount_has_feature(mount, child->feature) && (child->is_early || !late_rows))
            node_add(mount, node, child->name, child);
    }
    return node;
}

void node_add_late_children(struct mount *mount, struct node *folder)
{
    msec mtime = folder->mtime;
    const struct node_type *rows = folder->type->children;
    for (size_t row = 0; rows[row].name; row++) {
        if (mount_has_feature(mount, rows[row].feature) && !node_child(folder, rows[row].name))
            node_add(mount, folder, rows[row].name, &rows[row])->mtime = folder->late_mtimes[row];
    }
    folder->mtime = mtime;
}

void node_move(struct mount *mount, struct node *node, struct node *parent, const char *name)
{
    struct node *old_parent = node->parent;
    detach(mount, node);
    set_name(node, name);
    attach(mount, node, parent);
    node_unref(mount, old_parent);
}

void node_remove(struct mount *mount, struct node *node)
{
    for (struct node *child; (child = node_first_child(node));)
        node_remove(mount, child);
    node_detach(mount, node);
}

void node_detach(struct mount *mount, struct node *node)
{
    g_assert(!node->gone);
    if (node->parent)
        detach(mount, node);
    node->gone = true;
    if (node->type->ops->removed)
        node->type->ops->removed(mount, node);
    node_invalidate_attributes(mount, node);
    node_unref(mount, node);
}

struct node *node_ref(struct node *node)
{
    node->references++;
    return node;
}

void node_unref(struct mount *mount, struct node *node)
{
    while (node && --node->references == 0) {
        g_assert(node->gone && !node->handles);
        struct node *parent = node->parent;
        if (node->data && node->type->ops->free_data)
            node->type->ops->free_data(mount, node);
        g_hash_table_remove(mount->nodes, node);
        g_clear_pointer(&node->children, g_tree_unref);
        set_name(node, node->type->name);
        g_free(node);
        node = parent;
    }
}

/* The hash table is a set of nodes, keyed by their first member, which is the inode number. */
struct node *node_by_inode(const struct mount *mount, fuse_ino_t inode)
{
    return g_hash_table_lookup(mount->nodes, &inode);
}

struct node *node_child(const struct node *folder, const char *name)
{
    return g_tree_lookup(folder->children, name);
}

struct node *node_first_child(const struct node *node)
{
    GTreeNode *first = node->children ? g_tree_node_first(node->children) : NULL;
    return first ? g_tree_node_value(first) : NULL;
}

struct node *node_next_sibling(const struct node *node)
{
    GTreeNode *next = g_tree_upper_bound(node->parent->children, node->name);
    return next ? g_tree_node_value(next) : NULL;
}

static gboolean collect(G_GNUC_UNUSED void *name, void *child, void *children)
{
    g_ptr_array_add(children, child);
    return false;
}

GPtrArray *node_children(const struct node *folder)
{
    GPtrArray *children = g_ptr_array_new();
    g_tree_foreach(folder->children, collect, children);
    return children;
}

char *node_path(const struct node *node)
{
    GString *path = g_string_new(node->name);
    for (node = node->parent; node && node->parent; node = node->parent)
        g_string_prepend(g_string_prepend_c(path, '/'), node->name);
    return g_string_free(path, false);
}

struct view node_view(const struct mount *mount, const struct node *folder)
{
    return (struct view){
        .cluster = &mount->cluster,
        .topology = folder->parent == mount->topologies ? folder->data : NULL,
        .supervisor = folder->parent == mount->supervisors ? folder->data : NULL,
        .now = clock_moment(),
    };
}
