/*
 * Keeps the large assignments that were needed lately. A thousand workers then start from one
 * decoding, and a step of a rollout costs only the reading of its patch.
 */
#pragma once

#include "topofs/records/records.h"
#include "topofs/zk/zk.h"

struct assignment_cache;

struct assignment_cache *assignment_cache_new(void);
void assignment_cache_free(struct assignment_cache *cache);

/*
 * Returns the order's assignment if it is kept, and patches make it as new as the order needs.
 * Otherwise it returns NULL, and the caller must read the node. The cache owns the result.
 */
const struct assignment *assignment_cache_find(struct assignment_cache *cache, struct zk *zk,
                                               const struct order *order);
/* Decodes the node, applies the patches that follow it, and keeps the result. */
const struct assignment *assignment_cache_put(struct assignment_cache *cache, struct zk *zk,
                                              const struct order *order, GBytes *node,
                                              GError **error);

/* Drops the small assignments, and those that have not been needed for a while. */
void assignment_cache_trim(struct assignment_cache *cache);
void assignment_cache_drop_all(struct assignment_cache *cache);
