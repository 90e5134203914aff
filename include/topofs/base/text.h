/* Values as people type and read them. Pure: no I/O and no locale. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

/*
 * Reads seconds, with decimals or a unit (ms, s, m, h, d), and rounds up to a millisecond. More
 * than `limit` gives FAULT_TOO_BIG.
 */
bool text_parse_duration(const char *text, msec limit, msec *duration, GError **error);
/* Reads a whole number. Under `least` gives FAULT_INVALID, and over `limit` FAULT_TOO_BIG. */
bool text_parse_count(const char *text, int least, int limit, int *count, GError **error);
/*
 * Reads bytes, with decimals and K, M, G or T as powers of 1,024: "512K", "1.5 GiB". More than
 * `limit` gives FAULT_TOO_BIG.
 */
bool text_parse_size(const char *text, int64_t limit, int64_t *size, GError **error);
/* Reads on or off, which may also be spelt yes, true and 1, or no, false and 0. */
bool text_parse_switch(const char *text, bool *on, GError **error);

/* Short text returned by value, for use within one expression: text_duration(d).text */
struct short_text {
    char text[40];
};
struct short_text text_duration(msec duration); /* 30s, 1.5s, 3h12m */
struct short_text text_seconds(msec duration);  /* 30, 1.5: exact */
struct short_text text_size(int64_t bytes);     /* 100, 64K, 1.5G: rounded */
struct short_text text_time(msec wall);         /* RFC 3339, in UTC */

/* Appends `text` so that it adds no line and sends no control sequence to a terminal. */
void text_append_escaped(GString *out, const char *text);
/* The same between double quotes, with quotes and backslashes escaped too. */
void text_append_quoted(GString *out, const char *text);

/* At most `limit` bytes of `bytes`, as valid UTF-8 that the caller frees. */
char *text_from_bytes(const char *bytes, size_t length, size_t limit);

/* The same, but it keeps the end. */
char *text_from_last_bytes(const char *bytes, size_t length, size_t limit);

/* Whether a shell would take part of `text` for a variable, as in "$HOME" or "${A}". */
bool text_names_variable(const char *text);

/*
 * Whether UTF-8 text starts or ends with a curly quote or an unusual space, as text pasted from a
 * web page may.
 */
bool text_has_pasted_edge(const char *text);

/* The length of the byte order mark that some editors put before a text, or 0. */
size_t text_mark_length(const char *text, size_t length);

/* True if `text` has 1 to `limit` letters, digits, underscores and characters of `extra`. */
bool text_is_word(const char *text, const char *extra, size_t limit);
/* Compares keywords, ignoring letter case and the difference between "-" and "_". */
bool text_same_keyword(const char *a, const char *b);

/*
 * Look-ups in a table of `count` rows of `stride` bytes, each starting with a `const char *` name
 * (NULL in a row to pass over). text_find gives the row's index or -1. text_suggest gives
 * ` (did you mean "NAME"?)` for a near miss, and otherwise an empty text.
 */
int text_find(const char *word, const void *table, size_t count, size_t stride);
struct suggestion {
    char text[64];
};
struct suggestion text_suggest(const char *word, const void *table, size_t count, size_t stride);
#define TEXT_TABLE(table) (table), G_N_ELEMENTS(table), sizeof((table)[0])

/* Orders a GPtrArray of strings. */
int text_compare_indirect(const void *a, const void *b);
/* For a GTree whose keys are texts. */
int text_compare_keys(const void *a, const void *b, void *unused);
