#include "errors.h"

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

bool storm_error_is_new(struct storm_topology *topology, const char *path,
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

/* An error names a host and a port. If it is older than the worker there, it was another's. */
static void find_worker(const struct storm_mirror *mirror, const struct storm_topology *topology,
                        const struct storm_error_info *info, msec written, struct storm_error *kept)
{
    EACH (const struct storm_worker, worker, topology->workers) {
        if (written >= worker->placed && worker->placement->port == info->port &&
            g_strcmp0(worker->placement->host, info->host) == 0) {
            kept->worker = worker->number;
            kept->supervisor = g_strdup(storm_mirror_supervisor_of(mirror, worker)->name);
            return;
        }
    }
}

static void fill_from_info(const struct storm_mirror *mirror, const struct storm_topology *topology,
                           const struct storm_error_info *info, msec written,
                           struct storm_error *kept)
{
    kept->time = info->time;
    kept->slot = g_strdup_printf("%s:%d", info->host ? info->host : "", info->port);
    kept->trace = text_from_bytes(info->trace, strlen(info->trace), TRACE_BYTES);
    kept->cause = cause_of(info->trace);
    find_worker(mirror, topology, info, written, kept);
}

static void fill_from_node(struct storm_mirror *mirror, const struct storm_topology *topology,
                           const char *path, const struct zk_node *node, struct storm_error *kept)
{
    g_autoptr(GError) error = NULL;
    SCOPED(storm_error_info) *info =
        storm_node_check(node, &error) ? storm_error_info_decode(node->data, &error) : NULL;
    if (info) {
        fill_from_info(mirror, topology, info, node->modified, kept);
        return;
    }
    struct storm_stamp stamp = { 0 };
    storm_mirror_note_decoding(mirror, &stamp, path, error);
    kept->time = node->modified;
    kept->cause = stamp.damage;
}

static bool same_error(const struct storm_error *a, const struct storm_error *b)
{
    return a->time == b->time && g_str_equal(a->component, b->component) &&
           g_str_equal(a->cause, b->cause) && g_strcmp0(a->slot, b->slot) == 0 &&
           g_strcmp0(a->trace, b->trace) == 0;
}

/* Returns the error's index among those that we keep, or -1 if it is there already or too old. */
static int index_for(const GPtrArray *errors, const struct storm_error *candidate)
{
    int index = 0;
    EACH (const struct storm_error, kept, errors) {
        if (same_error(kept, candidate))
            return -1;
        index += kept->time <= candidate->time;
    }
    return index == 0 && errors->len == LIMIT_ERRORS ? -1 : index;
}

static struct storm_error *error_new(char *component)
{
    struct storm_error *kept = g_new(struct storm_error, 1);
    *kept = (struct storm_error){ .worker = UNKNOWN };
    kept->component = component;
    return kept;
}

static void keep(struct storm_mirror *mirror, struct storm_topology *topology,
                 struct storm_error *kept)
{
    int index = index_for(topology->errors, kept);
    if (index < 0) {
        storm_error_free(kept);
        return;
    }
    g_ptr_array_insert(topology->errors, index, kept);
    if (topology->errors->len > LIMIT_ERRORS)
        g_ptr_array_remove_index(topology->errors, 0);
    g_hash_table_add(mirror->changed_topologies, topology);
}

void storm_error_put(struct storm_mirror *mirror, struct storm_topology *topology,
                     const char *folder, const char *path, const struct zk_node *node)
{
    if (node->result == ZK_NO_NODE)
        return;
    struct storm_error *kept = error_new(storm_name_of_error_folder(folder));
    fill_from_node(mirror, topology, path, node, kept);
    keep(mirror, topology, kept);
}

void storm_error_put_info(struct storm_mirror *mirror, struct storm_topology *topology,
                          const struct storm_error_info *info)
{
    struct storm_error *kept = error_new(g_strdup(info->component));
    /* We see a placement up to a poll late. */
    fill_from_info(mirror, topology, info, info->time + mirror->settings->monitor_interval, kept);
    keep(mirror, topology, kept);
}
