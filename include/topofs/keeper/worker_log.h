/* A worker's output on disk: PATH and PATH.1, each capped, with a marker line around each run. */
#pragma once

#include <glib.h>

enum {
    WORKLOG_ROTATE_BYTES = 256 * 1024
};

struct worklog;

/* Nothing here fails: a full disk loses output, and must not stop the worker. */
struct worklog *worklog_open(const char *path);
void worklog_close(struct worklog *log);

void worklog_append(struct worklog *log, const char *bytes, size_t length);
/* Adds a line of our own. What follows it counts as a new run's output. */
void worklog_mark(struct worklog *log, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The last FAILURE_OUTPUT_BYTES since the last marker, as UTF-8 that the caller frees. */
char *worklog_last_output(const struct worklog *log);

/* The last `limit` bytes of both files; none if there is no such log. Any process may call it. */
GBytes *worklog_read(const char *path, size_t limit);
