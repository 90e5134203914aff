/* A program that the private cluster runs, with its output in our log. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

#include <sys/types.h>

struct service {
    const char *name;
    GPtrArray *argv; /* ends with NULL; the first is the program's path */
    int lock;        /* that it inherits, so that the lock outlasts it */
    bool quiet;      /* only a failure's last line is told */

    pid_t pid;       /* 0 while it is down */
    int output;      /* -1 while it is down */
    GString *line;   /* not yet ended */
    char *last_line; /* of this run, or NULL */
    msec started;
    msec delay; /* before the next start */
    msec start_due;
};

/* Takes `argv`, and ends it. */
void service_init(struct service *service, const char *name, GPtrArray *argv, int lock);
/* Kills it if it runs. */
void service_clear(struct service *service);

/* For a start that cannot be made now: puts the next one off, as a failed run does. */
void service_postpone(struct service *service);
/* It dies with the calling thread. */
bool service_start(struct service *service, GError **error);

/* When `output` is readable. Fails once the program has ended, unless with status 0, and says how.
 */
bool service_read(struct service *service, GError **error);

/* Sends the signal, and waits for the end. True if it ran, and ended with status 0. */
bool service_stop(struct service *service, int number);

/* Runs it to its end with one more argument, while it is down. */
bool service_run(struct service *service, const char *option, GError **error);
