/*
 * With long names, a record of 1,000 workers would near ZooKeeper's 1 MB. So format 2 stores a very
 * large one as {"zstd":"BASE64"}, which is still one line of JSON. Pure.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/limits.h"

enum {
    COMPRESSED_ABOVE = 256 * KIB
};

/* Takes a record's JSON, or NULL. Returns it as it is, unless it is large and can be made smaller.
 */
GBytes *compressed_if_large(GBytes *json);
/* Returns a new reference to the JSON of a record, whichever way it is stored. */
GBytes *compressed_open(GBytes *stored, GError **error);
