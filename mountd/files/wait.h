/* `wait/`: reads that block until a condition holds. A wait begins at open, so it misses nothing.
 */
#pragma once

#include "../fs/node.h"

extern const struct node_ops wait_folder;

struct waits *waits_new(struct mount *mount);
void waits_free(struct waits *waits);

/* These three note what has happened. */
void waits_mark_topology(struct waits *waits, const char *name);
void waits_mark_supervisor(struct waits *waits, const char *id);
void waits_mark_event(struct waits *waits, const struct event *event);
/* After a whole update: ends those of the noted waits that are over, unless the mount is stale. */
void waits_evaluate(struct waits *waits);
