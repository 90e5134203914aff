/* The lists that the leader stores for `uses`, and the files that a supervisor makes of them. */
#include "core_driver.h"

static void obey(const char *id)
{
    state_put_report(state, id, obedient_report(id, 1), now.steady);
    settle();
}

/* Takes the writes that are due: "db=node1:7700\n" for each, or "db deleted\n". */
static void expect_writes(const char *wanted)
{
    g_autoptr(GString) found = g_string_new(NULL);
    for (struct list_write *write; (write = state_take_list_write(state)); list_write_free(write)) {
        g_autofree char *text = write->list ? endpoint_list_text(write->list, NULL) : NULL;
        g_string_append_printf(found, "%s%s%s", write->name, text ? "=" : " deleted",
                               text && text[0] ? text : "\n");
    }
    g_assert_cmpstr(found->str, ==, wanted);
}

static void expect_woken(const char *wanted)
{
    g_autoptr(GString) found = g_string_new(NULL);
    for (char *id; (id = worklist_take(&state->stale_orders)); g_free(id))
        g_string_append(found, id);
    g_assert_cmpstr(found->str, ==, wanted);
}

/* `web` runs on node1, and uses `db`, which runs on node2. */
static void start(void)
{
    now = (struct moment){ .steady = SECOND, .wall = DAY };
    state = state_new(&(struct policy){ HOUR, HOUR, HOUR, false }, now.steady);
    state_set_format(state, FORMAT_2);
    obey("node1");
    g_assert_cmpint(run("submit web", "command = x\nuses = db"), ==, FAULT_NONE);
    expect_writes("db=\n");
    obey("node1");
    obey("node2");
    g_assert_cmpint(run("submit db", "command = x"), ==, FAULT_NONE);
    expect_writes("");
    obey("node2");
    worklist_clear(&state->stale_orders);
    expect_writes("db=node2:7700\n");
    expect_woken("node1");
}

static void test_only_a_change_is_written(void)
{
    start();
    struct report *report = obedient_report("node2", 1);
    ((struct worker_report *)report->workers->pdata[0])->message = g_strdup("busy");
    state_put_report(state, "node2", report, now.steady);
    expect_writes("");
    expect_woken("");
    g_assert_cmpint(run("deactivate db", NULL), ==, FAULT_NONE);
    expect_writes("db=\n");
    state_free(state);
}

static void test_it_goes_with_its_last_user(void)
{
    start();
    g_assert_cmpint(run("kill web 0", NULL), ==, FAULT_NONE);
    expect_writes("");
    g_autofree char *id = g_strdup(state_named(state, "web")->id);
    g_assert_true(commit(core_fire(state, id, ON_REMOVE, now)));
    expect_writes("db deleted\n");
    g_assert_cmpuint(g_hash_table_size(state->used_lists), ==, 0);
    state_free(state);
}

static void test_it_is_written_again_when_in_doubt(void)
{
    start();
    state_take_over(state, now.steady);
    expect_writes("db=node2:7700\n");

    g_autoptr(GHashTable) stored = g_hash_table_new(g_str_hash, g_str_equal);
    state_check_lists(state, stored);
    expect_writes("db=node2:7700\n");
    g_hash_table_add(stored, "db");
    g_hash_table_add(stored, "orphan");
    state_check_lists(state, stored);
    expect_writes("orphan deleted\n");
    state_free(state);
}

static void test_an_unheard_endpoint_stays_as_it_was(void)
{
    SCOPED(endpoint_list) *list = endpoint_list_new();
    *endpoint_list_add(list) = (struct endpoint){ g_strdup("::1"), 1, false };
    *endpoint_list_add(list) = (struct endpoint){ g_strdup("b"), 2, true };
    static const char *const cases[][2] = {
        { NULL, "[::1]:1\nb:2\n" },
        { "a:1\nb:2\n", "[::1]:1\nb:2\n" },
        { "", "[::1]:1\n" },
        { "ab:2\nb:22\n", "[::1]:1\n" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = endpoint_list_text(list, cases[i][0]);
        g_assert_cmpstr(text, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/uses/only-a-change", test_only_a_change_is_written);
    g_test_add_func("/uses/last-user", test_it_goes_with_its_last_user);
    g_test_add_func("/uses/in-doubt", test_it_is_written_again_when_in_doubt);
    g_test_add_func("/uses/unheard", test_an_unheard_endpoint_stays_as_it_was);
    return g_test_run();
}
