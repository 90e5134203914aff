/*
 * Appends to a worker's log, and rotates it. During a surge or a move, two keepers of one worker
 * may run on one host, and then they take turns.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct log_writer;

/* `path` must name the folder too. */
struct log_writer *log_writer_open(const char *path, int64_t rotate_bytes);
void log_writer_close(struct log_writer *writer);

/* Whether another keeper has this log open. */
bool log_writer_is_shared(const struct log_writer *writer);

/*
 * Continues the file's last line only if this writer began it, and `starts_line` is false. A
 * failure leaves errno set.
 */
bool log_writer_append(struct log_writer *writer, const char *bytes, size_t length,
                       bool starts_line);

/* The path of the file before the last rotation. The caller frees it. */
char *log_writer_older_path(const char *path);
