/* Parses what the operator wrote: the ensemble's address, and the secret-file. */
#pragma once

#include "topofs/base/error.h"

#include <sys/socket.h>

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

struct zk_address {
    unsigned server; /* its place in the source */
    struct sockaddr_storage socket;
    socklen_t length;
};

/* Returns a struct zk_address for each address of the hosts that resolve. Fails if there is none.
 */
GArray *zk_source_resolve(const struct zk_source *source, GError **error);
/* Returns "address:port,...", as the client library takes them. */
char *zk_addresses_format(const GArray *addresses);

/* Whether the client library would accept this absolute path. */
bool zk_path_is_valid(const char *path);
