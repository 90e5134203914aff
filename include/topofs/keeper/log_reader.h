/* Reads a worker's log from its files, while a keeper of any release writes and rotates them. */
#pragma once

#include "topofs/model/log_fetch.h"

struct log_file {
    int fd; /* or -1, and then the size is 0 */
    int64_t size;
    uint64_t inode;
    int64_t birth; /* in nanoseconds, or 0 if the filesystem does not say */
};

/* A log as it was when it was opened: PATH.1, and then PATH. */
struct log_reader {
    struct log_file older;
    struct log_file newer;
};

/* A log that is missing or unreadable is empty. */
struct log_reader log_reader_open(const char *path);
void log_reader_close(struct log_reader *log);
#define LOG_READER __attribute__((cleanup(log_reader_close))) struct log_reader

/* `retired` is what the worker wrote before it last left this host, and `live` what came since. */
struct fetch_answer *log_reader_answer(const struct log_reader *retired,
                                       const struct log_reader *live,
                                       const struct fetch_request *request);
