#include "topofs/base/worklist.h"

void worklist_init(struct worklist *list)
{
    g_queue_init(&list->order);
    list->members = g_hash_table_new(g_str_hash, g_str_equal);
}

void worklist_destroy(struct worklist *list)
{
    worklist_clear(list);
    g_hash_table_unref(list->members);
}

void worklist_add(struct worklist *list, const char *key)
{
    if (g_hash_table_contains(list->members, key))
        return;
    char *copy = g_strdup(key);
    g_hash_table_add(list->members, copy);
    g_queue_push_tail(&list->order, copy);
}

char *worklist_take(struct worklist *list)
{
    char *key = g_queue_pop_head(&list->order);
    if (key)
        g_hash_table_remove(list->members, key);
    return key;
}

void worklist_clear(struct worklist *list)
{
    g_hash_table_remove_all(list->members);
    g_queue_clear_full(&list->order, g_free);
}

bool worklist_is_empty(const struct worklist *list)
{
    return list->order.length == 0;
}

guint worklist_length(const struct worklist *list)
{
    return list->order.length;
}
