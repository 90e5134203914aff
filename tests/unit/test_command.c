#include "expect.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/spec/command.h"
#include "topofs/spec/package.h"

static struct command *parse(enum control control, const char *line, GError **error)
{
    static const char *const owners[CONTROL_COUNT] = { NULL, "web", "node1" };
    return command_parse(line, strlen(line), control, owners[control], ALL_VERBS, error);
}

static char *summarize(const struct command *command)
{
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%s %s", verb_name(command->verb), command->name);
    if (command->wait != UNKNOWN)
        g_string_append_printf(out, " wait=%s", text_seconds(command->wait).text);
    if (command->workers != 0)
        g_string_append_printf(out, " workers=%d", command->workers);
    EACH (const struct executor_count, entry, command->executors)
        g_string_append_printf(out, " %s:%d", entry->component, entry->count);
    if (command->number != -1)
        g_string_append_printf(out, " number=%d", command->number);
    if (command->signal != 0)
        g_string_append_printf(out, " signal=%d", command->signal);
    g_string_append(out, command->inactive ? " inactive" : "");
    g_string_append(out, command->force ? " force" : "");
    if (command->from)
        g_string_append_printf(out, " from=%s", command->from);
    if (command->reason)
        g_string_append_printf(out, " reason=%s", command->reason);
    return g_string_free(out, false);
}

