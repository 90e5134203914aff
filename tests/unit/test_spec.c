#include "expect.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/spec/spec.h"

#include <signal.h>

static struct spec *accept_spec(const char *text)
{
    g_autoptr(GError) error = NULL;
    struct spec *spec = spec_parse("web.ini", text, strlen(text), &error);
    g_assert_no_error(error);
    g_assert_cmpstr(spec->text, ==, text);
    return spec;
}

static void expect_refusal(const char *text, enum fault fault, const char *words)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(spec_parse("web.ini", text, strlen(text), &error));
    expect_failure(text, error, fault, words);
}

static void expect_components(const struct spec *spec, const char *wanted)
{
    g_autoptr(GString) out = g_string_new(NULL);
    EACH (const struct component, component, spec->components)
        g_string_append_printf(out, "%s%s=%d/%d", out->len ? " " : "", component->name,
                               component->executors, component->tasks);
    g_assert_cmpstr(out->str, ==, wanted);
}

static void test_defaults(void)
{
    SCOPED(spec) *spec = accept_spec("command = true");
    g_assert_cmpstr(spec->command, ==, "true");
    g_assert_cmpint(spec->workers, ==, 1);
    g_assert_cmpint(spec->message_timeout, ==, 30 * SECOND);
    g_assert_null(spec->directory);
    g_assert_null(spec->env_file);
    g_assert_cmpint(spec->heartbeat, ==, HEARTBEAT_PROCESS);
    g_assert_cmpint(spec->watchdog, ==, 30 * SECOND);
    g_assert_cmpint(spec->ready_after, ==, SECOND);
    g_assert_cmpint(spec->stable_after, ==, 10 * SECOND);
    g_assert_cmpint(spec->pause_signal, ==, 0);
    g_assert_cmpint(spec->resume_signal, ==, 0);
    g_assert_cmpint(spec->stop_timeout, ==, 30 * SECOND);
    g_assert_cmpint(spec->max_unavailable, ==, 1);
    g_assert_cmpuint(spec->components->len + spec->env->len, ==, 0);
}

static void test_every_key(void)
{
    SCOPED(spec) *spec =
        accept_spec("[topology]\ncommand = ./run\nworkers = 3\nmessage-timeout = 2m\n"
                    "directory = \"/srv/my app\" ; why\nenv-file = /etc/app#1.env\n"
                    "heartbeat = notify\nwatchdog = 4\nready-after = 0\n"
                    "stable-after = 1.5\npause-signal = sigusr1\nresume-signal = 18\n"
                    "stop-timeout = 250ms\nmax-unavailable = 2\n");
    g_assert_cmpint(spec->workers, ==, 3);
    g_assert_cmpint(spec->message_timeout, ==, 2 * MINUTE);
    g_assert_cmpstr(spec->directory, ==, "/srv/my app");
    g_assert_cmpstr(spec->env_file, ==, "/etc/app#1.env");
    g_assert_cmpint(spec->heartbeat, ==, HEARTBEAT_NOTIFY);
    g_assert_cmpint(spec->watchdog, ==, 4 * SECOND);
    g_assert_cmpint(spec->ready_after, ==, 0);
    g_assert_cmpint(spec->stable_after, ==, 1500);
    g_assert_cmpint(spec->pause_signal, ==, SIGUSR1);
    g_assert_cmpint(spec->resume_signal, ==, 18);
    g_assert_cmpint(spec->stop_timeout, ==, 250);
    g_assert_cmpint(spec->max_unavailable, ==, 2);
}

static void test_components_are_sorted_and_capped(void)
{
    SCOPED(spec) *spec = accept_spec("command = x\n[tasks]\nCOUNT = 8\nidle = 0\nwide = 2\n"
                                     "[executors]\nSplit = 4\ncount = 2\nwide = 5\nidle = 1\n");
    expect_components(spec, "count=2/8 idle=0/0 Split=4/4 wide=2/2");
}

