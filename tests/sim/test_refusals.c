/* A ZooKeeper that answers with errors, whose versions wrap, or whose records are edited. */
#include "script.h"

#include "topofs/store/layout.h"

#define SETTINGS                                                                 \
    "monitor-interval=1,heartbeat-timeout=3,launch-timeout=4,session-timeout=2," \
    "command-timeout=4,cleanup-interval=1"

static void start_healthy_cluster(void)
{
    script_start(SETTINGS, 2, 4);
    mount_add(false);
    expect_files_ok("submit a", "workers = 3\nstable-after = 1");
    expect_files_ok("submit b", "workers = 2\nstable-after = 1\n[executors]\ncount = 4");
    world_run(3 * SECOND);
    g_assert_cmpint(total_starts(), ==, 5);
}

/* Each mount in turn dies, so the other takes over, and then it loads the cluster anew. */
static void fail_over_twice(void)
{
    for (guint i = 0; i < 2; i++) {
        mount_send(mount_at(1 - i), "deactivate a", NULL);
        mount_crash(mount_at(i), SECOND);
        world_run(5 * SECOND);
        mount_send(mount_at(i), "activate a", NULL);
        mount_send(mount_at(1 - i), "activate b", NULL);
        world_run(SECOND);
    }
}

static void test_no_refusal_stops_a_worker(const void *call)
{
    for (int code = 0; code >= LOWEST_CODE; code--) {
        if (!is_refusal(code))
            continue;
        start_healthy_cluster();
        world.refusals = (struct refusals){ (enum call)GPOINTER_TO_INT(call), code, 4 };
        fail_over_twice();
        world.refusals.calls_per_refusal = 0;
        world_run(10 * SECOND);

        if (total_stops() > 0 || strstr(event_kinds_of("a"), "repair") ||
            strstr(event_kinds_of("b"), "repair"))
            g_error("code %d was taken for a deleted node", code);
        g_assert_cmpint(shown("a")->health, ==, HEALTH_HEALTHY);
        g_assert_null(shown("b")->reason);
        check_convergence();
        world_stop();
    }
}

static void commit_across(int version, bool skips_any_version)
{
    start_healthy_cluster();
    ensemble.skips_any_version = skips_any_version;
    ensemble_set_version(NODE_HEAD, version - 4);
    ensemble_set_version(NODE_TERM, version - 1);
    fail_over_twice();
    for (int i = 0; i < 4; i++)
        expect_ok("activate a");
    world_run(10 * SECOND);
    g_assert_cmpint(total_stops(), ==, 0);
    check_convergence();
    world_stop();
}

static void test_versions_wrap(void)
{
    for (int skips = 0; skips < 2; skips++) {
        commit_across(INT_MAX, skips);
        commit_across(ZK_LAST_VERSION, skips);
    }
}

static char *stored_text(const char *path)
{
    GBytes *data = ensemble_get(path, LATEST)->data;
    return g_strndup(g_bytes_get_data(data, NULL), g_bytes_get_size(data));
}

static int count_repairs(void)
{
    int count = 0;
    EACH (const struct event, event, mount_at(0)->events)
        count += strcmp(event->kind, "repair") == 0;
    return count;
}

/* An assignment that is written again begins a new chain. */
static char *stored_value(const char *path)
{
    char *text = stored_text(path);
    char *chain = strstr(text, ",\"chain\":");
    if (chain)
        *chain = '\0';
    return text;
}

static void test_an_overwritten_record_is_written_again(void)
{
    start_healthy_cluster();
    node_fail_process(node_at(0), node_at(0)->processes->pdata[0]);
    world_run(5 * SECOND);
    const char *const folders[] = { FOLDER_TOPOLOGIES, FOLDER_ASSIGNMENTS, FOLDER_ERRORS,
                                    FOLDER_SUPERVISORS };
    for (int i = 0; i < (int)G_N_ELEMENTS(folders); i++) {
        bool of_host = strcmp(folders[i], FOLDER_SUPERVISORS) == 0;
        g_autofree char *path = layout_path(folders[i], of_host ? "node1" : shown("a")->id);
        g_autofree char *right = stored_text(path);
        g_autofree char *value = stored_value(path);

        /* A key of a later release is no damage. */
        g_autofree char *newer = g_strconcat("{\"later\": 1, ", right + 1, NULL);
        ensemble_edit(path, newer);
        world_run(3 * SECOND);
        g_assert_cmpint(count_repairs(), ==, 2 * i);

        g_autoptr(GString) edited = g_string_new(right);
        g_assert_cmpint(g_string_replace(edited, "node1", "node9", 1) +
                            g_string_replace(edited, "active", "killed", 1),
                        ==, 1);
        const char *const texts[] = { "{", edited->str };
        for (size_t k = 0; k < G_N_ELEMENTS(texts); k++) {
            ensemble_edit(path, texts[k]);
            world_run(3 * SECOND);
            g_autofree char *stored = stored_value(path);
            g_assert_cmpstr(stored, ==, value);
        }
    }
    g_assert_cmpint(total_stops(), ==, 0);
    world_stop();
}

static void test_the_search_is_bounded_and_reaches_every_record(void)
{
    enum {
        TOPOLOGIES = 250
    };
    script_start("cleanup-interval=10", 0, 0);
    for (int i = 0; i < TOPOLOGIES; i++) {
        g_autofree char *line = g_strdup_printf("submit t%d", i);
        expect_files_ok(line, "");
    }
    guint watches = g_hash_table_size(mount_at(0)->config.zk->node_watches);
    EACH_VALUE (const struct model_topology, topology, mount_at(0)->topologies) {
        g_autofree char *path = layout_path(FOLDER_TOPOLOGIES, topology->id);
        ensemble_edit(path, "{");
    }
    world_run(11 * SECOND);
    g_assert_cmpint(count_repairs(), ==, 100);
    world_run(20 * SECOND);
    g_assert_cmpint(count_repairs(), ==, TOPOLOGIES);
    g_assert_cmpuint(g_hash_table_size(mount_at(0)->config.zk->node_watches), <=, watches);
    world_stop();
}

int main(int argc, char **argv)
{
    static const char *const calls[CALL_COUNT] = { "get", "get-many", "list", "sync", "commit" };
    g_test_init(&argc, &argv, NULL);
    for (int call = 0; call < CALL_COUNT; call++) {
        g_autofree char *name = g_strconcat("/refusals/stop-no-worker/", calls[call], NULL);
        g_test_add_data_func(name, GINT_TO_POINTER(call), test_no_refusal_stops_a_worker);
    }
    g_test_add_func("/refusals/versions-wrap", test_versions_wrap);
    g_test_add_func("/refusals/overwritten", test_an_overwritten_record_is_written_again);
    g_test_add_func("/refusals/bounded-search",
                    test_the_search_is_bounded_and_reaches_every_record);
    return g_test_run();
}
