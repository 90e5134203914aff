/* Versions that hosts must fetch: packages and [download]. */
#include "script.h"

#include "topofs/base/limits.h"

#define SETTINGS "monitor-interval=1,heartbeat-timeout=3,launch-timeout=4"
#define QUICK "ready-after = 0\nstable-after = 0.1\n"
#define WEB "workers = 4\n" QUICK
#define HANGS "command = hang\nheartbeat = notify\n"

static void start_web(const char *spec)
{
    script_start(SETTINGS, 3, 4);
    expect_files_ok("submit web", spec);
    world_run(2 * SECOND);
}

static void finish(void)
{
    world_run(MINUTE);
    check_convergence();
    world_stop();
}

/* The versions in a host's orders, with their copies: "1:0 2:2". */
static const char *wanted_by(guint index)
{
    static char text[64];
    g_autoptr(GString) list = g_string_new(NULL);
    EACH (const struct wanted_version, wanted, node_at(index)->orders->versions)
        g_string_append_printf(list, "%s%d:%d", list->len ? " " : "", wanted->version,
                               wanted->copies);
    g_strlcpy(text, list->str, sizeof text);
    return text;
}

static void test_the_slowest_host_goes_before_the_first_stop(const void *files)
{
    g_autofree char *spec = g_strconcat(WEB, files, NULL);
    start_web(WEB);
    node_at(2)->files.fetch_time = MINUTE;
    expect_files_ok("apply web", spec);
    world_run(MINUTE - 1);
    g_assert_cmpint(total_stops(), ==, 0);
    g_assert_cmpstr(wanted_by(0), ==, "2:2");
    g_assert_cmpstr(wanted_by(2), ==, "2:1");
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    expect_reason("fetching: *version 2 waits for node3 to fetch*");

    /* The tick passes over a healthy topology, so only the report can wake this one. */
    world_run(1);
    g_assert_cmpint(total_stops(), >, 0);
    world_run(2 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    g_assert_null(shown("web")->reason);
    g_assert_cmpstr(wanted_by(0), ==, "");
    finish();
}

static void test_a_failure_stops_nobody(void)
{
    start_web(WEB);
    node_at(1)->files.fetch_time = 10 * SECOND;
    node_at(1)->files.fails_until = sim.now + SECOND;
    expect_files_ok("apply web", WEB DOWNLOAD("2"));
    world_run(MINUTE);
    g_assert_cmpint(total_stops(), ==, 0);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_FAILED);
    g_assert_cmpstr(wanted_by(0), ==, "");

    g_assert_cmpuint(shown("web")->errors->len, ==, 1);
    const struct model_error *error = shown("web")->errors->pdata[0];
    g_assert_cmpstr(error->exit, ==, "fetch");
    g_assert_cmpstr(error->supervisor, ==, "node2");
    g_assert_cmpint(error->version, ==, 2);
    g_assert_cmpstr(error->output, ==, "the server answered 404");
    const struct event *event = mount_at(0)->events->pdata[mount_at(0)->events->len - 1];
    g_assert_cmpstr(event_field(event, "reason"), ==,
                    "node2 could not fetch the files: see errors");

    expect_ok("rollback web 2");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "3333");
    finish();
}

static void test_a_rollback_and_a_restart_need_no_transfer(void)
{
    start_web(WEB DOWNLOAD("1"));
    expect_files_ok("apply web", WEB DOWNLOAD("2"));
    world_run(10 * SECOND);
    g_assert_cmpstr(wanted_by(0), ==, "1:0");
    EACH (struct node, node, world.nodes)
        node->files.fails_until = NEVER;
    expect_ok("restart web");
    world_run(10 * SECOND);
    expect_ok("rollback web");
    world_run(10 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    g_assert_cmpstr(versions_of("web"), ==, "3333");
    g_assert_cmpstr(wanted_by(0), ==, "2:0");
    finish();
}

static void test_new_and_moved_workers_get_the_old_version(void)
{
    start_web(WEB);
    node_at(0)->files.fetch_time = MINUTE;
    expect_files_ok("apply web", WEB DOWNLOAD("2"));
    expect_ok("scale web 5");
    node_crash(node_at(2), NEVER, true);
    world_run(20 * SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node1 node2 node1 node1 node2");
    g_assert_cmpstr(versions_of("web"), ==, "11111");
    g_assert_cmpstr(wanted_by(0), ==, "2:3");
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "22222");
    finish();
}

static void test_a_worker_that_had_no_slot_gets_the_old_version(void)
{
    script_start(SETTINGS, 1, 1);
    expect_files_ok("submit web", QUICK);
    world_run(SECOND);
    node_crash(node_at(0), NEVER, true);
    world_run(10 * SECOND);
    expect_files_ok("apply web", QUICK DOWNLOAD("missing"));
    script_add_node(1);
    world_run(10 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "1");
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_FAILED);
    finish();
}