static void test_free_text_arrives_intact(void)
{
    SCOPED(spec) *spec = accept_spec("command = sh -c 'a ; b' # c: d=e\n"
                                     "[env]\nurl = http://h/#top ; x\nURL = \"a\"\nEMPTY =\n");
    g_assert_cmpstr(spec->command, ==, "sh -c 'a ; b' # c: d=e");
    g_assert_cmpuint(spec->env->len, ==, 3);
    g_assert_cmpstr(spec->env->pdata[0], ==, "url=http://h/#top ; x");
    g_assert_cmpstr(spec->env->pdata[1], ==, "URL=\"a\"");
    g_assert_cmpstr(spec->env->pdata[2], ==, "EMPTY=");
}

static void test_long_lines_arrive_intact(void)
{
    static const size_t lengths[] = { 189, 190, 191, 2000,
                                      LIMIT_SPEC_BYTES - sizeof "command=" + 1 };
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        g_autofree char *command = g_strnfill(lengths[i], 'x');
        g_autofree char *text = g_strconcat("command=", command, NULL);
        SCOPED(spec) *spec = accept_spec(text);
        g_assert_cmpstr(spec->command, ==, command);
    }
}

static void test_files_as_people_save_them(void)
{
    static const char *const texts[] = {
        "command = a b\r\nworkers = 3\r\n[executors]\r\nc = 4\r\n",
        "command = a b\rworkers = 3\r[executors]\rc = 4\r",
        "\xef\xbb\xbf[topology]\ncommand = a b\nworkers = 3\n[executors]\nc = 4",
        "\n\n# why\n; why\n  command\t=\ta b  \n\n    workers=3\n  [ executors ]\n\tc = 4\n",
        "[Topology] ; why\nCommand = a b\nWORKERS = 3 ; why\n[EXECUTORS] # why\nc = 4 # why\n",
        "command\u00a0=\u00a0a b\n\u00a0\nworkers = 3\u00a0;\u00a0why\n\u00a0[executors]\nc = 4",
        "command: a b\nworkers: \"3\"\n[executors]\nc = '4' ; why\n",
        "[executors]\nc = 4\n[topology]\ncommand = a b\n[env]\n[topology]\nworkers = +03\n",
        "command = a b\nworkers = 3\n\xef\xbb\xbf[executors]\nc = 4\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        SCOPED(spec) *spec = accept_spec(texts[i]);
        g_assert_cmpstr(spec->command, ==, "a b");
        g_assert_cmpint(spec->workers, ==, 3);
        expect_components(spec, "c=4/4");
    }
}

