/* Loops over GLib's containers: `EACH(const struct placement, placement, array) { ... }`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The items of a GPtrArray, none of which is NULL. */
#define EACH(type, item, array)                                                                  \
    for (type * item, **item##_at = (type **)(array)->pdata;                                     \
         item##_at && item##_at < (type **)(array)->pdata + (array)->len && (item = *item##_at); \
         item##_at++)

/* Pointers to the items of a GArray. */
#define EACH_STRUCT(type, item, array)               \
    for (type *item = (type *)(void *)(array)->data; \
         item && item < (type *)(void *)(array)->data + (array)->len; item++)

struct each_value {
    GHashTableIter iterator;
    bool more;
};

static inline struct each_value each_value_start(GHashTable *table)
{
    struct each_value walk = { .more = true };
    g_hash_table_iter_init(&walk.iterator, table);
    return walk;
}

static inline void *each_value_next(struct each_value *walk)
{
    void *value = NULL;
    return g_hash_table_iter_next(&walk->iterator, NULL, &value) ? value : NULL;
}

/* The values of a GHashTable, none of which is NULL. The table must not change meanwhile. */
#define EACH_VALUE(type, item, table)                                               \
    for (struct each_value item##_walk = each_value_start(table); item##_walk.more; \
         item##_walk.more = false)                                                  \
        for (type * item; (item = each_value_next(&item##_walk));)
