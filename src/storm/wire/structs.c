#include "structs.h"

#include "envelope.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

/* In the order of Storm's TopologyStatus, which counts from 1. */
static const enum status statuses[] = { STATUS_ACTIVE, STATUS_INACTIVE, STATUS_REBALANCING,
                                        STATUS_KILLED };

static bool decode(GBytes *node, const char *type, void (*read)(struct thrift *in, void *result),
                   void *result, GError **error)
{
    g_autoptr(GBytes) plain = storm_envelope_unwrap(node, error);
    if (!plain)
        return false;
    struct thrift in = thrift_open(plain);
    read(&in, result);
    return !in.flaw || fail(error, FAULT_SYSTEM, "it is a damaged %s: %s", type, in.flaw);
}

static msec read_seconds(struct thrift *in)
{
    return thrift_i32(in) * SECOND;
}

static int read_port(struct thrift *in)
{
    int64_t port = thrift_i64(in);
    thrift_require(in, port >= 0 && port <= LIMIT_PORT, "a port is out of range");
    return (int)port;
}

static enum status read_status(struct thrift *in)
{
    int32_t number = thrift_i32(in);
    return number >= 1 && number <= STATUS_COUNT ? statuses[number - 1] : STATUS_COUNT;
}

static void read_components(struct thrift *in, struct storm_base *base)
{
    EACH_ITEM (in, thrift_map(in, THRIFT_STRING, THRIFT_I32)) {
        char *name = NULL;
        thrift_string(in, &name);
        g_ptr_array_add(base->components, name);
        int32_t executors = thrift_i32(in);
        base->executors += MAX(executors, 0);
    }
    g_ptr_array_sort(base->components, text_compare_indirect);
}

/* KillOptions and RebalanceOptions both start with the wait. */
static void read_options(struct thrift *in, msec *wait)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(1, I32))
            *wait = read_seconds(in);
        else
            thrift_skip(in, field);
    }
}

static void read_action(struct thrift *in, msec *wait)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRUCT) || field == FIELD(2, STRUCT))
            read_options(in, wait);
        else
            thrift_skip(in, field);
    }
}

static void read_base(struct thrift *in, void *result)
{
    struct storm_base *base = result;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRING))
            thrift_string(in, &base->name);
        else if (field == FIELD(2, I32))
            base->status = read_status(in);
        else if (field == FIELD(3, I32))
            base->workers = thrift_i32(in);
        else if (field == FIELD(4, MAP))
            read_components(in, base);
        else if (field == FIELD(5, I32))
            base->launched = read_seconds(in);
        else if (field == FIELD(6, STRING))
            thrift_string(in, &base->owner);
        else if (field == FIELD(7, STRUCT))
            read_action(in, &base->wait);
        else
            thrift_skip(in, field);
    }
    thrift_require(in, base->name && *base->name, "it has no name");
    thrift_require(in, base->status != STATUS_COUNT, "it has no status that topofs knows");
    /* Storm leaves the options in place after a rebalance has ended. */
    if (!in->flaw && !status_pending_event(base->status))
        base->wait = UNKNOWN;
}

struct storm_base *storm_base_new(void)
{
    struct storm_base *base = g_new(struct storm_base, 1);
    *base = (struct storm_base){ .status = STATUS_COUNT,
                                 .components = g_ptr_array_new_with_free_func(g_free),
                                 .launched = UNKNOWN,
                                 .wait = UNKNOWN };
    return base;
}

struct storm_base *storm_base_decode(GBytes *node, GError **error)
{
    SCOPED(storm_base) *base = storm_base_new();
    return decode(node, "StormBase", read_base, base, error) ? g_steal_pointer(&base) : NULL;
}

void storm_base_free(struct storm_base *base)
{
    g_free(base->name);
    g_ptr_array_unref(base->components);
    g_free(base->owner);
    g_free(base);
}

struct storm_executor storm_executor_read(struct thrift *in)
{
    struct storm_executor executor = { 0 };
    EACH_FIELD (field, in) {
        if (field == FIELD(1, I32))
            executor.first = thrift_i32(in);
        else if (field == FIELD(2, I32))
            executor.last = thrift_i32(in);
        else
            thrift_skip(in, field);
    }
    return executor;
}

static int compare_numbers(int a, int b)
{
    return (a > b) - (a < b);
}

int storm_executor_compare(const void *a, const void *b)
{
    const struct storm_executor *one = a;
    const struct storm_executor *other = b;
    return compare_numbers(one->first, other->first);
}

bool storm_executors_equal(const GArray *a, const GArray *b)
{
    return a->len == b->len &&
           (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(struct storm_executor)) == 0);
}

static GArray *executors_new(void)
{
    return g_array_new(false, false, sizeof(struct storm_executor));
}

static char *host_text(const char *host)
{
    return host ? text_from_bytes(host, strnlen(host, LIMIT_HOST), LIMIT_HOST) : NULL;
}

