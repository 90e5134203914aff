/* Changing what runs, on a fake clock: rollouts, scaling and drains. */
#include "script.h"

#define SHARDS "workers = 3\n[executors]\nshard = 12\n"

static void start_web(const char *spec)
{
    script_start("", 3, 4);
    EACH (struct node, node, world.nodes)
        node->stop_time = SECOND / 2;
    expect_files_ok("submit web", spec);
    world_run(MINUTE);
}

static int serving(void)
{
    int count = 0;
    EACH (const struct node, node, world.nodes) {
        EACH (const struct process, process, node->processes)
            count += process->report->state == WORKER_RUNNING && !process->paused;
    }
    return count;
}

static int fewest_serving_for(msec duration)
{
    int fewest = serving();
    for (msec passed = 0; passed < duration; passed += 50) {
        world_run(50);
        fewest = MIN(fewest, serving());
    }
    return fewest;
}

static void test_rolls_within_max_unavailable(void)
{
    start_web("workers = 5");
    expect_files_ok("apply web", "command = run 2\nworkers = 5\nmax-unavailable = 2");
    g_assert_cmpstr(versions_of("web"), ==, "22111");
    g_assert_cmpint(fewest_serving_for(10 * SECOND), ==, 3);
    g_assert_cmpstr(versions_of("web"), ==, "22222");
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_PENDING);
    world_run(10 * SECOND);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);

    expect_files_ok("apply web", "command = run 2\nworkers = 5\nmax-unavailable = 2");
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->version, ==, 2);
    g_assert_cmpint(total_starts(), ==, 10);
    world_stop();
}

static void test_a_bad_version_halts(const void *command)
{
    start_web("workers = 3");
    expect_files_ok("apply web", command);
    g_assert_cmpint(fewest_serving_for(3 * MINUTE), ==, 2);
    g_assert_cmpstr(versions_of("web"), ==, "211");
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_FAILED);
    g_assert_cmpint(shown("web")->workers_wanted, ==, 3);

    expect_ok("scale web 4");
    g_assert_cmpstr(versions_of("web"), ==, "2111");
    world_run(5 * SECOND);
    expect_ok("rollback web");
    g_assert_cmpint(fewest_serving_for(MINUTE), ==, 3);
    g_assert_cmpstr(versions_of("web"), ==, "3333");
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    check_convergence();
    world_stop();
}

static void test_a_later_run_that_hangs_halts(void)
{
    start_web("workers = 3");
    expect_files_ok("apply web", "command = hang\nheartbeat = notify");
    world_run(SECOND);
    node_fail_process(node_at(0), process_of("web", 0));
    world_run(2 * MINUTE - SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_RUNNING);
    world_run(12 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpstr(versions_of("web"), ==, "211");
    world_stop();
}

static void test_a_slow_stop_is_no_late_start(void)
{
    start_web("workers = 1");
    process_of("web", 0)->report->state = WORKER_RESTARTING;
    world_run(5 * MINUTE);
    g_assert_cmpint(shown_worker("web", 0)->state, ==, WORKER_RESTARTING);
    g_assert_cmpint(total_stops(), ==, 0);
    world_stop();
}

static void test_a_failure_stalls_the_rollout(void)
{
    start_web("workers = 4");
    expect_files_ok("apply web", "command = run 2\nworkers = 4");
    world_run(2 * SECOND);
    node_fail_process(node_at(0), process_of("web", 0));
    world_run(9 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "2211");
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    world_stop();
}

/* Each run lasts until it is stable, but the two workers are never stable at the same time. */
static void test_kept_workers_that_exit_in_turn_halt(void)
{
    start_web("workers = 2");
    expect_files_ok("apply web", "workers = 3");
    for (int turn = 0; turn < 3; turn++) {
        g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_RUNNING);
        struct node *node = node_named(shown_worker("web", turn % 2)->supervisor);
        node_fail_process(node, process_of("web", turn % 2));
        world_run(8 * SECOND);
    }
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpint(total_stops(), ==, 0);
    world_stop();
}

static void roll_out_onto_a_bad_host(void)
{
    start_web("workers = 3");
    node_at(0)->faulty = true;
    expect_files_ok("apply web", "command = run 2\nworkers = 3");
    world_run(MINUTE);
}

static void test_a_bad_host_does_not_defeat_a_rollback(void)
{
    roll_out_onto_a_bad_host();
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    expect_ok("rollback web");
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    world_stop();
}

