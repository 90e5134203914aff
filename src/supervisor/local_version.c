#include "local_version.h"

#include "topofs/base/each.h"

enum {
    MOST_DOUBLINGS = 5
};

struct local_version *local_version_new(struct preparation_context *context,
                                        const char *topology_id, int source)
{
    struct local_version *version = g_new(struct local_version, 1);
    *version = (struct local_version){
        .context = context,
        .topology_id = g_strdup(topology_id),
        .source = source,
        .copies = g_ptr_array_new_with_free_func(g_free),
        .began = clock_steady(),
        .read_retry = { loop_timer_fire_soon, context->pool.on_news },
    };
    return version;
}

void local_version_free(struct local_version *version)
{
    loop_timer_stop(&version->read_retry);
    g_clear_pointer(&version->preparation, preparation_free);
    g_clear_pointer(&version->digests, g_ptr_array_unref);
    g_ptr_array_unref(version->copies);
    g_free(version->failure);
    g_free(version->topology_id);
    g_free(version);
}

bool local_version_is_fetched(const struct local_version *version)
{
    return version->digests && version->digests->len > 0;
}

bool local_version_lacks_copies(const struct local_version *version)
{
    return local_version_is_fetched(version) && (int)version->copies->len < version->need.copies;
}

void local_version_discard_copies(struct local_version *version)
{
    while ((int)version->copies->len > version->need.copies + version->need.spare) {
        g_autofree char *copy = g_ptr_array_steal_index(version->copies, 0);
        folder_remover_discard(version->context->state_dir->remover, copy);
    }
}

static bool lacks_anything(const struct local_version *version)
{
    if (!version->digests)
        return true;
    EACH (const char, sha256, version->digests) {
        if (!part_cache_has(version->context->parts, sha256))
            return true;
    }
    return local_version_lacks_copies(version);
}

static bool is_backing_off(const struct local_version *version)
{
    if (version->failures == 0 || version->need.urgency >= URGENCY_ROLLOUT)
        return false;
    msec first = version->need.urgency == URGENCY_KEPT ? MINUTE : SECOND;
    return clock_steady() - version->failed_at < first
                                                     << MIN(version->failures - 1, MOST_DOUBLINGS);
}

bool local_version_is_due(const struct local_version *version)
{
    return !version->preparation && !loop_timer_is_running(&version->read_retry) &&
           !is_backing_off(version) && lacks_anything(version);
}

static bool end_attempt(struct local_version *version, const GError *error)
{
    g_clear_pointer(&version->preparation, preparation_free);
    g_free(version->failure);
    version->failure = error ? g_utf8_make_valid(error->message, -1) : NULL;
    version->failures = error ? version->failures + 1 : 0;
    version->failed_at = clock_steady();
    return !error;
}

bool local_version_begin(struct local_version *version, struct zk *zk)
{
    g_assert(!version->preparation);
    g_autoptr(GError) error = NULL;
    SCOPED(version_contents) *contents =
        version_contents_read(zk, version->topology_id, version->source, &error);
    if (fault_of(error) == FAULT_UNAVAILABLE) {
        loop_timer_start(&version->read_retry, SECOND);
        return true;
    }
    if (!contents)
        return end_attempt(version, error);

    g_clear_pointer(&version->digests, g_ptr_array_unref);
    version->digests = g_ptr_array_new_with_free_func(g_free);
    EACH (const struct version_part, part, contents->parts)
        g_ptr_array_add(version->digests, g_strdup(part->sha256));
    version->began = clock_steady();
    if (local_version_is_fetched(version))
        version->preparation = preparation_new(version->context, g_steal_pointer(&contents));
    return true;
}

bool local_version_advance(struct local_version *version)
{
    g_autoptr(GError) error = NULL;
    if (!version->preparation ||
        !preparation_advance(version->preparation, version->copies, version->need.copies, &error))
        return true;
    return end_attempt(version, error);
}

char *local_version_describe(const struct local_version *version, int number)
{
    if (version->preparation)
        return preparation_describe(version->preparation, number);
    return version->failure
               ? g_strdup_printf("cannot fetch version %d: %s", number, version->failure)
               : NULL;
}
