/* Nimbus's behaviour on a fake clock: placement, kill, failure, rebalance, restart and cleanup. */
#include "script.h"

#include "topofs/store/journal.h"

#define FAILURE_SETTINGS "launch-timeout=60,heartbeat-timeout=20"
#define TWO_EXECUTORS "workers = 2\n[executors]\nspout = 2\n"

static void test_takes_the_slots_that_remain(void)
{
    script_start("", 4, 3);
    expect_files_ok("submit a", "workers = 4\n[executors]\nx = 1\ny = 4\nz = 1\n");
    g_assert_cmpstr(hosts_of("a"), ==, "node1 node2 node3 node4");
    g_assert_cmpstr(executor_counts_of("a"), ==, "2 2 1 1");
    expect_files_ok("submit b", "workers = 20\n[executors]\nw = 12\nx = 6\ny = 8\nz = 4\n");
    g_assert_cmpstr(executor_counts_of("b"), ==, "4 4 4 4 4 4 3 3");
    world_run(MINUTE);
    g_assert_cmpint(shown("b")->health, ==, HEALTH_DEGRADED);
    g_assert_true(g_str_has_prefix(shown("b")->reason, "no-slots: 8 of 20"));

    expect_ok("kill a 0");
    g_assert_cmpuint(shown("b")->workers->len, ==, 12);
    world_stop();
}

static void test_more_executors_than_workers(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit a", "workers = 7\n[executors]\nw = 21\nx = 9\ny = 2\nz = 10\n");
    g_assert_cmpstr(executor_counts_of("a"), ==, "6 6 6 6 6 6 6");
    g_assert_cmpstr(shown_worker("a", 0)->executors, ==, "w:0-0,w:7-7,w:14-14,x:0-0,x:7-7,z:3-3");
    world_stop();
}

static void test_never_more_workers_than_executors(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit a", "workers = 4\n[executors]\nx = 3\ny = 1\nz = 1\n"
                                "[tasks]\nx = 0\ny = 2\nz = 5\n");
    g_assert_cmpint(shown("a")->workers_wanted, ==, 2);
    g_assert_cmpstr(shown_worker("a", 0)->executors, ==, "y:0-1");
    g_assert_cmpstr(shown_worker("a", 1)->executors, ==, "z:0-4");
    world_stop();
}

static void test_kill_waits_for_the_message_timeout(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit a", "message-timeout = 20\nworkers = 3\n[executors]\nx = 14\n");
    expect_ok("kill a");
    world_run(20 * SECOND);
    g_assert_cmpint(shown("a")->status, ==, STATUS_KILLED);
    g_assert_cmpstr(executor_counts_of("a"), ==, "5 5 4");
    g_assert_true(process_of("a", 0)->paused);
    g_assert_cmpint(total_stops(), ==, 0);

    world_run(1);
    g_assert_null(shown("a"));
    g_assert_cmpint(count_nodes_in(FOLDER_TOPOLOGIES) + count_nodes_in(FOLDER_ASSIGNMENTS), ==, 0);
    g_assert_cmpint(total_stops(), ==, 3);
    g_assert_cmpint(count_nodes_in(FOLDER_FILES), ==, 1);
    world_run(10 * SECOND);
    g_assert_cmpint(count_nodes_in(FOLDER_FILES) + count_nodes_in(FOLDER_SPECS), ==, 0);
    expect_refusal("kill a", FAULT_NOT_FOUND, "no topology is named a");
    world_stop();
}

static void test_a_name_is_in_use_until_removal(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit a", "message-timeout = 10\n");
    g_autofree char *first = g_strdup(shown("a")->id);
    expect_refusal("submit a", FAULT_EXISTS, "apply");
    expect_ok("kill a");
    expect_refusal("submit a", FAULT_EXISTS, "killed");
    world_run(10 * SECOND + 1);

    expect_files_ok("submit a", "");
    g_assert_cmpstr(shown("a")->id, !=, first);
    world_run(MINUTE);
    g_assert_cmpint(count_nodes_in(FOLDER_FILES), ==, 1);
    check_convergence();
    world_stop();
}