static void test_an_interrupted_fetch_starts_again(void)
{
    start_web(WEB);
    node_at(0)->files.fetch_time = 10 * SECOND;
    expect_files_ok("apply web", WEB PACKAGE);
    world_run(5 * SECOND);
    node_crash(node_at(0), SECOND, false);
    mount_crash(mount_at(0), SECOND);
    world_run(10 * SECOND);
    g_assert_cmpint(total_stops(), ==, 0);
    world_run(10 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    finish();
}

static void test_a_holding_host_delays_only_serving_workers(void)
{
    start_web(WEB);
    node_set_holding(node_at(2), true);
    expect_files_ok("apply web", WEB DOWNLOAD("2"));
    world_run(MINUTE);
    g_assert_cmpint(total_stops(), ==, 0);
    expect_reason("fetching: *waits for node3, which is holding*");

    /* The next run fails too, and the worker is down while it waits for a third. */
    node_at(1)->faulty = true;
    node_fail_process(node_at(1), process_of("web", 1));
    world_run(SECOND / 20);
    node_at(1)->faulty = false;
    world_run(MINUTE);
    g_assert_cmpstr(versions_of("web"), ==, "1211");
    node_set_holding(node_at(2), false);
    world_run(10 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    finish();
}

static void test_a_slow_fetch_mends_a_service_that_hangs(void)
{
    start_web(HANGS QUICK);
    world_run(10 * SECOND);
    EACH (struct node, node, world.nodes)
        node->files.fetch_time = MINUTE;
    expect_files_ok("apply web", QUICK DOWNLOAD("2"));
    world_run(MINUTE - SECOND);
    expect_reason("launch-timeout: *; the rollout of version 2 waits for node*");
    world_run(2 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    finish();
}

static void test_a_host_that_lacks_the_key_is_not_asked(void)
{
    script_start(SETTINGS, 0, 0);
    node_add(4)->keys &= ~KEY_PACKAGE;
    expect_files_ok("submit web", QUICK);
    world_run(SECOND);
    expect_files_ok("submit big", QUICK PACKAGE);
    g_assert_true(
        g_pattern_match_simple("no-host: *links, archives and large files*", shown("big")->reason));
    node_at(0)->files.fetch_time = HOUR;
    script_add_node(4);
    expect_files_ok("apply web", QUICK PACKAGE);
    world_run(2 * SECOND);
    g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
    g_assert_cmpstr(hosts_of("web"), ==, "node2");
    finish();
}

static void test_launch_timeout_starts_when_the_fetch_ends(void)
{
    script_start(SETTINGS, 1, 4);
    node_at(0)->files.fetch_time = MINUTE;
    expect_files_ok("submit web", HANGS DOWNLOAD("1"));
    int64_t generation = shown_worker("web", 0)->generation;
    world_run(MINUTE + 4 * SECOND);
    g_assert_cmpint(shown_worker("web", 0)->generation, ==, generation);
    world_run(2 * SECOND);
    g_assert_cmpint(shown_worker("web", 0)->generation, >, generation);
    world_stop();
}

static void test_a_first_version_that_cannot_be_fetched_fails(void)
{
    start_web(DOWNLOAD("missing"));
    world_run(10 * SECOND);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_FAILED);
    expect_reason("crash-loop: *exit fetch, its files cannot be fetched*");
    expect_files_ok("apply web", QUICK DOWNLOAD("2"));
    finish();
}

static void expect_answer(const char *line, const char *spec, const char *words)
{
    const struct outcome *outcome = try_files(line, spec);
    if (!strstr(outcome->message, words))
        g_error("%s gave: %s", line, outcome->message);
    world_run(2 * SECOND);
}

static void test_format_1_files_are_the_same_in_a_package(void)
{
    world_start(0, SETTINGS);
    world_start_in_format_1();
    mount_add(false);
    node_add(4);
    world_run(2 * SECOND);
    expect_answer("submit web", QUICK, "active");
    expect_answer("apply web", QUICK DOWNLOAD("2"), "[download] needs format 2");
    world.archive = "0644";
    expect_answer("apply web", QUICK, "links, archives and large files need format 2");
    expect_ok("upgrade-format 2");
    expect_answer("apply web", QUICK, "the same as version 1");
    SCOPED(spec) *stored = stored_spec(shown("web")->id, 1);
    g_assert_false(stored->keys & KEY_PACKAGE);

    expect_answer("apply web", QUICK "# 2", "rolling out version 2");
    expect_answer("apply web", QUICK "# 2", "the same as version 2");
    world.archive = "0600";
    expect_answer("apply web", QUICK "# 2", "rolling out version 3");
    expect_answer("rollback web 1", "", "as version 4");
    expect_answer("apply web", QUICK, "the same as version 4");
    finish();
}

static void test_a_chmod_changes_a_format_2_version(void)
{
    start_web(QUICK);
    world.archive = "0600";
    expect_answer("apply web", QUICK, "rolling out version 2");
    expect_answer("rollback web", "", "as version 3");
    expect_answer("apply web", QUICK, "rolling out version 4");
    finish();
}

/* A bundle this large has its spec stored as text alone, which cannot say that it is a package. */
static void test_a_package_is_refused_if_its_config_does_not_fit(void)
{
    script_start(SETTINGS, 1, 4);
    g_autofree char *archive = g_strnfill(LIMIT_INLINE_PACKAGE_BYTES, 'a');
    g_autofree char *value = g_strnfill(LIMIT_SPEC_BYTES / 2, '\1');
    g_autofree char *spec = g_strconcat("[env]\nA=", value, NULL);
    world.archive = archive;
    g_assert_cmpint(try_files("submit web", spec)->fault, ==, FAULT_TOO_BIG);
    expect_files_ok("submit web", QUICK);
    SCOPED(spec) *stored = stored_spec(shown("web")->id, 1);
    g_assert_true(stored->keys & KEY_PACKAGE);
    finish();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/fetch/slow-download", DOWNLOAD("2"),
                         test_the_slowest_host_goes_before_the_first_stop);
    g_test_add_data_func("/fetch/slow-package", PACKAGE,
                         test_the_slowest_host_goes_before_the_first_stop);
    g_test_add_func("/fetch/failure", test_a_failure_stops_nobody);
    g_test_add_func("/fetch/rollback", test_a_rollback_and_a_restart_need_no_transfer);
    g_test_add_func("/fetch/new-workers", test_new_and_moved_workers_get_the_old_version);
    g_test_add_func("/fetch/no-slot", test_a_worker_that_had_no_slot_gets_the_old_version);
    g_test_add_func("/fetch/interrupted", test_an_interrupted_fetch_starts_again);
    g_test_add_func("/fetch/holding", test_a_holding_host_delays_only_serving_workers);
    g_test_add_func("/fetch/mends-a-hang", test_a_slow_fetch_mends_a_service_that_hangs);
    g_test_add_func("/fetch/lacks-key", test_a_host_that_lacks_the_key_is_not_asked);
    g_test_add_func("/fetch/launch-timeout", test_launch_timeout_starts_when_the_fetch_ends);
    g_test_add_func("/fetch/first-version", test_a_first_version_that_cannot_be_fetched_fails);
    g_test_add_func("/package/format-1", test_format_1_files_are_the_same_in_a_package);
    g_test_add_func("/package/chmod", test_a_chmod_changes_a_format_2_version);
    g_test_add_func("/package/config-does-not-fit",
                    test_a_package_is_refused_if_its_config_does_not_fit);
    return g_test_run();
}
