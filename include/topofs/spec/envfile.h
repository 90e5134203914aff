/* A topology's env-file: KEY=value lines. Pure. */
#pragma once

#include "topofs/base/error.h"

/*
 * Returns a new array of "KEY=value". For each value that is probably a mistake, it adds a message
 * to `warnings`, which must free its items. Warnings and errors start with "ORIGIN:LINE: ". They
 * never quote the file, since it contains secrets.
 */
GPtrArray *envfile_parse(const char *origin, const char *text, size_t length, GPtrArray *warnings,
                         GError **error);
