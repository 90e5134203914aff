#include "journal_reader.h"

#include "topofs/base/log.h"

static int64_t last_commit(const GPtrArray *names)
{
    return names->len > 0 ? g_ascii_strtoll(names->pdata[names->len - 1], NULL, 10) : 0;
}

/* Each entry has a copy of the head, so nothing is lost if someone damages the node `head`. */
static bool head_from_journal(struct session *session, struct head *head)
{
    g_autoptr(GPtrArray) names = session_list(session, FOLDER_JOURNAL, false);
    int64_t commit = names ? CLAMP(last_commit(names), 0, INT64_MAX - 1) : 0;
    g_autoptr(GArray) nodes = names ? journal_read_entries(session, commit, commit) : NULL;
    if (!nodes)
        return false;
    SCOPED(journal_entry) *entry =
        journal_decode_node(&g_array_index(nodes, struct zk_node, 0), commit);
    if (!entry)
        return session_retry(session,
                             "%s has lost both its head and its journal: delete the root, "
                             "or restore it",
                             zk_source(session->zk));
    log_warning("%s/" NODE_HEAD " is missing or damaged: the journal's copy stands in",
                zk_source(session->zk));
    *head = entry->head;
    return true;
}

bool journal_read_head(struct session *session, bool watch, struct head *head, int64_t *version)
{
    ZK_NODE node;
    if (!session_check(session, zk_get(session->zk, NODE_HEAD, watch, &node)))
        return false;
    *version = node.data ? node.version : NO_NODE_VERSION;
    bool is_whole =
        node.data && head_decode(node.data, head, NULL) && head->format >= session->root_format;
    if (!is_whole && !head_from_journal(session, head))
        return false;
    /* The root was checked earlier, but a later release may have upgraded the format since. */
    g_autoptr(GError) error = NULL;
    return layout_check_format(head->format, &error) ||
           session_refuse(session, "%s: %s", zk_source(session->zk), error->message);
}

GArray *journal_read_entries(struct session *session, int64_t first, int64_t last)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (int64_t commit = first; commit <= last; commit++)
        g_ptr_array_add(paths, numbered_path(FOLDER_JOURNAL, commit));
    return session_get_many(session, paths, false);
}

struct journal_entry *journal_decode_node(const struct zk_node *node, int64_t commit)
{
    struct journal_entry *entry = node->data ? journal_entry_decode(node->data, NULL) : NULL;
    if (entry && entry->head.commit != commit)
        g_clear_pointer(&entry, journal_entry_free);
    return entry;
}
