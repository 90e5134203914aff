/* Writes a list of fields in one of three formats: logfmt, "key value" lines or JSON. */
#pragma once

#include "topofs/view/view.h"

#include <jansson.h>

enum view_field_kind {
    FIELD_WORD,  /* quoted only if it must be */
    FIELD_PROSE, /* always quoted in logfmt */
    FIELD_NUMBER,
    FIELD_TENTHS,      /* milliseconds, shown as seconds with one decimal */
    FIELD_THOUSANDTHS, /* shown with as many decimals as it needs */
    FIELD_TIME,
};

/* A field is absent if its text is NULL or empty, or if its number is UNKNOWN. */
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
#define THOUSANDTHS(key, value) ((struct view_field){ key, FIELD_THOUSANDTHS, NULL, value })
#define TIME(key, value) ((struct view_field){ key, FIELD_TIME, NULL, value })

/* Fields that a function returns. With more than `at` holds, FIELD_LIST does not compile. */
struct field_list {
    struct view_field at[20];
    size_t count;
};

#define FIELD_LIST(...) \
    ((struct field_list){ { __VA_ARGS__ }, G_N_ELEMENTS(((struct view_field[]){ __VA_ARGS__ })) })

/* Appends "key=value key=value", after a space unless it starts a line. It adds no newline. */
void fields_append(GString *out, const struct view_field *fields, size_t count);
/* Does the same, and ends the line. */
void fields_logfmt(GString *out, const struct view_field *fields, size_t count);
/* Appends a "key value" line for each field. */
void fields_lines(GString *out, const struct view_field *fields, size_t count);
void fields_json(json_t *object, const struct view_field *fields, size_t count);
/* Returns how many bytes the fields add to a JSON object, counting a ", " for each. */
size_t fields_json_length(const struct view_field *fields, size_t count);

/* The same four, for a list. */
static inline void field_list_logfmt(GString *out, struct field_list list)
{
    fields_logfmt(out, list.at, list.count);
}

static inline void field_list_lines(GString *out, struct field_list list)
{
    fields_lines(out, list.at, list.count);
}

static inline void field_list_json(json_t *object, struct field_list list)
{
    fields_json(object, list.at, list.count);
}

static inline size_t field_list_json_length(struct field_list list)
{
    return fields_json_length(list.at, list.count);
}

/* JSON is written in ASCII, because some other characters control a terminal. */
#define JSON_STYLE JSON_ENSURE_ASCII

/* Appends the number in decimal, or "-" for UNKNOWN. */
void append_number(GString *out, int64_t number);
size_t number_length(int64_t number);
/* Returns the time from `then` to `now`, which is never negative. It is UNKNOWN if `then` is. */
msec elapsed(msec then, msec now);
