/* The keys for checks, stops and rollouts, and which changes of a file a worker cannot notice. */
#include "expect.h"

#include "topofs/base/limits.h"
#include "topofs/spec/spec.h"

#include <signal.h>

/* The lines follow a command, so the first of them is line 2. */
static struct spec *parse(const char *lines, GError **error)
{
    g_autofree char *text = g_strconcat("command = x\n", lines, NULL);
    return spec_parse("web.ini", text, strlen(text), error);
}

static struct spec *accept_lines(const char *lines)
{
    g_autoptr(GError) error = NULL;
    struct spec *spec = parse(lines, &error);
    g_assert_no_error(error);
    return spec;
}

static void expect_refusal(const char *lines, enum fault fault, const char *words)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(parse(lines, &error));
    expect_failure(lines, error, fault, words);
}

static void test_defaults(void)
{
    SCOPED(spec) *spec = accept_lines("");
    g_assert_false(spec_has_check(spec));
    g_assert_cmpint(spec->check_interval, ==, 2 * SECOND);
    g_assert_cmpint(spec->check_timeout, ==, 2 * SECOND);
    g_assert_cmpint(spec->stop_signal, ==, SIGTERM);
    g_assert_true(!spec->launch_timeout && !spec->stop_delay && !spec->max_surge && !spec->canary);
    g_assert_true(spec->promote == PROMOTE_AUTO && !spec->auto_rollback && spec->uses->len == 0);
    g_assert_cmpuint(spec->keys & ~KEYS_OF_FORMAT_1, ==, 0);
}

static void test_every_key(void)
{
    SCOPED(spec) *spec =
        accept_lines("check-interval = 10ms\ncheck-timeout = 1m\nlaunch-timeout = 5\n"
                     "stop-signal = sigquit ; nginx\nstop-delay = 1.5\nmax-surge = 2\n"
                     "max-unavailable = 0\ncanary = 1\nPromote = Manual\nauto-rollback = on\n"
                     "uses = db, cache\tdb\u00a0DB # why\n");
    g_assert_cmpint(spec->check_interval, ==, 10);
    g_assert_cmpint(spec->check_timeout, ==, MINUTE);
    g_assert_cmpint(spec->launch_timeout, ==, 5 * SECOND);
    g_assert_cmpint(spec->stop_signal, ==, SIGQUIT);
    g_assert_cmpint(spec->stop_delay, ==, 1500);
    g_assert_true(spec->max_surge == 2 && spec->max_unavailable == 0 && spec->canary == 1);
    g_assert_true(spec->promote == PROMOTE_MANUAL && spec->auto_rollback);
    const char *const names[] = { "db", "cache", "DB" };
    g_assert_cmpuint(spec->uses->len, ==, G_N_ELEMENTS(names));
    for (guint i = 0; i < spec->uses->len; i++)
        g_assert_cmpstr(spec->uses->pdata[i], ==, names[i]);
}

