#include "fuzz.h"

#include "topofs/spec/shell.h"

/* A command changes by one `exec` at most. Nothing is run. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *command = g_strndup((const char *)data, size);
    g_autofree char *script = shell_script_for(command);
    if (strcmp(script, command) == 0)
        return 0;

    for (const char *at = script; (at = strstr(at, "exec ")); at++) {
        size_t before = (size_t)(at - script);
        if (strncmp(script, command, before) == 0 &&
            strcmp(at + strlen("exec "), command + before) == 0)
            return 0;
    }
    g_assert_not_reached();
}