static void test_accepted(void)
{
    static const struct {
        enum control control;
        const char *line;
        const char *meaning;
    } cases[] = {
        { CONTROL_ROOT, "submit db", "submit db" },
        { CONTROL_ROOT, "submit db --inactive --from a1", "submit db inactive from=a1" },
        { CONTROL_ROOT, "kill db 30", "kill db wait=30" },
        { CONTROL_ROOT, "kill -w 5 db", "kill db wait=5" },
        { CONTROL_ROOT, "kill 30", "kill 30" },
        { CONTROL_ROOT, "kill my%20$topology.1", "kill my%20$topology.1" },
        { CONTROL_ROOT, "drain node2 0 --force", "drain node2 wait=0 force" },
        { CONTROL_TOPOLOGY, "activate", "activate web" },
        { CONTROL_TOPOLOGY, "inactivate", "deactivate web" },
        { CONTROL_TOPOLOGY, "kill", "kill web" },
        { CONTROL_TOPOLOGY, "kill 0", "kill web wait=0" },
        { CONTROL_TOPOLOGY, "kill 250ms", "kill web wait=0.25" },
        { CONTROL_TOPOLOGY, "kill 30d", "kill web wait=2592000" },
        { CONTROL_TOPOLOGY, "kill --wait=2m", "kill web wait=120" },
        { CONTROL_TOPOLOGY, "kill -w5", "kill web wait=5" },
        { CONTROL_TOPOLOGY, " \tKILL   30 \r", "kill web wait=30" },
        { CONTROL_TOPOLOGY, "\xef\xbb\xbfkill 30", "kill web wait=30" },
        { CONTROL_TOPOLOGY, "kill 30 # it's late", "kill web wait=30" },
        { CONTROL_TOPOLOGY, "kill --reason \"bug #7; it's $bad\"",
          "kill web reason=bug #7; it's $bad" },
        { CONTROL_TOPOLOGY, "kill --reason '-w 5'", "kill web reason=-w 5" },
        { CONTROL_TOPOLOGY, "kill --reason bug#7 5", "kill web wait=5 reason=bug#7" },
        { CONTROL_TOPOLOGY, "kill --reason \"\"", "kill web" },
        { CONTROL_TOPOLOGY, "rebalance 0 -n 4 -e a=2 -e b=3",
          "rebalance web wait=0 workers=4 a:2 b:3" },
        { CONTROL_TOPOLOGY, "rebalance --num-workers 1000 --executor=a=2",
          "rebalance web workers=1000 a:2" },
        { CONTROL_TOPOLOGY, "apply --from next", "apply web from=next" },
        { CONTROL_TOPOLOGY, "rollback", "rollback web" },
        { CONTROL_TOPOLOGY, "rollback 3", "rollback web number=3" },
        { CONTROL_TOPOLOGY, "scale 4", "scale web workers=4" },
        { CONTROL_TOPOLOGY, "restart 0", "restart web number=0" },
        { CONTROL_TOPOLOGY, "signal HUP", "signal web signal=1" },
        { CONTROL_TOPOLOGY, "signal sighup 0", "signal web number=0 signal=1" },
        { CONTROL_TOPOLOGY, "signal 1 2", "signal web number=2 signal=1" },
        { CONTROL_ROOT, "signal db SIGKILL 3", "signal db number=3 signal=9" },
        { CONTROL_SUPERVISOR, "drain", "drain node1" },
        { CONTROL_SUPERVISOR, "resume --reason patched", "resume node1 reason=patched" },
        { CONTROL_SUPERVISOR, "forget", "forget node1" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        SCOPED(command) *command = parse(cases[i].control, cases[i].line, &error);
        g_assert_no_error(error);
        g_autofree char *meaning = summarize(command);
        g_assert_cmpstr(meaning, ==, cases[i].meaning);
    }
}

static void test_refused(void)
{
    static const struct {
        enum control control;
        enum fault fault;
        const char *line;
        const char *words;
    } cases[] = {
        { CONTROL_TOPOLOGY, FAULT_INVALID, " ", "there is no command" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kil", "unknown verb \"kil\" (did you mean \"kill\"?)" },
        { CONTROL_SUPERVISOR, FAULT_INVALID, "explode", "this file takes drain, resume, forget" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "submit", "write \"submit NAME" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "drain", "does not take \"drain\"" },
        { CONTROL_SUPERVISOR, FAULT_INVALID, "kill", "does not take \"kill\"" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill -5", "\"-5\" is negative" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill -w -5", "\"-5\" is negative" },
        { CONTROL_TOPOLOGY, FAULT_TOO_BIG, "kill 2592001", "over the limit of 30d" },
        { CONTROL_TOPOLOGY, FAULT_TOO_BIG, "kill 99999999999999999999999",
          "over the limit of 30d" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill nan", "not a duration" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill web", "usage: kill [SECS]" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill 30 junk", "\"junk\" is one word too many" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill 5 m", "\"m\" is one word too many" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill 30 -w 5", "the wait is given twice" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill -w", "-w needs a value" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill -n 4", "unknown option \"-n\"" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill --reason \"oops", "a quote is not closed" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill --reason two words",
          "\"words\" is not a duration" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "kill --reason caf\xe9", "not UTF-8" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "activate now", "one word too many; usage: activate" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rebalance -n 0", "the least is 1" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rebalance -n -1", "the least is 1" },
        { CONTROL_TOPOLOGY, FAULT_TOO_BIG, "rebalance -n 1001", "over the limit of 1000" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rebalance -n 2.5", "not a whole number" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rebalance -e count", "not COMPONENT=N" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rebalance -e count=0", "the least is 1" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rebalance -e a=1 -e A=2", "\"A\" is given twice" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "scale",
          "the worker count is missing; usage: scale WORKERS" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "rollback 0", "the least is 1" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "restart -1", "the least is 0" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "signal",
          "the signal is missing; usage: signal SIGNAL [WORKER]" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "signal 0", "\"0\" is not a signal" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "signal 65", "\"65\" is not a signal" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "signal 1 HUP", "not a whole number" },
        { CONTROL_TOPOLOGY, FAULT_INVALID, "signal HUP 0 1", "\"1\" is one word too many" },
        { CONTROL_SUPERVISOR, FAULT_INVALID, "drain --force=no", "--force takes no value" },
        { CONTROL_ROOT, FAULT_INVALID, "kill", "name is missing; usage: kill NAME [SECS]" },
        { CONTROL_ROOT, FAULT_INVALID, "kill \"\" 30", "name is missing" },
        { CONTROL_ROOT, FAULT_INVALID, "drain", "the supervisor's id is missing" },
        { CONTROL_ROOT, FAULT_INVALID, "submit web.ini", "(leave out \".ini\")" },
        { CONTROL_ROOT, FAULT_INVALID, "apply ../web", "is not a name" },
        { CONTROL_ROOT, FAULT_INVALID, "submit -1", "is not a name" },
        { CONTROL_ROOT, FAULT_INVALID, "submit web --from ''",
          "the inbox entry: its name is empty" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(parse(cases[i].control, cases[i].line, &error));
        expect_failure(cases[i].line, error, cases[i].fault, cases[i].words);
    }
}

static void test_line_is_kept_as_typed(void)
{
    SCOPED(command) *command = parse(CONTROL_TOPOLOGY, "  Kill  30\r", NULL);
    g_assert_cmpstr(command->line, ==, "Kill  30");
}

static void test_nul_does_not_cut_the_line(void)
{
    static const char line[] = "kill 3\0"
                               "0";
    g_autoptr(GError) error = NULL;
    g_assert_null(command_parse(line, sizeof line - 1, CONTROL_TOPOLOGY, "web", ALL_VERBS, &error));
    expect_failure(line, error, FAULT_INVALID, "not UTF-8");
}

static void test_longest_line(void)
{
    g_autoptr(GString) line = g_string_new("kill --reason ");
    while (line->len < LIMIT_COMMAND_BYTES)
        g_string_append_c(line, 'x');
    SCOPED(command) *command = parse(CONTROL_TOPOLOGY, line->str, NULL);
    g_assert_cmpstr(command->reason, ==, strchr(line->str, 'x'));

    g_autoptr(GError) error = NULL;
    g_assert_null(parse(CONTROL_TOPOLOGY, g_string_append_c(line, 'x')->str, &error));
    expect_failure(line->str, error, FAULT_TOO_BIG, "over the limit of 4 KiB");
}

static void test_longest_name(void)
{
    g_autofree char *name = g_strnfill(LIMIT_NAME + 1, 'n');
    g_assert_false(topology_name_check(name, NULL));
    g_assert_true(topology_name_check(name + 1, NULL));
}

static void test_verb_that_the_cluster_lacks(void)
{
    g_autoptr(GError) error = NULL;
    const char *line = "scale junk";
    g_assert_null(
        command_parse(line, strlen(line), CONTROL_TOPOLOGY, "web", VERB_BIT(VERB_KILL), &error));
    expect_failure(line, error, FAULT_UNSUPPORTED, "has no \"scale\"");
}

static void test_blank_lines(void)
{
    static const char *const lines[] = { "", " \t\r", "# kill", "  #", "\xef\xbb\xbf# list" };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        g_assert_true(command_is_blank(lines[i], strlen(lines[i])));
    g_assert_false(command_is_blank(" k", 2));
    g_assert_true(command_is_blank(" k", 1));
}

static void test_describe_lists_what_is_served(void)
{
    unsigned verbs = VERB_BIT(VERB_KILL) | VERB_BIT(VERB_SUBMIT);
    g_autoptr(GString) out = g_string_new(NULL);
    command_describe(CONTROL_TOPOLOGY, verbs, out);
    g_assert_true(g_regex_match_simple("\\A *kill \\[SECS\\] +pause, wait, then remove\n\\z",
                                       out->str, 0, 0));
    command_describe(CONTROL_ROOT, verbs, g_string_truncate(out, 0));
    g_assert_true(g_regex_match_simple("\\A *submit NAME .*\n *kill NAME .*\n\\z", out->str, 0, 0));
}

static void test_any_quoted_reason_arrives_whole(void)
{
    static const char alphabet[] = "ab \t'\"\\#$-=;";
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) dice = seeded(seed);
        g_autoptr(GString) reason = g_string_new(NULL);
        for (int left = g_rand_int_range(dice, 1, 12); left > 0; left--)
            g_string_append_c(reason, alphabet[g_rand_int_range(dice, 0, sizeof alphabet - 1)]);
        g_autofree char *quoted = g_shell_quote(reason->str);
        g_autofree char *line = g_strdup_printf("kill --reason %s 5", quoted);

        SCOPED(command) *command = parse(CONTROL_TOPOLOGY, line, NULL);
        g_assert_nonnull(command);
        g_assert_cmpstr(command->reason, ==, reason->str);
        g_assert_cmpint(command->wait, ==, 5 * SECOND);
    }
}

