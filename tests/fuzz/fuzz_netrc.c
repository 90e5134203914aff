#include "fuzz.h"

#include "../../src/transfer/netrc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    struct netrc_entry found = { 0 };
    bool is_read = netrc_find((const char *)data, size, "host", &found, &error);
    g_assert_true(!found.login == !found.password);
    g_assert_true(accepted(is_read, error) || !found.login);
    netrc_entry_clear(&found);
    return 0;
}
