#include "fuzz.h"

#include "topofs/spec/package.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) stored = g_bytes_new_static(data, size);
    g_autoptr(GError) error = NULL;
    SCOPED(package) *package = package_decode(stored, &error);
    if (!accepted(package, error))
        return 0;

    g_assert_true(package->object ? !strchr(package->object, '/')
                                  : (int64_t)g_bytes_get_size(package->archive) == package->size);
    g_autoptr(GBytes) encoded = package_encode(package);
    SCOPED(package) *again = package_decode(encoded, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(again->sha256, ==, package->sha256);
    g_assert_cmpstr(again->object, ==, package->object);
    return 0;
}