static void test_the_earlier_kill_wins(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit a", "message-timeout = 100\n");
    expect_ok("kill a");
    expect_ok("kill a 10");
    world_run(5 * SECOND);
    expect_ok("kill a 8");
    world_run(1500);
    expect_refusal("activate a", FAULT_BUSY, "a is killed (removal in 4s)");
    world_run(3500);
    g_assert_nonnull(shown("a"));
    world_run(1);
    g_assert_cmpstr(event_kinds_of("a"), ==, "submit kill kill kill remove");
    world_stop();
}

static void delete_by_hand(const char *folder, const char *name)
{
    g_autofree char *path = layout_path(folder, shown(name)->id);
    ensemble_edit(path, NULL);
}

static void test_records_deleted_by_hand(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit both", "");
    expect_files_ok("submit one", "");
    world_run(MINUTE);
    delete_by_hand(FOLDER_TOPOLOGIES, "both");
    delete_by_hand(FOLDER_ASSIGNMENTS, "both");
    delete_by_hand(FOLDER_ASSIGNMENTS, "one");
    world_run(11 * SECOND);
    g_assert_cmpstr(event_kinds_of("both"), ==, "submit remove");
    g_assert_cmpstr(event_kinds_of("one"), ==, "submit repair");
    g_assert_cmpint(total_stops(), ==, 1);
    check_convergence();
    expect_files_ok("submit both", "");
    world_stop();
}

static void test_a_damaged_record_takes_nothing_down(void)
{
    script_start("", 2, 5);
    expect_files_ok("submit bad --inactive", "");
    expect_files_ok("submit good", "");
    g_autofree char *path = layout_path(FOLDER_TOPOLOGIES, shown("bad")->id);
    mount_crash(mount_at(0), SECOND);
    ensemble_edit(path, "{\"id\":");
    world_run(MINUTE);

    g_assert_cmpint(shown("good")->health, ==, HEALTH_HEALTHY);
    g_assert_true(g_str_has_prefix(shown("bad")->reason, "damaged: "));
    g_assert_false(process_of("bad", 0)->paused);
    expect_refusal("activate bad", FAULT_BUSY, "damaged");
    expect_ok("kill bad 0");
    g_assert_null(shown("bad"));
    g_assert_cmpint(total_stops(), ==, 1);
    world_stop();
}

static void test_launch_grace(void)
{
    script_start(FAILURE_SETTINGS, 2, 5);
    expect_files_ok("submit a", "command = hang\nheartbeat = notify\n" TWO_EXECUTORS);
    world_run(59 * SECOND);
    g_assert_cmpint(shown("a")->health, ==, HEALTH_STARTING);
    process_of("a", 0)->acts_at = sim.now;
    int64_t punctual = shown_worker("a", 0)->generation;
    world_run(13 * SECOND);

    g_assert_cmpint(shown_worker("a", 0)->generation, ==, punctual);
    g_assert_cmpstr(hosts_of("a"), ==, "node1 node1");
    g_assert_true(g_str_has_prefix(shown("a")->reason, "launch-timeout: worker 1"));
    g_assert_cmpint(total_stops(), ==, 1);
    world_run(50 * SECOND);
    g_assert_cmpint(total_stops(), ==, 1);
    world_stop();
}

static void test_only_the_silent_worker_moves(void)
{
    script_start(FAILURE_SETTINGS, 2, 5);
    expect_files_ok("submit a", TWO_EXECUTORS);
    world_run(72 * SECOND);
    int64_t generation = shown_worker("a", 0)->generation;
    int64_t port = shown_worker("a", 1)->port;
    process_of("a", 1)->mute = true;
    world_run(20 * SECOND);
    g_assert_cmpint(shown_worker("a", 1)->state, ==, WORKER_LOST);
    g_assert_cmpint(shown_worker("a", 1)->generation, ==, generation);

    world_run(13 * SECOND);
    g_assert_cmpint(shown_worker("a", 1)->port, !=, port);
    g_assert_cmpint(shown_worker("a", 1)->state, ==, WORKER_RUNNING);
    g_assert_cmpint(shown_worker("a", 0)->generation, ==, generation);
    world_stop();
}

