/* max-surge: rollouts, restarts and drains that start a worker before they stop one. */
#include "web.h"

#define V1 WEB("slow 1", SURGE)
#define V2 WEB("slow 2", SURGE)

static void expect_extremes(msec duration, int fewest_serving, int most_processes)
{
    struct extremes seen = web_watch(duration);
    g_assert_cmpint(seen.fewest_serving, ==, fewest_serving);
    g_assert_cmpint(seen.most_processes, ==, most_processes);
}

static void test_the_switch_comes_before_the_stop(void)
{
    web_start(3, 2, V1);
    struct process *old = process_of("web", 0);
    int64_t pids = web_pids();
    web_apply(V2);
    g_assert_cmpint(web_replacement(0)->report->generation, >, old->report->generation);
    g_assert_cmpint(shown("web")->workers_surging, ==, 1);
    world_run(TIME_TO_START - 1);
    g_assert_cmpstr(versions_of("web"), ==, "111");
    g_assert_cmpint(web_pids(), ==, pids);

    world_run(SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "211");
    g_assert_cmpstr(web_listed(), ==, "012");
    g_assert_true(old->is_dismissed && !old->is_terminating);
    g_assert_cmpint(shown("web")->workers_surging, ==, 1);
    g_assert_null(web_replacement(1));
    expect_extremes(10 * SECOND, 3, 4);
    g_assert_cmpstr(hosts_of("web"), ==, "node1 node2 node3");
    web_finish("222");
}

static void test_several_at_a_time(void)
{
    web_start(3, 4, WEB("slow 1", "workers = 5"));
    web_apply(WEB("slow 2", "workers = 5\nmax-surge = 2\nmax-unavailable = 2"));
    expect_extremes(15 * SECOND, 5, 7);
    web_finish("22222");
}

static void test_it_counts_when_both_processes_stop(void)
{
    web_start(3, 2, V1);
    web_apply(V2);
    world_run(TIME_TO_START + SECOND / 2);
    g_assert_cmpstr(versions_of("web"), ==, "211");
    expect_ok("scale web 0");
    expect_ok("scale web 3");
    g_assert_cmpint(shown("web")->workers_surging, ==, 1);
    expect_extremes(15 * SECOND, 0, 4);
    web_finish("222");
}

static void test_one_spare_slot_is_enough(void)
{
    web_start(2, 2, V1);
    web_apply(WEB("slow 2", "workers = 3\nmax-surge = 3\nmax-unavailable = 1"));
    expect_extremes(15 * SECOND, 3, 4);
    web_finish("222");
}

static void test_no_spare_slot_uses_max_unavailable(void)
{
    web_start(3, 1, V1);
    web_apply(WEB("slow 2", "workers = 3\nmax-surge = 1\nmax-unavailable = 2"));
    expect_extremes(15 * SECOND, 1, 3);
    web_finish("222");
}

static void test_no_spare_slot_waits(const void *by_kill)
{
    web_start(4, 1, V1);
    expect_files_ok("submit filler", "workers = 1");
    web_apply(V2);
    expect_extremes(MINUTE, 3, 3);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_RUNNING);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    expect_reason("no-slots: the rollout waits for a spare slot*");
    if (by_kill)
        expect_ok("kill filler 0");
    else
        script_add_node(1);
    g_assert_nonnull(web_replacement(0));
    g_assert_null(shown("web")->reason);
    expect_extremes(15 * SECOND, 3, 4);
    web_finish("222");
}

/* moby#34111 */
static void test_a_bad_replacement_harms_nobody(const void *file)
{
    web_start(3, 2, V1);
    int64_t pids = web_pids();
    web_apply(file);
    expect_extremes(30 * SECOND, 3, 4);
    g_assert_cmpint(web_pids(), ==, pids);
    g_assert_cmpint(web_count_processes(), ==, 3);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_FAILED);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    g_assert_cmpint(((struct model_error *)shown("web")->errors->pdata[0])->version, ==, 2);

    expect_ok("rollback web");
    g_assert_cmpint(web_pids(), ==, pids);
    web_finish("333");
}

static void test_a_replacement_says_what_it_misses(void)
{
    web_start(3, 2, V1);
    web_apply(WEB("hang", SURGE "launch-timeout = 5"));
    world_run(5 * SECOND);
    expect_reason("check-failing: the replacement of worker 0 on node1 *: it did not answer");
    world_run(2 * SECOND);
    g_assert_cmpstr(web_event_field("rollout-failed", "reason"), ==,
                    "worker 0 on node1 missed launch-timeout: it did not answer");
    world_stop();
}

