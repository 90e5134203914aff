/*
 * Finds the leading Nimbus from its lock in ZooKeeper. We do not ask Nimbus, because getLeader
 * names a dead leader for a while.
 */
#pragma once

#include "../wire/leader.h"
#include "topofs/zk/zk.h"

#define STORM_LEADER_LOCK "leader-lock"

/*
 * Sets `*leader`, which the caller frees. It is NULL if no Nimbus leads. It is also NULL if the
 * leader's address is unreadable, and then `damage` is set.
 */
enum zk_result storm_leader_lock_read(struct zk *zk, struct storm_leader **leader, GError **damage);
