/* Who is in `endpoints`, planned stops, scale 0, and versions that restart nobody. */
#include "web.h"

#define V1 WEB("slow 1", "workers = 3\n")

static void test_listed_from_the_first_pass(void)
{
    web_start_cluster(3, 2);
    expect_files_ok("submit web", V1);
    world_run(TIME_TO_START - 1);
    g_assert_cmpstr(web_listed(), ==, "");
    world_run(SECOND / 4);
    g_assert_cmpstr(web_listed(), ==, "012");
    world_run(10 * SECOND);
    int64_t commits = checker_commits();
    world_run(MINUTE);
    g_assert_cmpint(checker_commits(), ==, commits);
    web_finish("111");
}

static void test_unready_until_a_pass(void)
{
    web_start(3, 2, V1);
    process_of("web", 1)->misses_until = sim.now + 3 * SECOND;
    world_run(SECOND / 2);
    g_assert_cmpstr(web_listed(), ==, "012");
    world_run(SECOND / 2);
    g_assert_cmpstr(web_listed(), ==, "02");
    g_assert_cmpint(shown_worker("web", 1)->state, ==, WORKER_UNREADY);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_DEGRADED);
    expect_reason("check-failing: worker 1 on node2: it answered 500");
    web_kill_leader();
    world_run(5 * SECOND);
    g_assert_cmpstr(web_listed(), ==, "012");
    g_assert_cmpstr(event_kinds_of("web"), ==, "submit worker-unready worker-ready");
    g_assert_cmpint(total_starts(), ==, 3);
    web_finish("111");
}

static void test_the_watchdog_restarts_an_unready_worker(void)
{
    web_start(3, 2, V1);
    process_of("web", 1)->misses_until = sim.now + 11 * SECOND;
    world_run(20 * SECOND);
    g_assert_cmpstr(web_event_field("worker-exit", "exit"), ==, "check");
    g_assert_cmpint(total_starts(), ==, 4);
    web_finish("111");
}

static void test_unready_once_stable_only_delays_a_rollout(void)
{
    web_start(3, 2, V1);
    web_apply(WEB("slow 2", "workers = 3\nauto-rollback = on"));
    while (!process_of("web", 0) || !process_of("web", 0)->report->stable)
        world_run(SECOND / 10);
    process_of("web", 0)->misses_until = sim.now + 3 * SECOND;
    world_run(2 * SECOND);
    g_assert_cmpint(shown_worker("web", 0)->state, ==, WORKER_UNREADY);
    web_finish("222");
}

static void test_a_rollout_says_that_checks_are_paused(void)
{
    web_start(3, 2, WEB("slow 1", SURGE PAUSE_SIGNALS));
    web_apply(WEB("slow 2", SURGE PAUSE_SIGNALS));
    world_run(5 * SECOND);
    process_of("web", 0)->misses_until = sim.now + 2 * SECOND;
    world_run(SECOND);
    expect_ok("deactivate web");
    world_run(MINUTE);
    expect_reason("check-failing: *; inactive: worker 0 was paused while unready*");
    expect_ok("activate web");
    web_finish("222");
}

static void test_only_an_active_topology_is_listed(const void *file)
{
    web_start(3, 2, file);
    expect_ok("deactivate web");
    g_assert_cmpstr(web_listed(), ==, "");
    expect_ok("rebalance web 2");
    g_assert_cmpstr(web_listed(), ==, "");
    world_run(3 * SECOND);
    g_assert_cmpstr(web_listed(), ==, "");
    expect_ok("activate web");
    world_run(5 * SECOND);
    g_assert_cmpstr(web_listed(), ==, "012");
    expect_ok("kill web 5");
    g_assert_cmpstr(web_listed(), ==, "");
    world_stop();
}

static void test_a_rebalance_delists_whom_it_stops(void)
{
    web_start(3, 2, V1);
    expect_ok("rebalance web 5 -n 2");
    g_assert_cmpint(web_watch(5 * SECOND).fewest_serving, ==, 3);
    g_assert_cmpint(web_watch(5 * SECOND).fewest_serving, ==, 2);
    web_finish("11");
}

static void test_a_rebalance_delists_whom_it_signals(void)
{
    web_start(3, 2, V1 PAUSE_SIGNALS);
    expect_ok("rebalance web 5");
    g_assert_cmpstr(web_listed(), ==, "");
    world_run(6 * SECOND);
    g_assert_cmpstr(web_listed(), ==, "012");
    web_finish("111");
}

static void test_a_lost_host_is_delisted(void)
{
    web_start(3, 1, V1);
    node_crash(node_at(1), SECOND, false);
    g_assert_cmpint(web_watch(10 * SECOND).fewest_serving, ==, 3);
    node_crash(node_at(1), 10 * SECOND, true);
    world_run(5 * SECOND);
    g_assert_cmpstr(web_listed(), ==, "02");
    web_finish("111");
}

static void test_a_stale_mount_keeps_the_list(void)
{
    web_start(3, 2, V1);
    client_cut(mount_at(0)->config.zk, MINUTE);
    world_run(MINUTE - SECOND);
    g_assert_false(mount_at(0)->connected);
    g_assert_cmpstr(web_listed(), ==, "012");
    web_finish("111");
}

static bool is_listed(const struct process *process)
{
    const struct model_worker *line =
        shown("web") ? shown_worker("web", process->report->worker) : NULL;
    return line && line->is_listed && line->pid == process->report->pid;
}