static void test_a_replacement_that_reloads_waits(void)
{
    const char *file = "command = run\nheartbeat = notify\nwatchdog = 100\n" SURGE;
    web_start(3, 2, file);
    expect_files_ok("apply web", "command = slow\nheartbeat = notify\nwatchdog = 100\n" SURGE);
    struct process *replacement = web_replacement(0);
    replacement->acts_at = sim.now + 5 * SECOND;
    process_send(node_at(0), replacement, (struct worker_event){ .kind = ON_READY });
    process_send(node_at(0), replacement, (struct worker_event){ .kind = ON_WITHDRAW });
    expect_extremes(4 * SECOND, 3, 4);
    expect_reason("unlisted: the replacement of worker 0 on node1 *");
    web_finish("222");
}

static void test_workers_that_are_down_need_no_slot(void)
{
    web_start(3, 1, WEB("hang", SURGE));
    web_apply(V2);
    web_finish("222");
}

/* How many more workers the fullest host has than the emptiest. */
static guint skew(void)
{
    guint fewest = G_MAXUINT;
    guint most = 0;
    EACH (const struct node, node, world.nodes) {
        fewest = MIN(fewest, node->processes->len);
        most = MAX(most, node->processes->len);
    }
    return most - fewest;
}

static void expect_no_more_skew(const int slots[3], int workers, int surge)
{
    web_start_cluster(0, 0);
    for (int i = 0; i < 3; i++)
        script_add_node(slots[i]);
    g_autofree char *file = g_strdup_printf(
        WEB("slow", "workers = %d\nmax-surge = %d\nmax-unavailable = 0"), workers, surge);
    expect_files_ok("submit web", file);
    world_run(2 * SECOND);
    guint before = skew();
    expect_ok("restart web");
    world_run((4 * workers + 3) * SECOND);
    g_assert_cmpint(total_stops(), ==, workers);
    if (skew() > before)
        g_error("%d workers on %d, %d and %d slots end uneven with max-surge = %d: %s", workers,
                slots[0], slots[1], slots[2], surge, hosts_of("web"));
    world_stop();
}

/* kubernetes#98215 */
static void test_it_ends_evenly_spread(void)
{
    for (int i = 0; i < 3 * 3 * 3; i++) {
        const int slots[] = { 1 + i % 3, 1 + i / 3 % 3, 1 + i / 9 };
        for (int workers = 2; workers < slots[0] + slots[1] + slots[2]; workers++) {
            for (int surge = 1; surge <= 3; surge += 2)
                expect_no_more_skew(slots, workers, surge);
        }
    }
}

static void test_restart(void)
{
    web_start(3, 2, V1);
    expect_ok("restart web");
    expect_extremes(15 * SECOND, 3, 4);
    g_assert_cmpint(total_starts(), ==, 6);
    web_finish("111");
}

static void test_restart_one(void)
{
    web_start(3, 2, V1);
    expect_ok("restart web 1");
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_PENDING);
    expect_refusal("restart web 1", FAULT_BUSY, "already starting");
    expect_extremes(5 * SECOND, 3, 4);
    g_assert_cmpint(total_starts(), ==, 4);
    web_finish("111");
}

static void test_restart_one_without_a_spare_slot(void)
{
    web_start(3, 1, V1);
    expect_refusal("restart web 1", FAULT_NO_ROOM, "no spare slot");
    web_apply(WEB("slow 1", "workers = 3\nmax-surge = 1\nmax-unavailable = 1"));
    expect_ok("restart web 1");
    expect_extremes(5 * SECOND, 2, 3);
    web_finish("222");
}

static void test_restart_one_that_fails(void)
{
    web_start(3, 2, V1);
    int64_t pids = web_pids();
    node_at(1)->faulty = true;
    expect_ok("restart web 1");
    expect_extremes(10 * SECOND, 3, 4);
    g_assert_cmpstr(web_event_field("assign", "cause"), ==, "crash-loop");
    g_assert_cmpint(web_pids(), ==, pids);
    web_finish("111");
}

static void test_drain(void)
{
    web_start(3, 3, WEB("slow 1", "workers = 6\nmax-surge = 1\n" PAUSE_SIGNALS));
    expect_ok("drain node2 30");
    expect_extremes(7 * SECOND, 6, 7);
    g_assert_cmpint(shown_supervisor("node2")->status, ==, SUPERVISOR_DRAINED);
    g_assert_cmpstr(event_kinds_of("web"), ==, "submit");
    web_finish("111111");
}

static void test_drain_without_a_spare_slot(void)
{
    web_start(3, 1, V1);
    expect_refusal("drain node1 1", FAULT_NO_ROOM, "0 spare slots");
    expect_ok("drain node1 1 --force");
    g_assert_cmpstr(web_listed(), ==, "12");
    world_run(5 * SECOND);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINED);
    expect_ok("resume node1");
    web_finish("111");
}

