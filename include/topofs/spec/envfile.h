/* A topology's env-file: KEY=value lines. Pure. */
#pragma once

#include "topofs/base/error.h"

/*
 * Returns an array of "KEY=value". For each value that its writer probably meant otherwise, it adds
 * a text to `warnings`, which frees it. Those and a failure's message start with "ORIGIN:LINE: ",
 * and quote nothing of the file, which holds secrets.
 */
GPtrArray *envfile_parse(const char *origin, const char *text, size_t length, GPtrArray *warnings,
                         GError **error);
