#include "replica_load.h"

#include "journal_reader.h"
#include "stored_records.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/base/text.h"

struct cluster_snapshot {
    struct head head;
    int64_t head_version;
    GTree *records;     /* the bytes of each, by path */
    GPtrArray *entries; /* those that the journal still has, oldest first */
    GArray *sizes;      /* of those entries */
};

static void snapshot_clear(struct cluster_snapshot *snapshot)
{
    g_tree_unref(snapshot->records);
    g_ptr_array_unref(snapshot->entries);
    g_array_unref(snapshot->sizes);
}

static bool read_folder(struct session *session, const char *folder, GTree *records)
{
    g_autoptr(GPtrArray) names = session_list(session, folder, false);
    if (!names)
        return false;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(folder, name));
    g_autoptr(GArray) nodes = session_get_many(session, paths, false);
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

/*
 * The commits after `since` were made while we read the folders, so we may have seen only part of
 * each. Laying their records over what we read gives the exact state at the snapshot's head.
 */
static bool read_journal(struct session *session, struct cluster_snapshot *snapshot, int64_t since)
{
    int64_t last = snapshot->head.commit;
    if (last < since || last - since > 100 * (int64_t)JOURNAL_ENTRIES)
        return session_detach(session, ZK_BAD_VERSION);
    int64_t first = MAX(1, MIN(since, last - JOURNAL_ENTRIES) + 1);
    g_autoptr(GArray) nodes = journal_read_entries(session, first, last);
    for (guint i = 0; nodes && i < nodes->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        struct journal_entry *entry = journal_decode_node(node, first + i);
        if (entry) {
            size_t size = g_bytes_get_size(node->data);
            g_ptr_array_add(snapshot->entries, entry);
            g_array_append_val(snapshot->sizes, size);
        }
        if (first + i <= since)
            continue;
        if (!entry || entry->reload)
            return session_detach(session, ZK_BAD_VERSION);
        overlay(snapshot->records, entry);
    }
    return nodes != NULL;
}

static bool read_snapshot(struct session *session, struct cluster_snapshot *snapshot)
{
    if (!journal_read_head(session, false, &snapshot->head, &snapshot->head_version))
        return false;
    int64_t since = snapshot->head.commit;
    for (size_t i = 0; stored_records_folder(i); i++) {
        if (!read_folder(session, stored_records_folder(i), snapshot->records))
            return false;
    }
    return journal_read_head(session, true, &snapshot->head, &snapshot->head_version) &&
           read_journal(session, snapshot, since);
}

static bool read_audit(struct session *session, int64_t after, int64_t last, GPtrArray *events)
{
    g_autoptr(GPtrArray) names = session_list(session, FOLDER_AUDIT, false);
    if (!names)
        return false;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names) {
        int64_t seq = g_ascii_strtoll(name, NULL, 10);
        if (seq > after && seq <= last)
            g_ptr_array_add(paths, layout_path(FOLDER_AUDIT, name));
    }
    g_autoptr(GArray) nodes = session_get_many(session, paths, false);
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

/* Moves the events after `after` from `found` and the journal to `out`, each once and in order. */
static void merge_events(GPtrArray *out, GPtrArray *found, const struct cluster_snapshot *snapshot,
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

static struct state *build_state(const struct backend_config *config,
                                 const struct cluster_snapshot *snapshot)
{
    const struct settings *settings = config->settings;
    struct policy policy = { settings->heartbeat_timeout, settings->launch_timeout,
                             settings->avoid_period, config->owns_server };
    struct state *state = state_new(&policy, clock_steady());
    state->seq = snapshot->head.seq;
    state_set_format(state, snapshot->head.format);
    stored_records_put_all(state, snapshot->records);
    return state;
}

static void install(struct replica *replica, const struct backend_config *config,
                    const struct cluster_snapshot *snapshot, const char *cluster)
{
    /* The old state goes first, so that a large cluster is never in memory twice. */
    g_clear_pointer(&replica->state, state_free);
    replica_reset(replica, build_state(config, snapshot), cluster, &snapshot->head,
                  snapshot->head_version);
    for (guint i = 0; i < snapshot->entries->len; i++)
        replica_add_entry(replica, snapshot->entries->pdata[i],
                          g_array_index(snapshot->sizes, size_t, i));
}

bool replica_load(struct replica *replica, struct session *session, const char *cluster)
{
    __attribute__((cleanup(snapshot_clear))) struct cluster_snapshot snapshot = {
        .records = g_tree_new_full(text_compare_keys, NULL, g_free, (GDestroyNotify)g_bytes_unref),
        .entries = g_ptr_array_new_with_free_func((GDestroyNotify)journal_entry_free),
        .sizes = g_array_new(false, false, sizeof(size_t)),
    };
    int64_t shown = g_strcmp0(cluster, replica->cluster) == 0 ? replica->head.seq : 0;
    g_autoptr(GPtrArray) events = events_new();
    if (!read_snapshot(session, &snapshot) ||
        !read_audit(session, shown, snapshot.head.seq, events))
        return false;

    if (replica->state) {
        log_info("reloaded %s, whose journal does not continue ours", zk_source(session->zk));
        g_ptr_array_add(replica->update->events,
                        event_new(UNKNOWN, clock_wall(), "resync", NULL, NULL));
    }
    merge_events(replica->update->events, events, &snapshot, shown);
    install(replica, session->config, &snapshot, cluster);
    return true;
}
