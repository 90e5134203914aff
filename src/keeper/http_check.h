/* The little HTTP that a check needs: a GET, and the status of its answer. Pure. */
#pragma once

#include "topofs/base/limits.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    /* The final status must come within this many bytes, after any 1xx answers. */
    HTTP_STATUS_WITHIN_BYTES = 32 * KIB
};

enum http_progress {
    HTTP_INCOMPLETE,
    HTTP_HAS_STATUS,
    HTTP_MALFORMED,
    HTTP_TOO_LONG,
};

/* Starts as all zeros, and owns nothing. */
struct http_reader {
    enum http_progress progress;
    int status;
    bool in_interim; /* it is skipping the rest of a 1xx answer */
    size_t column;   /* of the line, not counting carriage returns */
    size_t total;
};

/* `address` is HOST:PORT. The caller frees the result. */
char *http_check_request(const char *address, const char *path);

/* Takes the answer's next bytes. Once the result is not HTTP_INCOMPLETE, it no longer changes. */
enum http_progress http_check_read(struct http_reader *reader, const char *bytes, size_t length);

bool http_check_passes(int status);