struct storm_placement *storm_placement_new(const char *supervisor, const char *host, int port)
{
    struct storm_placement *placement = g_new(struct storm_placement, 1);
    *placement =
        (struct storm_placement){ g_strdup(supervisor), host_text(host), port, executors_new() };
    return placement;
}

struct assignment_decoder {
    GPtrArray *placements;
    GHashTable *by_slot;
    GHashTable *hosts; /* by supervisor */
};

static void read_hosts(struct thrift *in, GHashTable *hosts)
{
    EACH_ITEM (in, thrift_map(in, THRIFT_STRING, THRIFT_STRING)) {
        char *supervisor = NULL;
        char *host = NULL;
        thrift_string(in, &supervisor);
        thrift_string(in, &host);
        g_hash_table_replace(hosts, supervisor, host);
    }
}

static struct storm_executor read_task_pair(struct thrift *in)
{
    thrift_require(in, thrift_list(in, THRIFT_I64) == 2, "an executor is not a pair of tasks");
    int64_t first = thrift_i64(in);
    int64_t last = thrift_i64(in);
    thrift_require(in, first >= 0 && first <= last && last <= INT32_MAX, "a task is out of range");
    return (struct storm_executor){ (int32_t)first, (int32_t)last };
}

/* Reads a NodeInfo. Returns the placement in that slot, or NULL after a flaw. */
static struct storm_placement *read_slot(struct thrift *in, struct assignment_decoder *decoder)
{
    g_autofree char *supervisor = NULL;
    int port = -1;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRING)) {
            thrift_string(in, &supervisor);
        } else if (field == FIELD(2, SET)) {
            EACH_ITEM (in, thrift_list(in, THRIFT_I64))
                port = read_port(in);
        } else {
            thrift_skip(in, field);
        }
    }
    thrift_require(in, supervisor && *supervisor && port >= 0, "an executor has no slot");
    if (in->flaw)
        return NULL;

    g_autofree char *slot = g_strdup_printf("%s-%d", supervisor, port);
    struct storm_placement *placement = g_hash_table_lookup(decoder->by_slot, slot);
    if (!placement) {
        placement = storm_placement_new(supervisor, NULL, port);
        g_ptr_array_add(decoder->placements, placement);
        g_hash_table_insert(decoder->by_slot, g_steal_pointer(&slot), placement);
    }
    return placement;
}

static void read_placements(struct thrift *in, struct assignment_decoder *decoder)
{
    EACH_ITEM (in, thrift_map(in, THRIFT_LIST, THRIFT_STRUCT)) {
        struct storm_executor executor = read_task_pair(in);
        struct storm_placement *placement = read_slot(in, decoder);
        if (placement)
            g_array_append_val(placement->executors, executor);
    }
}

static void read_assignment(struct thrift *in, void *result)
{
    struct assignment_decoder *decoder = result;
    bool has_code_folder = false;
    EACH_FIELD (field, in) {
        has_code_folder |= field == FIELD(1, STRING);
        if (field == FIELD(2, MAP))
            read_hosts(in, decoder->hosts);
        else if (field == FIELD(3, MAP))
            read_placements(in, decoder);
        else
            thrift_skip(in, field);
    }
    thrift_require(in, has_code_folder, "it lacks its one required field");
}

static int compare_placements(const void *a, const void *b)
{
    const struct storm_placement *one = *(struct storm_placement *const *)a;
    const struct storm_placement *other = *(struct storm_placement *const *)b;
    return storm_executor_compare(one->executors->data, other->executors->data);
}

void storm_placements_sort(GPtrArray *placements)
{
    EACH (struct storm_placement, placement, placements)
        g_array_sort(placement->executors, storm_executor_compare);
    g_ptr_array_sort(placements, compare_placements);
}

GPtrArray *storm_assignment_decode(GBytes *node, GError **error)
{
    g_autoptr(GPtrArray) placements =
        g_ptr_array_new_with_free_func((GDestroyNotify)storm_placement_free);
    g_autoptr(GHashTable) by_slot = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct assignment_decoder decoder = { placements, by_slot, hosts };
    if (!decode(node, "Assignment", read_assignment, &decoder, error))
        return NULL;

    EACH (struct storm_placement, placement, placements)
        placement->host = host_text(g_hash_table_lookup(hosts, placement->supervisor));
    storm_placements_sort(placements);
    return g_steal_pointer(&placements);
}

void storm_placement_free(struct storm_placement *placement)
{
    g_free(placement->supervisor);
    g_free(placement->host);
    g_array_unref(placement->executors);
    g_free(placement);
}

static int compare_ports(const void *a, const void *b)
{
    return compare_numbers(*(const int *)a, *(const int *)b);
}

static void read_supervisor_info(struct thrift *in, void *result)
{
    struct storm_supervisor_info *info = result;
    EACH_FIELD (field, in) {
        if (field == FIELD(2, STRING)) {
            thrift_string(in, &info->host);
        } else if (field == FIELD(5, LIST)) { /* Storm's "meta" field lists all the slots */
            EACH_ITEM (in, thrift_list(in, THRIFT_I64)) {
                int port = read_port(in);
                g_array_append_val(info->ports, port);
            }
        } else if (field == FIELD(8, STRING)) {
            thrift_string(in, &info->release);
        } else {
            thrift_skip(in, field);
        }
    }
    thrift_require(in, info->host, "it has no host");
    g_array_sort(info->ports, compare_ports);
    info->slots = info->ports->len;
}