static void test_a_supervisor_restarts_under_its_workers(void)
{
    script_start(FAILURE_SETTINGS, 2, 5);
    expect_files_ok("submit a", TWO_EXECUTORS);
    world_run(MINUTE);
    for (int i = 0; i < 8; i++) {
        node_crash(node_at(1), 15 * SECOND, false);
        world_run(16 * SECOND);
    }
    g_assert_cmpint(total_starts(), ==, 2);
    g_assert_cmpint(shown("a")->health, ==, HEALTH_HEALTHY);
    world_stop();
}

static void test_supervisors_die_and_one_joins(void)
{
    script_start(FAILURE_SETTINGS, 2, 5);
    expect_files_ok("submit a", TWO_EXECUTORS);
    world_run(MINUTE);
    node_crash(node_at(1), NEVER, true);
    world_run(19 * SECOND);
    g_assert_cmpstr(hosts_of("a"), ==, "node1 node2");
    world_run(12 * SECOND);
    g_assert_cmpstr(hosts_of("a"), ==, "node1 node1");
    g_assert_cmpint(shown_supervisor("node2")->status, ==, SUPERVISOR_LOST);
    g_assert_cmpint(total_stops(), ==, 0);

    node_crash(node_at(0), NEVER, true);
    world_run(90 * SECOND);
    g_assert_cmpstr(hosts_of("a"), ==, "");
    g_assert_cmpint(shown("a")->health, ==, HEALTH_DOWN);
    g_assert_true(g_str_has_prefix(shown("a")->reason, "supervisor-lost: node1"));
    script_add_node(5);
    g_assert_cmpstr(hosts_of("a"), ==, "node3 node3");
    world_stop();
}

static void test_an_outage_counts_against_nobody(void)
{
    script_start(FAILURE_SETTINGS, 2, 5);
    expect_files_ok("submit a", TWO_EXECUTORS);
    world_run(MINUTE);
    client_cut(mount_at(0)->config.zk, 10 * MINUTE);
    client_cut(node_at(0)->zk, 10 * MINUTE + 15 * SECOND);
    client_cut(node_at(1)->zk, 10 * MINUTE + 15 * SECOND);
    world_run(MINUTE);
    g_assert_false(mount_at(0)->connected);
    expect_refusal("deactivate a", FAULT_UNAVAILABLE, "nothing was done");
    world_run(11 * MINUTE);
    g_assert_cmpint(total_starts(), ==, 2);
    check_convergence();
    world_stop();
}

static void test_a_blocked_port_is_skipped(void)
{
    script_start("", 1, 3);
    int port = 7700;
    g_array_append_val(node_at(0)->blocked, port);
    expect_files_ok("submit a", "");
    g_assert_cmpint(shown_worker("a", 0)->port, ==, 7701);
    g_assert_cmpstr(shown_supervisor("node1")->blocked, ==, "7700");
    g_assert_cmpint(shown_supervisor("node1")->slots_free, ==, 1);
    world_stop();
}

static void test_a_failing_host_is_avoided_for_a_while(void)
{
    script_start("avoid-period=5m", 2, 4);
    node_at(0)->faulty = true;
    expect_files_ok("submit a", "workers = 4");
    world_run(MINUTE);
    g_assert_cmpstr(hosts_of("a"), ==, "node2 node2 node2 node2");
    g_assert_cmpstr(shown_supervisor("node1")->avoided, ==, "host");
    g_assert_cmpuint(shown("a")->errors->len, ==, 6);

    expect_ok("scale a 2");
    expect_files_ok("submit b", "workers = 2");
    g_assert_cmpstr(hosts_of("b"), ==, "node2 node2");
    world_run(5 * MINUTE);
    g_assert_null(shown_supervisor("node1")->avoided);
    world_stop();
}

static void test_bad_code_moves_once_and_blames_no_slot(void)
{
    script_start("", 3, 2);
    expect_files_ok("submit a", "command = crash");
    world_run(10 * MINUTE);
    g_assert_cmpstr(hosts_of("a"), ==, "node2");
    g_assert_null(shown_supervisor("node1")->avoided);
    g_assert_cmpint(shown("a")->deployment, ==, DEPLOYMENT_FAILED);
    g_assert_true(g_str_has_suffix(shown("a")->reason, "in a row (exit 1): see errors"));
    g_assert_cmpuint(shown("a")->errors->len, ==, 10);
    world_stop();
}

