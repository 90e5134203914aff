#include "cleanup.h"

#include "topofs/store/journal.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

enum {
    DELETES_PER_COMMIT = 200,
};

struct cleanup_pass {
    struct zk *zk;
    const struct cleanup_request *request;
};

static GPtrArray *list(struct zk *zk, const char *folder)
{
    GPtrArray *names = NULL;
    return zk_list(zk, folder, false, &names) == ZK_NO_NODE ? g_ptr_array_new() : names;
}

/* Deletes in order, and only while the term of the leader that asked for it lasts. */
static void delete_all(const struct cleanup_pass *pass, const GPtrArray *paths)
{
    struct zk_op ops[1 + DELETES_PER_COMMIT] = {
        { ZK_CHECK, NODE_TERM, NULL, pass->request->term_version },
    };
    for (guint done = 0; done < paths->len;) {
        size_t count = 1;
        while (count < G_N_ELEMENTS(ops) && done < paths->len)
            ops[count++] = (struct zk_op){ ZK_DELETE, paths->pdata[done++], NULL, ZK_ANY_VERSION };
        if (zk_commit(pass->zk, ops, count, NULL) != ZK_OK)
            return;
    }
}

static bool add_paths(const struct cleanup_pass *pass, const char *folder, GPtrArray *paths)
{
    g_autoptr(GPtrArray) names = list(pass->zk, folder);
    if (!names)
        return false;
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(folder, name));
    return true;
}

GHashTable *cleanup_list_as_set(struct zk *zk, const char *folder)
{
    g_autoptr(GPtrArray) names = list(zk, folder);
    if (!names)
        return NULL;
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < names->len; i++)
        g_hash_table_add(set, g_steal_pointer(&names->pdata[i]));
    return set;
}

/* We compare ids and never names, since a new topology may have the name of an old one. */
static bool is_orphan(const struct stored_ids *stored_ids, const char *path)
{
    const char *name = strchr(path, '/') + 1;
    g_autofree char *id = g_strndup(name, strcspn(name, "."));
    return !g_hash_table_contains(stored_ids->topologies, id) &&
           !g_hash_table_contains(stored_ids->assignments, id);
}

/*
 * A topology is created in the same commit as its files. We list the files first and the topologies
 * after them, so the files of a new topology can never look like orphans.
 */
static void delete_orphans(const struct cleanup_pass *pass, struct mailbox *messages)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!add_paths(pass, FOLDER_FILES, paths) || !add_paths(pass, FOLDER_SPECS, paths) ||
        !add_paths(pass, FOLDER_ERRORS, paths))
        return;
    SCOPED(engine_message) *message = engine_message_new(MESSAGE_STORED_IDS);
    message->stored_ids.topologies = cleanup_list_as_set(pass->zk, FOLDER_TOPOLOGIES);
    message->stored_ids.assignments = cleanup_list_as_set(pass->zk, FOLDER_ASSIGNMENTS);
    message->stored_ids.supervisors = cleanup_list_as_set(pass->zk, FOLDER_SUPERVISORS);
    message->stored_ids.endpoints = cleanup_list_as_set(pass->zk, FOLDER_ENDPOINTS);
    if (!message->stored_ids.topologies || !message->stored_ids.assignments ||
        !message->stored_ids.supervisors || !message->stored_ids.endpoints)
        return;

    g_autoptr(GPtrArray) orphans = g_ptr_array_new();
    EACH (char, path, paths) {
        if (is_orphan(&message->stored_ids, path))
            g_ptr_array_add(orphans, path);
    }
    mailbox_post(messages, g_steal_pointer(&message));
    delete_all(pass, orphans);
}

static void trim_journal(const struct cleanup_pass *pass)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *first_kept = numbered_path(FOLDER_JOURNAL, pass->request->first_kept);
    if (!add_paths(pass, FOLDER_JOURNAL, paths))
        return;
    guint old = 0;
    while (old < paths->len && strcmp(paths->pdata[old], first_kept) < 0)
        old++;
    g_ptr_array_set_size(paths, (int)old);
    delete_all(pass, paths);
}

static bool has_expired(const struct cleanup_pass *pass, const char *path)
{
    ZK_NODE node;
    return zk_get(pass->zk, path, false, &node) == ZK_OK &&
           clock_wall() - node.modified > pass->request->audit_retention;
}

/* Events are named by seq, which is also their order in time, so a binary search works. */
static void trim_audit(const struct cleanup_pass *pass)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!add_paths(pass, FOLDER_AUDIT, paths))
        return;
    guint old = paths->len - MIN(paths->len, LIMIT_AUDIT_EVENTS);
    for (guint kept = paths->len, probe = old; old < kept; probe = old + (kept - old) / 2) {
        if (has_expired(pass, paths->pdata[probe]))
            old = probe + 1;
        else
            kept = probe;
    }
    g_ptr_array_set_size(paths, (int)old);
    delete_all(pass, paths);
}

void cleanup_run(struct zk *zk, const struct cleanup_request *request, struct mailbox *messages)
{
    struct cleanup_pass pass = { zk, request };
    trim_journal(&pass);
    trim_audit(&pass);
    delete_orphans(&pass, messages);
}
