/* What a change costs in ZooKeeper, and what happens when a part of a chain is lost. */
#include "script.h"

#define SETTINGS "monitor-interval=1,heartbeat-timeout=3,session-timeout=2,cleanup-interval=1"
#define QUICK "ready-after = 0\nstable-after = 0.1\n"

static void (*check_commit)(const struct zk_op *ops, size_t count);
static size_t bytes_written;
static int orders_written;

static void count_bytes(const struct zk_op *ops, size_t count)
{
    for (const struct zk_op *op = ops; op < ops + count; op++) {
        bytes_written += strlen(op->path) + (op->data ? g_bytes_get_size(op->data) : 0);
        orders_written += g_str_has_prefix(op->path, FOLDER_ORDERS "/");
    }
    check_commit(ops, count);
}

static void count_writes(void)
{
    check_commit = ensemble.on_commit;
    ensemble.on_commit = count_bytes;
    bytes_written = 0;
    orders_written = 0;
}

static void start_web(int workers, const char *more)
{
    script_start(SETTINGS, 2, workers / 2 + 2);
    mount_add(false);
    g_autofree char *spec = g_strdup_printf("workers = %d\n" QUICK "%s", workers, more);
    expect_files_ok("submit web", spec);
    world_run(3 * SECOND);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    count_writes();
}

static void finish(void)
{
    world_run(10 * SECOND);
    check_convergence();
    world_stop();
}

static size_t idle_bytes(int workers)
{
    start_web(workers, "");
    world_run(5 * SECOND);
    size_t bytes = bytes_written;
    finish();
    return bytes;
}

static void test_a_beat_does_not_grow_with_the_workers(void)
{
    size_t few = idle_bytes(2);
    g_assert_cmpuint(few, >, 0);
    g_assert_cmpuint(idle_bytes(400), <, few * 11 / 10);
}

static size_t rollout_bytes_per_worker(int workers)
{
    start_web(workers, "");
    expect_ok("restart web");
    world_run(3 * SECOND);
    g_assert_cmpint(total_starts(), ==, 2 * (int64_t)workers);
    size_t bytes = bytes_written;
    finish();
    return bytes / (size_t)workers;
}

static void test_a_rollout_costs_the_same_for_each_worker(void)
{
    g_assert_cmpuint(rollout_bytes_per_worker(200), <, rollout_bytes_per_worker(20) * 5 / 4);
}

static void test_a_step_replaces_as_many_as_it_may(void)
{
    start_web(12, "max-unavailable = 5\n");
    int before = checker_count_events("assign");
    expect_ok("restart web");
    world_run(3 * SECOND);
    g_assert_cmpint(total_starts(), ==, 24);
    /* 5, 5 and 2, unless the two hosts' reports arrive apart. */
    g_assert_cmpint(checker_count_events("assign") - before, <=, 5);
    finish();
}

static void test_a_step_replaces_no_more_than_the_canaries(void)
{
    start_web(6, "");
    expect_files_ok("apply web",
                    "workers = 6\nmax-unavailable = 5\ncanary = 2\npromote = manual\n" QUICK
                    "[env]\nNEW = 1");
    world_run(3 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "221111");
    expect_ok("promote web");
    world_run(3 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "222222");
    finish();
}

/* Sets each part of the folder that has this number. NULL deletes it. */
static void edit_parts(const char *folder, int number, const char *text)
{
    g_autoptr(GPtrArray) names = ensemble_list(folder, LATEST);
    int edited = 0;
    EACH (const char, name, names) {
        g_autofree char *path = layout_path(folder, name);
        struct chain_position at = { 0 };
        g_free(chain_parse_path(path, &at));
        if (at.part == number) {
            ensemble_edit(path, text);
            edited++;
        }
    }
    g_assert_cmpint(edited, >, 0);
}

static void fail_over(void)
{
    for (guint i = 0; i < 2; i++) {
        mount_crash(mount_at(i), SECOND);
        world_run(5 * SECOND);
    }
}

