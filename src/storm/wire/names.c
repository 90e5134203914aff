#include "names.h"

#include <glib.h>
#include <stdbool.h>

enum {
    FILE_NAME_BYTES = 255,
    HASH_DIGITS = 16,
};

static bool is_plain(char c, bool leading)
{
    return g_ascii_isalnum(c) || strchr(leading ? "_$" : "_$-.", c);
}

/* Every "~" in a name is escaped, so a name that was cut cannot equal one that was not. */
static void cut_and_hash(GString *escaped, const char *name)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    size_t kept = FILE_NAME_BYTES - HASH_DIGITS - 1;
    while (escaped->str[kept - 1] == '%' || escaped->str[kept - 2] == '%')
        kept--;
    g_string_truncate(escaped, kept);
    g_string_append_printf(escaped, "~%.*s", HASH_DIGITS, hash);
}

char *storm_name_escape(const char *name)
{
    GString *escaped = g_string_new(NULL);
    for (const char *at = name; *at && escaped->len <= FILE_NAME_BYTES; at++) {
        if (is_plain(*at, at == name))
            g_string_append_c(escaped, *at);
        else
            g_string_append_printf(escaped, "%%%02X", (unsigned char)*at);
    }
    if (escaped->len > FILE_NAME_BYTES)
        cut_and_hash(escaped, name);
    return g_string_free(escaped, false);
}

char *storm_name_of_id(const char *id)
{
    const char *epoch = strrchr(id, '-');
    const char *counter = epoch ? memrchr(id, '-', (size_t)(epoch - id)) : NULL;
    return counter && counter > id ? g_strndup(id, (size_t)(counter - id)) : g_strdup(id);
}

char *storm_name_of_error_folder(const char *folder)
{
    /* Storm encodes the component's name as an HTML form would. */
    g_autofree char *spaced = g_strdelimit(g_strdup(folder), "+", ' ');
    g_autofree char *name = g_uri_unescape_string(spaced, NULL);
    return storm_name_escape(name ? name : folder);
}
