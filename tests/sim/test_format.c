/* upgrade-format, and hosts or records of another release. */
#include "script.h"

#include "topofs/base/limits.h"

/* A server may lag for a session-timeout, and must not make a supervisor look lost by that. */
#define SETTINGS "monitor-interval=1,heartbeat-timeout=3,session-timeout=2"
#define QUICK "ready-after = 0\nstable-after = 0.1\n"

static void start_in_format_1(guint32 seed, int nodes)
{
    world_start(seed, SETTINGS);
    world_start_in_format_1();
    mount_add(false);
    for (int i = 0; i < nodes; i++)
        node_add(4)->format = FORMAT_1;
    world_run(2 * SECOND);
}

static void upgrade_node(struct node *node)
{
    node->format = FORMAT_NEWEST;
    node_crash(node, SECOND / 10, false);
    world_run(SECOND);
}

static struct node *add_node_without(const char *key)
{
    struct node *node = node_add(4);
    for (int bit = 0; spec_key_name(bit); bit++) {
        if (strcmp(spec_key_name(bit), key) == 0)
            node->keys &= ~((key_set)1 << bit);
    }
    world_run(0);
    return node;
}

static void finish(void)
{
    world_run(10 * SECOND);
    check_convergence();
    world_stop();
}

static void test_every_known_supervisor_must_read_it(void)
{
    start_in_format_1(0, 3);
    expect_refusal("upgrade-format 2", FAULT_BUSY,
                   "3 supervisors cannot read format 2, or cannot be asked (node1, node2, node3)");
    upgrade_node(node_at(0));
    upgrade_node(node_at(1));
    node_crash(node_at(1), HOUR, true);
    node_crash(node_at(2), HOUR, true);
    world_run(5 * SECOND);
    /* The next leader has heard no report from those two. */
    mount_crash(mount_at(0), SECOND);
    world_run(10 * SECOND);
    expect_refusal("upgrade-format 2", FAULT_BUSY, "(node3)");
    g_assert_cmpint(checker_format(), ==, FORMAT_1);

    expect_ok("forget node3");
    expect_ok("upgrade-format 2");
    g_assert_cmpint(checker_format(), ==, FORMAT_2);
    finish();
}

static void test_a_supervisor_that_this_leader_has_not_heard_counts_as_old(void)
{
    start_in_format_1(0, 1);
    upgrade_node(node_at(0));
    mount_crash(mount_at(0), 10 * SECOND);
    node_at(0)->format = FORMAT_1;
    node_crash(node_at(0), HOUR, true);
    world_run(11 * SECOND);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_UP);
    expect_refusal("upgrade-format 2", FAULT_BUSY, "(node1)");
    world_run(10 * SECOND);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_LOST);
    expect_refusal("upgrade-format 2", FAULT_BUSY, "(node1)");
    finish();
}

static void test_it_only_moves_to_a_known_newer_format(void)
{
    start_in_format_1(0, 0);
    expect_refusal("upgrade-format 3", FAULT_UNSUPPORTED, "no format after 2");
    expect_ok("upgrade-format 1");
    g_assert_cmpint(checker_format(), ==, FORMAT_1);
    expect_ok("upgrade-format 2");
    expect_ok("upgrade-format 2");
    expect_refusal("upgrade-format 1", FAULT_INVALID, "restore a backup");
    finish();
}

/* The checker requires at each commit that the root and the head agree. */
static void test_the_leader_may_die_at_any_call(void)
{
    int interrupted = 0;
    for (guint32 seed = 0; seed < 200; seed++) {
        start_in_format_1(seed, 1);
        mount_add(false);
        upgrade_node(node_at(0));
        expect_files_ok("submit web", "workers = 2\n" QUICK);
        expect_files_ok("apply web", "workers = 2\n" QUICK "# again");
        world_run(2 * SECOND);
        int starts = total_starts();

        world_set_faults(8 + pick(24));
        const struct outcome *outcome = mount_send(mount_at(seed % 2), "upgrade-format 2", NULL);
        world_run(SECOND);
        world_set_faults(0);
        world_run(20 * SECOND);
        interrupted += outcome->orphaned;
        expect_ok("upgrade-format 2");
        g_assert_cmpint(total_starts(), ==, starts);
        finish();
    }
    g_assert_cmpint(interrupted, >, 0);
}

