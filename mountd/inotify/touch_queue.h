/*
 * The changes that file watchers have yet to hear of. They are queued and merged here, and go to
 * the poker one at a time. Nothing waits for it.
 */
#pragma once

#include "../fs/node.h"
#include "inotify_helper.h"

struct pokes *pokes_new(struct mount *mount);
/* Once mounted, as this device. */
void pokes_start(struct pokes *pokes, dev_t device);
/* After the unmount, since the poker cannot die while it waits for an answer. */
void pokes_free(struct pokes *pokes);

void pokes_add(struct pokes *pokes, enum poke_action action, struct node *node);
void pokes_add_beat(struct pokes *pokes, struct node *node);
/* Before the node takes its new name, in the same folder. */
void pokes_add_rename(struct pokes *pokes, struct node *node, const char *name);

/* For the loop: the descriptor to poll or -1, what to do when it is readable, and at each turn. */
int pokes_fd(const struct pokes *pokes);
void pokes_receive(struct pokes *pokes);
void pokes_send(struct pokes *pokes);

bool pokes_is_poker(const struct pokes *pokes, fuse_req_t request);
/*
 * The poker sees the tree as it was just before the change that it is repeating: this is what it
 * finds under a name, or NULL.
 */
struct node *pokes_find(const struct pokes *pokes, const struct node *folder, const char *name);
/* The node of the poke under way if that is such an action, which is all that the poker may do. */
struct node *pokes_expect(const struct pokes *pokes, enum poke_action action);
