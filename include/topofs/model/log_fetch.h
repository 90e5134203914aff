/* A request to one host, for a piece of a worker's log or for its workers' usage; and its answer.
 */
#pragma once

#include "topofs/base/limits.h"
#include "topofs/base/scoped.h"

#include <glib.h>
#include <stdbool.h>

enum {
    /* The most text in one answer. A ZooKeeper server keeps its last 500 writes in memory. */
    LOG_ANSWER_BYTES = 64 * KIB,
    /* More than a host keeps of one log. */
    LOG_SIZE_ALL = 4 * LIMIT_LOG_SIZE,
};

/* The place after a byte of a log. It stays valid through rotations and a supervisor's restart. */
struct log_cursor {
    int64_t offset; /* in one of the log's files; 0 for no cursor */
    int64_t fingerprint;
};

struct fetch_request {
    char *topology_id;
    int worker;
    struct log_cursor cursor;
    /* Without a cursor that is still valid, start this far from the end. Release 1 sends 0. */
    int64_t size;
    bool waits;    /* answer only when there is some text */
    bool has_left; /* the worker has left this host */
    bool is_usage; /* if so, nothing else is set */
};

enum log_start {
    LOG_START_CURSOR,
    LOG_START_BEGINNING, /* the text starts with the first byte of the log */
    LOG_START_LATER,     /* something that came before the text is left out */
    /* From release 1, which always sends the last LIMIT_LOG_BYTES at once, and no cursor. */
    LOG_START_UNKNOWN,
};

struct worker_usage {
    int port;
    int64_t generation;
    int64_t cpu; /* thousandths of a core, lately; or UNKNOWN */
    msec cpu_time;
    int64_t memory;
    int64_t processes;
};

struct fetch_answer {
    enum log_start start;
    struct log_cursor cursor; /* after the text, if there is any */
    int64_t remaining;        /* the bytes that the host has after the text */
    GBytes *text;
    GArray *usage; /* of struct worker_usage. An answer that has this has nothing else */
};

struct fetch_request *fetch_request_copy(const struct fetch_request *request);
void fetch_request_free(struct fetch_request *request);
DEFINE_SCOPED(fetch_request)

void fetch_answer_free(struct fetch_answer *answer);
DEFINE_SCOPED(fetch_answer)
