#include "version_cache.h"

#include "worker_setup.h"

enum {
    MOST_VERSIONS = 16
};

/* Both are by the stored bytes, so nothing in them can be out of date. */
struct version_cache {
    GHashTable *specs;
    GHashTable *bundles;
    bool is_in_use;
};

/* The size tells most apart, and spares a pass over a large bundle. */
static guint hash_size(const void *bytes)
{
    return (guint)g_bytes_get_size((GBytes *)bytes);
}

static GHashTable *new_table(GDestroyNotify free_value)
{
    return g_hash_table_new_full(hash_size, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 free_value);
}

struct version_cache *version_cache_new(void)
{
    struct version_cache *cache = g_new0(struct version_cache, 1);
    cache->specs = new_table((GDestroyNotify)spec_free);
    cache->bundles = new_table((GDestroyNotify)g_ptr_array_unref);
    return cache;
}

void version_cache_free(struct version_cache *cache)
{
    g_hash_table_unref(cache->specs);
    g_hash_table_unref(cache->bundles);
    g_free(cache);
}

static void *keep(GHashTable *table, GBytes *stored, void *decoded)
{
    if (g_hash_table_size(table) >= MOST_VERSIONS)
        g_hash_table_remove_all(table);
    if (decoded)
        g_hash_table_insert(table, g_bytes_ref(stored), decoded);
    return decoded;
}

struct spec *version_cache_spec(struct version_cache *cache, GBytes *stored, GError **error)
{
    cache->is_in_use = true;
    struct spec *spec = g_hash_table_lookup(cache->specs, stored);
    return spec ? spec : keep(cache->specs, stored, worker_setup_decode_spec(stored, error));
}

const GPtrArray *version_cache_bundle(struct version_cache *cache, GBytes *stored, GError **error)
{
    cache->is_in_use = true;
    const GPtrArray *bundle = g_hash_table_lookup(cache->bundles, stored);
    return bundle ? bundle
                  : keep(cache->bundles, stored, worker_setup_decode_bundle(stored, error));
}

void version_cache_expire(struct version_cache *cache)
{
    if (!cache->is_in_use) {
        g_hash_table_remove_all(cache->specs);
        g_hash_table_remove_all(cache->bundles);
    }
    cache->is_in_use = false;
}
