/* Canaries, promote and auto-rollback. Most cases run twice: in place, and with max-surge. */
#include "web.h"

#define MANUAL "canary = 1\npromote = manual\n"
#define ROLLS_BACK "auto-rollback = on\n"

/* The keys that each file of the case gets. */
static const char *strategy;

static void apply(const char *file)
{
    /* Before the file's own lines, since those may end in another section. */
    g_autofree char *whole = g_strconcat(strategy, file, NULL);
    const struct outcome *outcome = try_on(mount_at(0), "apply web", whole);
    g_assert_cmpint(outcome->fault, ==, FAULT_NONE);
}

static void start(const void *keys)
{
    strategy = keys;
    web_start_cluster(3, 3);
    apply(WEB("slow 1", ""));
    world_run(10 * SECOND);
}

static void start_paused(const void *keys)
{
    start(keys);
    apply(WEB("slow 2", MANUAL ROLLS_BACK));
    world_run(10 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_PAUSED);
}

static void expect_paused(const char *versions)
{
    world_run(30 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, versions);
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_PAUSED);
    g_assert_cmpint(shown("web")->canary, ==, DEPLOYMENT_DONE);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_PENDING);
    check_convergence();
}

static void promote_and_finish(const char *versions)
{
    expect_ok("promote web");
    web_finish(versions);
}

static void test_the_rest_follow_stable_canaries(const void *keys)
{
    start(keys);
    apply(WEB("slow 2", "canary = 2"));
    while (shown("web")->canary == DEPLOYMENT_PENDING) {
        g_assert_cmpint(shown_worker("web", 2)->version, ==, 1);
        g_assert_null(web_replacement(2));
        expect_refusal("promote web", FAULT_BUSY, "not stable yet");
        world_run(SECOND / 4);
    }
    g_assert_true(process_of("web", 0)->report->stable && process_of("web", 1)->report->stable);
    g_assert_cmpstr(web_event_field("canary-passed", "canaries"), ==, "2");
    expect_refusal("promote web", FAULT_BUSY, "no paused rollout");
    web_finish("222");
}

static void test_a_pause_outlasts_the_leader(const void *keys)
{
    start_paused(keys);
    web_kill_leader();
    expect_paused("211");
    g_assert_cmpint(total_starts(), ==, 4);
    g_assert_cmpstr(event_kinds_of("web"), ==, "apply apply rollout-paused");
    promote_and_finish("222");
}

static void test_more_canaries_than_workers(const void *keys)
{
    start(keys);
    apply(WEB("slow 2", "canary = 5\npromote = manual"));
    expect_paused("222");
    promote_and_finish("222");
}

/* nomad#8439 and nomad#17842 */
static void test_each_returns_on_its_version(const void *keys)
{
    start_paused(keys);
    node_crash(node_at(1), NEVER, true);
    expect_paused("211");
    expect_ok("drain node1 0");
    expect_paused("211");
    g_assert_cmpstr(hosts_of("web"), ==, "node3 node3 node3");
    expect_ok("resume node1");
    promote_and_finish("222");
}

static void test_the_canary_returns_from_a_lost_host(const void *keys)
{
    start_paused(keys);
    node_crash(node_at(0), NEVER, true);
    expect_paused("211");
    expect_ok("drain node2 0");
    expect_paused("211");
    g_assert_cmpstr(hosts_of("web"), ==, "node3 node3 node3");
    expect_ok("resume node2");
    promote_and_finish("222");
}

static void test_each_returns_after_it_had_no_slot(const void *keys)
{
    start_paused(keys);
    EACH (struct node, node, world.nodes)
        node_crash(node, 10 * SECOND, true);
    world_run(8 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "");
    expect_paused("211");
    promote_and_finish("222");
}

static void test_restart_while_paused(const void *keys)
{
    start_paused(keys);
    expect_ok("restart web");
    expect_paused("211");
    g_assert_cmpint(total_starts(), ==, 7);
    expect_ok("restart web 0");
    expect_ok("restart web 1");
    expect_paused("211");
    promote_and_finish("222");
}

static void test_scale_while_paused(const void *keys)
{
    start_paused(keys);
    expect_ok("scale web 5");
    expect_paused("21111");
    expect_ok("rebalance web 1 -n 2");
    expect_paused("21");
    expect_ok("scale web 0");
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    web_finish("");
}

