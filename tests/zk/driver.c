/*
 * Lets test_connection.py call zk.h: `driver SOURCE [SETTING]...` answers each line of its input
 * with a line that starts "=", and prints each notice on a line that starts "!".
 */
#include "topofs/base/mailbox.h"
#include "topofs/base/text.h"
#include "topofs/zk/zk.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    HAMMERS = 4
};

static struct zk *zk;
static struct mailbox *wakeups;
static atomic_bool stopping;
static pthread_t hammers[HAMMERS];
static size_t hammer_count;
static atomic_int hammer_commits;

static const char *const results[] = {
    [ZK_OK] = "ok",
    [ZK_NO_NODE] = "no-node",
    [ZK_EXISTS] = "exists",
    [ZK_BAD_VERSION] = "bad-version",
    [ZK_NOT_EMPTY] = "not-empty",
    [ZK_DENIED] = "denied",
    [ZK_AWAY] = "away",
    [ZK_LOST] = "lost",
    [ZK_THROTTLED] = "throttled",
    [ZK_OVER_QUOTA] = "over-quota",
    [ZK_TOO_BIG] = "too-big",
    [ZK_FAILED] = "failed",
};

static void on_notice(G_GNUC_UNUSED void *context, enum zk_notice notice, const char *path)
{
    static const char *const names[] = { "connected", "disconnected", "changed", "children" };
    printf("! %s%s%s\n", names[notice], path ? " " : "", path ? path : "");
    mailbox_post(wakeups, g_malloc(1));
}

static void *maintain(G_GNUC_UNUSED void *unused)
{
    while (!stopping) {
        mailbox_wait(wakeups, zk_maintain(zk));
        g_free(mailbox_take(wakeups));
    }
    return NULL;
}

static int number(const char *text)
{
    return (int)g_ascii_strtoll(text, NULL, 10);
}

static bool watches(char **words)
{
    return g_strv_contains((const char *const *)words, "watch");
}

/* get PATH [watch] */
static void get(char **words)
{
    ZK_NODE node;
    if (zk_get(zk, words[0], watches(words), &node) == ZK_OK)
        printf("= ok size=%zu version=%d\n", g_bytes_get_size(node.data), node.version);
    else
        printf("= %s\n", results[node.result]);
}

/* many PREFIX COUNT [watch]: counts the nodes PREFIX0... that hold their own number. */
static void many(char **words)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < number(words[1]); i++)
        g_ptr_array_add(paths, g_strdup_printf("%s%d", words[0], i));
    g_autoptr(GArray) nodes = NULL;
    enum zk_result result = zk_get_many(zk, paths, watches(words), &nodes);
    int right = 0;
    for (guint i = 0; i < nodes->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        const char *digits = (const char *)paths->pdata[i] + strlen(words[0]);
        g_autoptr(GBytes) wanted = g_bytes_new(digits, strlen(digits));
        right += node->result == ZK_OK && g_bytes_equal(node->data, wanted);
    }
    printf("= %s right=%d\n", results[result], right);
}

/* list PATH [watch] */
static void list(char **words)
{
    g_autoptr(GPtrArray) names = NULL;
    g_autoptr(GString) line = g_string_new(results[zk_list(zk, words[0], watches(words), &names)]);
    for (guint i = 0; names && i < names->len; i++)
        g_string_append_printf(line, " %s", (const char *)names->pdata[i]);
    printf("= %s\n", line->str);
}

/* commit [KIND PATH SIZE VERSION]... */
static void commit(char **words)
{
    static const char *const kinds[] = { "create", "ephemeral", "set", "delete", "check" };
    size_t count = g_strv_length(words) / 4;
    g_autofree struct zk_op *ops = g_new(struct zk_op, count);
    for (size_t i = 0; i < count; i++, words += 4) {
        size_t size = (size_t)number(words[2]);
        ops[i] = (struct zk_op){ (enum zk_op_kind)text_find(words[0], TEXT_TABLE(kinds)), words[1],
                                 size > 0 ? g_bytes_new_take(g_malloc0(size), size) : NULL,
                                 number(words[3]) };
    }
    size_t culprit = 0;
    enum zk_result result = zk_commit(zk, ops, count, &culprit);
    if (result == ZK_OK || result == ZK_AWAY || result == ZK_LOST)
        printf("= %s\n", results[result]);
    else
        printf("= %s culprit=%zu\n", results[result], culprit);
    for (size_t i = 0; i < count; i++)
        g_bytes_unref(ops[i].data);
}

static void session(G_GNUC_UNUSED char **words)
{
    printf("= %" G_GINT64_FORMAT "\n", zk_session(zk));
}

static void parents(G_GNUC_UNUSED char **words)
{
    printf("= %s\n", results[zk_make_parents(zk)]);
}

static void is_open(char **words)
{
    bool open = false;
    enum zk_result result = zk_is_open(zk, words[0], &open);
    printf("= %s\n", result != ZK_OK ? results[result] : open ? "open" : "closed");
}

static void close_node(char **words)
{
    printf("= %s\n", results[zk_restrict(zk, words[0])]);
}

static void *hammer_away(G_GNUC_UNUSED void *unused)
{
    const struct zk_op touch = { .kind = ZK_SET, .path = "/", .version = ZK_ANY_VERSION };
    while (!stopping) {
        ZK_NODE node;
        zk_get(zk, "/", true, &node);
        zk_sync(zk);
        hammer_commits += zk_commit(zk, &touch, 1, NULL) == ZK_OK;
        usleep(1000);
    }
    return NULL;
}

/* Keeps several threads calling from now on, and counts their commits. */
static void hammer(G_GNUC_UNUSED char **words)
{
    for (; hammer_count < HAMMERS; hammer_count++)
        pthread_create(&hammers[hammer_count], NULL, hammer_away, NULL);
    printf("= %d\n", hammer_commits);
}

static void serve(void)
{
    static const struct {
        const char *name;
        void (*run)(char **words);
    } commands[] = {
        { "get", get },         { "many", many },           { "list", list },
        { "commit", commit },   { "session", session },     { "parents", parents },
        { "is-open", is_open }, { "restrict", close_node }, { "hammer", hammer },
    };
    g_autofree char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        g_auto(GStrv) words = NULL;
        g_assert_true(g_shell_parse_argv(line, NULL, &words, NULL));
        int found = text_find(words[0], TEXT_TABLE(commands));
        g_assert_cmpint(found, >=, 0);
        commands[found].run(words + 1);
    }
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    struct settings settings;
    settings_init(&settings);
    for (int i = 2; i < argc; i++)
        g_assert_true(settings_apply(&settings, SCOPE_BOTH, argv[i], NULL));
    wakeups = mailbox_new(g_free);
    zk = zk_open(argv[1], "/topofs", &settings, on_notice, NULL, NULL);
    g_assert_nonnull(zk);
    pthread_t maintainer;
    pthread_create(&maintainer, NULL, maintain, NULL);

    serve();

    stopping = true;
    mailbox_post(wakeups, g_malloc(1));
    pthread_join(maintainer, NULL);
    for (size_t i = 0; i < hammer_count; i++)
        pthread_join(hammers[i], NULL);
    zk_close(zk);
    mailbox_free(wakeups);
    settings_clear(&settings);
    return 0;
}
