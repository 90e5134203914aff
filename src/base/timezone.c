#include "topofs/base/timezone.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

/* Files such as `localtime` differ between hosts, and start in lower case. */
bool timezone_name_is_valid(const char *name)
{
    return g_ascii_isupper(name[0]) && text_is_word(name, "+-/", LIMIT_NAME);
}

/* Appends the entry of the folder that has this name, in any letter case. */
static bool append_entry(GString *path, const char *name)
{
    g_autoptr(GDir) folder = g_dir_open(path->str, 0, NULL);
    for (const char *entry; folder && (entry = g_dir_read_name(folder));) {
        if (text_same_keyword(entry, name))
            return g_string_append(g_string_append_c(path, '/'), entry);
    }
    return false;
}

static bool is_zone_file(const char *path)
{
    g_autofree char *start = files_read_trimmed(path);
    return g_str_has_prefix(start, "TZif");
}

/* GLib alone would also take "UTC+2", and read it as POSIX does: two hours behind UTC. */
char *timezone_find(const char *name, GError **error)
{
    if (text_same_keyword(name, TIMEZONE_UTC))
        return g_strdup(TIMEZONE_UTC);
    const char *root = g_getenv("TZDIR") ? g_getenv("TZDIR") : "/usr/share/zoneinfo";
    g_autoptr(GString) path = g_string_new(root);
    g_auto(GStrv) parts = g_strsplit(name, "/", 0);
    bool found = parts[0] != NULL;
    for (char **part = parts; *part && found; part++)
        found = append_entry(path, g_strdelimit(g_strstrip(*part), " ", '_'));
    if (found && timezone_name_is_valid(path->str + strlen(root) + 1) && is_zone_file(path->str))
        return g_strdup(path->str + strlen(root) + 1);

    if (g_file_test(root, G_FILE_TEST_IS_DIR))
        fail(error, FAULT_INVALID,
             "\"%s\" is no zone: name one such as Europe/Berlin or America/New_York, from "
             "`timedatectl list-timezones`",
             name);
    else
        fail(error, FAULT_INVALID, "the host that reads this file has no zones: install tzdata");
    return NULL;
}
