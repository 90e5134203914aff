#include "../../mountd/files/lines.h"

#include "expect.h"

/* Appends the lines that a write completes, each followed by "|". */
static void take(struct lines *lines, const char *bytes, size_t size, GString *taken)
{
    const char *line = NULL;
    size_t length = 0;
    lines_add_write(lines, bytes, size);
    while (lines_next(lines, &line, &length))
        g_string_append_c(g_string_append_len(taken, line, (gssize)length), '|');
}

static void test_writes(void)
{
    static const struct {
        const char *writes[4];
        const char *taken;
        const char *rest;
    } cases[] = {
        { { "a", "b" }, "a|b|", "" },
        { { "a\n\nb\n" }, "a||b|", "" },
        { { "a\nb" }, "a|", "b" },
        { { "a\nb", "c" }, "a|", "bc" },
        { { "a\nb", "c\n", "d" }, "a|bc|d|", "" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) taken = g_string_new(NULL);
        struct lines lines;
        lines_init(&lines);
        for (const char *const *write = cases[i].writes; *write; write++)
            take(&lines, *write, strlen(*write), taken);
        size_t length = 0;
        g_assert_cmpstr(taken->str, ==, cases[i].taken);
        g_assert_cmpstr(lines_rest(&lines, &length), ==, cases[i].rest);
        lines_clear(&lines);
    }
}

/* The blocks that come through a pipe are longer than any line, except for the last block. */
static void test_any_blocks_give_the_same_lines(void)
{
    enum {
        LONGEST_LINE = 8,
        LINES = 40
    };
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) chance = seeded(seed);
        g_autoptr(GString) text = g_string_new(NULL);
        for (int line = 0; line < LINES; line++)
            g_string_append_printf(text, "%.*s\n", g_rand_int_range(chance, 0, LONGEST_LINE),
                                   "abcdefgh");
        g_autoptr(GString) taken = g_string_new(NULL);
        struct lines lines;
        lines_init(&lines);
        for (size_t at = 0, size = 0; at < text->len; at += size) {
            size = (size_t)g_rand_int_range(chance, LONGEST_LINE, 4 * LONGEST_LINE);
            take(&lines, text->str + at, MIN(size, text->len - at), taken);
        }
        lines_clear(&lines);
        g_assert_cmpstr(taken->str, ==, g_strdelimit(text->str, "\n", '|'));
    }
}

static void test_an_interrupted_write_can_be_made_again(void)
{
    g_autoptr(GString) taken = g_string_new(NULL);
    const char *line = NULL;
    size_t length = 0;
    struct lines lines;
    lines_init(&lines);
    take(&lines, "a\nb", 3, taken);
    lines_add_write(&lines, "c\nd\n", 4);
    g_assert_true(lines_next(&lines, &line, &length));
    g_assert_cmpuint(lines_taken(&lines), ==, 0);
    lines_undo_write(&lines);
    take(&lines, "c\nd\n", 4, taken);
    g_assert_cmpstr(taken->str, ==, "a|bc|d|");
    g_assert_cmpuint(lines_taken(&lines), ==, 2);
    lines_clear(&lines);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/lines/writes", test_writes);
    g_test_add_func("/lines/any-blocks", test_any_blocks_give_the_same_lines);
    g_test_add_func("/lines/interrupted", test_an_interrupted_write_can_be_made_again);
    return g_test_run();
}
