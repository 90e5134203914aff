#include "expect.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <errno.h>

static void test_durations_are_read(void)
{
    static const struct {
        const char *text;
        msec value;
    } cases[] = {
        { "0", 0 },       { "30", 30000 },   { "1.1", 1100 },         { ".5", 500 },
        { "250ms", 250 }, { "2 M", 120000 }, { "1.5h", 90 * MINUTE }, { "30d", LIMIT_WAIT },
        { "0.0001", 1 },  { "010", 10000 },  { "1m30s", 90000 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        msec value = -1;
        g_assert_true(text_parse_duration(cases[i].text, LIMIT_WAIT, &value, NULL));
        g_assert_cmpint(value, ==, cases[i].value);
    }
}

static void test_other_numbers_are_no_durations(void)
{
    static const char *const texts[] = { "",     ".",   "s",  "1,5",  "1.2.3", "1e3",
                                         "0x10", "inf", "5x", "1m30", "1s1m",  "1 2s" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        msec value = 0;
        g_assert_false(text_parse_duration(texts[i], LIMIT_WAIT, &value, &error));
        expect_failure(texts[i], error, FAULT_INVALID, "is not a duration");
    }
}

static void test_seconds_come_back_exactly(void)
{
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) dice = seeded(seed);
        msec duration = (g_rand_int(dice) % LIMIT_WAIT) >> (seed % 30);
        msec again = -1;
        g_assert_true(text_parse_duration(text_seconds(duration).text, LIMIT_WAIT, &again, NULL));
        g_assert_cmpint(again, ==, duration);
    }
}

static void test_counts_do_not_wrap(void)
{
    int count = 0;
    g_autoptr(GError) error = NULL;
    g_assert_false(text_parse_count("18446744073709551617", 1, INT_MAX, &count, &error));
    expect_failure("2^64 + 1", error, FAULT_TOO_BIG, "over the limit");
    g_assert_false(text_parse_count("4294967297", 1, INT_MAX, &count, NULL));
    g_assert_true(text_parse_count("010", 1, 10, &count, NULL));
    g_assert_cmpint(count, ==, 10);
}

static void test_sizes_are_read(void)
{
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        { "0", 0 },
        { "100", 100 },
        { "100 b", 100 },
        { "64K", 65536 },
        { "64kb", 65536 },
        { "64 KiB", 65536 },
        { ".5m", 524288 },
        { "010K", 10240 },
        { "1.5G", 1610612736 },
        { "2GIB", 2147483648 },
        { "64\u00a0K", 65536 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t bytes = -1;
        g_assert_true(text_parse_size(cases[i].text, (int64_t)2 << 30, &bytes, NULL));
        g_assert_cmpint(bytes, ==, cases[i].bytes);
    }
}

static void test_other_texts_are_no_sizes(void)
{
    static const char *const texts[] = { "",    "K",    ".",      "-1K", "+1K", "1e3",  "0x10",
                                         "1.5", "1,5M", "1.2.3K", "1X",  "1KK", "1 iB", "inf" };
    int64_t bytes = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(text_parse_size(texts[i], 1 << 20, &bytes, &error));
        expect_failure(texts[i], error, FAULT_INVALID, "is not a size");
    }
    static const char *const large[] = { "1048577", "1.001M", "18446744073709551617", "16777216T" };
    for (size_t i = 0; i < G_N_ELEMENTS(large); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(text_parse_size(large[i], 1 << 20, &bytes, &error));
        expect_failure(large[i], error, FAULT_TOO_BIG, "over the limit of 1M");
    }
    g_assert_cmpint(bytes, ==, -1);
}

static void test_sizes_are_written(void)
{
    g_assert_cmpstr(text_size(0).text, ==, "0");
    g_assert_cmpstr(text_size(1023).text, ==, "1023");
    g_assert_cmpstr(text_size(1024).text, ==, "1K");
    g_assert_cmpstr(text_size(1536).text, ==, "1.5K");
    g_assert_cmpstr(text_size(2047).text, ==, "2K");
    g_assert_cmpstr(text_size((1 << 20) - 1).text, ==, "1M");
    g_assert_cmpstr(text_size(8400000).text, ==, "8M");
    g_assert_cmpstr(text_size(INT64_MAX).text, ==, "8388608T");
}