static void test_only_a_rebalance_uses_new_supervisors(void)
{
    script_start("", 1, 3);
    expect_files_ok("submit a", "message-timeout = 60\nworkers = 3\n[executors]\nx = 3\n");
    script_add_node(3);
    script_add_node(3);
    world_run(MINUTE);
    expect_ok("rebalance a");
    world_run(60 * SECOND);
    g_assert_cmpstr(hosts_of("a"), ==, "node1 node1 node1");
    g_assert_true(process_of("a", 0)->paused);
    world_run(1);
    g_assert_cmpstr(hosts_of("a"), ==, "node1 node2 node3");
    g_assert_cmpint(total_stops(), ==, 2);
    g_assert_false(process_of("a", 0)->paused);
    expect_refusal("rebalance a -e x=0", FAULT_INVALID, "0");
    expect_refusal("rebalance a -e y=1", FAULT_INVALID, "no component \"y\": it has x");
    world_stop();
}

static void test_rebalance_returns_to_inactive_even_without_slots(void)
{
    script_start("", 1, 3);
    expect_files_ok("submit a --inactive", "[executors]\nx = 2\n[tasks]\nx = 5\n");
    expect_ok("rebalance a 0 -n 3 -e X=9");
    g_assert_cmpint(shown("a")->status, ==, STATUS_INACTIVE);
    g_assert_cmpstr(executor_counts_of("a"), ==, "2 2 1");

    expect_ok("rebalance a 100 -n 2");
    node_crash(node_at(0), NEVER, true);
    world_run(50 * SECOND);
    g_assert_cmpstr(hosts_of("a"), ==, "");
    world_run(51 * SECOND);
    g_assert_cmpint(shown("a")->status, ==, STATUS_INACTIVE);
    g_assert_cmpint(shown("a")->workers_wanted, ==, 2);
    world_stop();
}

static void test_every_command_is_an_event(void)
{
    script_start("", 1, 3);
    expect_files_ok("submit a", "");
    expect_ok("activate a");
    expect_ok("deactivate a");
    expect_ok("activate a");
    expect_ok("rebalance a 0");
    expect_ok("rebalance a 5 -n 2");
    expect_ok("kill a 10");
    world_run(11 * SECOND);
    g_assert_cmpstr(
        event_kinds_of("a"), ==,
        "submit activate deactivate activate rebalance do-rebalance rebalance kill remove");
    g_assert_cmpint(total_starts(), ==, 1);
    world_stop();
}

static void test_a_restart_waits_the_whole_delay_again(void)
{
    script_start("", 1, 3);
    expect_files_ok("submit a", "");
    expect_files_ok("submit b --inactive", "");
    expect_ok("kill a 30");
    expect_ok("rebalance b 30 -n 2");
    world_run(20 * SECOND);
    mount_crash(mount_at(0), 0);
    world_run(30 * SECOND);
    g_assert_cmpint(shown("a")->status, ==, STATUS_KILLED);
    g_assert_cmpint(shown("b")->status, ==, STATUS_REBALANCING);
    world_run(1);
    g_assert_null(shown("a"));
    g_assert_cmpint(shown("b")->status, ==, STATUS_INACTIVE);
    g_assert_cmpuint(shown("b")->workers->len, ==, 2);
    world_stop();
}

static void test_a_standby_keeps_the_deadline(void)
{
    script_start("", 1, 3);
    struct mount *standby = mount_add(false);
    world_run(0);
    expect_files_ok("submit a", "");
    g_assert_cmpint(try_on(standby, "kill a 30", NULL)->fault, ==, FAULT_NONE);
    world_run(10 * SECOND);
    mount_crash(mount_at(0), HOUR);
    world_run(20 * SECOND);
    g_assert_cmpint(standby->role, ==, ROLE_LEADER);
    g_assert_cmpint(count_nodes_in(FOLDER_TOPOLOGIES), ==, 1);
    world_run(1);
    g_assert_cmpint(count_nodes_in(FOLDER_TOPOLOGIES), ==, 0);
    world_stop();
}

