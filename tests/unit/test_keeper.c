/* The parts of a keeper that need no process. test_worker.c has its state machine. */
#include "expect.h"

#include "../../src/keeper/http_check.h"
#include "../../src/keeper/notify.h"
#include "topofs/keeper/failure.h"
#include "topofs/keeper/log_reader.h"
#include "topofs/keeper/worker_log.h"
#include "topofs/spec/envfile.h"
#include "topofs/spec/shell.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/resource.h>

static void test_simple_commands_get_exec(void)
{
    static const char *const cases[][2] = {
        { "./run --port \"$TOPOFS_PORT\"", "exec ./run --port \"$TOPOFS_PORT\"" },
        { "sh -c 'a ; b'", "exec sh -c 'a ; b'" },
        { "A=1 B=\"x y\" ./run", "A=1 B=\"x y\" exec ./run" },
        { "run >log 2>&1", "exec run >log 2>&1" },
        { "run \"$(cat a; echo ')')\" `b | c`", "exec run \"$(cat a; echo ')')\" `b | c`" },
        { "run $((1 | (2))) ${A:-a;b}", "exec run $((1 | (2))) ${A:-a;b}" },
        { "run \"it's\" \\; # a; b", "exec run \"it's\" \\; # a; b" },
        { "cdrecord", "exec cdrecord" },
        { "2>&1 A=1 run", "2>&1 A=1 exec run" },
        { "A=1 > log 2>& 1 <in B=2 run", "A=1 > log 2>& 1 <in B=2 exec run" },
        { "A=1>> log >|cd A=\\> run", "A=1>> log >|cd A=\\> exec run" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *script = shell_script_for(cases[i][0]);
        g_assert_cmpstr(script, ==, cases[i][1]);
    }
}

static void test_other_commands_are_left_alone(void)
{
    static const char *const commands[] = {
        "a; b",      "a && b",      "a | b",     "a & wait", "(a)",     "a#b; c",   "exec a",
        "exit 3",    "A=1",         ". ./run",   "! true",   "a 'open", "# a",      "a \\>& b",
        "a '\\'; b", "eval \"$A\"", ">log cd a", "'exit' 3", "\\cd a",  "wait>log", "> log",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        g_autofree char *script = shell_script_for(commands[i]);
        g_assert_cmpstr(script, ==, commands[i]);
    }
}

static struct notification parse(const char *text)
{
    return notify_parse(text, strlen(text));
}

static void test_notifications(void)
{
    struct notification all = parse("STATUS=a\nREADY=1\r\nX=1\nWATCHDOG=1\nSTATUS=b=\xff");
    g_assert_true(all.ready && all.pings_watchdog && !all.triggers_watchdog);
    g_assert_cmpstr(all.status, ==, "b=\xef\xbf\xbd");
    g_free(all.status);

    struct notification none = parse("READY=10\nxREADY=1\nWATCHDOG=\n\nBARRIER=1");
    g_assert_false(none.ready || none.pings_watchdog || none.triggers_watchdog || none.status);
    g_assert_true(parse("WATCHDOG=trigger").triggers_watchdog);
    g_assert_true(parse("RELOADING=1").withdraws && parse("READY=1\nSTOPPING=1").withdraws);
    g_assert_false(parse("RELOADING=1\nREADY=1").withdraws || parse("STOPPING=0").withdraws);

    g_autofree char *text = g_strdup_printf("STATUS=%01000d", 0);
    g_autofree char *status = parse(text).status;
    g_assert_cmpuint(strlen(status), ==, NOTIFY_STATUS_BYTES);
}

static void test_timeouts_in_notifications(void)
{
    struct notification both = parse("WATCHDOG_USEC=1500\nEXTEND_TIMEOUT_USEC=3000000\r\n");
    g_assert_true(both.sets_watchdog && both.watchdog == 2 && both.extension == 3 * SECOND);
    g_assert_true(parse("WATCHDOG_USEC=0").sets_watchdog);
    g_assert_cmpint(parse("EXTEND_TIMEOUT_USEC=18446744073709551615").extension, ==, LIMIT_WAIT);

    struct notification none = parse("WATCHDOG_USEC=-1\nWATCHDOG_USEC=\nEXTEND_TIMEOUT_USEC=5s");
    g_assert_false(none.sets_watchdog || none.extension);
}

static void test_env_file_as_people_save_it(void)
{
    const char *text = "\xef\xbb\xbf# keys\r\n\r\n export A = \"x y\"\r\nB='$c' \nC=a#b=\"\nD=";
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) variables = envfile_parse("env", text, strlen(text), warnings, NULL);
    g_assert_cmpuint(warnings->len, ==, 0);
    g_ptr_array_add(variables, NULL);
    g_assert_cmpstrv(variables->pdata, ((char *[]){ "A=x y", "B=$c", "C=a#b=\"", "D=", NULL }));
}

