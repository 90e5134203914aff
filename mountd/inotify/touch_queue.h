/*
 * The changes that file watchers have yet to hear of. They are queued and merged here, and go to
 * the poker one at a time. Nothing waits for it.
 */
#pragma once

#include "../fs/node.h"
#include "inotify_helper.h"

struct touch_queue *touch_queue_new(struct mount *mount);
/* Once mounted, as this device. */
void touch_queue_start(struct touch_queue *queue, dev_t device);
/* After the unmount, since the poker cannot die while it waits for an answer. */
void touch_queue_free(struct touch_queue *queue);

void touch_queue_add(struct touch_queue *queue, enum touch_action action, struct node *node);
void touch_queue_add_heartbeat(struct touch_queue *queue, struct node *node);
/* Before the node takes its new name, in the same folder. */
void touch_queue_add_rename(struct touch_queue *queue, struct node *node, const char *name);

/* For the loop: the descriptor to poll or -1, what to do when it is readable, and at each turn. */
int touch_queue_fd(const struct touch_queue *queue);
void touch_queue_receive(struct touch_queue *queue);
void touch_queue_send(struct touch_queue *queue);

bool touch_queue_is_helper(const struct touch_queue *queue, fuse_req_t request);
/*
 * The poker sees the tree as it was just before the change that it is repeating: this is what it
 * finds under a name, or NULL.
 */
struct node *touch_queue_lookup(const struct touch_queue *queue, const struct node *folder,
                                const char *name);
/* The node of the poke under way if that is such an action, which is all that the poker may do. */
struct node *touch_queue_expected_node(const struct touch_queue *queue, enum touch_action action);