static void expect_no_worker_is_disturbed(int stops)
{
    fail_over();
    g_assert_cmpint(total_stops(), ==, stops);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    finish();
}

static void test_a_lost_part_of_an_assignment_is_repaired(const void *text)
{
    start_web(40, "");
    expect_ok("restart web 3");
    world_run(SECOND);
    edit_parts(FOLDER_ASSIGNMENT_PARTS, 1, text);
    world_run(3 * SECOND);
    g_assert_cmpint(checker_count_events("repair"), ==, 1);
    expect_no_worker_is_disturbed(1);
}

static void test_a_lost_patch_is_found_although_a_later_one_undoes_it(void)
{
    start_web(40, "");
    expect_ok("signal web CONT 3");
    world_run(SECOND);
    SCOPED(assignment) *assignment = stored_assignment(shown("web")->id);
    g_assert_cmpint(assignment->chain.part, ==, 2);
    edit_parts(FOLDER_ASSIGNMENT_PARTS, 1, NULL);
    world_run(3 * SECOND);
    g_assert_cmpint(checker_count_events("repair"), ==, 1);
    expect_no_worker_is_disturbed(0);
}

static void test_a_lost_part_of_a_report_is_written_again(const void *text)
{
    start_web(40, "");
    edit_parts(FOLDER_REPORT_PARTS, 0, text);
    expect_no_worker_is_disturbed(0);
}

static void test_a_removed_topology_leaves_no_parts(void)
{
    start_web(40, "");
    expect_ok("restart web");
    world_run(3 * SECOND);
    mount_crash(mount_at(0), SECOND);
    world_run(5 * SECOND);
    g_assert_cmpint(count_nodes_in(FOLDER_ASSIGNMENT_PARTS), >, 0);
    expect_ok("kill web 0");
    world_run(3 * SECOND);
    g_assert_cmpint(count_nodes_in(FOLDER_ASSIGNMENT_PARTS), ==, 0);
    g_assert_cmpint(count_nodes_in(FOLDER_ORDER_PARTS), ==, 0);
    g_assert_cmpint(count_nodes_in(FOLDER_REPORT_PARTS), ==, 2);
    finish();
}

static void test_a_takeover_writes_no_orders_and_goes_on_with_their_chains(void)
{
    start_web(40, "");
    fail_over();
    g_assert_cmpint(orders_written, ==, 0);
    int parts = count_nodes_in(FOLDER_ORDER_PARTS);
    expect_ok("scale web 41");
    world_run(SECOND);
    g_assert_cmpint(count_nodes_in(FOLDER_ORDER_PARTS), ==, parts + 2);
    finish();
}

/* Each has a hundred workers, so that a few fill a commit. `second` may replace the second line. */
static void submit_together(int first, int count, const char *second)
{
    g_auto(GStrv) lines = g_new0(char *, (gsize)count + 1);
    g_auto(GStrv) specs = g_new0(char *, (gsize)count + 1);
    for (int i = 0; i < count; i++) {
        lines[i] = i == 1 && second ? g_strdup(second) : g_strdup_printf("submit t%d", first + i);
        specs[i] = g_strdup("command = run\nworkers = 100\n" QUICK);
    }
    const struct outcome *outcome = mount_send_lines(mount_at(0), lines, specs);
    world_run(0);
    g_assert_true(outcome->answered && outcome->fault == FAULT_NONE);
}

static int start_long_write(void)
{
    script_start(SETTINGS, 4, 1000);
    mount_add(false);
    world_run(SECOND);
    submit_together(0, 20, NULL);
    int accepted = (int)g_hash_table_size(mount_at(0)->topologies);
    g_assert_true(accepted > 1 && accepted < 20);
    g_assert_cmpint(total_starts(), ==, 0);
    return accepted;
}

static void test_orders_wait_for_the_rest_of_a_long_write(void)
{
    int accepted = start_long_write();
    submit_together(accepted, 2, NULL);
    g_assert_cmpint(total_starts(), ==, 100 * ((int64_t)accepted + 2));
    finish();
}

