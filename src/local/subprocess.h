/* A program that the private cluster runs. Its output goes to our log. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

#include <sys/types.h>

struct subprocess {
    const char *name;
    GPtrArray *argv; /* ends with NULL; the first is the program's path */
    int lock;        /* it inherits this descriptor, so the lock stays held until it has ended */
    bool quiet;      /* log nothing; a failure's message still has the last line */

    pid_t pid;       /* 0 while it is down */
    int output;      /* -1 while it is down */
    GString *line;   /* output since the last newline */
    char *last_line; /* of this run, or NULL */
    msec started;
    msec delay; /* before the next start */
    msec start_due;
};

/* Takes ownership of `argv`, and appends the NULL. */
void subprocess_init(struct subprocess *subprocess, const char *name, GPtrArray *argv, int lock);
/* Kills the program if it is running. */
void subprocess_clear(struct subprocess *subprocess);

/* Call this when a start cannot be made now. It delays the next start, as a failed run does. */
void subprocess_postpone(struct subprocess *subprocess);
/* The program dies with the calling thread. */
bool subprocess_start(struct subprocess *subprocess, GError **error);

/* Call this when `output` is readable. It fails if the program has ended with any status but 0. */
bool subprocess_read(struct subprocess *subprocess, GError **error);

/* Sends the signal and waits. Returns true if the program was running and exited with status 0. */
bool subprocess_stop(struct subprocess *subprocess, int number);

/* Runs the program to its end, with one more argument. It must not be running already. */
bool subprocess_run(struct subprocess *subprocess, const char *option, GError **error);