static void test_a_restart_leaves_a_failed_version_failed(void)
{
    roll_out_onto_a_bad_host();
    expect_ok("restart web");
    world_run(MINUTE);
    g_assert_cmpint(total_stops(), ==, 5);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_true(g_str_has_suffix(event_kinds_of("web"), "restart rollout-failed"));
    world_stop();
}

static void test_a_rollback_undoes_only_the_files_counts(void)
{
    start_web("workers = 2");
    expect_files_ok("apply web", "command = run 2\nworkers = 3");
    world_run(MINUTE);
    expect_ok("rollback web");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "33");

    expect_files_ok("apply web", "command = crash\nworkers = 3");
    expect_ok("scale web 6");
    world_run(MINUTE);
    expect_ok("rollback web");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "555555");
    world_stop();
}

static void test_a_new_version_fixes_a_crash_loop(void)
{
    start_web("command = crash\nworkers = 3");
    expect_refusal("rollback web", FAULT_INVALID, "no earlier version");
    expect_files_ok("apply web", "workers = 3");
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    world_stop();
}

static void test_five_versions_are_kept(void)
{
    start_web("workers = 1");
    for (int version = 2; version <= 8; version++) {
        g_autofree char *spec = g_strdup_printf("command = run %d", version);
        expect_files_ok("apply web", spec);
        world_run(20 * SECOND);
    }
    g_assert_cmpuint(shown("web")->versions->len, ==, 5);
    g_assert_cmpint(count_nodes_in(FOLDER_FILES), ==, 5);
    expect_refusal("rollback web 3", FAULT_INVALID, "not kept");
    expect_ok("rollback web 4");
    world_run(20 * SECOND);
    g_assert_cmpstr(shown("web")->spec, ==, "command = run 4");
    g_assert_cmpint(shown("web")->version, ==, 9);

    /* The last version that worked is kept, however many later ones fail. */
    for (int version = 10; version <= 16; version++) {
        g_autofree char *spec = g_strdup_printf("command = crash %d", version);
        expect_files_ok("apply web", spec);
        world_run(20 * SECOND);
    }
    expect_ok("rollback web");
    world_run(MINUTE);
    g_assert_cmpstr(shown("web")->spec, ==, "command = run 4");
    check_convergence();
    world_stop();
}

static void test_task_counts_are_fixed(void)
{
    start_web(SHARDS);
    static const char *const changed[] = { "[executors]\nshard = 13", "", SHARDS "other = 1" };
    for (size_t i = 0; i < G_N_ELEMENTS(changed); i++)
        g_assert_cmpint(try_files("apply web", changed[i])->fault, ==, FAULT_INVALID);
    expect_files_ok("apply web", "workers = 3\n[executors]\nshard = 4\n[tasks]\nshard = 12");
    world_run(MINUTE);
    g_assert_cmpstr(executor_counts_of("web"), ==, "2 1 1");
    world_stop();
}

static void test_a_scaled_count_survives_apply(void)
{
    start_web("workers = 2");
    expect_ok("scale web 4");
    expect_files_ok("apply web", "command = run 2\nworkers = 2");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "2222");
    expect_files_ok("apply web", "command = run 3\nworkers = 5");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "33333");

    /* Whichever of the file and the operator set the count last wins. */
    expect_files_ok("apply web", "command = run 4\nworkers = 1");
    expect_ok("scale web 3");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "444");
    world_stop();
}

static void test_clashes_in_mid_rollout(void)
{
    start_web(SHARDS);
    expect_files_ok("apply web", "command = run 2\n" SHARDS);
    expect_files_ok("apply web", "command = run 3\n" SHARDS);
    g_assert_cmpint(((struct model_version *)shown("web")->versions->pdata[1])->rollout, ==,
                    ROLLOUT_FAILED);
    expect_ok("rebalance web 30 -n 4");
    world_run(29 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "311");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "3333");

    expect_files_ok("apply web", "command = run 4\n" SHARDS);
    expect_ok("kill web 30");
    world_run(29 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "4333");
    g_assert_cmpstr(event_kinds_of("web"), ==,
                    "submit apply apply rollout-failed rebalance do-rebalance rollout-done apply "
                    "kill rollout-failed");
    world_stop();
}

