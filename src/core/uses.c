/*
 * A list can be a quarter of ZooKeeper's largest node, and a host may need thousands. So each is
 * stored once, in a node of its own, and the orders of its users' hosts are only written again.
 * That wakes their supervisors, which then read their lists.
 */
#include "uses.h"

#include "endpoints.h"

#include "topofs/base/each.h"

struct used_list {
    char *name;
    GHashTable *users; /* the topologies, by id, that have the name in any kept version */
    /* Only the leader knows these. */
    bool is_stored;
    bool may_be_damaged;
    char *digest; /* of what is stored, or NULL if that is unknown */
};

static void used_list_free(struct used_list *used)
{
    g_hash_table_unref(used->users);
    g_free(used->digest);
    g_free(used->name);
    g_free(used);
}

GHashTable *uses_new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)used_list_free);
}

static struct used_list *mark_list(struct state *state, const char *name)
{
    struct used_list *used = g_hash_table_lookup(state->used_lists, name);
    if (!used) {
        used = g_new0(struct used_list, 1);
        used->name = g_strdup(name);
        used->users = g_hash_table_new(g_str_hash, g_str_equal);
        g_hash_table_insert(state->used_lists, used->name, used);
    }
    worklist_add(&state->stale_lists, name);
    return used;
}

/* Marks and returns the lists that the entry uses. The caller frees only the array. */
static GPtrArray *mark_lists_of(struct state *state, const struct topology_entry *entry)
{
    GPtrArray *lists = g_ptr_array_new();
    if (!entry->record)
        return lists;
    EACH (const struct stored_spec, stored, entry->specs) {
        EACH (const char, name, stored->spec->uses)
            g_ptr_array_add(lists, mark_list(state, name));
    }
    return lists;
}

void uses_remove_user(struct state *state, const struct topology_entry *entry)
{
    g_autoptr(GPtrArray) lists = mark_lists_of(state, entry);
    EACH (struct used_list, used, lists)
        g_hash_table_remove(used->users, entry->id);
}

void uses_add_user(struct state *state, struct topology_entry *entry)
{
    g_autoptr(GPtrArray) lists = mark_lists_of(state, entry);
    EACH (struct used_list, used, lists)
        g_hash_table_insert(used->users, entry->id, entry);
}

void uses_note_change(struct state *state, const char *name)
{
    if (g_hash_table_contains(state->used_lists, name))
        mark_list(state, name);
}

void uses_note_trouble(struct state *state, const char *topology_id)
{
    const struct topology_entry *entry = state_topology(state, topology_id);
    if (!entry)
        return;
    g_autoptr(GPtrArray) lists = mark_lists_of(state, entry);
    EACH (struct used_list, used, lists)
        used->may_be_damaged = true;
}

static bool has_users(const struct used_list *used)
{
    return g_hash_table_size(used->users) > 0;
}

void uses_stand_by(struct state *state)
{
    for (char *name; (name = worklist_take(&state->stale_lists)); g_free(name)) {
        if (!has_users(g_hash_table_lookup(state->used_lists, name)))
            g_hash_table_remove(state->used_lists, name);
    }
}

void state_doubt_list(struct state *state, const char *name)
{
    struct used_list *used = mark_list(state, name);
    used->is_stored = true;
    g_clear_pointer(&used->digest, g_free);
}

void state_check_lists(struct state *state, GHashTable *stored)
{
    EACH_VALUE (const struct used_list, used, state->used_lists) {
        if (!g_hash_table_contains(stored, used->name))
            state_doubt_list(state, used->name);
    }
    EACH_VALUE (const char, name, stored) {
        if (!g_hash_table_contains(state->used_lists, name))
            state_doubt_list(state, name);
    }
}

void uses_take_over(struct state *state)
{
    EACH_VALUE (const struct used_list, used, state->used_lists)
        state_doubt_list(state, used->name);
}

static struct endpoint_list *make_list(const struct state *state, const char *name)
{
    struct endpoint_list *list = endpoint_list_new();
    const struct topology_entry *entry = state_named(state, name);
    if (!entry)
        return list;
    EACH (const struct placement, placement, entry->assignment->placements) {
        bool unheard = endpoints_may_list(state, entry, placement);
        if (unheard || endpoints_list(state, entry, placement))
            *endpoint_list_add(list) =
                (struct endpoint){ g_strdup(placement->host), placement->port, unheard };
    }
    return list;
}

static char *digest_of(const struct endpoint_list *list)
{
    g_autoptr(GString) text = g_string_new(NULL);
    EACH (const struct endpoint, endpoint, list->endpoints)
        g_string_append_printf(text, "%s %d %d\n", endpoint->host, endpoint->port,
                               endpoint->unheard);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
}

/* A worker that sits out its stop-delay still serves, so its host is told too. */
static void wake_hosts(struct state *state, const struct assignment *assignment)
{
    EACH (const struct placement, placement, assignment->placements)
        worklist_add(&state->stale_orders, placement->supervisor);
    EACH (const struct placement, replacement, assignment->replacements)
        worklist_add(&state->stale_orders, replacement->supervisor);
    EACH (const struct stopping_worker, stopping, assignment->stopping)
        worklist_add(&state->stale_orders, stopping->supervisor);
}

/* Returns NULL if the stored list is up to date. */
static struct endpoint_list *refresh_list(struct state *state, struct used_list *used)
{
    SCOPED(endpoint_list) *list = make_list(state, used->name);
    g_autofree char *before = used->digest;
    used->digest = digest_of(list);
    bool has_changed = g_strcmp0(before, used->digest) != 0;
    if (has_changed) {
        EACH_VALUE (const struct topology_entry, user, used->users)
            wake_hosts(state, user->assignment);
    }
    bool must_write = has_changed || used->may_be_damaged;
    used->is_stored = true;
    used->may_be_damaged = false;
    return must_write ? g_steal_pointer(&list) : NULL;
}

void list_write_free(struct list_write *write)
{
    g_free(write->name);
    endpoint_list_free(write->list);
    g_free(write);
}

struct list_write *state_take_list_write(struct state *state)
{
    for (char *name; (name = worklist_take(&state->stale_lists)); g_free(name)) {
        struct used_list *used = g_hash_table_lookup(state->used_lists, name);
        struct list_write write = { name, NULL, used->is_stored };
        bool is_used = has_users(used);
        if (is_used)
            write.list = refresh_list(state, used);
        else
            g_hash_table_remove(state->used_lists, name);
        if (is_used ? write.list != NULL : write.existed)
            return g_memdup2(&write, sizeof write);
    }
    return NULL;
}
