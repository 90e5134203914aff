/* Following and trimming the journal, on a fake clock. */
#include "script.h"

/* A refusal is a commit too. */
static void commit_many(int count)
{
    for (int i = 0; i < count; i++)
        expect_refusal("kill nobody", FAULT_NOT_FOUND, "nobody");
}

static bool has_reloaded(const struct mount *mount)
{
    EACH (const struct event, event, mount->events) {
        if (strcmp(event->kind, "resync") == 0)
            return true;
    }
    return false;
}

static void commit_while_frozen(struct mount *mount, int count, msec sleep)
{
    mount->frozen = true;
    commit_many(count);
    world_run(sleep);
    mount->frozen = false;
    world_run(MINUTE);
}

static void test_a_mount_reloads_only_after_a_gap(void)
{
    script_start("", 1, 4);
    struct mount *standby = mount_add(false);
    world_run(0);

    commit_while_frozen(standby, 2 * JOURNAL_ENTRIES + 100, 15 * SECOND);
    g_assert_false(has_reloaded(standby));
    g_assert_cmpint(engine_replica(standby->engine)->head.commit, ==, checker_commits());

    commit_while_frozen(standby, JOURNAL_ENTRIES + 1, 25 * SECOND);
    g_assert_true(has_reloaded(standby));
    world_stop();
}

static void test_trimming_outlasts_a_damaged_term(const void *text)
{
    script_start("", 1, 4);
    ensemble_edit(NODE_TERM, text);
    commit_many(JOURNAL_ENTRIES + 100);
    world_run(MINUTE);
    g_assert_cmpint(count_nodes_in(FOLDER_JOURNAL), ==, JOURNAL_ENTRIES);
    world_stop();
}

static void test_a_standby_keeps_nothing_of_a_removed_topology(void)
{
    script_start("", 1, 4);
    struct mount *standby = mount_add(false);
    expect_files_ok("submit a", "command = crash");
    world_run(MINUTE);
    expect_ok("kill a 0");
    world_run(MINUTE);

    const struct state *state = engine_replica(standby->engine)->state;
    g_assert_cmpuint(g_hash_table_size(state->topologies), ==, 0);
    g_assert_true(worklist_is_empty(&state->dirty_topologies));
    g_assert_true(worklist_is_empty(&state->tick_topologies));
    world_stop();
}

static void test_a_delete_between_the_cleanups_two_lists_is_seen_whole(void)
{
    script_start("cleanup-interval=1h", 0, 0);
    expect_files_ok("submit a", "");
    const char *id = shown("a")->id;
    struct engine_message *lists = engine_message_new(MESSAGE_STORED_IDS);
    lists->stored_ids.topologies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(lists->stored_ids.topologies, g_strdup(id));

    g_autofree char *topology = layout_path(FOLDER_TOPOLOGIES, id);
    g_autofree char *assignment = layout_path(FOLDER_ASSIGNMENTS, id);
    ensemble_edit(topology, NULL);
    ensemble_edit(assignment, NULL);
    lists->stored_ids.assignments = g_hash_table_new(g_str_hash, g_str_equal);
    lists->stored_ids.supervisors = g_hash_table_new(g_str_hash, g_str_equal);
    lists->stored_ids.endpoints = g_hash_table_new(g_str_hash, g_str_equal);
    mailbox_post(mount_at(0)->messages, lists);
    world_run(SECOND);
    g_assert_null(shown("a"));
    world_stop();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/journal/reload", test_a_mount_reloads_only_after_a_gap);
    g_test_add_data_func("/journal/term-deleted", NULL, test_trimming_outlasts_a_damaged_term);
    g_test_add_data_func("/journal/term-garbled", "junk", test_trimming_outlasts_a_damaged_term);
    g_test_add_func("/journal/standby-memory", test_a_standby_keeps_nothing_of_a_removed_topology);
    g_test_add_func("/journal/delete-between-lists",
                    test_a_delete_between_the_cleanups_two_lists_is_seen_whole);
    return g_test_run();
}
