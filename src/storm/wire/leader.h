/* The address that the leading Nimbus writes in its node under the leader lock. Pure. */
#pragma once

#include "thrift.h"
#include "topofs/base/scoped.h"

#include <glib.h>
#include <stdbool.h>

struct storm_leader {
    char *lock_node; /* the node's name, which changes when Nimbus restarts */
    char *host;
    int port;
    int tls_port; /* or 0 */
};

/* Returns NULL unless `address` is "host:port" or "host:port:tlsPort". */
struct storm_leader *storm_leader_parse(const char *lock_node, GBytes *address);
/* Reads a NimbusSummary. It has no lock node, so its address stands for one. May return NULL. */
struct storm_leader *storm_leader_read(struct thrift *in);
struct storm_leader *storm_leader_copy(const struct storm_leader *leader);
/* Either may be NULL. */
bool storm_leader_equal(const struct storm_leader *a, const struct storm_leader *b);
void storm_leader_free(struct storm_leader *leader);
DEFINE_SCOPED(storm_leader)
