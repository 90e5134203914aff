#include "expect.h"

#include "topofs/base/limits.h"
#include "topofs/spec/bundle.h"

static void add_file(GPtrArray *bundle, const char *path, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_take(g_malloc0(size), size);
    bundle_add(bundle, path, false, content);
}

static void expect_packs(GPtrArray *bundle)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) packed = bundle_pack(bundle, &error);
    g_assert_no_error(error);
    g_autoptr(GPtrArray) again = bundle_unpack(packed, &error);
    g_assert_no_error(error);

    g_assert_cmpuint(again->len, ==, bundle->len);
    for (guint i = 0; i < bundle->len; i++) {
        const struct bundle_entry *sent = bundle->pdata[i];
        const struct bundle_entry *got = again->pdata[i];
        g_assert_cmpstr(got->path, ==, sent->path);
        g_assert_cmpint(got->executable, ==, sent->executable);
        g_assert_true(sent->content ? g_bytes_equal(got->content, sent->content) : !got->content);
    }
}

static void expect_refusal(GPtrArray *bundle, enum fault fault, const char *words)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(bundle_pack(bundle, &error));
    expect_failure("a bundle", error, fault, words);
}

/* Clusters store these bytes, and a version's digest is taken over them. */
static void test_stored_form(void)
{
    static const char stored[] =
        "[{\"path\":\"bin\"},{\"path\":\"bin/run\",\"size\":3,\"executable\":true},"
        "{\"path\":\"empty\",\"size\":0}]\n"
        "a\0\n";
    g_autoptr(GPtrArray) bundle = bundle_new();
    g_autoptr(GBytes) program = g_bytes_new_static("a\0\n", 3);
    add_file(bundle, "empty", 0);
    bundle_add(bundle, "bin/run", true, program);
    bundle_add(bundle, "bin", true, NULL);

    g_autoptr(GBytes) packed = bundle_pack(bundle, NULL);
    g_autoptr(GBytes) wanted = g_bytes_new_static(stored, sizeof stored - 1);
    g_assert_true(g_bytes_equal(packed, wanted));
    expect_packs(bundle);
}

static void test_random_trees_come_back(void)
{
    static const char *const stems[] = { "a", "a.b", "a b", "\"\n\\", "\xc3\xa9", "..." };
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) dice = seeded(seed);
        g_autoptr(GPtrArray) bundle = bundle_new();
        g_autofree char *folder = g_strdup("");
        for (int left = g_rand_int_range(dice, 0, 12); left > 0; left--) {
            const char *stem = stems[g_rand_int_range(dice, 0, G_N_ELEMENTS(stems))];
            g_autofree char *path = g_strdup_printf("%s%s%d", folder, stem, left);
            guint32 noise[] = { g_rand_int(dice), g_rand_int(dice) };
            g_autoptr(GBytes) content =
                noise[0] % 3 ? g_bytes_new(noise, noise[1] % sizeof noise) : NULL;
            bundle_add(bundle, path, g_rand_boolean(dice), content);
            if (!content) {
                g_free(folder);
                folder = g_strconcat(path, "/", NULL);
            }
        }
        expect_packs(bundle);
    }
}

static void test_paths_stay_inside(void)
{
    static const char *const paths[] = { "",       ".",        "..",     "/etc",   "../x",   "dir/",
                                         "dir/..", "dir/../x", "dir//x", "file/x", "other/x" };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(GPtrArray) bundle = bundle_new();
        bundle_add(bundle, "dir", false, NULL);
        add_file(bundle, "file", 1);
        add_file(bundle, paths[i], 1);
        g_autofree char *quoted = g_strdup_printf("\"%s\"", paths[i]);
        expect_refusal(bundle, FAULT_INVALID, quoted);
    }
}

static void test_name_must_be_text(void)
{
    g_autoptr(GPtrArray) bundle = bundle_new();
    add_file(bundle, "caf\xe9", 1);
    expect_refusal(bundle, FAULT_INVALID, "not UTF-8: rename it");
}

static void test_most_bytes(void)
{
    g_autoptr(GPtrArray) bundle = bundle_new();
    add_file(bundle, "a", LIMIT_BUNDLE_BYTES);
    expect_packs(bundle);
    add_file(bundle, "b", 1);
    expect_refusal(bundle, FAULT_TOO_BIG, "over the limit of 512 KiB");
}

static GPtrArray *fullest_bundle(char filler)
{
    GPtrArray *bundle = bundle_new();
    g_autofree char *stem = g_strnfill(LIMIT_BUNDLE_PATH - 4, filler);
    for (int i = 0; i < LIMIT_BUNDLE_FILES; i++) {
        g_autofree char *file = g_strdup_printf("f%s%03d", stem, i);
        g_autofree char *folder = g_strdup_printf("d%s%03d", stem, i);
        add_file(bundle, file, LIMIT_BUNDLE_BYTES / LIMIT_BUNDLE_FILES);
        bundle_add(bundle, folder, false, NULL);
    }
    return bundle;
}

static void test_most_entries(void)
{
    g_autoptr(GPtrArray) bundle = fullest_bundle('x');
    expect_packs(bundle);
    bundle_add(bundle, "folder", false, NULL);
    expect_refusal(bundle, FAULT_TOO_BIG, "257 folders");
    add_file(bundle, "file", 0);
    expect_refusal(bundle, FAULT_TOO_BIG, "257 files");
}

static void test_escapes_cannot_outgrow_a_node(void)
{
    g_autoptr(GPtrArray) bundle = fullest_bundle('\x01');
    expect_refusal(bundle, FAULT_TOO_BIG, "shorten their names");
}

static void test_damage_is_named(void)
{
    static const char *const cases[][2] = {
        { "", "list of files is damaged" },
        { "[]", "list of files is damaged" },
        { "{}\n", "list of files is damaged" },
        { "[{\"size\":1}]\nx", "entry 0" },
        { "[{\"path\":\"a\",\"size\":2}]\nx", "cut short" },
        { "[{\"path\":\"a\",\"size\":-1}]\n", "cut short" },
        { "[]\nxy", "2 bytes belong to no file" },
        { "[{\"path\":\"a\"},{\"path\":\"a\",\"size\":0}]\n", "listed twice" },
        { "[{\"path\":\"..\"},{\"path\":\"../a\",\"size\":0}]\n", "\"..\" part" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) packed = g_bytes_new(cases[i][0], strlen(cases[i][0]));
        g_assert_null(bundle_unpack(packed, &error));
        expect_failure(cases[i][0], error, FAULT_INVALID, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/bundle/stored-form", test_stored_form);
    g_test_add_func("/bundle/random-trees-come-back", test_random_trees_come_back);
    g_test_add_func("/bundle/paths-stay-inside", test_paths_stay_inside);
    g_test_add_func("/bundle/name-must-be-text", test_name_must_be_text);
    g_test_add_func("/bundle/most-bytes", test_most_bytes);
    g_test_add_func("/bundle/most-entries", test_most_entries);
    g_test_add_func("/bundle/escapes-cannot-outgrow-a-node", test_escapes_cannot_outgrow_a_node);
    g_test_add_func("/bundle/damage-is-named", test_damage_is_named);
    return g_test_run();
}