static void test_rollback_while_paused(const void *keys)
{
    start_paused(keys);
    expect_ok("rollback web");
    world_run(20 * SECOND);
    g_assert_cmpint(total_starts(), ==, 5);
    web_finish("333");
}

static void test_apply_while_paused(const void *keys)
{
    start_paused(keys);
    apply(WEB("slow 3", MANUAL));
    g_assert_cmpint(shown("web")->canary, ==, DEPLOYMENT_PENDING);
    expect_paused("311");
    promote_and_finish("333");
}

static void test_the_same_code_is_not_promoted_by_apply(const void *keys)
{
    start_paused(keys);
    expect_ok("scale web 1");
    apply(WEB("slow 2", MANUAL));
    expect_paused("3");
    g_assert_cmpint(total_starts(), ==, 4);
    promote_and_finish("3");
}

static void test_a_version_applied_without_slots_has_canaries(const void *keys)
{
    start(keys);
    EACH (struct node, node, world.nodes)
        node_crash(node, 10 * SECOND, true);
    world_run(8 * SECOND);
    apply(WEB("slow 2", MANUAL));
    expect_paused("211");
    promote_and_finish("222");
}

static void test_rollback_and_restart_ignore_the_keys(const void *keys)
{
    start_paused(keys);
    expect_ok("promote web");
    world_run(20 * SECOND);
    expect_ok("restart web");
    world_run(20 * SECOND);
    apply(WEB("slow 3", ""));
    world_run(20 * SECOND);
    expect_ok("rollback web");
    world_run(20 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "444");

    EACH (struct node, node, world.nodes)
        node->faulty = true;
    expect_ok("restart web");
    world_run(20 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpint(checker_count_events("rollout-paused"), ==, 1);
    g_assert_cmpint(checker_count_events("auto-rollback"), ==, 0);
    world_stop();
}

static void test_a_bad_canary_halts(const void *keys)
{
    start(keys);
    apply(WEB("unready-early", "canary = 1"));
    world_run(8 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "211");
    g_assert_cmpstr(web_listed(), ==, "12");
    g_assert_cmpstr(web_event_field("rollout-failed", "reason"), ==,
                    "worker 0 on node1 turned unready before it was stable: it answered 500");
    g_assert_cmpint(shown("web")->canary, ==, DEPLOYMENT_FAILED);
    expect_refusal("promote web", FAULT_BUSY, "its rollout is failed");
    expect_ok("rollback web");
    web_finish("333");
}

static void expect_rolled_back(void)
{
    world_run(40 * SECOND);
    g_assert_cmpint(checker_count_events("auto-rollback"), ==, 1);
    g_assert_cmpstr(web_event_field("auto-rollback", "restores"), ==, "1");
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_FAILED);
    g_assert_cmpint(shown("web")->canary, ==, DEPLOYMENT_FAILED);
    expect_ok("activate web");
    web_finish("333");
}

static void test_a_worker_causes_a_rollback(const void *keys)
{
    static const char *const files[] = { WEB("crash", ROLLS_BACK), WEB("hang", ROLLS_BACK),
                                         WEB("unready-early", ROLLS_BACK MANUAL) };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        start(keys);
        int64_t pid = shown_worker("web", 2)->pid;
        apply(files[i]);
        world_run(SECOND / 2);
        web_kill_leader();
        g_assert_cmpint(web_watch(40 * SECOND).fewest_serving, >=, 2);
        g_assert_cmpint(shown_worker("web", 2)->pid, ==, pid);
        expect_rolled_back();
    }
}

static void test_a_fetch_causes_a_rollback(const void *keys)
{
    start(keys);
    apply(WEB("slow 2", ROLLS_BACK DOWNLOAD("missing")));
    world_run(10 * SECOND);
    g_assert_cmpint(total_stops(), ==, 0);
    expect_rolled_back();
}

static void test_a_paused_canary_causes_a_rollback(const void *keys)
{
    start_paused(keys);
    process_of("web", 0)->behaviour = BEHAVIOUR_CRASH;
    node_fail_process(node_at(0), process_of("web", 0));
    expect_rolled_back();
}

static void test_the_old_version_fails_no_rollout(const void *keys)
{
    start_paused(keys);
    node_at(1)->faulty = true;
    expect_ok("restart web");
    expect_paused("211");
    g_assert_cmpint(((struct model_error *)shown("web")->errors->pdata[0])->version, ==, 1);
    node_at(1)->faulty = false;
    promote_and_finish("222");
}