static struct command *apply_with(const char *spec, GBytes *files, GError **error)
{
    SCOPED(command) *command = command_parse("apply a", 7, CONTROL_ROOT, NULL, ALL_VERBS, NULL);
    return command_attach_files(command, spec, files, error) ? g_steal_pointer(&command) : NULL;
}

static struct command *apply_with_object(const char *spec, char digit, char *object)
{
    g_autofree char *sha256 = g_strnfill(64, digit);
    g_autoptr(GBytes) files = package_encode(&(struct package){
        .sha256 = sha256, .size = 1, .object = object, .format_1_digest = "old" });
    return apply_with(spec, files, NULL);
}

static void test_package_is_known_by_its_archive(void)
{
    SCOPED(command) *first = apply_with_object("command = a", '0', "one");
    g_assert_true(first->is_package);
    g_assert_cmpstr(first->object, ==, "one");
    g_assert_cmpstr(first->format_1_digest, ==, "old");
    SCOPED(spec) *spec = command_parse_spec(first, NULL);
    g_assert_true(spec->keys & KEY_PACKAGE);

    SCOPED(command) *again = apply_with_object("command = a", '0', "two");
    SCOPED(command) *other_files = apply_with_object("command = a", '1', "one");
    SCOPED(command) *other_spec = apply_with_object("command = b", '0', "one");
    g_assert_cmpstr(first->digest, ==, again->digest);
    g_assert_cmpstr(first->digest, !=, other_files->digest);
    g_assert_cmpstr(first->digest, !=, other_spec->digest);
}

static void test_damaged_package(void)
{
    g_autoptr(GBytes) files = g_bytes_new_static("{}\n", 3);
    g_autoptr(GError) error = NULL;
    g_assert_null(apply_with("command = a", files, &error));
    expect_failure("{}", error, FAULT_INVALID, "damaged");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/command/accepted", test_accepted);
    g_test_add_func("/command/refused", test_refused);
    g_test_add_func("/command/line-is-kept-as-typed", test_line_is_kept_as_typed);
    g_test_add_func("/command/nul-does-not-cut-the-line", test_nul_does_not_cut_the_line);
    g_test_add_func("/command/longest-line", test_longest_line);
    g_test_add_func("/command/longest-name", test_longest_name);
    g_test_add_func("/command/verb-that-the-cluster-lacks", test_verb_that_the_cluster_lacks);
    g_test_add_func("/command/blank-lines", test_blank_lines);
    g_test_add_func("/command/describe-lists-what-is-served", test_describe_lists_what_is_served);
    g_test_add_func("/command/any-quoted-reason-arrives-whole",
                    test_any_quoted_reason_arrives_whole);
    g_test_add_func("/command/package-is-known-by-its-archive",
                    test_package_is_known_by_its_archive);
    g_test_add_func("/command/damaged-package", test_damaged_package);
    return g_test_run();
}
