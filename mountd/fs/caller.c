#include "caller.h"

#include <glib.h>

static char *read_proc(pid_t thread, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", thread, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

pid_t caller_process(pid_t thread)
{
    static const char key[] = "\nTgid:";
    g_autofree char *status = read_proc(thread, "status");
    const char *line = strstr(status, key);
    return line ? (pid_t)g_ascii_strtoll(line + strlen(key), NULL, 10) : -1;
}

bool caller_hides_read_errors(pid_t thread)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", thread);
    g_autoptr(GError) error = NULL;
    g_autofree char *program = g_file_read_link(link, &error);
    /* We may not see another user's executable, so any `cat` of theirs may be uutils'. */
    bool is_closed = g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ACCES);
    if (!is_closed && !(program && g_str_has_suffix(program, "/coreutils")))
        return false;
    g_autofree char *name = read_proc(thread, "comm");
    return strcmp(name, "cat\n") == 0 || strcmp(name, "coreutils\n") == 0;
}
