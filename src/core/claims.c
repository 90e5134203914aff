#include "claims.h"

#include "topofs/base/each.h"

GHashTable *claims_new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                 (GDestroyNotify)g_ptr_array_unref);
}

bool claims_worker(const struct data_folder *folder)
{
    return folder->state == DATA_BOUND || folder->state == DATA_PLANNED;
}

static char *key_of(const char *topology, int worker)
{
    return g_strdup_printf("%s/%d", topology, worker);
}

void claims_remove(struct state *state, struct supervisor_entry *supervisor)
{
    if (!supervisor->record)
        return;
    EACH (const struct data_folder, folder, supervisor->record->folders) {
        g_autofree char *key = key_of(folder->topology, folder->worker);
        GPtrArray *hosts = g_hash_table_lookup(state->claims, key);
        if (hosts && g_ptr_array_remove(hosts, supervisor) && hosts->len == 0)
            g_hash_table_remove(state->claims, key);
    }
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp((*(struct supervisor_entry *const *)a)->id,
                  (*(struct supervisor_entry *const *)b)->id);
}

void claims_add(struct state *state, struct supervisor_entry *supervisor)
{
    if (!supervisor->record)
        return;
    EACH (const struct data_folder, folder, supervisor->record->folders) {
        if (!claims_worker(folder))
            continue;
        g_autofree char *key = key_of(folder->topology, folder->worker);
        GPtrArray *hosts = g_hash_table_lookup(state->claims, key);
        if (!hosts) {
            hosts = g_ptr_array_new();
            g_hash_table_insert(state->claims, g_steal_pointer(&key), hosts);
        }
        g_ptr_array_add(hosts, supervisor);
        g_ptr_array_sort(hosts, compare_ids);
    }
}

struct binding claims_find(const struct state *state, const char *topology, int worker)
{
    g_autofree char *key = key_of(topology, worker);
    const GPtrArray *hosts = g_hash_table_lookup(state->claims, key);
    if (!hosts)
        return (struct binding){ 0 };
    return (struct binding){ hosts->pdata[0], hosts->len > 1 ? hosts->pdata[1] : NULL };
}