static void test_env_file_values(void)
{
    static const struct {
        const char *text;
        const char *variables;
        const char *warning; /* its start, or NULL for none */
    } cases[] = {
        { "A=\"hunter2:5432\" # \"primary\"", "A=hunter2:5432", NULL },
        { "A='hunter2 # $a \\n'\t#b", "A=hunter2 # $a \\n", NULL },
        { "A=1\rB=2\r\r\xef\xbb\xbf"
          "C=3",
          "A=1|B=2|C=3", NULL },
        { "A=\"one\r\n# B=2\r\n\" \r\nC=''", "A=one\n# B=2\n|C=", NULL },
        { "A=#hunter2$", "A=#hunter2$", NULL },
        { "A='1\n2'\nB=hunter2 # c", "A=1\n2|B=hunter2 # c", "env:3: what follows #" },
        { "A= # hunter2", "A=# hunter2", "env:1: what follows #" },
        { "A=\"hunter2\\n\\\"\" # c", "A=hunter2\\n\\\"", "env:1: a backslash" },
        { "A=\"hunter2\\\"", "A=hunter2\\", "env:1: the value's quotes" },
        { "A=\"hunter2\nB=\"b\"", "A=\"hunter2|B=b", "env:1: the value's quotes" },
        { "A=\"a\" \"hunter2\"", "A=a\" \"hunter2", "env:1: the value's quotes" },
        { "A=\"hunter2\"#c", "A=\"hunter2\"#c", "env:1: the value's quotes" },
        { "A=${HOME}/hunter2", "A=${HOME}/hunter2", "env:1: $ is not" },
        { "A=\u201chunter2\u201d", "A=\u201chunter2\u201d", "env:1: the value is not" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GPtrArray) variables =
            envfile_parse("env", cases[i].text, strlen(cases[i].text), warnings, NULL);
        g_ptr_array_add(variables, NULL);
        g_autofree char *joined = g_strjoinv("|", (char **)variables->pdata);
        g_assert_cmpstr(joined, ==, cases[i].variables);
        g_assert_cmpuint(warnings->len, ==, cases[i].warning != NULL);
        if (cases[i].warning) {
            g_assert_true(g_str_has_prefix(warnings->pdata[0], cases[i].warning));
            g_assert_null(strstr(warnings->pdata[0], "hunter2"));
        }
    }
}

static void test_env_file_errors_keep_its_secrets(void)
{
    static const char *const texts[] = { "A=1\nhunter2", "\nhunter2 x=1", "#\nTOPOFS_ID=hunter2" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(envfile_parse("env", texts[i], strlen(texts[i]), NULL, &error));
        expect_failure(texts[i], error, FAULT_INVALID, "env:2: ");
        g_assert_null(strstr(error->message, "hunter2"));
    }
}

static void test_back_off_and_stamps(void)
{
    static const msec delays[] = { 0, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000 };
    SCOPED(worker_report) *report = worker_report_new();
    for (size_t i = 0; i < G_N_ELEMENTS(delays); i++) {
        msec clock_set_back = 1000 - (msec)i;
        g_assert_cmpint(failure_record(report, clock_set_back, "1", ""), ==, delays[i]);
    }
    g_assert_cmpint(report->restarts, ==, 9);
    g_assert_cmpuint(report->exits->len, ==, FAILURES_KEPT);
    const struct worker_exit *newest = report->exits->pdata[FAILURES_KEPT - 1];
    g_assert_cmpint(newest->stamp, ==, 1008);
}

