#include "fuzz.h"

#include "topofs/base/labels.h"

/* The first line is a host's labels, and the rest a selector. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) parts = g_strsplit(text ? text : "", "\n", 2);
    if (!parts[0] || !parts[1])
        return 0;
    /* Stored ones are matched as they are. */
    g_autofree char *failed = selector_failed_term(parts[1], parts[0]);
    g_assert_true(!failed == selector_matches(parts[1], parts[0]));

    g_autoptr(GError) bad_labels = NULL;
    g_autofree char *labels = labels_parse(parts[0], &bad_labels);
    g_assert_true(!labels != !bad_labels);
    g_assert_true(selector_matches(labels, labels));

    g_autoptr(GError) bad_selector = NULL;
    g_autofree char *selector = selector_parse(parts[1], &bad_selector);
    g_assert_true(!selector != !bad_selector);
    g_autofree char *again = selector ? selector_parse(selector, NULL) : NULL;
    g_assert_cmpstr(again, ==, selector);
    return 0;
}
