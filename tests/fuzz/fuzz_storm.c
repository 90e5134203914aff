/* Every input is tried as each of Storm's nodes, and as Nimbus's reply. */
#include "fuzz.h"

#include "../../src/storm/mirror/components.h"
#include "../../src/storm/mirror/errors.h"
#include "../../src/storm/mirror/health.h"
#include "../../src/storm/mirror/publish.h"
#include "../../src/storm/mirror/summaries.h"
#include "../../src/storm/mirror/supervisors.h"
#include "../../src/storm/mirror/topologies.h"
#include "../../src/storm/mirror/workers.h"
#include "../../src/storm/wire/names.h"
#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <limits.h>

static void check_name(const char *name)
{
    g_autofree char *escaped = storm_name_escape(name);
    g_assert_true(text_is_word(escaped, ".$-%~", NAME_MAX));
    g_assert_null(strchr(".-", escaped[0]));
}

static void try_base(GBytes *node)
{
    g_autoptr(GError) error = NULL;
    SCOPED(storm_base) *base = storm_base_decode(node, &error);
    if (!accepted(base, error))
        return;
    g_assert_cmpint(base->status, <, STATUS_COUNT);
    g_assert_true(base->wait == UNKNOWN || status_pending_event(base->status));
    check_name(base->name);
}

static void try_assignment(GBytes *node)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) placements = storm_assignment_decode(node, &error);
    if (!accepted(placements, error))
        return;
    EACH (const struct storm_placement, placement, placements) {
        g_assert_cmpuint(placement->executors->len, >, 0);
        check_name(placement->supervisor);
    }
}

static GPtrArray *slots_of(const struct storm_topology_info *info)
{
    GPtrArray *slots = g_ptr_array_new_with_free_func((GDestroyNotify)storm_placement_free);
    for (guint i = 0; i < info->task_ranges->len; i++) {
        const struct storm_task_range *range =
            &g_array_index(info->task_ranges, struct storm_task_range, i);
        bool is_new = true;
        EACH (const struct storm_placement, slot, slots)
            is_new &= slot->port != range->port;
        if (is_new)
            g_ptr_array_add(slots, storm_placement_new("node", range->host, range->port));
    }
    return slots;
}

/* Checks that a mirror without ZooKeeper can take whatever Nimbus tells. */
static void try_summaries(struct nimbus_reply *reply)
{
    struct settings settings = { 0 };
    SCOPED(storm_mirror) *mirror = storm_mirror_new(&settings, "source");
    mirror->from_nimbus_alone = true;
    if (reply->cluster)
        storm_summaries_put_cluster(mirror, reply->cluster);
    if (reply->info) {
        g_autoptr(GPtrArray) slots = slots_of(reply->info);
        struct storm_topology *topology = storm_topology_new(mirror, "name-1-1", reply->info->base);
        reply->info->base->launched = 0;
        storm_summaries_put_topology(mirror, topology, reply->info, slots);
        storm_topology_put_kinds(mirror, topology, NULL);
        g_free(storm_components_describe_trouble(topology));
    }
    SCOPED(update) *update = storm_publish_changes(mirror);
    EACH (const struct model_topology, topology, update->topologies)
        g_assert_true(text_is_word(topology->name, ".$-%~@", NAME_MAX));
}

static void try_replies(GBytes *frame)
{
    for (enum nimbus_method method = 0; method < NIMBUS_METHOD_COUNT; method++) {
        g_autoptr(GError) error = NULL;
        SCOPED(nimbus_reply) *reply = nimbus_reply_decode(method, frame, &error);
        if (!accepted(reply, error))
            continue;
        g_assert_true(!reply->refusal == !reply->message);
        if (!reply->refusal)
            try_summaries(reply);
    }
}

/* Checks that what the decoders accept does the mirror no harm. */
static void try_mirror(GBytes *bytes)
{
    struct settings settings = { 0 };
    SCOPED(storm_mirror) *mirror = storm_mirror_new(&settings, "source");
    struct zk_node node = { .data = bytes, .created = 1, .modified = 1 };
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof node);
    g_ptr_array_add(ids, "node");
    g_array_append_val(nodes, node);
    storm_supervisors_put(mirror, ids, nodes);

    for (; node.version < 2; node.version++) {
        storm_topology_put(mirror, "name-1-1", &node, &node);
        struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, "name-1-1");
        EACH (struct storm_worker, worker, topology->workers)
            storm_worker_put_heartbeat(mirror, worker, &node);
        storm_error_put(mirror, topology, "bolt", "errors", &node);
        storm_health_update(mirror, topology);
        SCOPED(update) *update = storm_publish_changes(mirror);
        g_assert_cmpuint(update->topologies->len, ==, 1);
    }
}

static void try_bytes(GBytes *bytes)
{
    try_base(bytes);
    try_assignment(bytes);
    try_replies(bytes);
    try_mirror(bytes);
    SCOPED(storm_heartbeat) *heartbeat = storm_heartbeat_decode(bytes, NULL);
    g_assert_true(!heartbeat || heartbeat->uptime >= 0);
    for (guint i = 0; heartbeat && i < heartbeat->statistics->len; i++) {
        const struct storm_statistics *one =
            &g_array_index(heartbeat->statistics, struct storm_statistics, i);
        g_assert_true(one->acked >= 0 && one->timed >= 0 && one->total_time >= 0);
    }
    struct thrift in = thrift_open(bytes);
    g_hash_table_unref(storm_component_kinds_read(&in));
    SCOPED(storm_leader) *leader = storm_leader_parse("claim", bytes);
    g_assert_true(!leader || (*leader->host && leader->port <= LIMIT_PORT));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) whole = g_bytes_new(data, size);
    try_bytes(whole);
    if (size > sizeof(int32_t)) {
        g_autoptr(GBytes) unframed = g_bytes_new(data + sizeof(int32_t), size - sizeof(int32_t));
        try_replies(unframed);
    }
    return 0;
}
