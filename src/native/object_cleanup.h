/*
 * Removes from the store the objects that no version has named for store-retention, and those of
 * uploads that have failed. It belongs to the cleanup's thread, and never waits for the store.
 */
#pragma once

#include "cleanup.h"

struct object_cleanup;

/* Borrows both. */
struct object_cleanup *object_cleanup_new(struct zk *zk, const struct settings *settings);
void object_cleanup_free(struct object_cleanup *cleanup);
DEFINE_SCOPED(object_cleanup)

/* Gives up at the first failure: the next run does the rest. */
void object_cleanup_run(struct object_cleanup *cleanup, const struct cleanup_request *request);
