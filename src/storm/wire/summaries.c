#include "summaries.h"

#include "names.h"
#include "topofs/base/text.h"

/* A table of the struct's text fields, which `read_text_field` fills. */
struct text_field {
    int id;
    char **text;
};

static void read_text_field(struct thrift *in, int field, const struct text_field *fields)
{
    while (fields->text && field != FIELD(fields->id, STRING))
        fields++;
    if (fields->text)
        thrift_string(in, fields->text);
    else
        thrift_skip(in, field);
}

#define TEXT_FIELDS(...) ((const struct text_field[]){ __VA_ARGS__, { 0 } })

static void supervisor_summary_free(void *item)
{
    struct storm_supervisor_summary *summary = item;
    g_free(summary->id);
    g_clear_pointer(&summary->info, storm_supervisor_info_free);
    g_free(summary);
}

static struct storm_supervisor_summary *read_supervisor_summary(struct thrift *in)
{
    struct storm_supervisor_summary *summary = g_new0(struct storm_supervisor_summary, 1);
    struct storm_supervisor_info *info = summary->info = g_new0(struct storm_supervisor_info, 1);
    info->ports = g_array_new(false, false, sizeof(int));
    EACH_FIELD (field, in) {
        if (field == FIELD(3, I32))
            info->slots = thrift_i32(in);
        else if (field == FIELD(12, BOOL))
            summary->is_blacklisted = thrift_bool(in);
        else
            read_text_field(
                in, field,
                TEXT_FIELDS({ 1, &info->host }, { 5, &summary->id }, { 6, &info->release }));
    }
    thrift_require(in, info->host && summary->id && *summary->id && info->slots >= 0,
                   "a supervisor has no host or no id");
    return summary;
}

static void finish_base(struct thrift *in, struct storm_base *base, const char *status)
{
    int found = status ? text_find(status, TEXT_TABLE(status_names)) : -1;
    base->status = found < 0 ? STATUS_COUNT : (enum status)found;
    thrift_require(in, base->name && *base->name && found >= 0,
                   "a topology has no name, or no status that topofs knows");
}

static void topology_summary_free(void *item)
{
    struct storm_topology_summary *summary = item;
    g_free(summary->id);
    g_clear_pointer(&summary->base, storm_base_free);
    g_free(summary);
}

static struct storm_topology_summary *read_topology_summary(struct thrift *in)
{
    struct storm_topology_summary *summary = g_new0(struct storm_topology_summary, 1);
    struct storm_base *base = summary->base = storm_base_new();
    g_autofree char *status = NULL;
    EACH_FIELD (field, in) {
        if (field == FIELD(5, I32))
            base->workers = thrift_i32(in);
        else if (field == FIELD(6, I32))
            summary->uptime = thrift_i32(in) * SECOND;
        else
            read_text_field(in, field,
                            TEXT_FIELDS({ 1, &summary->id }, { 2, &base->name }, { 7, &status },
                                        { 514, &base->owner }));
    }
    thrift_require(in, summary->id && *summary->id, "a topology has no id");
    finish_base(in, base, status);
    return summary;
}

struct storm_cluster_summary *storm_cluster_summary_read(struct thrift *in)
{
    struct storm_cluster_summary *cluster = g_new(struct storm_cluster_summary, 1);
    cluster->supervisors = g_ptr_array_new_with_free_func(supervisor_summary_free);
    cluster->topologies = g_ptr_array_new_with_free_func(topology_summary_free);
    EACH_FIELD (field, in) {
        if (field == FIELD(1, LIST)) {
            EACH_ITEM (in, thrift_list(in, THRIFT_STRUCT))
                g_ptr_array_add(cluster->supervisors, read_supervisor_summary(in));
        } else if (field == FIELD(3, LIST)) {
            EACH_ITEM (in, thrift_list(in, THRIFT_STRUCT))
                g_ptr_array_add(cluster->topologies, read_topology_summary(in));
        } else {
            thrift_skip(in, field);
        }
    }
    return cluster;
}

void storm_cluster_summary_free(struct storm_cluster_summary *cluster)
{
    g_ptr_array_unref(cluster->supervisors);
    g_ptr_array_unref(cluster->topologies);
    g_free(cluster);
}

static void clear_task_range(void *item)
{
    struct storm_task_range *range = item;
    g_free(range->component);
    g_free(range->host);
}

static void read_executor_summary(struct thrift *in, GArray *task_ranges)
{
    struct storm_task_range range = { 0 };
    g_autofree char *component = NULL;
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRUCT))
            range.tasks = storm_executor_read(in);
        else if (field == FIELD(4, I32))
            range.port = thrift_i32(in);
        else if (field == FIELD(5, I32))
            range.uptime = thrift_i32(in) * SECOND;
        else if (field == FIELD(7, STRUCT))
            storm_statistics_read(in, &range.statistics);
        else
            read_text_field(in, field, TEXT_FIELDS({ 2, &component }, { 3, &range.host }));
    }
    thrift_require(in, component && range.uptime >= 0, "an executor has no component");
    range.component = component ? storm_name_escape(component) : NULL;
    range.statistics.tasks = range.tasks;
    g_array_append_val(task_ranges, range);
}

