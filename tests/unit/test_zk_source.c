#include "../../src/zk/source.h"
#include "topofs/zk/zk.h"

#include <glib/gstdio.h>
#include <unistd.h>

static void test_sources_as_typed(void)
{
    static const char *const cases[][2] = {
        { "zk1:2181", "zk1:2181/topofs" },
        { "zk1:2181/", "zk1:2181/topofs" },
        { "zk1:2181, zk-2.example:2182/a/prod/", "zk1:2181,zk-2.example:2182/a/prod" },
        { "[::1]:2181/zookeepers", "[::1]:2181/zookeepers" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct zk_source source;
        g_assert_true(zk_source_parse(&source, cases[i][0], "/topofs", NULL));
        g_assert_cmpstr(source.text, ==, cases[i][1]);
        zk_source_clear(&source);
    }
}

static void test_bad_sources(void)
{
    g_autofree char *long_name = g_strnfill(ZK_ROOT_BYTES, 'x');
    g_autofree char *long_root = g_strconcat("zk1:2181/", long_name, NULL);
    const char *const cases[][2] = {
        { "", "names no server" },
        { "/topofs", "names no server" },
        { "zk1", "has no port" },
        { "[::1]", "has no port" },
        { "zk1:2181,", "has no port" },
        { "zk1:0", "from 1 to 65535" },
        { "zk1:65536", "from 1 to 65535" },
        { ":2181", "start with a host" },
        { "::1:2181", "start with a host" },
        { "zk1:2181/a//b", "not a ZooKeeper path" },
        { "zk1:2181/a/..", "not a ZooKeeper path" },
        { "zk1:2181/a\n", "not a ZooKeeper path" },
        { "zk1:2181/zookeeper/a", "the server's own" },
        { long_root, "over 160 bytes" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct zk_source source;
        g_autoptr(GError) error = NULL;
        g_assert_false(zk_source_parse(&source, cases[i][0], "/topofs", &error));
        g_assert_nonnull(strstr(error->message, cases[i][1]));
        zk_source_clear(&source);
    }
}

static void test_addresses(void)
{
    struct zk_source source;
    g_assert_true(zk_source_parse(&source, "127.0.0.1:1,[::1]:2", "/topofs", NULL));
    g_autoptr(GArray) addresses = zk_source_resolve(&source, NULL);
    g_assert_cmpuint(g_array_index(addresses, struct zk_address, 1).server, ==, 1);
    g_autofree char *text = zk_addresses_format(addresses);
    g_assert_cmpstr(text, ==, "127.0.0.1:1,::1:2");
    zk_source_clear(&source);
}

static char *read_secret(const char *text, GError **error)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    g_assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    char *secret = zk_secret_read(path, error);
    g_unlink(path);
    return secret;
}

static void test_secrets_as_saved(void)
{
    static const char *const texts[] = {
        "ops:pa ss:#1",
        "ops:pa ss:#1\n",
        "\xef\xbb\xbfops:pa ss:#1\r\n",
        "# production\n\n  ops:pa ss:#1 \t\n\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *secret = read_secret(texts[i], NULL);
        g_assert_cmpstr(secret, ==, "ops:pa ss:#1");
    }
}

static void test_bad_secrets_are_not_repeated(void)
{
    g_autofree char *padding = g_strnfill(5000, 'x');
    g_autofree char *too_long = g_strconcat("ops:hunter2", padding, NULL);
    const char *const texts[] = {
        "", "hunter2", ":hunter2", "hunter2:", "a:hunter2\nb:c", "a:hunter2\xff", too_long,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(read_secret(texts[i], &error));
        g_assert_nonnull(strstr(error->message, "user:password"));
        g_assert_null(strstr(error->message, "hunter2"));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/source/as-typed", test_sources_as_typed);
    g_test_add_func("/source/bad", test_bad_sources);
    g_test_add_func("/source/addresses", test_addresses);
    g_test_add_func("/secret/as-saved", test_secrets_as_saved);
    g_test_add_func("/secret/bad", test_bad_secrets_are_not_repeated);
    return g_test_run();
}
