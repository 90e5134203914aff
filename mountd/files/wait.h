/*
 * `wait/`: files whose reads block until a condition is met. A wait begins when its file is opened,
 * so it misses nothing that happens between the open and the read.
 */
#pragma once

#include "../fs/node.h"

extern const struct node_ops wait_folder;

struct waits *waits_new(struct mount *mount);
void waits_free(struct waits *waits);

/* These mark the waits that a change may have ended, for waits_evaluate. */
void waits_mark_topology(struct waits *waits, const char *name);
void waits_mark_supervisor(struct waits *waits, const char *id);
void waits_mark_event(struct waits *waits, const struct event *event);
/*
 * Call this after a whole update. It ends each marked wait that is over. While the mount is
 * disconnected it ends none, and they stay marked.
 */
void waits_evaluate(struct waits *waits);