/* The upgrade and the submit share a commit, which fails if the upgrade is withdrawn just then. */
static void test_a_submit_outlasts_a_withdrawn_upgrade(void)
{
    int withdrawn = 0;
    for (guint32 seed = 0; seed < 300; seed++) {
        start_in_format_1(seed, 0);
        struct mount *standby = mount_add(false);
        world_run(SECOND);
        const struct outcome *upgrade = mount_send(standby, "upgrade-format 2", NULL);
        mount_step(standby);
        mount_send(mount_at(0), "submit web", "command = run");
        mount_cancel(upgrade);
        world_set_faults(16);
        mount_step(mount_at(0));
        world_set_faults(0);
        world_run(20 * SECOND);
        withdrawn += upgrade->fault == FAULT_INTERRUPTED;
        finish();
    }
    g_assert_cmpint(withdrawn, >, 0);
}

/* JSON spells each of these control characters in six bytes, and the record has them twice. */
static void test_the_largest_spec_is_migrated(void)
{
    start_in_format_1(0, 0);
    g_autofree char *value = g_strnfill(LIMIT_SPEC_BYTES - 64, '\1');
    g_autofree char *text = g_strconcat("[env]\nA=", value, NULL);
    expect_files_ok("submit one", text);
    expect_files_ok("submit two", text);
    script_add_node(2);
    expect_ok("upgrade-format 2");
    finish();
}

static void test_an_old_supervisor_that_joins_late_gets_no_worker(void)
{
    script_start(SETTINGS, 0, 0);
    node_add(4)->format = FORMAT_1;
    world_run(0);
    expect_files_ok("submit web", QUICK);
    g_assert_cmpstr(hosts_of("web"), ==, "");
    g_assert_true(g_str_has_prefix(shown_supervisor("node1")->reason, "too-old: "));
    upgrade_node(node_at(0));
    g_assert_cmpstr(hosts_of("web"), ==, "node1");
    finish();
}

static void test_a_worker_goes_only_where_its_keys_are_supported(void)
{
    script_start(SETTINGS, 0, 0);
    add_node_without("watchdog");
    expect_files_ok("submit plain", QUICK);
    expect_files_ok("submit web", "workers = 2\nwatchdog = 5\n" QUICK);
    g_assert_cmpstr(hosts_of("plain"), ==, "node1");
    g_assert_cmpstr(hosts_of("web"), ==, "");
    g_assert_true(g_pattern_match_simple("no-host: *watchdog*", shown("web")->reason));

    script_add_node(4);
    world_run(2 * SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node2 node2");
    expect_refusal("drain node2", FAULT_NO_ROOM, "have 0 spare slots");
    finish();
}

static void test_a_rollout_moves_a_worker_or_fails_untouched(void)
{
    script_start(SETTINGS, 0, 0);
    add_node_without("watchdog");
    expect_files_ok("submit web", QUICK);
    world_run(SECOND);
    expect_files_ok("apply web", "watchdog = 5\n" QUICK);
    world_run(SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpint(total_stops(), ==, 0);

    script_add_node(4);
    expect_ok("rollback web 2");
    world_run(2 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    g_assert_cmpstr(hosts_of("web"), ==, "node2");
    finish();
}

/* Only a mount that may lead makes the folders, and this root has none. */
static void test_an_observer_that_comes_before_the_folders_hears_reports(void)
{
    world_start(0, SETTINGS);
    world_start_in_format_1();
    mount_add(true);
    world_run(SECOND);
    mount_add(false);
    node_add(4);
    world_run(10 * SECOND);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_UP);
    finish();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/format/every-supervisor", test_every_known_supervisor_must_read_it);
    g_test_add_func("/format/only-forward", test_it_only_moves_to_a_known_newer_format);
    g_test_add_func("/format/leader-dies", test_the_leader_may_die_at_any_call);
    g_test_add_func("/format/late-old-supervisor",
                    test_an_old_supervisor_that_joins_late_gets_no_worker);
    g_test_add_func("/format/keys/placement", test_a_worker_goes_only_where_its_keys_are_supported);
    g_test_add_func("/format/keys/rollout", test_a_rollout_moves_a_worker_or_fails_untouched);
    g_test_add_func("/format/observer-before-the-folders",
                    test_an_observer_that_comes_before_the_folders_hears_reports);
    g_test_add_func("/format/largest-spec", test_the_largest_spec_is_migrated);
    g_test_add_func("/format/unheard-supervisor",
                    test_a_supervisor_that_this_leader_has_not_heard_counts_as_old);
    g_test_add_func("/format/withdrawn", test_a_submit_outlasts_a_withdrawn_upgrade);
    return g_test_run();
}
