/* Reading the whole cluster while a leader may be writing it. */
#include "internal.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

static void put_topology(struct state *state, const char *id, GBytes *data, GError **error)
{
    struct topology *topology = data ? topology_decode(data, error) : NULL;
    if (topology && strcmp(topology->id, id) != 0) {
        fail(error, FAULT_INVALID, "id: not the name of its node");
        g_clear_pointer(&topology, topology_free);
    }
    if (data && !topology) {
        g_autofree char *damage =
            g_strconcat("its record cannot be read: ", (*error)->message, NULL);
        topology = core_placeholder(id, damage);
    }
    topology_free(state_swap_topology(state, id, topology));
}

static struct assignment *placeholder_assignment(void)
{
    struct assignment *assignment = assignment_new();
    assignment->is_placeholder = true;
    return assignment;
}

static void put_assignment(struct state *state, const char *id, GBytes *data, GError **error)
{
    struct assignment *assignment = data ? assignment_decode(data, error) : NULL;
    if (data && !assignment)
        assignment = placeholder_assignment();
    assignment_free(state_swap_assignment(state, id, assignment));
}

static void put_errors(struct state *state, const char *id, GBytes *data, GError **error)
{
    errors_free(state_swap_errors(state, id, data ? errors_decode(data, error) : NULL));
}

static void put_spec(struct state *state, const char *name, GBytes *data, GError **error)
{
    const char *dot = strrchr(name, '.');
    struct spec *spec = data && dot ? spec_decode(data, error) : NULL;
    if (!spec)
        return;
    g_autofree char *id = g_strndup(name, (size_t)(dot - name));
    state_put_spec(state, id, (int)g_ascii_strtoll(dot + 1, NULL, 10), spec);
}

/* A supervisor whose record is damaged is registered again from its report. */
static void put_supervisor(struct state *state, const char *id, GBytes *data, GError **error)
{
    struct supervisor *supervisor = data ? supervisor_decode(data, error) : NULL;
    if (supervisor && strcmp(supervisor->id, id) != 0) {
        fail(error, FAULT_INVALID, "id: not the name of its node");
        g_clear_pointer(&supervisor, supervisor_free);
    }
    supervisor_free(state_swap_supervisor(state, id, supervisor));
}

static const struct record_kind {
    const char *folder;
    void (*put)(struct state *state, const char *name, GBytes *data, GError **error);
} kinds[] = {
    { FOLDER_SUPERVISORS, put_supervisor },
    { FOLDER_TOPOLOGIES, put_topology },
    { FOLDER_ASSIGNMENTS, put_assignment },
    { FOLDER_ERRORS, put_errors },
    { FOLDER_SPECS, put_spec },
};

/* What follows "FOLDER/" in a path, or NULL. */
static const char *name_in(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

void replica_put(struct state *state, const char *path, GBytes *data)
{
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const char *name = name_in(kinds[i].folder, path);
        if (name)
            kinds[i].put(state, name, data, &error);
    }
    if (error)
        log_warning("%s is damaged: %s", path, error->message);
}

struct snapshot {
    struct head head;
    int64_t head_version;
    GTree *records;     /* path to bytes */
    GPtrArray *entries; /* those that the journal still has, oldest first */
    GArray *sizes;      /* of those entries */
};

static void snapshot_clear(struct snapshot *snapshot)
{
    g_tree_unref(snapshot->records);
    g_ptr_array_unref(snapshot->entries);
    g_array_unref(snapshot->sizes);
}

static int compare_paths(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    return strcmp(a, b);
}

static bool read_folder(struct engine *engine, const char *folder, GTree *records)
{
    g_autoptr(GPtrArray) names = engine_list(engine, folder, false);
    if (!names)
        return false;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(folder, name));
    g_autoptr(GArray) nodes = engine_get_many(engine, paths, false);
    for (guint i = 0; nodes && i < nodes->len; i++) {
        GBytes *data = g_array_index(nodes, struct zk_node, i).data;
        if (data)
            g_tree_insert(records, g_steal_pointer(&paths->pdata[i]), g_bytes_ref(data));
    }
    return nodes != NULL;
}

static void overlay(GTree *records, const struct journal_entry *entry)
{
    EACH (const struct stored_record, record, entry->records) {
        if (record->data)
            g_tree_insert(records, g_strdup(record->path), g_bytes_ref(record->data));
        else
            g_tree_remove(records, record->path);
    }
}

/* The commits after `since` came while we read: their records make the reading one of one time. */
static bool read_journal(struct engine *engine, struct snapshot *snapshot, int64_t since)
{
    int64_t last = snapshot->head.commit;
    if (last < since || last - since > 100 * (int64_t)JOURNAL_ENTRIES)
        return engine_detach(engine, ZK_BAD_VERSION);
    int64_t first = MAX(1, MIN(since, last - JOURNAL_ENTRIES) + 1);
    g_autoptr(GArray) nodes = replica_read_entries(engine, first, last);
    for (guint i = 0; nodes && i < nodes->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        struct journal_entry *entry = replica_decode_entry(node, first + i);
        if (entry) {
            size_t size = g_bytes_get_size(node->data);
            g_ptr_array_add(snapshot->entries, entry);
            g_array_append_val(snapshot->sizes, size);
        }
        if (first + i <= since)
            continue;
        if (!entry || entry->reload)
            return engine_detach(engine, ZK_BAD_VERSION);
        overlay(snapshot->records, entry);
    }
    return nodes != NULL;
}