static char *read_log(const char *path, size_t limit)
{
    LOG_READER log = log_reader_open(path);
    SCOPED(fetch_answer) *answer =
        log_reader_answer(&log, &log, &(struct fetch_request){ .size = (int64_t)limit });
    return g_strndup(g_bytes_get_data(answer->text, NULL), g_bytes_get_size(answer->text));
}

static void test_log_reads_across_a_rotation(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct worker_log *log = worker_log_open(path, 0, NULL);
    g_autoptr(GString) all = g_string_new(NULL);
    for (int i = 0; all->len < 3 * WORKER_LOG_ROTATE_BYTES + KIB; i++) {
        size_t at = all->len;
        g_string_append_printf(all, "line %d\n", i);
        worker_log_append(log, all->str + at, all->len - at);
    }

    g_autofree char *end = read_log(path, LIMIT_LOG_BYTES);
    g_assert_cmpstr(end, ==, all->str + all->len - LIMIT_LOG_BYTES);
    LOG_READER kept = log_reader_open(path);
    g_assert_cmpint(kept.older.size + kept.newer.size, <, WORKER_LOG_ROTATE_BYTES + 2 * KIB);

    g_autofree char *lines = worker_log_last_output(log);
    g_assert_cmpuint(strlen(lines), ==, FAILURE_OUTPUT_BYTES);
    g_assert_true(g_str_has_suffix(g_strchomp(end), lines));
    worker_log_close(log);
    g_assert_true(files_remove_tree(folder, NULL));
}

static void test_the_end_of_binary_output_is_kept(void)
{
    g_autoptr(GString) output = g_string_new(NULL);
    for (int i = 0; i < KIB; i++)
        g_string_append_c(output, i % 2 ? '\xff' : '\0');
    g_string_append(output, "the cause");
    SCOPED(worker_report) *report = worker_report_new();
    struct worker_log *log = worker_log_open("/dev/null", 0, NULL);
    worker_log_append(log, output->str, output->len);
    g_autofree char *last = worker_log_last_output(log);
    worker_log_close(log);

    failure_record(report, 0, "1", last);
    const char *kept = ((struct worker_exit *)report->exits->pdata[0])->output;
    g_assert_true(g_str_has_suffix(kept, "the cause") && g_utf8_validate(kept, -1, NULL));
    g_assert_cmpuint(strlen(kept), <=, FAILURE_OUTPUT_BYTES);
}

static void test_marker_has_its_own_line(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct worker_log *log = worker_log_open(path, 0, NULL);
    worker_log_append(log, "cut", 3);
    worker_log_mark(log, "next");
    worker_log_append(log, "new\n", 4);

    g_autofree char *text = read_log(path, KIB);
    g_assert_true(g_pattern_match_simple("cut\n--- topofs *Z: next ---\nnew\n", text));
    g_autofree char *lines = worker_log_last_output(log);
    g_assert_cmpstr(lines, ==, "new");
    worker_log_close(log);
    g_assert_true(files_remove_tree(folder, NULL));
}

static void test_a_full_disk_leaves_a_marker(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct worker_log *log = worker_log_open(path, 0, NULL);
    struct rlimit usual;
    g_assert_no_errno(getrlimit(RLIMIT_FSIZE, &usual));
    (void)signal(SIGXFSZ, SIG_IGN);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 6, usual.rlim_max }));
    worker_log_append(log, "one\ntwo\n", 8);
    worker_log_append(log, "three\n", 6);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &usual));
    worker_log_append(log, "four\n", 5);
    worker_log_append(log, "five\n", 5);

    g_autofree char *text = read_log(path, KIB);
    g_assert_true(g_pattern_match_simple(
        "one\ntw\n--- topofs *Z: some output is missing here: File too large ---\nfour\nfive\n",
        text));
    worker_log_close(log);
    g_assert_true(files_remove_tree(folder, NULL));
}

