/*
 * The files that are submitted with a topology file, packed into one value: a line of JSON that
 * lists them, and then their bytes. The same files always pack to the same bytes. Pure.
 */
#pragma once

#include "topofs/base/error.h"

struct bundle_entry {
    char *path; /* relative, with no empty, "." or ".." part */
    bool executable;
    GBytes *content; /* NULL for a folder */
};

/* Returns an empty array of struct bundle_entry, which owns its entries. */
GPtrArray *bundle_new(void);
/* Takes a reference to `content`. */
void bundle_add(GPtrArray *bundle, const char *path, bool executable, GBytes *content);

bool bundle_check_limits(int64_t bytes, int files, int folders, GError **error);

/*
 * Both check the limits and the paths, and return NULL with `error` set if those fail. Every folder
 * must have an entry of its own. bundle_pack sorts the entries, and in bundle_unpack's result a
 * folder comes before its contents.
 */
GBytes *bundle_pack(GPtrArray *bundle, GError **error);
GPtrArray *bundle_unpack(GBytes *packed, GError **error);
