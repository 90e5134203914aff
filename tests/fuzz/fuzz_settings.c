#include "fuzz.h"

#include "topofs/base/files.h"
#include "topofs/base/settings.h"

#include <sys/mman.h>

static void try_as_file(struct settings *settings, const uint8_t *data, size_t size)
{
    AUTO_CLOSE int file = memfd_create("settings", MFD_CLOEXEC);
    g_assert_true(files_write_all(file, data, size));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    bool ok = settings_read_file(settings, SCOPE_BOTH, path, &error);
    accepted(ok, error);
}

static bool apply_list(struct settings *settings, const char *list)
{
    g_autoptr(GPtrArray) options = g_ptr_array_new_with_free_func(g_free);
    settings_split(list, options);
    for (guint i = 0; i < options->len; i++) {
        g_autoptr(GError) error = NULL;
        bool ok = settings_apply(settings, SCOPE_BOTH, options->pdata[i], &error);
        if (!accepted(ok, error))
            return false;
    }
    return true;
}

static void check_child_gets_the_same(const struct settings *parent)
{
    g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
    settings_to_arguments(parent, SCOPE_BOTH, argv);
    struct settings child;
    settings_init(&child);
    for (guint i = 1; i < argv->len; i += 2)
        g_assert_true(apply_list(&child, argv->pdata[i]));
    g_assert_cmpstr(child.state_dir, ==, parent->state_dir);
    g_assert_cmpstr(child.run_as, ==, parent->run_as);
    g_assert_cmpuint(child.slots->len, ==, parent->slots->len);
    settings_clear(&child);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings settings;
    settings_init(&settings);
    try_as_file(&settings, data, size);
    g_autofree char *list = g_strndup((const char *)data, size);
    apply_list(&settings, list);
    check_child_gets_the_same(&settings);
    settings_clear(&settings);
    return 0;
}