static void test_restart_rolls(void)
{
    start_web(SHARDS);
    expect_ok("restart web");
    g_assert_cmpint(fewest_serving_for(MINUTE), ==, 2);
    g_assert_cmpint(total_starts(), ==, 6);
    expect_ok("restart web 1");
    expect_refusal("restart web 3", FAULT_INVALID, "no worker 3");
    world_run(MINUTE);
    g_assert_cmpint(total_starts(), ==, 7);
    g_assert_cmpint(shown("web")->version, ==, 1);
    world_stop();
}

static void test_scale_restarts_only_what_changes(void)
{
    start_web("workers = 3\n[executors]\nshard = 4\n");
    expect_ok("scale web 4");
    world_run(MINUTE);
    g_assert_cmpint(total_stops(), ==, 1);
    expect_ok("scale web 3");
    world_run(MINUTE);
    g_assert_cmpint(total_stops(), ==, 3);
    g_assert_cmpint(total_starts(), ==, 6);
    world_stop();
}

static void test_drain_moves_one_at_a_time(void)
{
    start_web("workers = 6\n[executors]\nshard = 12\n");
    expect_ok("drain node2 5");
    g_assert_true(process_of("web", 1)->paused);
    g_assert_cmpint(fewest_serving_for(5 * SECOND), ==, 5);
    g_assert_cmpint(total_stops(), ==, 0);
    g_assert_cmpint(fewest_serving_for(7 * SECOND + SECOND / 2), ==, 5);
    g_assert_cmpint(shown_supervisor("node2")->status, ==, SUPERVISOR_DRAINING);
    world_run(SECOND);
    g_assert_cmpint(shown_supervisor("node2")->status, ==, SUPERVISOR_DRAINED);
    g_assert_cmpint(serving(), ==, 6);

    expect_refusal("forget node2", FAULT_BUSY, "still reporting");
    node_crash(node_at(1), 5 * MINUTE, true);
    world_run(4 * MINUTE);
    g_assert_cmpint(shown_supervisor("node2")->status, ==, SUPERVISOR_DRAINED);
    world_run(2 * MINUTE);
    g_assert_cmpint(shown_supervisor("node2")->slots_free, ==, 0);
    expect_ok("resume node2");
    world_run(MINUTE);
    g_assert_cmpint(shown_supervisor("node2")->slots_free, ==, 4);
    g_assert_cmpint(total_stops(), ==, 2);
    world_stop();
}

static void test_drain_without_room(void)
{
    start_web("workers = 9\n[executors]\nshard = 18\n");
    expect_refusal("drain node1 0", FAULT_NO_ROOM, "3 workers, and the others have 2 spare slots");
    expect_ok("drain node1 0 --force");
    world_run(MINUTE);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINED);
    g_assert_cmpuint(shown("web")->workers->len, ==, 8);
    expect_ok("resume node1");
    g_assert_cmpuint(shown("web")->workers->len, ==, 9);
    world_stop();
}

static void test_a_stalled_drain_says_why(void)
{
    start_web(SHARDS);
    expect_ok("drain node1 5");
    expect_files_ok("submit filler", "workers = 6");
    world_run(MINUTE);
    g_assert_nonnull(strstr(shown_supervisor("node1")->reason, "no other supervisor has a free"));

    node_at(1)->faulty = node_at(2)->faulty = true;
    expect_ok("kill filler 0");
    world_run(MINUTE);
    g_assert_cmpuint(shown_supervisor("node1")->used_slots->len, ==, 0);
    g_assert_nonnull(strstr(shown_supervisor("node1")->reason, "of web has moved to node"));
    world_stop();
}

static void test_resume_ends_a_pause(void)
{
    start_web(SHARDS);
    expect_ok("drain node1");
    world_run(10 * SECOND);
    expect_ok("resume node1");
    g_assert_cmpint(fewest_serving_for(MINUTE), ==, 3);
    world_stop();
}

static void test_forget(void)
{
    start_web(SHARDS);
    node_crash(node_at(2), MINUTE, true);
    world_run(3 * SECOND);
    expect_ok("forget node3");
    g_assert_null(shown_supervisor("node3"));
    g_assert_cmpstr(hosts_of("web"), ==, "node1 node2 node1");
    g_assert_cmpint(count_nodes_in(FOLDER_SUPERVISORS) + count_nodes_in(FOLDER_ORDERS), ==, 4);
    world_run(MINUTE);
    g_assert_cmpint(shown_supervisor("node3")->status, ==, SUPERVISOR_UP);
    world_stop();
}

