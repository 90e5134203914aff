/*
 * Changes to the tree that the daemon makes by itself, and must therefore report: to stat() by the
 * mtime, to poll() by a wake-up, and to inotify by a touch. A change that comes from a user's
 * system call needs no touch, because the kernel raises the inotify event for that call.
 */
#pragma once

#include "../fs/node.h"

/* Reports that the file's content has changed. */
void notify_change(struct mount *mount, struct node *node);
/* The same for one of a folder's fixed children, which may not be a node yet. */
void notify_row_change(struct mount *mount, struct node *folder, const struct node_type *row);
/* The same for a heartbeat that says nothing new. inotify gets these at a limited rate. */
void notify_heartbeat(struct mount *mount, struct node *node);

/* These do what node_add, node_move (within one folder) and node_remove do, and report it. */
struct node *notify_add_node(struct mount *mount, struct node *parent, const char *name,
                             const struct node_type *type);
void notify_rename_node(struct mount *mount, struct node *node, const char *name);
void notify_remove_node(struct mount *mount, struct node *node);
/* Does what node_detach does. Watchers hear nothing of the children. */
void notify_detach_node(struct mount *mount, struct node *node);
