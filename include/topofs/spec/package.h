/*
 * The files of a version that a bundle cannot carry: they are too large, or have links or modes.
 * They travel as a tar archive, which only topofs-transfer reads and writes. A package describes
 * that archive, and is stored in the bundle's place: a line of JSON, and then the archive itself if
 * it is small. Pure.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

struct package {
    char *sha256; /* of the archive, in lower-case hex */
    int64_t size; /* of the archive */
    /* Exactly one of these two is set. */
    char *object;    /* the archive's name in the store */
    GBytes *archive; /* the archive itself */
    /* The digest of the version if format 1 had packed the same files, or NULL if it could not. */
    char *format_1_digest;
};

void package_free(struct package *package);
DEFINE_SCOPED(package)

/* Whether a version's stored files are a package, and not a bundle. */
bool package_is_one(GBytes *files);
GBytes *package_encode(const struct package *package);
struct package *package_decode(GBytes *files, GError **error);

bool sha256_is_valid(const char *text);
/* A valid name is safe in a path, in a URL and in ZooKeeper. */
bool object_name_is_valid(const char *name);
