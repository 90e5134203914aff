/*
 * Joins the answers of a worker's hosts into one text. No byte is in it twice, and a marker line
 * stands wherever some are missing. Pure.
 */
#pragma once

#include "topofs/model/log_fetch.h"

/* A position counts from the first byte that the text ever had. */
struct log_text {
    GString *kept; /* its end */
    int64_t start; /* the position of `kept` */
};

/* How far the log on one host has been read. */
struct log_source {
    char *supervisor;
    struct log_cursor cursor;
    /* The last bytes that it sent. Release 1 has no cursors, so they show where to go on. */
    GString *recent;
    bool is_complete; /* the worker left that host, and all of its log was read */
};

struct log_source *log_source_new(const char *supervisor);
void log_source_free(struct log_source *source);
/* Whether its last text came from a supervisor of release 1. */
bool log_source_lacks_cursor(const struct log_source *source);

void log_text_add(struct log_text *text, struct log_source *source,
                  const struct fetch_request *request, const struct fetch_answer *answer);
int64_t log_text_end(const struct log_text *text);
/* Frees what lies before the position, once that is worth the copying. */
void log_text_trim(struct log_text *text, int64_t position);

/* Appends a marker, on a line of its own. */
void log_text_mark(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends what follows the first newline, since a part of a line could pass for a whole one. */
void log_text_append_lines(GString *out, const char *bytes, size_t length);
