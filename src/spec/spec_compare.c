/* Tells whether two topology files differ in anything that a worker could notice. */
#include "topofs/spec/spec.h"

#include "topofs/base/inifile.h"
#include "topofs/base/text.h"

static const char *const scheduler_keys[] = {
    "workers", "max-unavailable", "max-surge", "canary", "promote", "auto-rollback",
};

/* Leaves only the comment on the line of such a key. None of their values has a # or a ;. */
static bool erase_scheduler_key(void *lines, const struct ini_entry *entry,
                                G_GNUC_UNUSED GError **error)
{
    bool is_in_topology = !entry->section[0] || text_same_keyword(entry->section, "topology");
    if (!is_in_topology || text_find(entry->key, TEXT_TABLE(scheduler_keys)) < 0)
        return true;
    void **line = &g_ptr_array_index((GPtrArray *)lines, entry->line - 1);
    g_free(*line);
    *line = g_strdup(strpbrk(entry->value, "#;"));
    return true;
}

static char *without_scheduler_keys(const char *text)
{
    g_autoptr(GString) unified = g_string_new(text);
    g_string_replace(unified, "\r\n", "\n", 0);
    g_auto(GStrv) split = g_strsplit_set(unified->str, "\r\n", 0);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (char **line = split; *line; line++)
        g_ptr_array_add(lines, g_strdup(*line));
    inifile_parse("", text, strlen(text), erase_scheduler_key, lines, NULL);

    GString *rest = g_string_new(NULL);
    for (guint i = 0; i < lines->len; i++) {
        if (lines->pdata[i])
            g_string_append_printf(rest, "%s\n", (const char *)lines->pdata[i]);
    }
    return g_strchomp(g_string_free(rest, false));
}

bool spec_same_for_workers(const char *text, const char *other)
{
    g_autofree char *one = without_scheduler_keys(text);
    g_autofree char *two = without_scheduler_keys(other);
    return strcmp(one, two) == 0;
}