static void test_orders_do_not_wait_long_for_lines_that_never_come(void)
{
    int accepted = start_long_write();
    world_run(SECOND / 4);
    g_assert_cmpint(total_starts(), ==, 100 * (int64_t)accepted);
    finish();
}

static void test_orders_do_not_wait_once_a_kill_is_timed(void)
{
    int accepted = start_long_write();
    submit_together(100, 20, "kill t0 1");
    g_assert_null(shown("t119"));
    g_assert_cmpint(total_starts(), >, 100 * (int64_t)accepted);
    finish();
}

/* Its record and its first orders are made in one commit. */
static void test_orders_do_not_wait_once_a_host_joins(void)
{
    start_long_write();
    const struct node *node = script_add_node(1);
    g_assert_nonnull(shown_supervisor(node->id));
    g_assert_true(node->orders && node->orders->seq > 0);
    finish();
}

static void test_a_takeover_writes_the_orders_that_were_left_unwritten(void)
{
    int accepted = start_long_write();
    mount_crash(mount_at(0), 5 * SECOND);
    world_run(4 * SECOND);
    g_assert_cmpint(total_starts(), ==, 100 * (int64_t)accepted);
    finish();
}

static void test_a_host_hears_of_many_moves_at_once(void)
{
    script_start(SETTINGS, 5, 1000);
    for (int i = 0; i < 8; i++) {
        g_autofree char *line = g_strdup_printf("submit t%d", i);
        expect_files_ok(line, "workers = 500\n" QUICK);
    }
    world_run(SECOND);
    /* A new leader writes each assignment whole, so that few fit in a commit. */
    mount_crash(mount_at(0), 0);
    world_run(3 * SECOND);
    count_writes();
    node_crash(node_at(4), NEVER, true);
    world_run(6 * SECOND);
    g_assert_cmpint(total_starts(), ==, 4800);
    /* Once for its loss, and then once for each host. */
    g_assert_cmpint(orders_written, <=, 6);
    finish();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/chains/beat", test_a_beat_does_not_grow_with_the_workers);
    g_test_add_func("/chains/rollout", test_a_rollout_costs_the_same_for_each_worker);
    g_test_add_func("/chains/step", test_a_step_replaces_as_many_as_it_may);
    g_test_add_func("/chains/step-of-canaries", test_a_step_replaces_no_more_than_the_canaries);
    g_test_add_data_func("/chains/assignment-part-deleted", NULL,
                         test_a_lost_part_of_an_assignment_is_repaired);
    g_test_add_data_func("/chains/assignment-part-damaged", "{",
                         test_a_lost_part_of_an_assignment_is_repaired);
    g_test_add_data_func("/chains/report-part-deleted", NULL,
                         test_a_lost_part_of_a_report_is_written_again);
    g_test_add_data_func("/chains/report-part-damaged", "{",
                         test_a_lost_part_of_a_report_is_written_again);
    g_test_add_func("/chains/undone-patch",
                    test_a_lost_patch_is_found_although_a_later_one_undoes_it);
    g_test_add_func("/chains/removal", test_a_removed_topology_leaves_no_parts);
    g_test_add_func("/chains/takeover",
                    test_a_takeover_writes_no_orders_and_goes_on_with_their_chains);
    g_test_add_func("/chains/long-write", test_orders_wait_for_the_rest_of_a_long_write);
    g_test_add_func("/chains/long-write-ends",
                    test_orders_do_not_wait_long_for_lines_that_never_come);
    g_test_add_func("/chains/long-write-kill", test_orders_do_not_wait_once_a_kill_is_timed);
    g_test_add_func("/chains/long-write-join", test_orders_do_not_wait_once_a_host_joins);
    g_test_add_func("/chains/long-write-takeover",
                    test_a_takeover_writes_the_orders_that_were_left_unwritten);
    g_test_add_func("/chains/many-moves", test_a_host_hears_of_many_moves_at_once);
    return g_test_run();
}
