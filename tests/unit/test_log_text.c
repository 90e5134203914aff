/* A keeper writes a log, a supervisor of either release answers, and a mount joins the answers. */
#include "../../mountd/files/log_text.h"

#include "topofs/base/files.h"
#include "topofs/keeper/log_reader.h"
#include "topofs/keeper/worker_log.h"
#include "topofs/store/fetch.h"

enum {
    ROUNDS = 60,
    LINE_BYTES = 100,
};

struct follow {
    char *path;
    struct worker_log *log;
    int written;
    struct log_source *source;
    struct log_text text;
};

static void write_lines(struct follow *follow, int count)
{
    for (int i = 0; i < count; i++) {
        g_autofree char *line = g_strdup_printf("%0*d\n", LINE_BYTES - 1, follow->written++);
        worker_log_append(follow->log, line, LINE_BYTES);
    }
}

/* Returns whether the host has more. */
static bool fetch_once(struct follow *follow, bool is_release_1)
{
    struct fetch_request request = { .cursor = follow->source->cursor, .size = LOG_SIZE_ALL };
    if (is_release_1 || log_source_lacks_cursor(follow->source))
        request = (struct fetch_request){ .size = LIMIT_LOG_BYTES };
    LOG_READER retired = log_reader_open("");
    LOG_READER live = log_reader_open(follow->path);
    SCOPED(fetch_answer) *sent = log_reader_answer(&retired, &live, &request);
    g_assert_cmpuint(g_bytes_get_size(sent->text), <=, LOG_ANSWER_BYTES);
    if (is_release_1)
        sent->start = LOG_START_UNKNOWN;

    g_autoptr(GBytes) node = fetch_answer_encode(sent, "fetches/node1/x");
    SCOPED(fetch_answer) *received = fetch_answer_decode(node, "fetches/node1/x", NULL);
    log_text_add(&follow->text, follow->source, &request, received);
    return received->remaining > 0;
}

/* Returns how many markers stand for missing lines. */
static int check_lines(const struct follow *follow)
{
    int expected = 0;
    int markers = 0;
    bool is_marked = false;
    const GString *text = follow->text.kept;
    const char *end = text->str + text->len;
    for (const char *line = text->str, *next; line < end; line = next) {
        next = (const char *)memchr(line, '\n', (size_t)(end - line)) + 1;
        if (line[0] == '-') {
            is_marked = line != text->str;
            markers += is_marked;
            continue;
        }
        g_autofree char *digits = g_strndup(line, (size_t)(next - line));
        int number = (int)g_ascii_strtoll(digits, NULL, 10);
        g_assert_cmpint(next - line, ==, LINE_BYTES);
        g_assert_true(number == expected || (is_marked && number > expected));
        expected = number + 1;
        is_marked = false;
    }
    g_assert_cmpint(expected, ==, follow->written);
    return markers;
}

static int follow_bursts(int longest_burst, double share_of_release_1)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree char *folder = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0.log", NULL);
    struct follow follow = { .path = path,
                             .log = worker_log_open(path, 0, NULL),
                             .source = log_source_new("node1"),
                             .text.kept = g_string_new(NULL) };
    worker_log_mark(follow.log, "started");
    for (int i = 0; i < ROUNDS; i++) {
        while (fetch_once(&follow, g_rand_double(random) < share_of_release_1))
            continue;
        write_lines(&follow, g_rand_int_range(random, 0, longest_burst));
    }
    while (fetch_once(&follow, false))
        continue;
    int markers = check_lines(&follow);

    g_string_free(follow.text.kept, true);
    log_source_free(follow.source);
    worker_log_close(follow.log);
    g_assert_true(files_remove_tree(folder, NULL));
    return markers;
}

static void test_what_a_host_keeps_comes_once(void)
{
    g_assert_cmpint(follow_bursts(WORKER_LOG_ROTATE_BYTES / LINE_BYTES, 0), ==, 0);
    g_assert_cmpint(follow_bursts(60 * KIB / LINE_BYTES, 0.5), ==, 0);
}

static void test_longer_bursts_give_markers(void)
{
    g_assert_cmpint(follow_bursts(600 * KIB / LINE_BYTES, 0), >, 0);
    g_assert_cmpint(follow_bursts(100 * KIB / LINE_BYTES, 0.5), >, 0);
}

static void test_budget_allows_a_burst_and_then_its_rate(void)
{
    struct fetch_budget budget = { .bytes_per_second = MIB };
    fetch_budget_charge(&budget, MIB, HOUR);
    g_assert_cmpint(budget.ready_at, ==, HOUR);
    fetch_budget_charge(&budget, MIB / 2, HOUR);
    g_assert_cmpint(budget.ready_at, ==, HOUR + SECOND / 2);
    fetch_budget_charge(&budget, 1, HOUR);
    g_assert_cmpint(budget.ready_at, >, HOUR + SECOND / 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/log-text/what-a-host-keeps-comes-once", test_what_a_host_keeps_comes_once);
    g_test_add_func("/log-text/longer-bursts-give-markers", test_longer_bursts_give_markers);
    g_test_add_func("/log-text/budget", test_budget_allows_a_burst_and_then_its_rate);
    return g_test_run();
}
