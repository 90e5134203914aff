/*
 * The queue of changes that inotify has not yet reported. It merges repeated changes of a file,
 * sends one touch at a time to the inotify helper, and restarts a helper that dies or hangs. No
 * request ever waits for a touch.
 */
#pragma once

#include "../fs/node.h"
#include "inotify_helper.h"

struct touch_queue *touch_queue_new(struct mount *mount);
/* Starts the helper. Call this after mounting, with the mount's device. */
void touch_queue_start(struct touch_queue *queue, dev_t device);
/* Call this after the unmount, because the helper cannot die while it waits for our answer. */
void touch_queue_free(struct touch_queue *queue);

void touch_queue_add(struct touch_queue *queue, enum touch_action action, struct node *node);
void touch_queue_add_heartbeat(struct touch_queue *queue, struct node *node);
/* Call this before the node gets its new name, which must be in the same folder. */
void touch_queue_add_rename(struct touch_queue *queue, struct node *node, const char *name);
/* How many touches a new change would wait behind. */
size_t touch_queue_backlog(const struct touch_queue *queue);

/*
 * The loop polls this descriptor (-1 if there is no helper), calls touch_queue_receive when it is
 * readable, and calls touch_queue_send on every iteration.
 */
int touch_queue_fd(const struct touch_queue *queue);
void touch_queue_receive(struct touch_queue *queue);
void touch_queue_send(struct touch_queue *queue);

bool touch_queue_is_helper(const struct touch_queue *queue, fuse_req_t request);
/*
 * Answers a look-up by the helper, which must see the tree as it was just before the change that it
 * is repeating. Returns NULL if the name is to be missing.
 */
struct node *touch_queue_lookup(const struct touch_queue *queue, const struct node *folder,
                                const char *name);
/*
 * The node of the touch under way if that touch has this action, and otherwise NULL. The helper is
 * allowed to do nothing else.
 */
struct node *touch_queue_expected_node(const struct touch_queue *queue, enum touch_action action);
