/* The cleanup thread's work. It reads ZooKeeper alone, and shares nothing with the engine. */
#pragma once

#include "engine.h"

/*
 * Deletes what belongs to no topology, trims the journal and the audit, and posts a census to
 * `letters`. Each gives up at its first failure: the next chore finds what is left.
 */
void cleanup_run(struct zk *zk, const struct cleanup_request *request, struct mailbox *messages);