static void test_times_are_written(void)
{
    g_assert_cmpstr(text_duration(0).text, ==, "0s");
    g_assert_cmpstr(text_duration(1500).text, ==, "1.5s");
    g_assert_cmpstr(text_duration(MINUTE).text, ==, "1m");
    g_assert_cmpstr(text_duration(3 * HOUR + 12 * MINUTE + SECOND).text, ==, "3h12m");
    g_assert_cmpstr(text_duration(30 * DAY).text, ==, "30d");
    g_assert_cmpstr(text_seconds(100 * SECOND).text, ==, "100");
    g_assert_cmpstr(text_seconds(-250).text, ==, "-0.25");
    g_assert_cmpstr(text_time(1700000000999).text, ==, "2023-11-14T22:13:20Z");
}

static void test_quoting_escapes_unsafe_text(void)
{
    static const char *const cases[][2] = {
        { "a \"b\" \\", "\"a \\\"b\\\" \\\\\"" },
        { "a\r\n\tb", "\"a\\r\\n\\tb\"" },
        { "\x1b[2J\x7f", "\"\\u001b[2J\\u007f\"" },
        { "\xc2\x9b\xe2\x80\xa8", "\"\\u009b\\u2028\"" },
        { "caf\xc3\xa9 \xe9", "\"caf\xc3\xa9 \\xe9\"" },
        { "kill\u00a030", "\"kill\\u00a030\"" },
        { "\xe2\x80", "\"\\xe2\\x80\"" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) out = g_string_new(NULL);
        text_append_quoted(out, cases[i][0]);
        g_assert_cmpstr(out->str, ==, cases[i][1]);
    }
}

static void test_any_bytes_become_safe_text(void)
{
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) dice = seeded(seed);
        char noise[32] = "";
        for (size_t i = 0; i < sizeof noise - 1; i++)
            noise[i] = (char)g_rand_int(dice);
        size_t limit = seed % sizeof noise;
        g_autofree char *text = text_from_bytes(noise, sizeof noise, limit);
        g_assert_true(g_utf8_validate(text, -1, NULL));
        g_assert_cmpuint(strlen(text), <=, limit);
        g_assert_cmpuint(strlen(text) + 4, >, limit);

        g_autoptr(GString) out = g_string_new(NULL);
        text_append_escaped(out, noise);
        g_assert_true(g_utf8_validate(out->str, -1, NULL));
        for (const char *at = out->str; *at; at = g_utf8_next_char(at))
            g_assert_false(g_unichar_iscntrl(g_utf8_get_char(at)));
    }
}

static void test_keywords_and_near_misses(void)
{
    static const char *const words[] = { NULL, "ro", "workers", "stop-timeout" };
    g_assert_cmpint(text_find("Stop_Timeout", TEXT_TABLE(words)), ==, 3);
    g_assert_cmpint(text_find("work", TEXT_TABLE(words)), ==, -1);
    g_assert_cmpstr(text_suggest("wrokers", TEXT_TABLE(words)).text, ==,
                    " (did you mean \"workers\"?)");
    g_assert_cmpstr(text_suggest("no", TEXT_TABLE(words)).text, ==, "");
}

static void test_each_fault_has_its_own_errno(void)
{
    g_assert_cmpint(fault_errno(FAULT_UNAVAILABLE), ==, EROFS);
    g_assert_cmpint(fault_errno(FAULT_IN_DOUBT), ==, ETIMEDOUT);
    for (enum fault fault = FAULT_INVALID; fault < FAULT_COUNT; fault++) {
        g_assert_cmpstr(fault_name(fault), ==, strerrorname_np(fault_errno(fault)));
        g_assert_cmpint(fault_from_name(fault_name(fault)), ==, fault);
    }
    g_assert_cmpint(fault_from_name("ELATER"), ==, FAULT_SYSTEM);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/text/durations-are-read", test_durations_are_read);
    g_test_add_func("/text/other-numbers-are-no-durations", test_other_numbers_are_no_durations);
    g_test_add_func("/text/seconds-come-back-exactly", test_seconds_come_back_exactly);
    g_test_add_func("/text/counts-do-not-wrap", test_counts_do_not_wrap);
    g_test_add_func("/text/sizes-are-read", test_sizes_are_read);
    g_test_add_func("/text/other-texts-are-no-sizes", test_other_texts_are_no_sizes);
    g_test_add_func("/text/sizes-are-written", test_sizes_are_written);
    g_test_add_func("/text/times-are-written", test_times_are_written);
    g_test_add_func("/text/quoting-escapes-unsafe-text", test_quoting_escapes_unsafe_text);
    g_test_add_func("/text/any-bytes-become-safe-text", test_any_bytes_become_safe_text);
    g_test_add_func("/text/keywords-and-near-misses", test_keywords_and_near_misses);
    g_test_add_func("/text/each-fault-has-its-own-errno", test_each_fault_has_its_own_errno);
    return g_test_run();
}
