/*
 * A worker's output on disk. PATH is renamed to PATH.1 when it is full, and the keeper adds a
 * marker line before and after each run.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* How each marker line starts. */
#define WORKER_LOG_MARKER "--- topofs "

enum {
    WORKER_LOG_ROTATE_BYTES = 256 * 1024 /* or `log-size`, if that is more */
};

struct worker_log;
struct journald;

/*
 * No function here fails. A full disk loses output, which a marker then says, but must not stop the
 * worker. Unless `journald` is NULL, it gets a copy of all that is written.
 */
struct worker_log *worker_log_open(const char *path, int64_t log_size, struct journald *journald);
void worker_log_close(struct worker_log *log);

/* While another keeper shares the log, an unfinished line is held back, so that none are mixed. */
void worker_log_append(struct worker_log *log, const char *bytes, size_t length);
/* Writes such a line if the other keeper is gone. False if it is still held. */
bool worker_log_release(struct worker_log *log);
/* Adds a marker line in mid-run. */
void worker_log_note(struct worker_log *log, const char *text);
/* Adds a marker line. worker_log_last_output forgets all that came before it. */
void worker_log_mark(struct worker_log *log, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The last FAILURE_OUTPUT_BYTES since the last marker, as UTF-8 that the caller frees. */
char *worker_log_last_output(const struct worker_log *log);

/* The path of the file before the last rotation. The caller frees it. */
char *worker_log_older_path(const char *path);
