#include "topofs/spec/spec_difference.h"

#include "topofs/base/inifile.h"
#include "topofs/base/text.h"

enum {
    LONGEST_NAME = 100
};

/* Only the keys of [topology] are keywords. The others are the user's own names. */
static char *name_of(const struct ini_entry *entry)
{
    if (!entry->section[0] || text_same_keyword(entry->section, "topology"))
        return g_strdelimit(g_ascii_strdown(entry->key, -1), "_", '-');
    g_autofree char *section = g_ascii_strdown(entry->section, -1);
    return g_strdup_printf("[%s] %s", section, entry->key);
}

static bool add_value(void *values, const struct ini_entry *entry, G_GNUC_UNUSED GError **error)
{
    g_hash_table_insert(values, name_of(entry), g_strdup(entry->value));
    return true;
}

static GHashTable *values_by_name(const char *text)
{
    GHashTable *values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    inifile_parse("", text, strlen(text), add_value, values, NULL);
    return values;
}

/* Adds the names in `values` that `others` has not, or has with another value, and drops them. */
static void take_differing(GPtrArray *names, GHashTable *values, GHashTable *others)
{
    g_autofree const char **keys = (const char **)g_hash_table_get_keys_as_array(values, NULL);
    for (const char **key = keys; *key; key++) {
        if (g_strcmp0(g_hash_table_lookup(values, *key), g_hash_table_lookup(others, *key)) != 0)
            g_ptr_array_add(names, text_from_bytes(*key, strlen(*key), LONGEST_NAME));
        g_hash_table_remove(others, *key);
    }
}

/* Those of [topology] come first. */
static int compare_names(const void *a, const void *b)
{
    int by_section = (**(char *const *)a == '[') - (**(char *const *)b == '[');
    return by_section ? by_section : text_compare_indirect(a, b);
}

GPtrArray *spec_difference(const char *text, const char *other)
{
    g_autoptr(GHashTable) first = values_by_name(text);
    g_autoptr(GHashTable) second = values_by_name(other);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    take_differing(names, first, second);
    take_differing(names, second, first);
    g_ptr_array_sort(names, compare_names);
    if (names->len == 0 && strcmp(text, other) != 0)
        g_ptr_array_add(names, g_strdup("comments or layout"));
    return names;
}
