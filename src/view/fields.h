/* A record as a list of fields, and the three ways to write one. */
#pragma once

#include "topofs/view/view.h"

#include <jansson.h>

enum view_field_kind {
    FIELD_WORD,  /* quoted only if it must be */
    FIELD_PROSE, /* always quoted in logfmt */
    FIELD_NUMBER,
    FIELD_TENTHS, /* milliseconds, shown as seconds with one decimal */
    FIELD_TIME,
};

/* A NULL or empty text, and an UNKNOWN number, are absent. */
struct view_field {
    const char *key;
    enum view_field_kind kind;
    const char *text;
    int64_t number;
};

#define WORD(key, value) ((struct view_field){ key, FIELD_WORD, value, 0 })
#define PROSE(key, value) ((struct view_field){ key, FIELD_PROSE, value, 0 })
#define NUMBER(key, value) ((struct view_field){ key, FIELD_NUMBER, NULL, value })
#define TENTHS(key, value) ((struct view_field){ key, FIELD_TENTHS, NULL, value })
#define TIME(key, value) ((struct view_field){ key, FIELD_TIME, NULL, value })

/* "key=value key=value", after a space unless it starts a line. The caller ends the line. */
void fields_append(GString *out, const struct view_field *fields, size_t count);
/* The same, and the end of the line. */
void fields_logfmt(GString *out, const struct view_field *fields, size_t count);
/* A line of "key value" for each. */
void fields_lines(GString *out, const struct view_field *fields, size_t count);
void fields_json(json_t *object, const struct view_field *fields, size_t count);
/* What they add to the text of a JSON object, each with the ", " that joins it to another. */
size_t fields_json_length(const struct view_field *fields, size_t count);

/* ASCII, because some characters beyond it control a terminal. */
#define JSON_STYLE JSON_ENSURE_ASCII

/* In decimal, or "-" for UNKNOWN. */
void append_number(GString *out, int64_t number);
size_t number_length(int64_t number);
/* The time from `then` to `now`: never negative, and UNKNOWN if `then` is. */
msec elapsed(msec then, msec now);
