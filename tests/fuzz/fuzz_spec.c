#include "fuzz.h"

#include "topofs/store/layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    SCOPED(spec) *spec = spec_parse("web.ini", (const char *)data, size, &error);
    if (!accepted(spec, error)) {
        g_assert_true(g_str_has_prefix(error->message, "web.ini:"));
        return 0;
    }
    g_assert_cmpuint(strlen(spec->text), ==, size);
    g_assert_true(spec->command[0] && strstr(spec->text, spec->command));

    g_autofree char *scaled = g_strconcat("workers = 7\n", spec->text, NULL);
    g_assert_true(spec_same_for_workers(spec->text, scaled));

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    spec_find_warnings("web.ini", spec->text, warnings);
    for (guint i = 0; i < warnings->len; i++)
        g_assert_true(g_str_has_prefix(warnings->pdata[i], "web.ini:"));

    /* Whatever is accepted can be stored and read again, in either format. */
    spec->is_resolved = size % 2;
    g_autoptr(GBytes) stored = spec_encode(spec);
    SCOPED(spec) *again = spec_decode(stored, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(again->text, ==, spec->text);
    g_autoptr(GBytes) stored_again = spec_encode(again);
    g_assert_true(g_bytes_equal(stored, stored_again));

    SCOPED(assignment) *assignment = assignment_new();
    g_ptr_array_extend_and_steal(assignment->components, components_copy(spec->components));
    g_autoptr(GBytes) placed = assignment_encode(assignment);
    assignment_free(assignment_decode(placed, &error));
    g_assert_no_error(error);
    return 0;
}
