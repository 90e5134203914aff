#include "fuzz.h"

#include "topofs/store/quota.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) text = g_bytes_new(data, size);
    int64_t number = quota_number(text, "countHardLimit");
    /* The caller must be able to add a commit's size without overflow. */
    g_assert_true(number >= -1 && number <= INT64_MAX / 2);
    return 0;
}
