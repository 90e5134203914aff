/* A topology's newest errors. Storm's go with their worker, so the mount keeps what it has seen. */
#include "mirror.h"

#include "../wire/names.h"
#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#define CAUSE_PREFIX "\nCaused by: "

enum {
    TRACE_BYTES = 4 * KIB,
    CAUSE_BYTES = 512,
};

static void stamp_free(void *stamp)
{
    g_free(((struct storm_stamp *)stamp)->damage);
    g_free(stamp);
}

GHashTable *storm_error_stamps_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, stamp_free);
}

bool storm_error_is_news(struct storm_topology *topology, const char *path,
                         const struct zk_node *node)
{
    struct storm_stamp *stamp = g_hash_table_lookup(topology->error_stamps, path);
    if (!stamp) {
        stamp = g_new0(struct storm_stamp, 1);
        g_hash_table_insert(topology->error_stamps, g_strdup(path), stamp);
    }
    return storm_stamp_advance(stamp, node);
}

static char *cause_of(const char *trace)
{
    const char *last = g_strrstr(trace, CAUSE_PREFIX);
    const char *line = last ? last + strlen(CAUSE_PREFIX) : trace;
    return text_from_bytes(line, strcspn(line, "\r\n"), CAUSE_BYTES);
}

/* An error names a host and a port, which may have been another worker's at the time. */
static void find_worker(const struct storm_mirror *mirror, const struct storm_topology *topology,
                        const struct storm_error *reported, msec written,
                        struct storm_kept_error *kept)
{
    EACH (const struct storm_worker, worker, topology->workers) {
        if (written >= worker->placed && worker->placement->port == reported->port &&
            g_strcmp0(worker->placement->host, reported->host) == 0) {
            kept->worker = worker->number;
            kept->supervisor = g_strdup(storm_supervisor_of(mirror, worker)->name);
            return;
        }
    }
}

static void describe(struct storm_mirror *mirror, const struct storm_topology *topology,
                     const char *path, const struct zk_node *node, struct storm_kept_error *kept)
{
    g_autoptr(GError) error = NULL;
    SCOPED(storm_error) *reported =
        storm_node_check(node, &error) ? storm_error_decode(node->data, &error) : NULL;
    if (!reported) {
        struct storm_stamp stamp = { 0 };
        storm_mirror_judge(mirror, &stamp, path, error);
        kept->time = node->modified;
        kept->cause = stamp.damage;
        return;
    }
    kept->time = reported->time;
    kept->slot = g_strdup_printf("%s:%d", reported->host ? reported->host : "", reported->port);
    kept->trace = text_from_bytes(reported->trace, strlen(reported->trace), TRACE_BYTES);
    kept->cause = cause_of(reported->trace);
    find_worker(mirror, topology, reported, node->modified, kept);
}

static bool same_error(const struct storm_kept_error *a, const struct storm_kept_error *b)
{
    return a->time == b->time && g_str_equal(a->component, b->component) &&
           g_str_equal(a->cause, b->cause) && g_strcmp0(a->slot, b->slot) == 0 &&
           g_strcmp0(a->trace, b->trace) == 0;
}

/* Where it belongs among the kept errors, or -1 if it is there already or is too old. */
static int place_of(const GPtrArray *errors, const struct storm_kept_error *candidate)
{
    int place = 0;
    EACH (const struct storm_kept_error, kept, errors) {
        if (same_error(kept, candidate))
            return -1;
        place += kept->time <= candidate->time;
    }
    return place == 0 && errors->len == LIMIT_ERRORS ? -1 : place;
}

void storm_put_error(struct storm_mirror *mirror, struct storm_topology *topology,
                     const char *folder, const char *path, const struct zk_node *node)
{
    if (node->result == ZK_NO_NODE)
        return;
    struct storm_kept_error *kept = g_new(struct storm_kept_error, 1);
    *kept = (struct storm_kept_error){ .worker = UNKNOWN,

                                       .component = storm_name_of_error_folder(folder) };
    describe(mirror, topology, path, node, kept);
    int place = place_of(topology->errors, kept);
    if (place < 0) {
        storm_kept_error_free(kept);
        return;
    }
    g_ptr_array_insert(topology->errors, place, kept);
    if (topology->errors->len > LIMIT_ERRORS)
        g_ptr_array_remove_index(topology->errors, 0);
    g_hash_table_add(mirror->changed_topologies, topology);
}

void storm_kept_error_free(struct storm_kept_error *kept)
{
    g_free(kept->supervisor);
    g_free(kept->slot);
    g_free(kept->trace);
    g_free(kept->component);
    g_free(kept->cause);
    g_free(kept);
}
