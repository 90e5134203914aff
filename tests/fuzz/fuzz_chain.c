/* The input is a record, a newline, and then a patch for it or a second record. */
#include "fuzz.h"

#include "topofs/store/chain.h"
#include "topofs/store/journal.h"

/* A patched record must be one that can be stored, and a diff must lead to its second record. */
#define TRY_KIND(kind, first, second)                                       \
    do {                                                                    \
        SCOPED(kind) *record = kind##_decode(first, NULL);                  \
        SCOPED(kind) *other = kind##_decode(second, NULL);                  \
        if (!record)                                                        \
            break;                                                          \
        g_autoptr(GBytes) diff = other ? kind##_diff(record, other) : NULL; \
        g_assert_true(!diff || kind##_patch(record, diff, NULL));           \
        g_assert_true(!other || !kind##_diff(record, other));               \
        g_autoptr(GError) error = NULL;                                     \
        bool is_patched = kind##_patch(record, second, &error);             \
        if (!accepted(is_patched ? record : NULL, error))                   \
            break;                                                          \
        g_autoptr(GBytes) stored = kind##_encode(record);                   \
        SCOPED(kind) *again = kind##_decode(stored, NULL);                  \
        g_assert_nonnull(again);                                            \
    } while (0)

static void try_assignment(GBytes *first, GBytes *second)
{
    TRY_KIND(assignment, first, second);
}

static void try_orders(GBytes *first, GBytes *second)
{
    TRY_KIND(orders, first, second);
}

static void try_report(GBytes *first, GBytes *second)
{
    TRY_KIND(report, first, second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *newline = size > 0 ? memchr(data, '\n', size) : NULL;
    size_t length = newline ? (size_t)(newline - data) : size;
    g_autoptr(GBytes) first = g_bytes_new_static(data, length);
    g_autoptr(GBytes) second = g_bytes_new_static(data + length, size - length);
    try_assignment(first, second);
    try_orders(first, second);
    try_report(first, second);

    chain_head_decode(first, &(struct chain_head){ 0 });
    g_autofree char *path = g_strndup((const char *)data, length);
    g_free(chain_parse_path(path, &(struct chain_position){ 0 }));
    g_bytes_unref(request_from_name(path));
    return 0;
}
