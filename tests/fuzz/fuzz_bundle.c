#include "fuzz.h"

#include "topofs/base/each.h"
#include "topofs/spec/bundle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) packed = g_bytes_new_static(data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) bundle = bundle_unpack(packed, &error);
    if (!accepted(bundle, error))
        return 0;

    EACH (const struct bundle_entry, entry, bundle) {
        g_autofree char *joined = g_strconcat("/folder/", entry->path, NULL);
        g_autofree char *resolved = g_canonicalize_filename(entry->path, "/folder");
        g_assert_cmpstr(resolved, ==, joined);
    }
    g_autoptr(GBytes) again = bundle_pack(bundle, &error);
    g_assert_no_error(error);
    g_assert_cmpuint(g_bytes_get_size(again), <=, size);
    return 0;
}
