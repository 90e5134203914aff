/* An answer to a check gives the status that a regular expression finds, however it is split. */
#include "fuzz.h"

#include "../../src/keeper/http_check.h"

#define INTERIM "HTTP/1\\.\\d (?!101)1\\d\\d(?=[ \\r\\n])[^\\n]*\\n(?>[^\\n]*\\n)*?\\r*\\n"
#define FINAL "HTTP/1\\.\\d (101|[02-9]\\d\\d)[ \\r\\n]"

/* -1 if there is none. */
static int expected_status(const char *bytes, size_t size)
{
    static GRegex *answer;
    if (!answer)
        answer = g_regex_new("\\A(?>" INTERIM ")*+" FINAL, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match_full(answer, bytes, (gssize)size, 0, 0, &match, NULL))
        return -1;
    g_autofree char *digits = g_match_info_fetch(match, 1);
    return (int)g_ascii_strtoll(digits, NULL, 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || size > HTTP_STATUS_WITHIN_BYTES)
        return 0;
    const char *bytes = (const char *)data;
    struct http_reader whole = { 0 };
    http_check_read(&whole, bytes, size);
    g_assert_cmpint(whole.progress == HTTP_HAS_STATUS ? whole.status : -1, ==,
                    expected_status(bytes, size));

    struct http_reader split = { 0 };
    for (size_t at = 0, length = 0; at < size; at += length) {
        length = MIN(1 + data[at] % 7U, size - at);
        http_check_read(&split, bytes + at, length);
    }
    g_assert_true(split.progress == whole.progress && split.status == whole.status);

    /* An answer that repeats for ever is judged all the same, and no verdict changes. */
    for (size_t total = size; total <= HTTP_STATUS_WITHIN_BYTES; total += size)
        http_check_read(&split, bytes, size);
    g_assert_cmpint(split.progress, !=, HTTP_INCOMPLETE);
    if (whole.progress != HTTP_INCOMPLETE)
        g_assert_true(split.progress == whole.progress && split.status == whole.status);
    return 0;
}
