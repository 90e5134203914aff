/* Every input is tried as a page of Storm's logviewer, and as the log that such a page shows. */
#include "fuzz.h"

#include "../../src/transfer/log_page.h"

static void expect_round_trip(const char *log)
{
    g_autoptr(GString) page = g_string_new(log);
    for (int pass = 0; pass < 2; pass++) {
        g_string_replace(page, "&", "&amp;", 0);
        g_string_replace(page, "<", "&lt;", 0);
    }
    g_string_append(g_string_prepend(page, "<pre class=\"logContent\">"), "</pre>");
    g_autoptr(GString) decoded = log_page_decode(page->str, page->len);
    g_assert_cmpstr(decoded->str, ==, log);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) log = log_page_decode((const char *)data, size);
    g_assert_true(!log || log->len <= size);
    g_autofree char *text = g_strndup((const char *)data, size);
    expect_round_trip(text ? text : "");
    return 0;
}
