/* What the files of a version are made of, as its records in ZooKeeper say. */
#pragma once

#include "topofs/base/scoped.h"
#include "topofs/zk/zk.h"

/* A file that is known by its digest: a package's archive, or a download. */
struct version_part {
    char *sha256;
    int64_t size; /* or UNKNOWN */
    char *target; /* as in struct download */
    /* Exactly one of these three is set. */
    char *object;
    char *url;
    GBytes *bytes;
};

struct version_contents {
    GPtrArray *bundle; /* its files that need no unpacking by topofs-transfer; may be empty */
    GPtrArray *parts;  /* in the order of unpacking. A version that is not fetched has none */
};

/* With FAULT_UNAVAILABLE, ZooKeeper is away. A version that is not fetched gets no bundle. */
struct version_contents *version_contents_read(struct zk *zk, const char *topology_id, int source,
                                               GError **error);
void version_contents_free(struct version_contents *contents);
DEFINE_SCOPED(version_contents)
