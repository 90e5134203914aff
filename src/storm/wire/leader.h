/* Which Nimbus leads. The lock is believed over getLeader, which names a dead one for a while. */
#pragma once

#include "topofs/base/scoped.h"
#include "topofs/zk/zk.h"

#define STORM_LEADER_LOCK "leader-lock"

struct storm_leader {
    char *claim; /* its node under the lock, which a restart changes */
    char *host;
    int port;
    int tls_port; /* or 0 */
};

/* `*leader` becomes NULL if there is none, or if its address is unreadable: that sets `damage`. */
enum zk_result storm_leader_read(struct zk *zk, struct storm_leader **leader, GError **damage);
/* From "host:port", or "host:port:tlsPort". NULL if it is neither. */
struct storm_leader *storm_leader_parse(const char *claim, GBytes *address);
/* Either may be NULL. */
bool storm_leader_equal(const struct storm_leader *a, const struct storm_leader *b);
void storm_leader_free(struct storm_leader *leader);
DEFINE_SCOPED(storm_leader)