struct storm_supervisor_info *storm_supervisor_info_decode(GBytes *node, GError **error)
{
    SCOPED(storm_supervisor_info) *info = g_new0(struct storm_supervisor_info, 1);
    info->ports = g_array_new(false, false, sizeof(int));
    bool sound = decode(node, "SupervisorInfo", read_supervisor_info, info, error);
    return sound ? g_steal_pointer(&info) : NULL;
}

void storm_supervisor_info_free(struct storm_supervisor_info *info)
{
    g_free(info->host);
    g_free(info->release);
    g_array_unref(info->ports);
    g_free(info);
}

static void read_statistics(struct thrift *in, struct storm_heartbeat *heartbeat)
{
    EACH_ITEM (in, thrift_map(in, THRIFT_STRUCT, THRIFT_STRUCT)) {
        struct storm_statistics statistics = { .tasks = storm_executor_read(in) };
        storm_statistics_read(in, &statistics);
        /* Each worker also runs the system's executor, task -1, which no assignment lists. */
        if (statistics.tasks.first < 0)
            continue;
        g_array_append_val(heartbeat->executors, statistics.tasks);
        if (statistics.kind != COMPONENT_UNKNOWN)
            g_array_append_val(heartbeat->statistics, statistics);
    }
    g_array_sort(heartbeat->executors, storm_executor_compare);
    g_array_sort(heartbeat->statistics, storm_executor_compare);
}

static msec read_long_seconds(struct thrift *in)
{
    int64_t seconds = thrift_i64(in);
    thrift_require(in, seconds >= 0 && seconds <= INT64_MAX / 4 / SECOND, "a time is out of range");
    return in->flaw ? 0 : seconds * SECOND;
}

static void read_heartbeat(struct thrift *in, void *result)
{
    struct storm_heartbeat *heartbeat = result;
    EACH_FIELD (field, in) {
        if (field == FIELD(2, MAP))
            read_statistics(in, heartbeat);
        else if (field == FIELD(3, I32))
            heartbeat->time = read_seconds(in);
        else if (field == FIELD(3, I64)) /* Storm 3 */
            heartbeat->time = read_long_seconds(in);
        else if (field == FIELD(4, I32))
            heartbeat->uptime = read_seconds(in);
        else
            thrift_skip(in, field);
    }
    thrift_require(in, heartbeat->time != UNKNOWN && heartbeat->uptime >= 0,
                   "it has no time or no uptime");
}

struct storm_heartbeat *storm_heartbeat_new(void)
{
    struct storm_heartbeat *heartbeat = g_new(struct storm_heartbeat, 1);
    *heartbeat =
        (struct storm_heartbeat){ UNKNOWN, UNKNOWN, executors_new(),
                                  g_array_new(false, false, sizeof(struct storm_statistics)) };
    return heartbeat;
}

struct storm_heartbeat *storm_heartbeat_decode(GBytes *node, GError **error)
{
    SCOPED(storm_heartbeat) *heartbeat = storm_heartbeat_new();
    bool sound = decode(node, "ClusterWorkerHeartbeat", read_heartbeat, heartbeat, error);
    return sound ? g_steal_pointer(&heartbeat) : NULL;
}

void storm_heartbeat_free(struct storm_heartbeat *heartbeat)
{
    g_array_unref(heartbeat->executors);
    g_array_unref(heartbeat->statistics);
    g_free(heartbeat);
}

static void read_error_info(struct thrift *in, void *result)
{
    struct storm_error_info *info = result;
    info->time = UNKNOWN;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRING))
            thrift_string(in, &info->trace);
        else if (field == FIELD(2, I32))
            info->time = read_seconds(in);
        else if (field == FIELD(3, STRING))
            thrift_string(in, &info->host);
        else if (field == FIELD(4, I32))
            info->port = thrift_i32(in);
        else
            thrift_skip(in, field);
    }
    thrift_require(in, info->trace && info->time != UNKNOWN, "it has no text or no time");
}

struct storm_error_info *storm_error_info_read(struct thrift *in)
{
    struct storm_error_info *info = g_new0(struct storm_error_info, 1);
    read_error_info(in, info);
    return info;
}

struct storm_error_info *storm_error_info_decode(GBytes *node, GError **error)
{
    SCOPED(storm_error_info) *info = g_new0(struct storm_error_info, 1);
    bool sound = decode(node, "ErrorInfo", read_error_info, info, error);
    return sound ? g_steal_pointer(&info) : NULL;
}

void storm_error_info_free(struct storm_error_info *info)
{
    g_free(info->trace);
    g_free(info->component);
    g_free(info->host);
    g_free(info);
}
