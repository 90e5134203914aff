/*
 * A worker's output on disk. PATH is renamed to PATH.1 when it is full, and the keeper adds a
 * marker line before and after each run.
 */
#pragma once

#include <glib.h>

enum {
    WORKER_LOG_ROTATE_BYTES = 256 * 1024
};

struct worker_log;

/* No function here fails. A full disk loses output, but must not stop the worker. */
struct worker_log *worker_log_open(const char *path);
void worker_log_close(struct worker_log *log);

void worker_log_append(struct worker_log *log, const char *bytes, size_t length);
/* Adds a marker line. worker_log_last_output forgets all that came before it. */
void worker_log_mark(struct worker_log *log, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The last FAILURE_OUTPUT_BYTES since the last marker, as UTF-8 that the caller frees. */
char *worker_log_last_output(const struct worker_log *log);

/* The last `limit` bytes of both files together; empty if there is no log. Needs no keeper. */
GBytes *worker_log_read(const char *path, size_t limit);
