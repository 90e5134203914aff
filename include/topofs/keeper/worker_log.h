/* A worker's output on disk: PATH and PATH.1, each capped, with a marker line around each run. */
#pragma once

#include <glib.h>

enum {
    WORKER_LOG_ROTATE_BYTES = 256 * 1024
};

struct worker_log;

/* Nothing here fails: a full disk loses output, and must not stop the worker. */
struct worker_log *worker_log_open(const char *path);
void worker_log_close(struct worker_log *log);

void worker_log_append(struct worker_log *log, const char *bytes, size_t length);
/* Adds a line of our own. What follows it counts as a new run's output. */
void worker_log_mark(struct worker_log *log, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The last FAILURE_OUTPUT_BYTES since the last marker, as UTF-8 that the caller frees. */
char *worker_log_last_output(const struct worker_log *log);

/* The last `limit` bytes of both files; none if there is no such log. Any process may call it. */
GBytes *worker_log_read(const char *path, size_t limit);