static void test_refused(void)
{
    static const struct {
        enum fault fault;
        const char *text;
        const char *words;
    } cases[] = {
        { FAULT_INVALID, "", "web.ini: there is no command" },
        { FAULT_INVALID, "command =", "web.ini:1: command: needs a value" },
        { FAULT_INVALID, "command = x\r\n\r\n#\r\nworker = 3",
          "web.ini:4: unknown key \"worker\" (did you mean \"workers\"?)" },
        { FAULT_INVALID, "stop-timeout = 1\nStop_Timeout = 2",
          ":2: \"stop-timeout\" is already set on line 1" },
        { FAULT_INVALID, "command = x\njunk\nworker = 3", ":2: expected \"key = value\"" },
        { FAULT_INVALID, "[topology\ncommand = x", ":1: expected" },
        { FAULT_INVALID, "command = x\n[executors] a = 2",
          ":2: \"a = 2\" follows a section's header" },
        { FAULT_INVALID, "command = x \\\n  --fast", ":2: the line before ends in \\" },
        { FAULT_INVALID, "[env]\nA = x \\\n  B=1", ":3: the line before ends in \\" },
        { FAULT_INVALID, "[executor]\na = 1",
          ":2: unknown section [executor] (did you mean \"executors\"?)" },
        { FAULT_INVALID, "command = caf\xe9", ":1: this is not UTF-8" },
        { FAULT_INVALID, "workers = 0", ":1: workers: 0 is too small" },
        { FAULT_INVALID, "workers = three", "not a whole number" },
        { FAULT_INVALID, "workers = 1,000", "not a whole number" },
        { FAULT_TOO_BIG, "workers = 1001", "over the limit of 1000" },
        { FAULT_INVALID, "message-timeout = -1", "negative" },
        { FAULT_TOO_BIG, "message-timeout = 31d", "over the limit of 30d" },
        { FAULT_INVALID, "watchdog = 0", "must be more than 0" },
        { FAULT_INVALID, "heartbeat = grpc", "none of process, notify, tcp" },
        { FAULT_INVALID, "pause-signal = USR3", "not a signal" },
        { FAULT_INVALID, "pause-signal = 9", "SIGKILL" },
        { FAULT_INVALID, "directory = ~/app", "write the path in full" },
        { FAULT_INVALID, "[executors]\na = 0", ":2: a: 0 is too small" },
        { FAULT_INVALID, "[executors]\na = 1\nA = 2", ":3: \"A\" is already set on line 2" },
        { FAULT_INVALID, "[executors]\nmy-bolt = 1", "not a component's name" },
        { FAULT_INVALID, "[executors]\ncommand = x", "(it belongs under [topology])" },
        { FAULT_INVALID, "command = x\n[tasks]\ncuont = 8\n[executors]\ncount = 1",
          "web.ini:3: unknown component \"cuont\"" },
        { FAULT_INVALID, "command = x\n[executors]\na = 1\n[tasks]\na = 0",
          "no component has a task" },
        { FAULT_TOO_BIG, "command = x\n[executors]\na = 5000\nb = 5001", "10001 tasks in all" },
        { FAULT_INVALID, "[env]\nTOPOFS_PORT = 1", "topofs sets the variables" },
        { FAULT_INVALID, "[env]\nexport A = 1", "not a variable's name" },
        { FAULT_INVALID, "[env]\nA = 1\nA = 2", ":3: \"A\" is already set on line 2" },
        { FAULT_INVALID, "[env]\nstop-timeout = 1", "(it belongs under [topology])" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_refusal(cases[i].text, cases[i].fault, cases[i].words);
}

static void test_a_long_name_and_a_long_comment(void)
{
    g_autofree char *text =
        g_strdup_printf("command = a\n; %0300d = 1\n[env] ; %0300d\nA%0300d : b ; c", 0, 0, 0);
    SCOPED(spec) *spec = accept_spec(text);
    g_autofree char *wanted = g_strdup_printf("A%0300d=b ; c", 0);
    g_assert_cmpuint(spec->env->len, ==, 1);
    g_assert_cmpstr(spec->env->pdata[0], ==, wanted);
}

static void test_warnings(void)
{
    static const char *const cases[][2] = {
        { "[env]\nA = hunter2\nB = a#b;c$\n\n  C = 5$ 'a'\n  D = \"\nWORKERS = 2", NULL },
        { "  workers = 2\n[executors]\n  a = 1", "web.ini:2: this indented line" },
        { "[env]\nOPTS = -Xmx1g\n    hunter2=debug", "web.ini:4: this indented line" },
        { "[env]\nTOOLS = \"$HOME/hunter2\"", "web.ini:3: [env] expands no $" },
        { "[env]\nTOOLS = ~/hunter2", "web.ini:3: [env] expands no $" },
        { "[env]\nA = 'hunter2'", "web.ini:3: the quotes are part" },
        { "[env]\nA = hunter2 ; why", "web.ini:3: what follows #" },
        { "[env]\nA = \u201chunter2\u201d", "web.ini:3: the value has a curly quote" },
        { "[env]\nworkers = 3", "web.ini:3: this is named like a key of [topology]" },
        { "[executors]\nworkers = 3", "web.ini:3: this is named like a key of [topology]" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("command = echo \"$A\" # a\n", cases[i][0], NULL);
        spec_free(accept_spec(text));
        g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
        spec_find_warnings("web.ini", text, warnings);
        g_assert_cmpuint(warnings->len, ==, cases[i][1] != NULL);
        if (cases[i][1]) {
            g_assert_true(g_str_has_prefix(warnings->pdata[0], cases[i][1]));
            g_assert_null(strstr(warnings->pdata[0], "hunter2"));
        }
    }
}

static void test_command_warnings(void)
{
    static const char *const cases[][2] = {
        { "command = \"sleep 100\"", "web.ini:1: in these quotes" },
        { "command = sleep\u00a0100", "web.ini:1: the command has a curly quote or a no-break" },
        { "command = '/opt/my app/run' 'a b'", NULL },
        { "command = \"$PROGRAM\"", NULL },
        { "command = a\nheartbeat = exec \"test -e up\"", "web.ini:2: in these quotes" },
        { "command = a\nheartbeat = EXEC test\u00a0up", "web.ini:2: the command has a curly" },
        { "command = a\nheartbeat = exec ./check &", "web.ini:2: with & at its end" },
        { "command = a\nheartbeat = exec curl localhost/?a=1&", "web.ini:2: with & at its end" },
        { "command = a\nheartbeat = exec grep -q \\&", NULL },
        { "command = a\nCheck_Interval = 1", "web.ini:2: this key has no effect" },
        { "check-timeout = 1\ncommand = a\nheartbeat = notify", "web.ini:1: this key has no" },
        { "check-timeout = 1\ncommand = a\nheartbeat = exec test \"$A\" = 'b c'", NULL },
        { "command = a\n[env]\nCHECK_TIMEOUT = 1", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
        spec_find_warnings("web.ini", cases[i][0], warnings);
        g_assert_cmpuint(warnings->len, ==, cases[i][1] != NULL);
        g_assert_true(!cases[i][1] || g_str_has_prefix(warnings->pdata[0], cases[i][1]));
    }
}

static void test_nul_does_not_cut_a_line(void)
{
    static const char text[] = "command = rm -r /srv\0/cache\n";
    g_autoptr(GError) error = NULL;
    g_assert_null(spec_parse("web.ini", text, sizeof text - 1, &error));
    expect_failure(text, error, FAULT_INVALID, "web.ini:1: this is not UTF-8");
}

static void test_oversize_file(void)
{
    g_autofree char *text = g_strnfill(LIMIT_SPEC_BYTES + 1, '#');
    expect_refusal(text, FAULT_TOO_BIG, "web.ini: the file is over the limit of 64 KiB");
}

static void test_most_components(void)
{
    g_autoptr(GString) text = g_string_new("command = x\n[executors]\n");
    for (int i = 0; i < LIMIT_COMPONENTS; i++)
        g_string_append_printf(text, "c%d = 1\n", i);
    SCOPED(spec) *spec = accept_spec(text->str);
    g_assert_cmpuint(spec->components->len, ==, LIMIT_COMPONENTS);
    expect_refusal(g_string_append(text, "more = 1")->str, FAULT_TOO_BIG,
                   "limit of 256 components");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/spec/defaults", test_defaults);
    g_test_add_func("/spec/every-key", test_every_key);
    g_test_add_func("/spec/components-are-sorted-and-capped",
                    test_components_are_sorted_and_capped);
    g_test_add_func("/spec/free-text-arrives-intact", test_free_text_arrives_intact);
    g_test_add_func("/spec/long-lines-arrive-intact", test_long_lines_arrive_intact);
    g_test_add_func("/spec/files-as-people-save-them", test_files_as_people_save_them);
    g_test_add_func("/spec/refused", test_refused);
    g_test_add_func("/spec/nul-does-not-cut-a-line", test_nul_does_not_cut_a_line);
    g_test_add_func("/spec/oversize-file", test_oversize_file);
    g_test_add_func("/spec/most-components", test_most_components);
    g_test_add_func("/spec/long-name-and-comment", test_a_long_name_and_a_long_comment);
    g_test_add_func("/spec/warnings", test_warnings);
    g_test_add_func("/spec/command-warnings", test_command_warnings);
    return g_test_run();
}