static void test_two_keepers_mix_no_lines(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct worker_log *old = worker_log_open(path, 0, NULL);
    struct worker_log *new = worker_log_open(path, 0, NULL);
    worker_log_append(old, "one\ntw", 6);
    worker_log_append(new, "a\nb", 3);
    worker_log_append(old, "o\nlast", 6);
    g_assert_false(worker_log_release(new));
    worker_log_close(old);
    g_assert_true(worker_log_release(new));
    worker_log_append(new, "c", 1);

    g_autofree char *text = read_log(path, KIB);
    g_assert_cmpstr(text, ==, "one\na\ntwo\nlast\nbc");
    worker_log_close(new);
    g_assert_true(files_remove_tree(folder, NULL));
}

static void test_a_stuck_keeper_does_not_stall_the_other(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct worker_log *log = worker_log_open(path, 0, NULL);
    AUTO_CLOSE int stuck = open(path, O_RDONLY | O_CLOEXEC);
    g_assert_no_errno(flock(stuck, LOCK_EX));
    for (int i = 0; i < 1000; i++)
        worker_log_append(log, "\n", 1);
    LOG_READER kept = log_reader_open(path);
    g_assert_cmpint(kept.newer.size, ==, 1000);
    worker_log_close(log);
    g_assert_true(files_remove_tree(folder, NULL));
}

enum {
    SHARED_LINE_BYTES = 100,
    LINES_PER_ROUND = 1000, /* both keepers' together are less than a log keeps */
    SHARED_ROUNDS = 40,
};

struct log_sharer {
    struct worker_log *log;
    char name;
    int written;
    int seen;
};

/* In pieces that end in mid-line, as a pipe gives them. */
static void *write_round(void *context)
{
    struct log_sharer *sharer = context;
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < LINES_PER_ROUND; i++)
        g_string_append_printf(text, "%c%0*d\n", sharer->name, SHARED_LINE_BYTES - 2,
                               sharer->written++);
    for (size_t at = 0; at < text->len; at += 333)
        worker_log_append(sharer->log, text->str + at, MIN(333, text->len - at));
    return NULL;
}

static void follow_shared_log(const char *path, struct log_cursor *cursor, GString *text)
{
    LOG_READER log = log_reader_open(path);
    struct fetch_request request = { .size = LOG_SIZE_ALL, .cursor = *cursor };
    SCOPED(fetch_answer) *answer = log_reader_answer(&log, &log, &request);
    g_assert_true(answer->start == LOG_START_CURSOR || text->len == 0);
    g_assert_cmpint(MAX(log.older.size, log.newer.size), <, WORKER_LOG_ROTATE_BYTES + KIB);
    g_string_append_len(text, g_bytes_get_data(answer->text, NULL),
                        (gssize)g_bytes_get_size(answer->text));
    *cursor = answer->cursor;
}

static void test_a_follower_gets_each_line_of_two_keepers_once(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct log_sharer sharers[] = { { .log = worker_log_open(path, 0, NULL), .name = 'a' },
                                    { .log = worker_log_open(path, 0, NULL), .name = 'b' } };
    g_autoptr(GString) text = g_string_new(NULL);
    struct log_cursor cursor = { 0 };
    for (size_t round = 1; round <= SHARED_ROUNDS; round++) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++)
            pthread_create(&threads[i], NULL, write_round, &sharers[i]);
        msec deadline = clock_steady() + 30 * SECOND;
        while (text->len < round * 2 * LINES_PER_ROUND * SHARED_LINE_BYTES) {
            g_assert_cmpint(clock_steady(), <, deadline);
            follow_shared_log(path, &cursor, text);
        }
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
    }
    for (const char *line = text->str; *line; line += SHARED_LINE_BYTES) {
        char *end = NULL;
        g_assert_cmpint(g_ascii_strtoll(line + 1, &end, 10), ==, sharers[*line == 'b'].seen++);
        g_assert_true(end == line + SHARED_LINE_BYTES - 1 && *end == '\n');
    }
    for (int i = 0; i < 2; i++) {
        g_assert_cmpint(sharers[i].seen, ==, sharers[i].written);
        worker_log_close(sharers[i].log);
    }
    g_assert_true(files_remove_tree(folder, NULL));
}

