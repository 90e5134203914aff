/* Decodes a version's topology file and its bundle once, for all the workers that start with them.
 */
#pragma once

#include "topofs/spec/spec.h"

struct version_cache;

struct version_cache *version_cache_new(void);
void version_cache_free(struct version_cache *cache);

/* Each takes the bytes of a node. The cache owns the result, which lasts until that is next called.
 */
struct spec *version_cache_spec(struct version_cache *cache, GBytes *stored, GError **error);
const GPtrArray *version_cache_bundle(struct version_cache *cache, GBytes *stored, GError **error);
/* Call it now and then. It empties a cache that nobody has asked since the last call. */
void version_cache_expire(struct version_cache *cache);
