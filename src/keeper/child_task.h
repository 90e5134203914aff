/* Runs a function that may block in a forked child of the keeper, which sends back one struct. */
#pragma once

#include "topofs/base/error.h"

#include <sys/types.h>

struct child_task {
    pid_t pid;  /* 0 once it has been reaped */
    int socket; /* or -1 */
};

#define CHILD_TASK_NONE ((struct child_task){ .socket = -1 })

/*
 * Runs in the child, and sends its result as one packet. If it sends several, the last counts.
 * `socket` becomes readable when the keeper has hung up or died. The child has no other descriptor
 * of the keeper's, such as the slot's lock.
 */
typedef void (*child_task_fn)(const void *context, int socket);

/* The last child must have been reaped. `name` is what ps shows. */
bool child_task_start(struct child_task *task, const char *name, child_task_fn run,
                      const void *context, GError **error);
void child_task_hang_up(struct child_task *task);
/* Call it once the child is reaped. False if it sent no result, or the keeper had hung up. */
bool child_task_collect(struct child_task *task, void *result, size_t size);