/* A paused rollout upgrades nobody, so the worker has no reason to stay near the new files. */
static void test_a_late_worker_moves_while_paused(void)
{
    web_start(3, 1, WEB("slow 1", "workers = 3\nlaunch-timeout = 5\n"));
    web_apply(WEB("slow 2", "workers = 3\n" MANUAL PACKAGE));
    world_run(10 * SECOND);
    node_crash(node_at(0), NEVER, true);
    process_of("web", 1)->behaviour = BEHAVIOUR_HANG;
    node_fail_process(node_at(1), process_of("web", 1));
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_PAUSED);
    g_assert_cmpstr(web_event_field("assign", "cause"), ==, "launch-timeout");
    g_assert_cmpstr(versions_of("web"), ==, "11");
    g_assert_cmpstr(web_listed(), ==, "12");
    world_stop();
}

/* nomad#3496 */
static void test_there_is_no_second_rollback(const void *keys)
{
    start(keys);
    apply(WEB("slow 2", ROLLS_BACK));
    world_run(20 * SECOND);
    apply(WEB("unready-early", ROLLS_BACK "canary = 1"));
    while (shown_worker("web", 0)->state != WORKER_RUNNING || shown_worker("web", 0)->version != 3)
        world_run(SECOND / 10);
    EACH (struct node, node, world.nodes)
        node->faulty = true;
    world_run(2 * MINUTE);
    g_assert_cmpint(shown("web")->version, ==, 4);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    g_assert_cmpint(checker_count_events("auto-rollback"), ==, 1);
    g_assert_cmpstr(web_listed(), ==, "12");
    world_stop();
}

static void test_no_rollback_without_a_done_version(const void *keys)
{
    strategy = keys;
    web_start_cluster(3, 3);
    apply(WEB("crash 1", ROLLS_BACK));
    apply(WEB("crash 2", ROLLS_BACK));
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->version, ==, 2);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    world_stop();
}

static void add(const char *name, GTestDataFunc test)
{
    g_autofree char *in_place = g_strconcat("/in-place/", name, NULL);
    g_autofree char *surging = g_strconcat("/surging/", name, NULL);
    g_test_add_data_func(in_place, "workers = 3\n", test);
    g_test_add_data_func(surging, SURGE, test);
}

static void test_the_first_version_is_kept_until_another_is_done(void)
{
    script_start("", 0, 0);
    expect_files_ok("submit web", "workers = 3");
    for (int version = 2; version <= 8; version++) {
        g_autofree char *spec = g_strdup_printf("workers = 3\n" MANUAL "[env]\nV = %d", version);
        expect_files_ok("apply web", spec);
    }
    script_add_node(3);
    world_run(MINUTE);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_PAUSED);
    g_assert_cmpstr(versions_of("web"), ==, "811");
    world_stop();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add("auto", test_the_rest_follow_stable_canaries);
    add("failover", test_a_pause_outlasts_the_leader);
    add("all-canaries", test_more_canaries_than_workers);
    add("lost-and-drained", test_each_returns_on_its_version);
    add("drained-and-lost", test_the_canary_returns_from_a_lost_host);
    add("all-lost", test_each_returns_after_it_had_no_slot);
    add("restart", test_restart_while_paused);
    add("scale", test_scale_while_paused);
    add("rollback", test_rollback_while_paused);
    add("apply", test_apply_while_paused);
    add("apply-same", test_the_same_code_is_not_promoted_by_apply);
    add("apply-without-slots", test_a_version_applied_without_slots_has_canaries);
    add("only-for-apply", test_rollback_and_restart_ignore_the_keys);
    add("bad-canary", test_a_bad_canary_halts);
    add("auto-rollback/worker", test_a_worker_causes_a_rollback);
    add("auto-rollback/fetch", test_a_fetch_causes_a_rollback);
    add("auto-rollback/paused", test_a_paused_canary_causes_a_rollback);
    add("auto-rollback/old-version", test_the_old_version_fails_no_rollout);
    add("auto-rollback/once", test_there_is_no_second_rollback);
    add("auto-rollback/nothing-done", test_no_rollback_without_a_done_version);
    g_test_add_func("/in-place/late-while-paused", test_a_late_worker_moves_while_paused);
    g_test_add_func("/in-place/first-version-kept",
                    test_the_first_version_is_kept_until_another_is_done);
    return g_test_run();
}
