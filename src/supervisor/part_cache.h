/*
 * The parts that this host has fetched. Each is a file in the supervisor's private folder that is
 * named by its SHA-256, so any number of workers, versions and topologies share it.
 */
#pragma once

#include "state_dir.h"
#include "transfer_pool.h"
#include "version_contents.h"

struct part_cache;

/* Finds the parts that an earlier supervisor left. Borrows both arguments. */
struct part_cache *part_cache_new(const struct state_dir *state_dir, struct transfer_pool *pool);
/* Every part_fetch must have been freed. */
void part_cache_free(struct part_cache *cache);

/* The caller frees it. */
char *part_cache_path(const struct part_cache *cache, const char *sha256);
bool part_cache_has(const struct part_cache *cache, const char *sha256);
/* Whether this process has checked the file's digest, and the file has not changed since. */
bool part_cache_is_checked(const struct part_cache *cache, const char *sha256);
/* Makes the part unchecked again. */
void part_cache_distrust(struct part_cache *cache, const char *sha256);

/* Says that the part, if there is one, is needed now. */
void part_cache_mark_needed(struct part_cache *cache, const char *sha256);
/* Removes each part that was last needed before that time. */
void part_cache_remove_unneeded(struct part_cache *cache, msec since);

/* Makes a part checked: it checks the file that is here, and fetches it if that fails. */
struct part_fetch;

/* Borrows the part, for which no other fetch may be under way. A failure shows in the poll. */
struct part_fetch *part_fetch_start(struct part_cache *cache, const struct version_part *part);
/* Returns whether it has ended, with `error` set if it has failed. */
bool part_fetch_poll(struct part_fetch *fetch, GError **error);
/* Cancels it, and leaves nothing of an unfinished file. */
void part_fetch_free(struct part_fetch *fetch);

bool part_cache_is_fetching(const struct part_cache *cache, const char *sha256);
/* The progress of the fetch that is under way, which the caller frees; or NULL. */
char *part_cache_describe_fetch(const struct part_cache *cache, const char *sha256);