static void test_a_keeper_follows_the_rotation_of_a_smaller_log_size(void)
{
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct worker_log *large = worker_log_open(path, 2 * WORKER_LOG_ROTATE_BYTES, NULL);
    struct worker_log *small = worker_log_open(path, 0, NULL);
    g_autofree char *filler = g_strnfill(WORKER_LOG_ROTATE_BYTES, '\n');
    worker_log_append(small, filler, WORKER_LOG_ROTATE_BYTES);
    worker_log_append(small, "first\n", 6);
    worker_log_append(large, "second\n", 7);
    g_autofree char *text = read_log(path, 13);
    g_assert_cmpstr(text, ==, "first\nsecond\n");
    worker_log_close(large);
    worker_log_close(small);
    g_assert_true(files_remove_tree(folder, NULL));
}

static void test_the_status_of_an_answer(void)
{
    static const struct {
        const char *answer;
        enum http_progress progress;
        bool passes;
    } cases[] = {
        { "HTTP/1.1 200 OK", HTTP_HAS_STATUS, true },
        { "HTTP/1.0 399\n", HTTP_HAS_STATUS, true },
        { "HTTP/1.1 400\r", HTTP_HAS_STATUS, false },
        { "HTTP/1.1 101 \r\n\r\nHTTP/1.1 200 ", HTTP_HAS_STATUS, false },
        { "HTTP/1.1 100\n\nHTTP/1.1 103 \r\nA: b\r\n\r\nHTTP/1.1 204 ", HTTP_HAS_STATUS, true },
        { "HTTP/1.1 103 \r\nHTTP/1.1 200 OK\r\n", HTTP_INCOMPLETE, false },
        { "HTTP/1.1 200", HTTP_INCOMPLETE, false },
        { "HTTP/1.1 2000", HTTP_MALFORMED, false },
        { "HTTP/1.1 20 OK", HTTP_MALFORMED, false },
        { "\x15\x03\x01", HTTP_MALFORMED, false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct http_reader reader = { 0 };
        for (const char *byte = cases[i].answer; *byte; byte++)
            http_check_read(&reader, byte, 1);
        g_assert_cmpint(reader.progress, ==, cases[i].progress);
        bool passes = reader.progress == HTTP_HAS_STATUS && http_check_passes(reader.status);
        g_assert_cmpint(passes, ==, cases[i].passes);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/shell/simple", test_simple_commands_get_exec);
    g_test_add_func("/shell/other", test_other_commands_are_left_alone);
    g_test_add_func("/notify/lines", test_notifications);
    g_test_add_func("/notify/timeouts", test_timeouts_in_notifications);
    g_test_add_func("/env-file/as-saved", test_env_file_as_people_save_it);
    g_test_add_func("/env-file/values", test_env_file_values);
    g_test_add_func("/env-file/errors", test_env_file_errors_keep_its_secrets);
    g_test_add_func("/failure/back-off", test_back_off_and_stamps);
    g_test_add_func("/log/rotation", test_log_reads_across_a_rotation);
    g_test_add_func("/log/binary", test_the_end_of_binary_output_is_kept);
    g_test_add_func("/log/marker", test_marker_has_its_own_line);
    g_test_add_func("/log/full-disk", test_a_full_disk_leaves_a_marker);
    g_test_add_func("/log/shared/lines", test_two_keepers_mix_no_lines);
    g_test_add_func("/log/shared/stuck", test_a_stuck_keeper_does_not_stall_the_other);
    g_test_add_func("/log/shared/follower", test_a_follower_gets_each_line_of_two_keepers_once);
    g_test_add_func("/log/shared/sizes", test_a_keeper_follows_the_rotation_of_a_smaller_log_size);
    g_test_add_func("/http/status", test_the_status_of_an_answer);
    return g_test_run();
}
