#include "fuzz.h"

#include "topofs/spec/envfile.h"

#include "topofs/base/each.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) variables =
        envfile_parse("env", (const char *)data, size, warnings, &error);
    EACH (const char, warning, warnings)
        g_assert_null(strstr(warning, "hunter2"));
    if (!accepted(variables, error)) {
        /* The secret of the seed. */
        g_assert_null(strstr(error->message, "hunter2"));
        return 0;
    }
    EACH (const char, variable, variables) {
        g_assert_true(variable[0] != '=' && strchr(variable, '='));
        g_assert_false(g_str_has_prefix(variable, "TOPOFS_"));
    }
    return 0;
}
