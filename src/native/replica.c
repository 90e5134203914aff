#include "replica.h"

#include "journal_reader.h"
#include "stored_records.h"

void replica_init(struct replica *replica)
{
    *replica = (struct replica){ .update = update_new(UPDATE_DELTA), .answers = answers_new() };
}

static void drop_state(struct replica *replica)
{
    g_clear_pointer(&replica->state, state_free);
    g_clear_pointer(&replica->cluster, g_free);
    g_queue_clear(&replica->entry_sizes);
    replica->journal_bytes = 0;
}

void replica_destroy(struct replica *replica)
{
    drop_state(replica);
    update_free(replica->update);
    g_ptr_array_unref(replica->answers);
}

void replica_reset(struct replica *replica, struct state *state, const char *cluster,
                   const struct head *head, int64_t head_version)
{
    drop_state(replica);
    replica->state = state;
    replica->cluster = g_strdup(cluster);
    replica->head = *head;
    replica->head_version = head_version;
    replica->may_be_behind = false;
    replica->loads++;
    replica->update->kind = UPDATE_RESET;
}

void replica_add_entry(struct replica *replica, struct journal_entry *entry, size_t size)
{
    g_queue_push_tail(&replica->entry_sizes, GSIZE_TO_POINTER(size));
    replica->journal_bytes += size;
    while (replica->entry_sizes.length > JOURNAL_ENTRIES || replica->journal_bytes > JOURNAL_BYTES)
        replica->journal_bytes -= GPOINTER_TO_SIZE(g_queue_pop_head(&replica->entry_sizes));
    g_ptr_array_extend_and_steal(replica->answers, entry->answers);
    entry->answers = answers_new();
}

void replica_advance(struct replica *replica, struct journal_entry *entry, size_t size)
{
    g_assert(entry->head.commit == replica->head.commit + 1);
    replica->head = entry->head;
    replica->state->seq = entry->head.seq;
    state_set_format(replica->state, entry->head.format);
    replica->bytes_advanced += size;
    replica_add_entry(replica, entry, size);
    g_ptr_array_extend_and_steal(replica->update->events, entry->events);
    entry->events = events_new();
}

/* Returns false, and changes nothing, unless the node has the entry that continues our history. */
static bool replay(struct replica *replica, const struct zk_node *node)
{
    SCOPED(journal_entry) *entry = journal_decode_node(node, replica->head.commit + 1);
    if (!entry || entry->reload || entry->head.format > FORMAT_NEWEST ||
        strcmp(entry->previous.text, replica->head.writer.text) != 0)
        return false;
    stored_records_put_changed(replica->state, entry->records);
    replica_advance(replica, entry, g_bytes_get_size(node->data));
    return true;
}

/* Stops early, and still returns true, at an entry that cannot be replayed. */
static bool replay_up_to(struct replica *replica, struct session *session, int64_t commit)
{
    const struct head *ours = &replica->head;
    for (int64_t last = ours->commit; ours->commit == last && last < commit;) {
        last = MIN(commit, last + JOURNAL_ENTRIES);
        g_autoptr(GArray) nodes = journal_read_entries(session, ours->commit + 1, last);
        if (!nodes)
            return false;
        guint done = 0;
        while (done < nodes->len && replay(replica, &g_array_index(nodes, struct zk_node, done)))
            done++;
    }
    return true;
}

enum follow_result replica_follow(struct replica *replica, struct session *session)
{
    struct head head = { 0 };
    int64_t version = 0;
    if (!journal_read_head(session, true, &head, &version))
        return FOLLOW_FAILED;
    replica->may_be_behind = false;

    if (!replay_up_to(replica, session, head.commit))
        return FOLLOW_FAILED;
    if (head.commit != replica->head.commit ||
        strcmp(head.writer.text, replica->head.writer.text) != 0)
        return FOLLOW_DIVERGED;
    replica->head_version = version;
    return FOLLOW_CURRENT;
}

bool replica_peek(struct replica *replica, struct session *session, bool *advanced)
{
    g_autofree char *path = numbered_path(FOLDER_JOURNAL, replica->head.commit + 1);
    ZK_NODE node;
    if (!session_check(session, zk_get(session->zk, path, false, &node)))
        return false;
    *advanced = replay(replica, &node);
    return true;
}