static void test_heartbeats(void)
{
    static const struct {
        const char *value;
        enum heartbeat_kind kind;
        const char *target;
    } cases[] = {
        { "\"notify\" ; why", HEARTBEAT_NOTIFY, NULL },
        { "TCP # why", HEARTBEAT_TCP, NULL },
        { "http /", HEARTBEAT_HTTP, "/" },
        { "HTTP\t /Up?a=b;c%20d ; why", HEARTBEAT_HTTP, "/Up?a=b;c%20d" },
        { "'http /up'", HEARTBEAT_HTTP, "/up" },
        { "http\u00a0/up", HEARTBEAT_HTTP, "/up" },
        { "Exec  test -e \"$A\" ; ./b # c", HEARTBEAT_EXEC, "test -e \"$A\" ; ./b # c" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = g_strconcat("heartbeat = ", cases[i].value, "\r\n", NULL);
        SCOPED(spec) *spec = accept_lines(line);
        g_assert_cmpint(spec->heartbeat, ==, cases[i].kind);
        g_assert_cmpstr(spec->check_target, ==, cases[i].target);
        g_assert_cmpint((spec->keys & KEY_CHECK) != 0, ==, cases[i].kind != HEARTBEAT_NOTIFY);
    }
}

static void test_refusals_name_the_line_and_the_mend(void)
{
    static const char *const cases[][2] = {
        { "heartbeat = http", ":2: heartbeat: write a path alone" },
        { "heartbeat = http health", "as in \"http /health\"" },
        { "heartbeat = http http://localhost:8080/up", "goes to the worker's own address" },
        { "heartbeat = http /a b", "such as %20" },
        { "heartbeat = http /caf\u00e9", "not ASCII" },
        { "heartbeat = https /up", "none of process, notify, tcp, http PATH and exec COMMAND" },
        { "heartbeat = tcp 8080", "tcp takes nothing after it: the check goes to TOPOFS_PORT" },
        { "heartbeat = exec", "exec needs a command" },
        { "heartbeat = exec # later", "exec needs a command" },
        { "check-interval = 0", ":2: check-interval: 0 is too short: the least is 10ms" },
        { "launch-timeout = 0", "must be more than 0" },
        { "stop-signal = none", "not a signal" },
        { "stop-signal = STOP", "cannot end a worker" },
        { "stop-signal = TSTP", "cannot end a worker" },
        { "promote = later", "neither auto nor manual" },
        { "uses = db ../x", ":2: uses: \"../x\" is not a name" },
        { "\nmax-unavailable = 0",
          ":3: max-unavailable: with 0, no worker could be replaced: add" },
        { "max-surge = 1\n[executors]\na = 1", ":2: max-surge: a worker and its replacement" },
        { "canary = 0\npromote = manual", ":3: promote: a rollout pauses only after its canaries" },
        { "stop-signal = USR1\nresume-signal = 10", ":2: stop-signal: pause-signal or resume" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_refusal(cases[i][0], FAULT_INVALID, cases[i][1]);
}

static void test_limits(void)
{
    g_autoptr(GString) uses = g_string_new("uses =");
    for (int i = 0; i < LIMIT_USES; i++)
        g_string_append_printf(uses, " t%d", i);
    spec_free(accept_lines(uses->str));
    expect_refusal(g_string_append(uses, " more")->str, FAULT_TOO_BIG, "limit of 16 topologies");

    g_autofree char *longest = g_strdup_printf("heartbeat = http /%0*d", LIMIT_CHECK_PATH - 1, 0);
    g_autofree char *too_long = g_strconcat(longest, "0", NULL);
    spec_free(accept_lines(longest));
    expect_refusal(too_long, FAULT_TOO_BIG, "limit of 1024 bytes");
}

static void test_same_for_workers(void)
{
    static const char text[] = "command = x\nworkers = 2 ; two\n# note\n[env]\ncanary = 1\n";
    static const struct {
        const char *old;
        const char *new;
        bool is_same;
    } cases[] = {
        { "= 2", "= 30", true },
        { "workers = 2", "WORKERS: 3", true },
        { "# note", "max-surge = 1\nmax-unavailable = 0\n# note\ncanary = 2\npromote = manual",
          true },
        { "command", "auto-rollback = on\ncommand", true },
        { "\n", "\r\n", true },
        { "; two", "; three", false },
        { "# note", "# notes", false },
        { "# note", "# note\ncanary = 1 # careful", false },
        { "# note", "# note\nstop-delay = 1", false },
        { "canary = 1", "canary = 2", false },
        { "= x", "= y", false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) other = g_string_new(text);
        g_assert_cmpuint(g_string_replace(other, cases[i].old, cases[i].new, 0), >, 0);
        g_test_message("%s", other->str);
        g_assert_cmpint(spec_same_for_workers(text, other->str), ==, cases[i].is_same);
        g_assert_cmpint(spec_same_for_workers(other->str, text), ==, cases[i].is_same);
    }
    g_assert_true(spec_same_for_workers("command = x", "command = x\nworkers = 2"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/spec-serving/defaults", test_defaults);
    g_test_add_func("/spec-serving/every-key", test_every_key);
    g_test_add_func("/spec-serving/heartbeats", test_heartbeats);
    g_test_add_func("/spec-serving/refusals", test_refusals_name_the_line_and_the_mend);
    g_test_add_func("/spec-serving/limits", test_limits);
    g_test_add_func("/spec-serving/same-for-workers", test_same_for_workers);
    return g_test_run();
}
