/* The [download] section of a topology file. */
#include "expect.h"

#include "topofs/base/limits.h"
#include "topofs/spec/spec.h"

#define HALF "0123456789abcdef0123456789abcdef"
#define HEX HALF HALF
#define UPPER_HALF "0123456789ABCDEF0123456789ABCDEF"
#define DIGEST " sha256:" HEX
#define URL "https://builds.example.org/a"
#define SOURCE " = " URL DIGEST "\n"

/* The lines start on line 3. */
static struct spec *parse_lines(const char *lines, GError **error)
{
    g_autofree char *text = g_strconcat("command = x\n[download]\n", lines, NULL);
    return spec_parse("web.ini", text, strlen(text), error);
}

static void expect_download(const char *line, const char *path, const char *url)
{
    g_test_message("%s", line);
    g_autoptr(GError) error = NULL;
    SCOPED(spec) *spec = parse_lines(line, &error);
    g_assert_no_error(error);
    g_assert_true(spec->keys & KEY_DOWNLOAD);
    g_assert_cmpuint(spec->downloads->len, ==, 1);
    const struct download *download = spec->downloads->pdata[0];
    g_assert_cmpstr(download->path, ==, path);
    g_assert_cmpstr(download->url, ==, url);
    g_assert_cmpstr(download->sha256, ==, HEX);
}

static void test_paths_are_cleaned(void)
{
    static const char *const cases[][2] = {
        { "bin/x", "bin/x" }, { "./bin/x", "bin/x" }, { "bin//./x", "bin/x" },
        { "./", "./" },       { ".//./", "./" },      { "./assets//", "assets/" },
        { "a b#c", "a b#c" }, { "..a/.b", "..a/.b" }, { "Workers", "Workers" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = g_strconcat(cases[i][0], SOURCE, NULL);
        expect_download(line, cases[i][1], URL);
    }
}

static void test_urls_arrive_intact(void)
{
    static const char *const urls[] = {
        "http://h:8080/a;b=c?d=e&f=%2F%zz%#g:h",
        "https://[::1]:8443/a",
        "https://h/@scope/p@1.0?by=me@h",
        "https://h/caf\u00e9",
        "https://h",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++) {
        g_autofree char *line = g_strconcat("x = ", urls[i], DIGEST, NULL);
        expect_download(line, "x", urls[i]);
    }
}

static void test_lines_as_people_type_them(void)
{
    static const char *const lines[] = {
        "x=" URL DIGEST,
        "x: " URL DIGEST,
        "\tx  =  " URL " \t SHA256: " UPPER_HALF UPPER_HALF "  \r\n",
        "x =\u00a0" URL "\u00a0sha256 :\u00a0" HEX,
        "x = HTTPS://builds.example.org/a" DIGEST " ; release 1.4",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        expect_download(lines[i], "x", URL);
}

static void test_refused(void)
{
    static const char *const cases[][2] = {
        { "x = " URL, ":3: the digest is missing" },
        { "x = " URL " # later", ":3: the digest is missing" },
        { "x = " URL " " HEX, "sha256:DIGEST must follow" },
        { "x = " URL " md5:" HALF, "sha256:DIGEST must follow" },
        { "x = " URL " b" DIGEST, "a space is written %20" },
        { "x = " URL " sha256:" HALF, "not 64 hex digits" },
        { "x = " URL DIGEST "  a.tar", "without the file's name" },
        { "x =", "must start with https://" },
        { "x = ftp://h/secret" DIGEST, "must start with https://" },
        { "x = file:///secret" DIGEST, "must start with https://" },
        { "https://me:secret@h/a" DIGEST, "PATH = URL" },
        { "a:b" SOURCE, "no : or =" },
        { "x = https://me:secret@h/a" DIGEST, "netrc-file" },
        { "x = https://secret@h/a", "netrc-file" },
        { "x = https://me:secret/2@h/a" DIGEST, "netrc-file" },
        { "x = https:///secret" DIGEST, "malformed" },
        { "x = https://h:99999/secret" DIGEST, "malformed" },
        { "/bin/x" SOURCE, "\"/bin/x\" is absolute" },
        { "a/../../x" SOURCE, "has \"..\"" },
        { "../" SOURCE, "has \"..\"" },
        { "." SOURCE, "end it with /" },
        { "~/x" SOURCE, "no shell" },
        { "\"x\"" SOURCE, "no quotes" },
        { "a\tb" SOURCE, "control character" },
        { SOURCE, "the path is missing" },
        { "x" SOURCE "./x" SOURCE, ":4: \"x\" is already set on line 3" },
        { "x" SOURCE "x/" SOURCE, ":4: \"x/\" and line 3's \"x\"" },
        { "x/y/z" SOURCE "x/y" SOURCE, "both a file and a folder" },
        { "workers = 3", "workers (it belongs under [topology])" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(parse_lines(cases[i][0], &error));
        expect_failure(cases[i][0], error, FAULT_INVALID, cases[i][1]);
        g_assert_null(strstr(error->message, "secret"));
    }
}

static void test_paths_that_only_look_alike(void)
{
    SCOPED(spec) *spec = parse_lines(
        "./" SOURCE "a/" SOURCE "a/b" SOURCE "a/B" SOURCE "a/bc/" SOURCE "command" SOURCE, NULL);
    g_assert_cmpuint(spec->downloads->len, ==, 6);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    spec_find_warnings("web.ini", spec->text, warnings);
    g_assert_cmpuint(warnings->len, ==, 0);
}

static void test_limits(void)
{
    SCOPED(spec) *none = parse_lines("", NULL);
    g_assert_false(none->keys & KEY_DOWNLOAD);

    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 0; i < LIMIT_DOWNLOADS; i++)
        g_string_append_printf(lines, "%d" SOURCE, i);
    SCOPED(spec) *most = parse_lines(lines->str, NULL);
    g_assert_cmpuint(most->downloads->len, ==, LIMIT_DOWNLOADS);
    g_autoptr(GError) error = NULL;
    g_assert_null(parse_lines(g_string_append(lines, "more" SOURCE)->str, &error));
    expect_failure("one more", error, FAULT_TOO_BIG, ":67: over the limit of 64 downloads");
}

static void test_sections_are_no_keys(void)
{
    static const char *const texts[] = { "download = x", "package = x", "download] = x" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(spec_parse("web.ini", texts[i], strlen(texts[i]), &error));
        expect_failure(texts[i], error, FAULT_INVALID, "unknown key");
        g_assert_null(strstr(error->message, "did you mean"));
    }
    g_assert_false(spec_has_key("[package]") || spec_has_key("[download]"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/download/paths-are-cleaned", test_paths_are_cleaned);
    g_test_add_func("/download/urls-arrive-intact", test_urls_arrive_intact);
    g_test_add_func("/download/lines-as-people-type-them", test_lines_as_people_type_them);
    g_test_add_func("/download/refused", test_refused);
    g_test_add_func("/download/paths-that-only-look-alike", test_paths_that_only_look_alike);
    g_test_add_func("/download/limits", test_limits);
    g_test_add_func("/download/sections-are-no-keys", test_sections_are_no_keys);
    return g_test_run();
}
