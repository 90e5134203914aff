/* Following the journal. Whatever does not continue our own history ends in a new load. */
#include "internal.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

static int64_t last_commit(const GPtrArray *names)
{
    return names->len > 0 ? g_ascii_strtoll(names->pdata[names->len - 1], NULL, 10) : 0;
}

/* The last entry repeats the head, so a head that was damaged by hand costs nothing. */
static bool head_from_journal(struct engine *engine, struct head *head)
{
    g_autoptr(GPtrArray) names = engine_list(engine, FOLDER_JOURNAL, false);
    int64_t commit = names ? CLAMP(last_commit(names), 0, INT64_MAX - 1) : 0;
    g_autoptr(GArray) nodes = names ? replica_read_entries(engine, commit, commit) : NULL;
    if (!nodes)
        return false;
    SCOPED(journal_entry) *entry =
        replica_decode_entry(&g_array_index(nodes, struct zk_node, 0), commit);
    if (!entry)
        return engine_await(engine,
                            "%s has lost both its head and its journal: delete the root, "
                            "or restore it",
                            zk_source(engine->config.zk));
    log_warning("%s/" NODE_HEAD " is missing or damaged: the journal's copy stands in",
                zk_source(engine->config.zk));
    *head = entry->head;
    return true;
}

bool replica_read_head(struct engine *engine, bool watch, struct head *head, int64_t *version)
{
    ZK_NODE node;
    if (!engine_reached(engine, zk_get(engine->config.zk, NODE_HEAD, watch, &node)))
        return false;
    *version = node.data ? node.version : NO_NODE_VERSION;
    return (node.data && head_decode(node.data, head, NULL)) || head_from_journal(engine, head);
}

GArray *replica_read_entries(struct engine *engine, int64_t first, int64_t last)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (int64_t commit = first; commit <= last; commit++)
        g_ptr_array_add(paths, numbered_path(FOLDER_JOURNAL, commit));
    return engine_get_many(engine, paths, false);
}

struct journal_entry *replica_decode_entry(const struct zk_node *node, int64_t commit)
{
    struct journal_entry *entry = node->data ? journal_entry_decode(node->data, NULL) : NULL;
    if (entry && entry->head.commit != commit)
        g_clear_pointer(&entry, journal_entry_free);
    return entry;
}

void replica_count_entry(struct replica *replica, size_t size)
{
    g_queue_push_tail(&replica->entry_sizes, GSIZE_TO_POINTER(size));
    replica->journal_bytes += size;
    while (replica->entry_sizes.length > JOURNAL_ENTRIES || replica->journal_bytes > JOURNAL_BYTES)
        replica->journal_bytes -= GPOINTER_TO_SIZE(g_queue_pop_head(&replica->entry_sizes));
}

void replica_advance(struct engine *engine, struct journal_entry *entry, size_t size)
{
    struct replica *replica = &engine->replica;
    replica->head = entry->head;
    replica->state->seq = entry->head.seq;
    replica_count_entry(replica, size);
    g_ptr_array_extend_and_steal(engine->update->events, entry->events);
    entry->events = events_new();
    g_ptr_array_extend_and_steal(engine->answers, entry->answers);
    entry->answers = answers_new();
}

static bool replay(struct engine *engine, const struct zk_node *node)
{
    struct replica *replica = &engine->replica;
    SCOPED(journal_entry) *entry = replica_decode_entry(node, replica->head.commit + 1);
    if (!entry || entry->reload || strcmp(entry->previous.text, replica->head.writer.text) != 0)
        return false;
    EACH (const struct stored_record, record, entry->records)
        replica_put(replica->state, record->path, record->data);
    replica_advance(engine, entry, g_bytes_get_size(node->data));
    return true;
}

/* Stops short at an entry that is missing, or does not continue our history. */
static bool replay_up_to(struct engine *engine, int64_t commit)
{
    const struct head *ours = &engine->replica.head;
    for (int64_t last = ours->commit; ours->commit == last && last < commit;) {
        last = MIN(commit, last + JOURNAL_ENTRIES);
        g_autoptr(GArray) nodes = replica_read_entries(engine, ours->commit + 1, last);
        if (!nodes)
            return false;
        guint done = 0;
        while (done < nodes->len && replay(engine, &g_array_index(nodes, struct zk_node, done)))
            done++;
    }
    return true;
}

bool replica_follow(struct engine *engine)
{
    struct replica *replica = &engine->replica;
    struct head head = { 0 };
    int64_t version = 0;
    if (!replica_read_head(engine, true, &head, &version))
        return false;
    replica->behind = false;

    if (!replay_up_to(engine, head.commit))
        return false;
    if (head.commit != replica->head.commit ||
        strcmp(head.writer.text, replica->head.writer.text) != 0) {
        engine_publish(engine);
        g_autofree char *cluster = root_prepare(engine);
        return cluster && replica_load(engine, cluster);
    }
    replica->head_version = version;
    return true;
}

bool replica_peek(struct engine *engine)
{
    g_autofree char *path = numbered_path(FOLDER_JOURNAL, engine->replica.head.commit + 1);
    ZK_NODE node;
    if (!engine_reached(engine, zk_get(engine->config.zk, path, false, &node)))
        return false;
    if (replay(engine, &node))
        engine_publish(engine);
    return true;
}

bool replica_attach(struct engine *engine, const char *cluster)
{
    if (g_strcmp0(cluster, engine->replica.cluster) == 0)
        return replica_follow(engine);
    return replica_load(engine, cluster);
}
