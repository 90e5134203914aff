#include "components.h"

#include "../wire/names.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

#include <inttypes.h>

#define LARGEST_FIGURE 1e15

enum {
    NEAR_CAPACITY = 800, /* thousandths */
    FAILING_ONE_IN = 20,
    MOST_NAMED = 3,
};

static const char *const component_kind_names[COMPONENT_KIND_COUNT] = {
    [COMPONENT_SPOUT] = "spout",
    [COMPONENT_BOLT] = "bolt",
};

struct component_total {
    char *name; /* escaped */
    int64_t executors;
    bool has_reported;
    struct storm_statistics sum;
    double capacity; /* of its busiest executor */

    /* Between the last two heartbeats. Ten good minutes would hide a sudden stop for long. */
    int64_t newly_acked;
    int64_t newly_failed;
    bool has_idle_executor; /* one of them has acked nothing */
};

static void total_free(void *item)
{
    g_free(((struct component_total *)item)->name);
    g_free(item);
}

static const struct storm_statistics *find_statistics(const GArray *all,
                                                      struct storm_executor tasks)
{
    return all && all->len > 0 ? bsearch(&tasks, all->data, all->len,
                                         sizeof(struct storm_statistics), storm_executor_compare)
                               : NULL;
}

static void add_executor(struct component_total *total, const struct storm_worker *worker,
                         struct storm_executor tasks)
{
    total->executors++;
    const struct storm_statistics *own = find_statistics(worker->statistics, tasks);
    if (!own)
        return;
    total->has_reported = true;
    total->sum.kind = own->kind;
    total->sum.emitted += own->emitted;
    total->sum.acked += own->acked;
    total->sum.failed += own->failed;
    total->sum.timed += own->timed;
    total->sum.total_time += own->total_time;
    if (worker->uptime > 0)
        total->capacity =
            MAX(total->capacity,
                own->total_time / (double)MIN(worker->uptime, STORM_WINDOW_SECONDS * SECOND));

    const struct storm_statistics *earlier = find_statistics(worker->earlier_statistics, tasks);
    int64_t newly_acked = own->all_acked - (earlier ? earlier->all_acked : 0);
    total->newly_acked += newly_acked;
    total->newly_failed += own->all_failed - (earlier ? earlier->all_failed : 0);
    total->has_idle_executor |= newly_acked <= 0;
}

/* Returns a struct component_total for each component that is not Storm's own, by name. */
static GPtrArray *add_up(const struct storm_topology *topology)
{
    GPtrArray *totals = g_ptr_array_new_with_free_func(total_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; topology->base && i < topology->base->components->len; i++) {
        const char *name = topology->base->components->pdata[i];
        if (storm_is_system_name(name))
            continue;
        struct component_total *total = g_new0(struct component_total, 1);
        total->name = storm_name_escape(name);
        if (topology->kinds)
            total->sum.kind = GPOINTER_TO_UINT(g_hash_table_lookup(topology->kinds, name));
        g_ptr_array_add(totals, total);
        g_hash_table_insert(by_name, total->name, total);
    }
    EACH (const struct storm_worker, worker, topology->workers) {
        const GArray *executors = worker->placement->executors;
        for (guint i = 0; i < executors->len; i++) {
            struct storm_executor tasks = g_array_index(executors, struct storm_executor, i);
            const char *name = storm_component_of(topology->task_ranges, tasks.first);
            struct component_total *total = name ? g_hash_table_lookup(by_name, name) : NULL;
            if (total)
                add_executor(total, worker, tasks);
        }
    }
    return totals;
}

static int64_t thousandths(double value)
{
    return (int64_t)(MIN(value * 1000, LARGEST_FIGURE) + 0.5);
}