static void expect_delayed_stop(const char *file, const char *command)
{
    web_start(3, 2, file);
    node_at(2)->stop_time = SECOND;
    const struct process *process = process_of("web", 2);
    expect_ok(command);
    for (int i = 0; i < 10 * SECOND && is_listed(process); i++)
        world_run(1);
    world_run(2 * SECOND - 1);
    g_assert_false(process->is_terminating);
    world_run(1);
    g_assert_true(process->is_terminating);
    world_stop();
}

/* nomad#25289 */
static void test_every_planned_stop_is_delayed(const void *file)
{
    static const char *const commands[] = {
        "restart web",   "restart web 2", "scale web 0",    "scale web 2",
        "drain node3 0", "kill web 0",    "rollback web 1", "rebalance web 1 -n 2",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        expect_delayed_stop(file, commands[i]);
}

static void test_a_run_that_was_never_ready_stops_at_once(void)
{
    web_start(3, 2, WEB("hang", ""));
    expect_ok("scale web 0");
    g_assert_cmpint(web_count_processes(), ==, 0);
    web_finish("");
}

static void test_scale_0(void)
{
    web_start(3, 2, V1);
    expect_ok("scale web 0");
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    g_assert_null(shown("web")->reason);
    web_apply(WEB("slow 2", "workers = 3\ncanary = 1\npromote = manual\n" PACKAGE));
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    expect_ok("restart web");
    expect_ok("rebalance web 1");
    web_kill_leader();
    world_run(10 * SECOND);
    g_assert_cmpint(web_count_processes(), ==, 0);
    expect_ok("scale web 2");
    web_finish("22");
}

static void test_launch_timeout_of_its_own(void)
{
    web_start_cluster(3, 2);
    web_apply(WEB("hang", "launch-timeout = 60"));
    expect_files_ok("submit quick", WEB("hang", "launch-timeout = 5"));
    world_run(7 * SECOND);
    g_assert_nonnull(strstr(shown("quick")->reason, "was not running after 5s"));
    world_run(52 * SECOND);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_STARTING);
    world_run(3 * SECOND);
    expect_reason("launch-timeout: worker 0 was not running after 1m*");
    world_stop();
}

static void test_the_schedulers_keys_restart_nobody(const void *files)
{
    static const char *const keys[] = { "workers = 2\n", "workers = 4\n", SURGE,
                                        (SURGE "canary = 1\npromote = manual\n"),
                                        "workers = 3\nauto-rollback = on\n" };
    web_start_cluster(3, 2);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *file = g_strconcat(WEB("slow 1", ""), keys[i], files, NULL);
        web_apply(file);
        world_run(10 * SECOND);
        g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    }
    expect_ok("rollback web");
    world_run(10 * SECOND);
    g_assert_cmpint(total_starts(), ==, 4);
    g_assert_cmpint(total_stops(), ==, 1);
    web_finish("666");
}

static void test_any_other_difference_restarts(void)
{
    static const char *const pairs[][2] = {
        { V1, V1 "# a comment" },
        { V1, V1 "launch-timeout = 30" },
        { V1, V1 PACKAGE },
        { V1 "directory = /srv\n", V1 "directory = /srv\nmax-unavailable = 2" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        web_start(3, 2, pairs[i][0]);
        web_apply(pairs[i][1]);
        world_run(20 * SECOND);
        g_assert_cmpint(total_stops(), ==, 3);
        web_finish("222");
    }
}

static void test_a_restart_outlasts_a_version_that_restarts_nobody(void)
{
    web_start(3, 2, V1);
    expect_ok("restart web");
    web_apply(V1 "auto-rollback = on");
    world_run(20 * SECOND);
    g_assert_cmpint(total_starts(), ==, 6);
    web_finish("222");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/check/first-pass", test_listed_from_the_first_pass);
    g_test_add_func("/check/unready", test_unready_until_a_pass);
    g_test_add_func("/check/watchdog", test_the_watchdog_restarts_an_unready_worker);
    g_test_add_func("/check/unready-late", test_unready_once_stable_only_delays_a_rollout);
    g_test_add_func("/check/paused", test_a_rollout_says_that_checks_are_paused);
    g_test_add_func("/check/launch-timeout", test_launch_timeout_of_its_own);
    g_test_add_data_func("/endpoints/no-signal", V1, test_only_an_active_topology_is_listed);
    g_test_add_data_func("/endpoints/pause-signal", V1 "pause-signal = USR1",
                         test_only_an_active_topology_is_listed);
    g_test_add_data_func("/endpoints/both-signals", V1 PAUSE_SIGNALS,
                         test_only_an_active_topology_is_listed);
    g_test_add_func("/endpoints/rebalance-stops", test_a_rebalance_delists_whom_it_stops);
    g_test_add_func("/endpoints/rebalance-signals", test_a_rebalance_delists_whom_it_signals);
    g_test_add_func("/endpoints/lost-host", test_a_lost_host_is_delisted);
    g_test_add_func("/endpoints/stale", test_a_stale_mount_keeps_the_list);
    g_test_add_data_func("/stop/in-place", V1 "stop-signal = QUIT",
                         test_every_planned_stop_is_delayed);
    g_test_add_data_func("/stop/surging", WEB("slow 1", SURGE), test_every_planned_stop_is_delayed);
    g_test_add_func("/stop/never-ready", test_a_run_that_was_never_ready_stops_at_once);
    g_test_add_func("/scale/0", test_scale_0);
    g_test_add_data_func("/same/bundle", "", test_the_schedulers_keys_restart_nobody);
    g_test_add_data_func("/same/package", PACKAGE, test_the_schedulers_keys_restart_nobody);
    g_test_add_func("/same/other-differences", test_any_other_difference_restarts);
    g_test_add_func("/same/restart", test_a_restart_outlasts_a_version_that_restarts_nobody);
    return g_test_run();
}
