#include "notify.h"

#include "../fs/handle.h"
#include "touch_queue.h"

void notify_change(struct mount *mount, struct node *node)
{
    node_update_mtime(mount, node);
    handle_wake_all(node);
    touch_queue_add(mount->touch_queue, TOUCH_MODIFY, node);
}

void notify_row_change(struct mount *mount, struct node *folder, const struct node_type *row)
{
    struct node *file = node_child(folder, row->name);
    if (file)
        notify_change(mount, file);
    else if (folder->type->has_late_children)
        folder->late_mtimes[row - folder->type->children] = clock_wall();
}

void notify_heartbeat(struct mount *mount, struct node *node)
{
    node_update_mtime(mount, node);
    handle_wake_all(node);
    touch_queue_add_heartbeat(mount->touch_queue, node);
}

struct node *notify_add_node(struct mount *mount, struct node *parent, const char *name,
                             const struct node_type *type)
{
    struct node *node = node_add(mount, parent, name, type);
    touch_queue_add(mount->touch_queue, TOUCH_CREATE, node);
    return node;
}

void notify_rename_node(struct mount *mount, struct node *node, const char *name)
{
    touch_queue_add_rename(mount->touch_queue, node, name);
    node_move(mount, node, node->parent, name);
    handle_wake_all(node);
}

/*
 * A folder's cached name must expire before the folder goes. Otherwise a path that enters it during
 * the helper's rmdir gets ENOENT from the kernel, even if a new folder has the name.
 */
static void expire_name(struct mount *mount, struct node *node)
{
    if (node->children && node->looked_up)
        touch_queue_add(mount->touch_queue, TOUCH_EXPIRE, node);
}

static void detach(struct mount *mount, struct node *node)
{
    node_ref(node);
    node_detach(mount, node);
    handle_wake_all(node);
    touch_queue_add(mount->touch_queue, TOUCH_DELETE, node);
    node_unref(mount, node);
}

void notify_remove_node(struct mount *mount, struct node *node)
{
    expire_name(mount, node);
    /* Remove the children before the folder, or their watchers get no event. */
    for (struct node *child; (child = node_first_child(node));)
        notify_remove_node(mount, child);
    detach(mount, node);
}

void notify_detach_node(struct mount *mount, struct node *node)
{
    expire_name(mount, node);
    detach(mount, node);
}