GArray *storm_components_list(const struct storm_topology *topology)
{
    GArray *components = model_components_new();
    g_autoptr(GPtrArray) totals = add_up(topology);
    bool has_names = topology->task_ranges || (topology->workers->len == 0 && !topology->denial);
    EACH (const struct component_total, total, totals) {
        const struct storm_statistics *sum = &total->sum;
        bool is_known = total->has_reported;
        struct model_component component = {
            .name = g_strdup(total->name),
            .kind = component_kind_names[sum->kind],
            .executors = has_names ? total->executors : UNKNOWN,
            .emitted = is_known ? sum->emitted : UNKNOWN,
            .acked = is_known ? sum->acked : UNKNOWN,
            .failed = is_known ? sum->failed : UNKNOWN,
            .latency = sum->timed > 0 ? thousandths(sum->total_time / (double)sum->timed) : UNKNOWN,
            .capacity =
                is_known && sum->kind == COMPONENT_BOLT ? thousandths(total->capacity) : UNKNOWN,
        };
        g_array_append_val(components, component);
    }
    return components;
}

/* Storm counts a sample of the tuples, so the shares are rough. */
static bool is_failing(const struct component_total *total)
{
    const struct storm_statistics *sum = &total->sum;
    return sum->failed > 0 && (sum->failed >= (sum->acked + sum->failed) / FAILING_ONE_IN ||
                               (total->newly_failed > 0 && total->newly_acked <= 0));
}

static bool is_failing_spout(const struct component_total *total)
{
    return total->sum.kind == COMPONENT_SPOUT && is_failing(total);
}

static bool is_failing_bolt(const struct component_total *total)
{
    return total->sum.kind == COMPONENT_BOLT && is_failing(total);
}

static bool is_idle_bolt(const struct component_total *total)
{
    return total->sum.kind == COMPONENT_BOLT && total->has_idle_executor && !is_failing(total);
}

static bool is_near_capacity(const struct component_total *total)
{
    return total->sum.kind == COMPONENT_BOLT && thousandths(total->capacity) >= NEAR_CAPACITY;
}

static void describe_failures(GString *out, const struct component_total *total)
{
    g_string_append_printf(out, "%s %s has failed %" PRId64 " of %" PRId64 " tuples",
                           component_kind_names[total->sum.kind], total->name, total->sum.failed,
                           total->sum.acked + total->sum.failed);
}

static void describe_idleness(GString *out, const struct component_total *total)
{
    g_string_append_printf(out, "bolt %s has an executor that acks nothing", total->name);
}

static void describe_capacity(GString *out, const struct component_total *total)
{
    g_string_append_printf(out, "bolt %s is at capacity %s", total->name,
                           text_seconds(thousandths(total->capacity)).text);
}

/* Describes the first few components that `matches` picks, after `lead`. Returns their count. */
static int append_matches(GString *out, const char *lead, const GPtrArray *totals,
                          bool (*matches)(const struct component_total *total),
                          void (*describe)(GString *out, const struct component_total *total))
{
    int count = 0;
    EACH (const struct component_total, total, totals) {
        if (!matches(total) || ++count > MOST_NAMED)
            continue;
        g_string_append(out, count == 1 ? lead : ", ");
        describe(out, total);
    }
    if (count > MOST_NAMED)
        g_string_append_printf(out, ", and %d more", count - MOST_NAMED);
    return count;
}

char *storm_components_describe_trouble(const struct storm_topology *topology)
{
    g_autoptr(GPtrArray) totals = add_up(topology);
    GString *out = g_string_new(NULL);
    /* A hung bolt fails nothing itself: its tuples time out at the spout. */
    if (append_matches(out, "tuples-failing: ", totals, is_failing_spout, describe_failures) &&
        !append_matches(out, "; ", totals, is_failing_bolt, describe_failures))
        append_matches(out, "; ", totals, is_idle_bolt, describe_idleness);
    append_matches(out, out->len ? "; " : "near-capacity: ", totals, is_near_capacity,
                   describe_capacity);
    return g_string_free(out, out->len == 0);
}
