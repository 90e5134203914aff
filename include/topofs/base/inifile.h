/*
 * Parses INI text with inih, and gives the same result whichever options inih was built with. Pure:
 * the caller reads the file.
 */
#pragma once

#include "topofs/base/error.h"

struct ini_entry {
    const char *section; /* trimmed; empty before the first header */
    const char *key;
    const char *value; /* byte for byte, but for the spaces around it */
    int line;
    size_t indent; /* the spaces and tabs before its key */
};

typedef bool (*ini_entry_fn)(void *context, const struct ini_entry *entry, GError **error);

/* Stops at the first failure, whose message then starts with "ORIGIN:LINE: ". */
bool inifile_parse(const char *origin, const char *text, size_t length, ini_entry_fn on_entry,
                   void *context, GError **error);

/*
 * Removes the trailing comment and the quotes from a value that is not free text, such as a number.
 * The caller frees the result.
 */
char *inifile_plain_value(const char *value);

/*
 * A copy in which no-break spaces, as pasted from a web page, are plain spaces. It has the same
 * length in bytes, so its offsets apply to the original.
 */
char *inifile_plain_spaces(const char *text);