static void test_drain_moves_an_unready_worker_at_once(void)
{
    web_start(3, 2, V1);
    process_of("web", 0)->misses_until = NEVER;
    world_run(2 * SECOND);
    expect_ok("drain node1 30");
    world_run(4 * SECOND);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINED);
    web_finish("111");
}

static void test_resume_gives_the_replacement_up(void)
{
    web_start(3, 2, V1);
    int64_t pids = web_pids();
    expect_ok("drain node1");
    expect_ok("resume node1");
    expect_extremes(5 * SECOND, 3, 3);
    g_assert_cmpint(web_pids(), ==, pids);
    web_finish("111");
}

static void test_drain_passes_a_bad_host(void)
{
    web_start(3, 2, V1);
    node_at(1)->faulty = true;
    expect_ok("drain node1");
    expect_extremes(20 * SECOND, 3, 4);
    g_assert_cmpstr(hosts_of("web"), ==, "node3 node2 node3");
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINED);
    web_finish("111");
}

static void stall_a_drain(void)
{
    web_start(3, 2, V1);
    node_at(1)->faulty = node_at(2)->faulty = true;
    expect_ok("drain node1");
    expect_extremes(MINUTE, 3, 4);
    expect_reason("crash-loop: the replacement of worker 0 has failed on node3*");
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINING);
}

static void test_force_ends_a_stalled_drain(void)
{
    stall_a_drain();
    expect_ok("drain node1 --force");
    world_run(3 * SECOND);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINED);
    world_stop();
}

static void test_a_rollout_ends_a_stalled_drain(void)
{
    stall_a_drain();
    web_replacement(0)->behaviour = BEHAVIOUR_CRASH;
    node_at(1)->faulty = node_at(2)->faulty = false;
    web_apply(V2);
    expect_extremes(15 * SECOND, 3, 4);
    g_assert_cmpint(shown_supervisor("node1")->status, ==, SUPERVISOR_DRAINED);
    web_finish("222");
}

static void test_a_long_stop_delay_is_no_late_start(void)
{
    web_start(1, 2, "command = run\nworkers = 2\nstop-delay = 30");
    expect_ok("scale web 1");
    expect_files_ok("submit other", "launch-timeout = 5");
    world_run(29 * SECOND);
    g_assert_cmpint(shown("other")->deployment, ==, DEPLOYMENT_PENDING);
    g_assert_cmpint(shown("other")->health, ==, HEALTH_STARTING);
    web_finish("1");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rollout/switch", test_the_switch_comes_before_the_stop);
    g_test_add_func("/rollout/several", test_several_at_a_time);
    g_test_add_func("/rollout/both-stop", test_it_counts_when_both_processes_stop);
    g_test_add_func("/rollout/one-spare-slot", test_one_spare_slot_is_enough);
    g_test_add_func("/rollout/max-unavailable", test_no_spare_slot_uses_max_unavailable);
    g_test_add_data_func("/rollout/waits-for-a-host", NULL, test_no_spare_slot_waits);
    g_test_add_data_func("/rollout/waits-for-a-kill", "", test_no_spare_slot_waits);
    g_test_add_data_func("/rollout/never-passes", WEB("hang", SURGE),
                         test_a_bad_replacement_harms_nobody);
    g_test_add_data_func("/rollout/crashes", WEB("crash", SURGE),
                         test_a_bad_replacement_harms_nobody);
    g_test_add_func("/rollout/says-why", test_a_replacement_says_what_it_misses);
    g_test_add_func("/rollout/reloading", test_a_replacement_that_reloads_waits);
    g_test_add_func("/rollout/already-down", test_workers_that_are_down_need_no_slot);
    g_test_add_func("/rollout/spread", test_it_ends_evenly_spread);
    g_test_add_func("/restart/all", test_restart);
    g_test_add_func("/restart/one", test_restart_one);
    g_test_add_func("/restart/no-spare-slot", test_restart_one_without_a_spare_slot);
    g_test_add_func("/restart/fails", test_restart_one_that_fails);
    g_test_add_func("/drain/pauses-nobody", test_drain);
    g_test_add_func("/drain/no-spare-slot", test_drain_without_a_spare_slot);
    g_test_add_func("/drain/unready", test_drain_moves_an_unready_worker_at_once);
    g_test_add_func("/drain/resume", test_resume_gives_the_replacement_up);
    g_test_add_func("/drain/bad-host", test_drain_passes_a_bad_host);
    g_test_add_func("/drain/force", test_force_ends_a_stalled_drain);
    g_test_add_func("/drain/rollout", test_a_rollout_ends_a_stalled_drain);
    g_test_add_func("/slot/still-stopping", test_a_long_stop_delay_is_no_late_start);
    return g_test_run();
}
