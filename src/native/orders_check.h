/*
 * A new leader cannot know which orders its predecessor had yet to write. It reads them, which
 * costs ZooKeeper and the supervisors far less than to write them all again.
 */
#pragma once

#include "replica.h"

/*
 * Takes a few ids from `unchecked`, and marks the orders as stale of those for which the stored
 * ones will not do. Returns false after detaching.
 */
bool orders_check_some(struct worklist *unchecked, struct session *session,
                       struct replica *replica);