static enum rollout first_version(void)
{
    SCOPED(topology) *stored = stored_topology(shown("web")->id);
    return topology_version(stored, 1)->rollout;
}

static void test_a_first_version_is_done_once_stable(void)
{
    script_start("", 3, 4);
    expect_files_ok("submit web", "workers = 3");
    world_run(5 * SECOND);
    g_assert_cmpint(first_version(), ==, ROLLOUT_NONE);

    /* The workers that a failed rollout leaves on it also prove it good. */
    expect_files_ok("apply web", "command = crash\nworkers = 3");
    world_run(MINUTE);
    g_assert_cmpint(first_version(), ==, ROLLOUT_DONE);
    expect_ok("rollback web");
    world_stop();
}

static void test_no_rollback_to_a_version_that_never_ran(void)
{
    start_web("command = crash 1");
    expect_files_ok("apply web", "command = crash 2");
    world_run(MINUTE);
    g_assert_cmpint(first_version(), ==, ROLLOUT_NONE);
    expect_refusal("rollback web", FAULT_INVALID, "no earlier version that was done");
    expect_ok("rollback web 1");
    world_stop();
}

static void test_only_a_forced_drain_passes_a_failing_replacement(const void *force)
{
    script_start("", 1, 4);
    expect_files_ok("submit web", "workers = 3");
    world_run(MINUTE);
    script_add_node(4)->faulty = true;
    expect_ok(force ? "drain node1 0 --force" : "drain node1 0");
    world_run(MINUTE);

    const struct model_supervisor *left = shown_supervisor("node1");
    g_assert_cmpint(left->status, ==, force ? SUPERVISOR_DRAINED : SUPERVISOR_DRAINING);
    g_assert_cmpuint(node_at(0)->processes->len, ==, force ? 0 : 2);
    if (!force)
        g_assert_nonnull(strstr(left->reason, "worker 0 of web has moved to node2, and fails"));
    world_stop();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rollout/max-unavailable", test_rolls_within_max_unavailable);
    g_test_add_data_func("/rollout/crash", "command = crash\nworkers = 1",
                         test_a_bad_version_halts);
    g_test_add_data_func("/rollout/hang", "command = hang\nheartbeat = notify\nworkers = 1",
                         test_a_bad_version_halts);
    g_test_add_func("/rollout/later-run-hangs", test_a_later_run_that_hangs_halts);
    g_test_add_func("/restart/slow-stop", test_a_slow_stop_is_no_late_start);
    g_test_add_func("/rollout/one-failure", test_a_failure_stalls_the_rollout);
    g_test_add_func("/rollout/kept-workers-exit", test_kept_workers_that_exit_in_turn_halt);
    g_test_add_func("/rollout/bad-host", test_a_bad_host_does_not_defeat_a_rollback);
    g_test_add_func("/rollout/restart-failed", test_a_restart_leaves_a_failed_version_failed);
    g_test_add_func("/rollout/rollback-counts", test_a_rollback_undoes_only_the_files_counts);
    g_test_add_func("/rollout/fixes-crash-loop", test_a_new_version_fixes_a_crash_loop);
    g_test_add_func("/rollout/versions-kept", test_five_versions_are_kept);
    g_test_add_func("/rollout/task-counts", test_task_counts_are_fixed);
    g_test_add_func("/rollout/worker-count", test_a_scaled_count_survives_apply);
    g_test_add_func("/rollout/clashes", test_clashes_in_mid_rollout);
    g_test_add_func("/rollout/restart", test_restart_rolls);
    g_test_add_func("/scale/fewest-restarts", test_scale_restarts_only_what_changes);
    g_test_add_func("/drain/one-at-a-time", test_drain_moves_one_at_a_time);
    g_test_add_func("/drain/no-room", test_drain_without_room);
    g_test_add_func("/drain/stalled", test_a_stalled_drain_says_why);
    g_test_add_func("/drain/resume", test_resume_ends_a_pause);
    g_test_add_func("/drain/forget", test_forget);
    g_test_add_data_func("/drain/failing-replacement", NULL,
                         test_only_a_forced_drain_passes_a_failing_replacement);
    g_test_add_data_func("/drain/failing-replacement-forced", "",
                         test_only_a_forced_drain_passes_a_failing_replacement);
    g_test_add_func("/rollout/first-version", test_a_first_version_is_done_once_stable);
    g_test_add_func("/rollout/never-ran", test_no_rollback_to_a_version_that_never_ran);
    return g_test_run();
}