/* The map has a key for every component, with or without errors. */
static void read_errors(struct thrift *in, struct storm_topology_info *info)
{
    EACH_ITEM (in, thrift_map(in, THRIFT_STRING, THRIFT_LIST)) {
        char *component = NULL;
        thrift_string(in, &component);
        g_ptr_array_add(info->base->components, component);
        for (size_t left = thrift_list(in, THRIFT_STRUCT); left > 0 && !in->flaw; left--) {
            struct storm_error_info *error = storm_error_info_read(in);
            error->component = storm_name_escape(component);
            g_ptr_array_add(info->errors, error);
        }
    }
    g_ptr_array_sort(info->base->components, text_compare_indirect);
}

struct storm_topology_info *storm_topology_info_read(struct thrift *in)
{
    struct storm_topology_info *info = g_new0(struct storm_topology_info, 1);
    struct storm_base *base = info->base = storm_base_new();
    info->errors = g_ptr_array_new_with_free_func((GDestroyNotify)storm_error_info_free);
    info->task_ranges = g_array_new(false, false, sizeof(struct storm_task_range));
    g_array_set_clear_func(info->task_ranges, clear_task_range);
    g_autofree char *status = NULL;
    EACH_FIELD (field, in) {
        if (field == FIELD(4, LIST)) {
            EACH_ITEM (in, thrift_list(in, THRIFT_STRUCT))
                read_executor_summary(in, info->task_ranges);
        } else if (field == FIELD(6, MAP)) {
            read_errors(in, info);
        } else {
            read_text_field(in, field,
                            TEXT_FIELDS({ 2, &base->name }, { 5, &status },
                                        { 513, &info->scheduler_status }, { 514, &base->owner }));
        }
    }
    finish_base(in, base, status);
    g_array_sort(info->task_ranges, storm_executor_compare);
    return info;
}

void storm_topology_info_free(struct storm_topology_info *info)
{
    g_clear_pointer(&info->base, storm_base_free);
    g_free(info->scheduler_status);
    g_array_unref(info->task_ranges);
    g_ptr_array_unref(info->errors);
    g_free(info);
}

static int compare_task_to_range(const void *task, const void *range)
{
    const struct storm_executor *tasks = range;
    return (*(const int32_t *)task > tasks->last) - (*(const int32_t *)task < tasks->first);
}

const char *storm_component_of(const GArray *task_ranges, int32_t task)
{
    if (!task_ranges || task_ranges->len == 0)
        return NULL;
    const struct storm_task_range *range =
        bsearch(&task, task_ranges->data, task_ranges->len, sizeof *range, compare_task_to_range);
    return range ? range->component : NULL;
}

static void read_worker_summary(struct thrift *in, GPtrArray *workers)
{
    g_autofree char *supervisor = NULL;
    g_autofree char *host = NULL;
    int port = 0;
    EACH_FIELD (field, in) {
        if (field == FIELD(3, I32))
            port = thrift_i32(in);
        else
            read_text_field(in, field, TEXT_FIELDS({ 1, &supervisor }, { 2, &host }));
    }
    if (supervisor && *supervisor && host)
        g_ptr_array_add(workers, storm_placement_new(supervisor, host, port));
}

GPtrArray *storm_page_workers_read(struct thrift *in)
{
    GPtrArray *workers = g_ptr_array_new_with_free_func((GDestroyNotify)storm_placement_free);
    EACH_FIELD (field, in) {
        if (field == FIELD(16, LIST)) {
            EACH_ITEM (in, thrift_list(in, THRIFT_STRUCT))
                read_worker_summary(in, workers);
        } else {
            thrift_skip(in, field);
        }
    }
    return workers;
}

static void read_kinds(struct thrift *in, enum component_kind kind, GHashTable *kinds)
{
    EACH_ITEM (in, thrift_map(in, THRIFT_STRING, THRIFT_STRUCT)) {
        char *name = NULL;
        thrift_string(in, &name);
        thrift_skip(in, THRIFT_STRUCT);
        g_hash_table_insert(kinds, name, GUINT_TO_POINTER(kind));
    }
}

GHashTable *storm_component_kinds_read(struct thrift *in)
{
    GHashTable *kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH_FIELD (field, in) {
        if (field == FIELD(1, MAP))
            read_kinds(in, COMPONENT_SPOUT, kinds);
        else if (field == FIELD(2, MAP))
            read_kinds(in, COMPONENT_BOLT, kinds);
        else
            thrift_skip(in, field);
    }
    return kinds;
}
