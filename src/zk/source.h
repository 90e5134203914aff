/* Parses what the operator wrote: the ensemble's address, and the secret-file. */
#pragma once

#include "topofs/base/error.h"

/* ZK_OP_OVERHEAD allows for both, since every path contains the root and every ACL the user. */
enum {
    ZK_ROOT_BYTES = 160,
    ZK_USER_BYTES = 64,
};

struct zk_source {
    GPtrArray *hosts;
    GArray *ports; /* of int, one for each host */
    char *root;
    char *text; /* "host:port,host:port/root" */
};

/* The caller clears `source` even after a failure. */
bool zk_source_parse(struct zk_source *source, const char *text, const char *default_root,
                     GError **error);
void zk_source_clear(struct zk_source *source);

/*
 * Returns all addresses of the hosts that resolve, as "address:port,...". Fails if there is none.
 */
char *zk_source_resolve(const struct zk_source *source, GError **error);

/* Whether the client library would accept this absolute path. */
bool zk_path_is_valid(const char *path);

/* Returns the file's "user:password". No error message quotes the file. */
char *zk_secret_read(const char *path, GError **error);