static void test_a_neighbour_is_undisturbed(void)
{
    script_start("", 1, 4);
    script_add_node(2);
    expect_files_ok("submit x", "message-timeout = 40\nworkers = 3");
    expect_files_ok("submit y", "workers = 2");
    expect_ok("kill x");
    world_run(32 * SECOND);
    g_assert_cmpint(total_stops(), ==, 0);
    world_run(12 * SECOND);
    g_assert_cmpint(total_stops(), ==, 3);

    world_run(10 * SECOND);
    int64_t commits = checker_commits();
    world_run(100 * SECOND);
    g_assert_cmpint(checker_commits(), ==, commits);
    g_assert_cmpint(total_starts(), ==, 5);
    world_stop();
}

static void test_the_audit_outlasts_the_journal(void)
{
    script_start("audit-retention=1h", 1, 4);
    expect_files_ok("submit a", "");
    expect_ok("kill a 0");
    for (int i = 0; i < JOURNAL_ENTRIES + 100; i++)
        expect_refusal("kill nobody", FAULT_NOT_FOUND, "nobody");
    world_run(MINUTE);
    g_assert_cmpint(count_nodes_in(FOLDER_JOURNAL), ==, JOURNAL_ENTRIES);
    mount_crash(mount_at(0), 0);
    world_run(0);
    g_assert_cmpstr(event_kinds_of("a"), ==, "submit kill remove");

    expect_files_ok("submit b", "");
    world_run(HOUR - 30 * SECOND);
    g_assert_cmpint(count_nodes_in(FOLDER_AUDIT), ==, 1);
    world_stop();
}

/*
 * Its records are too large to repeat in the journal entry, and what follows needs several commits.
 */
static void test_the_largest_topology(void)
{
    script_start("", 2, 500);
    struct mount *standby = mount_add(false);
    world_run(0);
    g_autofree char *padding = g_strnfill(60000, '\1');
    g_autofree char *spec =
        g_strdup_printf("# %s\nworkers = 1000\n[executors]\nx = 10000\n", padding);
    expect_files_ok("submit a", spec);
    world_run(20 * SECOND);
    g_assert_cmpint(shown("a")->workers_running, ==, 1000);
    g_assert_cmpstr(((struct event *)standby->events->pdata[3])->kind, ==, "resync");
    check_convergence();
    world_stop();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/placement/remaining-slots", test_takes_the_slots_that_remain);
    g_test_add_func("/placement/many-executors", test_more_executors_than_workers);
    g_test_add_func("/placement/few-executors", test_never_more_workers_than_executors);
    g_test_add_func("/placement/blocked-port", test_a_blocked_port_is_skipped);
    g_test_add_func("/placement/largest", test_the_largest_topology);
    g_test_add_func("/kill/default-wait", test_kill_waits_for_the_message_timeout);
    g_test_add_func("/kill/name-in-use", test_a_name_is_in_use_until_removal);
    g_test_add_func("/kill/earlier-wins", test_the_earlier_kill_wins);
    g_test_add_func("/kill/neighbour", test_a_neighbour_is_undisturbed);
    g_test_add_func("/failure/launch-grace", test_launch_grace);
    g_test_add_func("/failure/silent-worker", test_only_the_silent_worker_moves);
    g_test_add_func("/failure/supervisor-restart", test_a_supervisor_restarts_under_its_workers);
    g_test_add_func("/failure/supervisors-die", test_supervisors_die_and_one_joins);
    g_test_add_func("/failure/outage", test_an_outage_counts_against_nobody);
    g_test_add_func("/failure/bad-host", test_a_failing_host_is_avoided_for_a_while);
    g_test_add_func("/failure/bad-code", test_bad_code_moves_once_and_blames_no_slot);
    g_test_add_func("/rebalance/new-supervisors", test_only_a_rebalance_uses_new_supervisors);
    g_test_add_func("/rebalance/inactive", test_rebalance_returns_to_inactive_even_without_slots);
    g_test_add_func("/restart/whole-delay", test_a_restart_waits_the_whole_delay_again);
    g_test_add_func("/restart/standby", test_a_standby_keeps_the_deadline);
    g_test_add_func("/records/deleted", test_records_deleted_by_hand);
    g_test_add_func("/records/damaged", test_a_damaged_record_takes_nothing_down);
    g_test_add_func("/events/commands", test_every_command_is_an_event);
    g_test_add_func("/events/audit", test_the_audit_outlasts_the_journal);
    return g_test_run();
}