static bool read_snapshot(struct engine *engine, struct snapshot *snapshot)
{
    if (!replica_read_head(engine, false, &snapshot->head, &snapshot->head_version))
        return false;
    int64_t since = snapshot->head.commit;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (!read_folder(engine, kinds[i].folder, snapshot->records))
            return false;
    }
    return replica_read_head(engine, true, &snapshot->head, &snapshot->head_version) &&
           read_journal(engine, snapshot, since);
}

static bool read_audit(struct engine *engine, int64_t after, int64_t last, GPtrArray *events)
{
    g_autoptr(GPtrArray) names = engine_list(engine, FOLDER_AUDIT, false);
    if (!names)
        return false;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names) {
        int64_t seq = g_ascii_strtoll(name, NULL, 10);
        if (seq > after && seq <= last)
            g_ptr_array_add(paths, layout_path(FOLDER_AUDIT, name));
    }
    g_autoptr(GArray) nodes = engine_get_many(engine, paths, false);
    for (guint i = 0; nodes && i < nodes->len; i++) {
        GBytes *data = g_array_index(nodes, struct zk_node, i).data;
        struct event *event = data ? event_decode(data, NULL) : NULL;
        if (event)
            g_ptr_array_add(events, event);
    }
    return nodes != NULL;
}

static int compare_events(const void *a, const void *b)
{
    int64_t left = (*(struct event *const *)a)->seq;
    int64_t right = (*(struct event *const *)b)->seq;
    return (left > right) - (left < right);
}

/* Moves the events after `after` out of the audit and the journal, each once and in order. */
static void merge_events(GPtrArray *out, GPtrArray *found, const struct snapshot *snapshot,
                         int64_t after)
{
    EACH (struct journal_entry, entry, snapshot->entries) {
        g_ptr_array_extend_and_steal(found, entry->events);
        entry->events = events_new();
    }
    g_ptr_array_sort(found, compare_events);
    g_ptr_array_set_free_func(found, NULL);
    EACH (struct event, event, found) {
        if (event->seq <= after) {
            event_free(event);
            continue;
        }
        after = event->seq;
        g_ptr_array_add(out, event);
    }
}

static gboolean put_record(void *path, void *data, void *state)
{
    replica_put(state, path, data);
    return false;
}

/* Its workers are running: they stay until an operator has seen it. */
static void add_placeholders_for_missing(struct state *state)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        if (entry->record || entry->assignment->seq == 0)
            continue;
        SCOPED(topology) *is_placeholder = core_placeholder(entry->id, "its record was deleted");
        if (is_placeholder && !state_named(state, is_placeholder->name))
            state_swap_topology(state, entry->id, g_steal_pointer(&is_placeholder));
    }
}

static void add_placeholder_assignments(struct state *state, GTree *records)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        g_autofree char *path = layout_path(FOLDER_ASSIGNMENTS, entry->id);
        if (entry->record && !g_tree_lookup(records, path))
            assignment_free(state_swap_assignment(state, entry->id, placeholder_assignment()));
    }
}

static struct state *build_state(const struct settings *settings, const struct snapshot *snapshot)
{
    struct policy policy = { settings->heartbeat_timeout, settings->launch_timeout,
                             settings->avoid_period };
    struct state *state = state_new(&policy, clock_steady());
    state->seq = snapshot->head.seq;
    g_tree_foreach(snapshot->records, put_record, state);
    add_placeholders_for_missing(state);
    add_placeholder_assignments(state, snapshot->records);
    return state;
}

static void install(struct engine *engine, struct snapshot *snapshot, const char *cluster)
{
    struct replica *replica = &engine->replica;
    g_clear_pointer(&replica->state, state_free);
    g_free(replica->cluster);
    g_queue_clear(&replica->entry_sizes);
    *replica = (struct replica){
        .state = build_state(engine->settings, snapshot),
        .cluster = g_strdup(cluster),
        .head = snapshot->head,
        .head_version = snapshot->head_version,
    };
    for (guint i = 0; i < snapshot->entries->len; i++) {
        struct journal_entry *entry = snapshot->entries->pdata[i];
        replica_count_entry(replica, g_array_index(snapshot->sizes, size_t, i));
        g_ptr_array_extend_and_steal(engine->answers, entry->answers);
        entry->answers = answers_new();
    }
    engine->update->kind = UPDATE_RESET;
    tickets_doubt(engine, true);
    reports_forget(&engine->reports);
}

bool replica_load(struct engine *engine, const char *cluster)
{
    __attribute__((cleanup(snapshot_clear))) struct snapshot snapshot = {
        .records = g_tree_new_full(compare_paths, NULL, g_free, (GDestroyNotify)g_bytes_unref),
        .entries = g_ptr_array_new_with_free_func((GDestroyNotify)journal_entry_free),
        .sizes = g_array_new(false, false, sizeof(size_t)),
    };
    const struct replica *replica = &engine->replica;
    int64_t shown = g_strcmp0(cluster, replica->cluster) == 0 ? replica->head.seq : 0;
    g_autoptr(GPtrArray) events = events_new();
    if (!read_snapshot(engine, &snapshot) || !read_audit(engine, shown, snapshot.head.seq, events))
        return false;

    if (replica->state) {
        log_info("reloaded %s, whose journal does not continue ours", zk_source(engine->config.zk));
        g_ptr_array_add(engine->update->events,
                        event_new(UNKNOWN, clock_wall(), "resync", NULL, NULL));
    }
    merge_events(engine->update->events, events, &snapshot, shown);
    install(engine, &snapshot, cluster);
    /* Without the reports, the mount would show every worker as starting. */
    return reports_read(engine);
}
