/* What a mount makes of Storm's nodes, on a fake clock, with Storm's real periods. */
#include "../../src/storm/mirror/errors.h"
#include "../../src/storm/mirror/health.h"
#include "../../src/storm/mirror/publish.h"
#include "../../src/storm/mirror/restarts.h"
#include "../../src/storm/mirror/status.h"
#include "../../src/storm/mirror/supervisors.h"
#include "../../src/storm/mirror/topologies.h"
#include "../../src/storm/mirror/workers.h"
#include "topofs/base/each.h"

#define ID "web-1-1700000000"

/* One topology of two tasks. The tests act on its first worker. */
static struct world {
    struct settings settings;
    struct storm_mirror *mirror;
    msec server_ahead;
    int writes;
    struct zk_node base;
    struct zk_node assignment;
    struct model_topology *shown;
    GString *events;
} world;

static void pass(msec duration)
{
    world.mirror->now.steady += duration;
    world.mirror->now.wall += duration;
}

static void put_longs(GByteArray *out, int count, int32_t value)
{
    g_byte_array_append(out, &(uint8_t){ THRIFT_I64 }, 1);
    thrift_put_i32(out, count);
    for (int i = 0; i < count; i++) {
        thrift_put_i32(out, 0);
        thrift_put_i32(out, value);
    }
}

/* Ends the struct, and writes it to the node now. */
static void write_node(struct zk_node *node, GByteArray *out)
{
    thrift_put_stop(out);
    zk_node_clear(node);
    *node = (struct zk_node){ .data = g_byte_array_free_to_bytes(out),
                              .version = ++world.writes,
                              .modified = world.mirror->now.wall + world.server_ahead };
}

static struct storm_topology *topology(void)
{
    return g_hash_table_lookup(world.mirror->topologies, ID);
}

static void show(void)
{
    SCOPED(update) *update = storm_publish_changes(world.mirror);
    if (!update)
        return;
    if (update->topologies->len > 0) {
        g_clear_pointer(&world.shown, model_topology_free);
        world.shown = g_ptr_array_steal_index(update->topologies, 0);
    }
    EACH (const struct event, event, update->events) {
        const char *to = event_field(event, "to");
        const char *user = event_field(event, "user");
        g_string_append_printf(world.events, "%s%s%s%s%s%s", world.events->len ? " " : "",
                               event->kind, to ? ">" : "", to ? to : "", user ? "@" : "",
                               user ? user : "");
    }
}

static void poll_now(void)
{
    topology()->polled = world.mirror->now.steady;
    storm_health_update(world.mirror, topology());
    show();
}

static void write_base(enum status status, int workers, int wait)
{
    GByteArray *out = g_byte_array_new();
    thrift_put_string_field(out, 1, "web");
    thrift_put_i32_field(out, 2, (int32_t)status + 1);
    thrift_put_i32_field(out, 3, workers);
    thrift_put_field(out, FIELD(4, MAP));
    thrift_put_map(out, THRIFT_STRING, THRIFT_I32, 1);
    thrift_put_string(out, "source");
    thrift_put_i32(out, 2);
    thrift_put_field(out, FIELD(7, STRUCT));
    thrift_put_field(out, FIELD(1, STRUCT));
    thrift_put_i32_field(out, 1, wait);
    thrift_put_stop(out);
    thrift_put_stop(out);
    write_node(&world.base, out);
}

static void write_assignment(int port_of_first, int port_of_second)
{
    GByteArray *out = g_byte_array_new();
    thrift_put_string_field(out, 1, "folder");
    thrift_put_field(out, FIELD(3, MAP));
    thrift_put_map(out, THRIFT_LIST, THRIFT_STRUCT, 2);
    for (int task = 1; task <= 2; task++) {
        put_longs(out, 2, task);
        thrift_put_string_field(out, 1, "node");
        thrift_put_field(out, FIELD(2, SET));
        put_longs(out, 1, task == 1 ? port_of_first : port_of_second);
        thrift_put_stop(out);
    }
    write_node(&world.assignment, out);
}

static void follow(void)
{
    storm_topology_put(world.mirror, ID, &world.base, &world.assignment);
    show();
}

static void set_status(enum status status, int wait)
{
    write_base(status, 1, wait);
    follow();
}

static void assign(int port_of_first, int port_of_second)
{
    write_assignment(port_of_first, port_of_second);
    follow();
}

static void set_supervisor(bool present)
{
    ZK_NODE node = { .result = ZK_NO_NODE };
    if (present) {
        GByteArray *out = g_byte_array_new();
        thrift_put_string_field(out, 2, "host");
        write_node(&node, out);
    }
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof node);
    g_ptr_array_add(ids, "node");
    g_array_append_val(nodes, node);
    storm_supervisors_put(world.mirror, ids, nodes);
}

/* The heartbeat of a process that runs tasks 1 to `tasks`, on a host whose clock is years out. */
static void write_heartbeat(struct zk_node *node, int uptime, int tasks)
{
    GByteArray *out = g_byte_array_new();
    thrift_put_field(out, FIELD(2, MAP));
    thrift_put_map(out, THRIFT_STRUCT, THRIFT_STRUCT, (size_t)tasks);
    for (int task = 1; task <= tasks; task++) {
        thrift_put_i32_field(out, 1, task);
        thrift_put_i32_field(out, 2, task);
        thrift_put_stop(out);
        thrift_put_stop(out);
    }
    thrift_put_i32_field(out, 3, (int32_t)(world.mirror->now.steady / SECOND));
    thrift_put_i32_field(out, 4, uptime);
    write_node(node, out);
}

static void take_heartbeat(const struct zk_node *node)
{
    storm_worker_put_heartbeat(world.mirror, topology()->workers->pdata[0], node);
    poll_now();
}

static void heartbeat_after(int seconds, int uptime)
{
    pass(seconds * SECOND);
    ZK_NODE node = { 0 };
    write_heartbeat(&node, uptime, 2);
    take_heartbeat(&node);
}

static const struct model_worker *worker(void)
{
    return world.shown->workers->pdata[0];
}

static void expect_health(enum health health, enum worker_state state, const char *reason)
{
    g_assert_cmpstr(health_names[world.shown->health], ==, health_names[health]);
    g_assert_cmpstr(worker_state_names[worker()->state], ==, worker_state_names[state]);
    g_assert_true(reason ? g_str_has_prefix(world.shown->reason, reason) : !world.shown->reason);
}

/* Checks the events since the last call. */
static void expect_events(const char *events)
{
    g_assert_cmpstr(world.events->str, ==, events);
    g_string_truncate(world.events, 0);
}

static void begin_unmounted(void)
{
    settings_init(&world.settings);
    for (const char *const *preset = storm_backend.presets; *preset; preset++)
        settings_preset(&world.settings, *preset);
    world.mirror = storm_mirror_new(&world.settings, "zk/storm");
    world.mirror->now = (struct moment){ .steady = DAY, .wall = 20000 * DAY };
    world.assignment.result = ZK_NO_NODE;
    world.events = g_string_new(NULL);
    set_supervisor(true);
}

static void begin_placed(void)
{
    begin_unmounted();
    show();
    set_status(STATUS_ACTIVE, 0);
    g_assert_cmpint(world.shown->health, ==, HEALTH_STARTING);
    assign(6700, 6700);
    expect_events("submit>active assign");
}

static void begin_healthy(void)
{
    begin_placed();
    heartbeat_after(5, 1);
    expect_health(HEALTH_STARTING, WORKER_STARTING, NULL);
    heartbeat_after(60, 61);
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
    expect_events("health>healthy");
}

static void run_and_clear(const void *test)
{
    ((void (*)(void))test)();
    storm_mirror_free(world.mirror);
    settings_clear(&world.settings);
    zk_node_clear(&world.base);
    zk_node_clear(&world.assignment);
    g_clear_pointer(&world.shown, model_topology_free);
    g_string_free(world.events, true);
    world = (struct world){ 0 };
}

static void test_a_minute_of_silence_is_healthy(void)
{
    begin_healthy();
    for (int uptime = 121; uptime < 1000; uptime += 60) {
        pass(59 * SECOND);
        poll_now();
        heartbeat_after(1, uptime + uptime / 60 % 2 * 2); /* its start time varies */
    }
    expect_events("");
    g_assert_cmpint(worker()->restarts, ==, 0);
}

static void test_uptime_is_never_extrapolated(void)
{
    begin_placed();
    heartbeat_after(5, 1);
    pass(59 * SECOND);
    poll_now();
    expect_health(HEALTH_STARTING, WORKER_STARTING, NULL);
    g_assert_cmpint(worker()->uptime, ==, SECOND);
    g_assert_cmpint(worker()->started, ==, UNKNOWN);
}

static void test_three_minutes_of_silence_are_not(void)
{
    begin_healthy();
    pass(180 * SECOND);
    poll_now();
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
    pass(SECOND);
    poll_now();
    expect_health(HEALTH_DOWN, WORKER_LOST, "launch-timeout");
    heartbeat_after(0, 242);
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
}

static void test_an_outage_loses_no_worker(void)
{
    begin_healthy();
    pass(HOUR);
    storm_mirror_resync(world.mirror);
    storm_mirror_resync(world.mirror);
    poll_now();
    expect_events("resync");
    pass(181 * SECOND);
    poll_now();
    expect_health(HEALTH_DOWN, WORKER_LOST, "launch-timeout");
}

static void test_a_skewed_clock_loses_no_worker(void)
{
    begin_healthy();
    world.server_ahead = -HOUR;
    pass(2 * HOUR);
    set_supervisor(true);
    heartbeat_after(0, 61 + 7200);
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
    g_assert_cmpint(worker()->heard, ==, world.mirror->now.steady);
}

static void test_a_restart_on_purpose_is_no_crash(void)
{
    begin_healthy();
    storm_restart_note_node(world.mirror, ID, "_6700_JVM_RESTART");
    heartbeat_after(1, 62);
    heartbeat_after(5, 1);
    expect_health(HEALTH_STARTING, WORKER_STARTING, NULL);
    expect_events("health>starting");
    g_assert_cmpint(worker()->restarts, ==, 0);
    heartbeat_after(10, 1);
    expect_health(HEALTH_DOWN, WORKER_RESTARTING, "crash-loop");
}

static void test_a_worker_that_never_starts_on_a_full_cluster(void)
{
    begin_placed();
    for (int round = 0; round < 3; round++) {
        pass(121 * SECOND);
        poll_now();
        zk_node_clear(&world.assignment);
        world.assignment = (struct zk_node){ .result = ZK_NO_NODE };
        follow();
        g_assert_true(g_str_has_prefix(world.shown->reason, "launch-timeout"));
        pass(10 * SECOND);
        assign(6700, 6700);
        poll_now();
        expect_health(HEALTH_DOWN, WORKER_STARTING, "launch-timeout");
    }
    expect_events("health>down assign assign assign assign assign assign");
    zk_node_clear(&world.assignment);
    world.assignment = (struct zk_node){ .result = ZK_NO_NODE };
    follow();
    pass(MINUTE);
    poll_now();
    g_assert_true(g_str_has_prefix(world.shown->reason, "no-slots"));
}

static void test_no_crash_loop_looks_healthy(void)
{
    static const int lifetimes[] = { 5, 20, 90, 170 };
    begin_healthy();
    for (size_t i = 0; i < G_N_ELEMENTS(lifetimes); i++) {
        heartbeat_after(3, 1);
        int uptime = 1;
        for (; uptime + 60 < lifetimes[i]; uptime += 60)
            heartbeat_after(60, uptime + 60);
        pass((lifetimes[i] - uptime) * SECOND);
        expect_health(HEALTH_DOWN, WORKER_RESTARTING, "crash-loop");
    }
    expect_events("worker-exit health>down worker-exit worker-exit worker-exit");
    heartbeat_after(11, 181);
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
    g_assert_cmpint(worker()->restarts, ==, 4);
}

static void test_a_heartbeat_before_the_executors_start_counts(void)
{
    begin_healthy();
    ZK_NODE node = { 0 };
    write_heartbeat(&node, 0, 0);
    take_heartbeat(&node);
    expect_health(HEALTH_DOWN, WORKER_RESTARTING, "crash-loop");
}

static void test_new_executors_in_a_slot_are_no_failure(void)
{
    begin_healthy();
    write_base(STATUS_ACTIVE, 2, 0);
    assign(6700, 6701);
    heartbeat_after(1, 62); /* the old process, which has not been stopped yet */
    g_assert_cmpint(worker()->heard, ==, UNKNOWN);
    ZK_NODE node = { 0 };
    pass(5 * SECOND);
    write_heartbeat(&node, 1, 1);
    take_heartbeat(&node);
    expect_health(HEALTH_STARTING, WORKER_STARTING, NULL);
    g_assert_cmpint(worker()->uptime, ==, SECOND);
    expect_events("assign health>starting");
}

static void test_new_executors_during_a_launch_are_no_failure(void)
{
    begin_placed();
    write_base(STATUS_ACTIVE, 2, 0);
    assign(6700, 6701);
    /* The old process, the new one, and that one's restart. */
    for (int start = 0; start < 3; start++) {
        ZK_NODE node = { 0 };
        pass(5 * SECOND);
        write_heartbeat(&node, 1, 0);
        take_heartbeat(&node);
        g_assert_cmpint(worker()->restarts, ==, start / 2);
    }
}

static void test_the_same_assignment_restarts_nothing(void)
{
    begin_healthy();
    assign(6700, 6700);
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
    expect_events("");
}

static void test_a_lingering_heartbeat_is_ignored(void)
{
    begin_healthy();
    ZK_NODE old = { 0 };
    write_heartbeat(&old, 61, 2);
    pass(SECOND);
    assign(6701, 6701);
    assign(6700, 6700);
    take_heartbeat(&old);
    expect_health(HEALTH_STARTING, WORKER_STARTING, NULL);
}

static void test_a_fresh_mount_trusts_a_heartbeat_older_than_the_assignment(void)
{
    begin_unmounted();
    ZK_NODE heartbeat = { 0 };
    write_heartbeat(&heartbeat, 600, 2);
    pass(50 * SECOND);
    write_base(STATUS_ACTIVE, 1, 0);
    write_assignment(6700, 6700);
    storm_topology_put(world.mirror, ID, &world.base, &world.assignment);
    take_heartbeat(&heartbeat);
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
    expect_events("");
    g_assert_cmpint(world.mirror->seq, ==, 0);
}

static void test_silence_outlasts_being_placed_again(void)
{
    begin_placed();
    pass(119 * SECOND);
    assign(6701, 6701);
    pass(2 * SECOND);
    poll_now();
    expect_health(HEALTH_DOWN, WORKER_STARTING, "launch-timeout");
    assign(6700, 6700);
    expect_health(HEALTH_DOWN, WORKER_STARTING, "launch-timeout");
    heartbeat_after(5, 1);
    expect_health(HEALTH_STARTING, WORKER_STARTING, NULL);
}

static void test_too_few_slots(void)
{
    begin_healthy();
    write_base(STATUS_ACTIVE, 5, 0);
    follow();
    expect_health(HEALTH_DEGRADED, WORKER_RUNNING, "no-slots: Nimbus has placed 1 of 2");
    g_assert_cmpint(world.shown->workers_wanted, ==, 2);
}

static void test_no_slots_at_all(void)
{
    begin_unmounted();
    show();
    set_status(STATUS_ACTIVE, 0);
    pass(30 * SECOND);
    poll_now();
    g_assert_cmpint(world.shown->health, ==, HEALTH_DOWN);
    g_assert_cmpstr(world.shown->reason, ==, "no-slots: Nimbus has placed 0 of 1 workers");
}

static void test_a_rebalance_in_steps_is_never_short_of_slots(void)
{
    begin_healthy();
    set_status(STATUS_REBALANCING, 0);
    write_base(STATUS_REBALANCING, 2, 0);
    follow();
    assign(6700, 6701);
    write_base(STATUS_ACTIVE, 2, 0);
    follow();
    expect_events("rebalance>rebalancing assign health>starting do-rebalance>active");
}

static void test_a_vanished_supervisor_stays_while_it_is_named(void)
{
    begin_healthy();
    set_supervisor(false);
    SCOPED(update) *update = storm_publish_changes(world.mirror);
    g_assert_cmpint(((struct model_supervisor *)update->supervisors->pdata[0])->status, ==,
                    SUPERVISOR_LOST);
    g_assert_cmpint(topology()->health, ==, HEALTH_HEALTHY);
    pass(181 * SECOND);
    poll_now();
    expect_health(HEALTH_DOWN, WORKER_LOST, "supervisor-lost");

    storm_topology_remove(world.mirror, topology());
    SCOPED(update) *last = storm_publish_changes(world.mirror);
    g_assert_cmpstr(last->gone_supervisors->pdata[0], ==, "node");
}

static void test_the_earliest_deadline_holds_until_a_new_leader(void)
{
    begin_healthy();
    msec killed = world.mirror->now.steady;
    set_status(STATUS_KILLED, 30);
    pass(5 * SECOND);
    set_status(STATUS_KILLED, 600);
    g_assert_cmpint(world.shown->pending_due, ==, killed + 30 * SECOND);
    set_status(STATUS_KILLED, 10);
    g_assert_cmpint(world.shown->pending_due, ==, killed + 15 * SECOND);

    pass(MINUTE);
    g_autoptr(GBytes) address = g_bytes_new_static("nimbus:6627", 11);
    storm_mirror_set_leader(world.mirror, storm_leader_parse("claim", address));
    show();
    g_assert_cmpint(world.shown->pending_due, ==, killed + 75 * SECOND);
    expect_events("kill>killed kill>killed kill>killed leader");
}

/* Runs `work`, which plays Nimbus, while a command of Alice's is being sent. */
static void during(const char *line, void (*work)(void))
{
    SCOPED(command) *command =
        command_parse(line, strlen(line), CONTROL_TOPOLOGY, "web", ALL_VERBS, NULL);
    command->id = g_strdup(ID);
    command->user = g_strdup("alice");
    struct storm_own_command own_command = { .command = command, .sent = true };
    enum status from = topology()->status;
    topology()->own_command = &own_command;
    work();
    storm_status_record_command(world.mirror, &own_command, from);
    if (topology())
        topology()->own_command = NULL;
    show();
}

static void deactivate_it(void)
{
    set_status(STATUS_INACTIVE, 0);
}

static void remove_it(void)
{
    storm_topology_remove(world.mirror, topology());
}

static void test_each_own_command_is_one_event(void)
{
    begin_healthy();
    during("deactivate", deactivate_it);
    expect_events("deactivate>inactive@alice");
    during("deactivate", follow);
    expect_events("deactivate>inactive@alice");
    during("rebalance 0", follow);
    expect_events("rebalance>rebalancing@alice do-rebalance>inactive");
    set_status(STATUS_ACTIVE, 0);
    during("activate", deactivate_it);
    expect_events("activate>active deactivate>inactive activate>active@alice");
    during("kill 0", remove_it);
    expect_events("kill>killed@alice remove");
}

static void report_error(int time, int port, const char *trace)
{
    GByteArray *out = g_byte_array_new();
    thrift_put_string_field(out, 1, trace);
    thrift_put_i32_field(out, 2, time);
    thrift_put_i32_field(out, 4, port);
    ZK_NODE node = { 0 };
    write_node(&node, out);
    storm_error_put(world.mirror, topology(), "my+bolt", "errors/" ID, &node);
    poll_now();
}

static void test_the_newest_errors_are_kept_once_each(void)
{
    begin_healthy();
    for (int i = 0; i < 30; i++)
        report_error(i * 7 % 15, 6700,
                     "Outer: a\n\tat x\nCaused by: Middle\nCaused by: Inner: b\n\tat y");
    report_error(20, 6700, "Plain: c\r\n\tat z");
    g_assert_cmpuint(world.shown->errors->len, ==, 10);
    for (guint i = 0; i < 10; i++) {
        const struct model_error *error = world.shown->errors->pdata[i];
        g_assert_cmpint(error->time, ==, (i < 9 ? 6 + i : 20) * SECOND);
        g_assert_cmpstr(error->cause, ==, i < 9 ? "Inner: b" : "Plain: c");
        g_assert_cmpstr(error->component, ==, "my%20bolt");
    }
    expect_health(HEALTH_HEALTHY, WORKER_RUNNING, NULL);
}

static void test_two_workers_that_fail_alike_give_two_errors(void)
{
    begin_healthy();
    report_error(1, 6700, "Same");
    report_error(1, 6701, "Same");
    g_assert_cmpuint(world.shown->errors->len, ==, 2);
    g_assert_cmpint(((struct model_error *)world.shown->errors->pdata[0])->worker, ==, 0);
    g_assert_cmpint(((struct model_error *)world.shown->errors->pdata[1])->worker, ==, UNKNOWN);
}

static void test_namesakes_are_counted_as_they_come_and_go(void)
{
    begin_healthy();
    g_assert_false(storm_topology_has_namesake(world.mirror, topology()));
    storm_topology_put(world.mirror, "web-2-1700000001", &world.base, &world.assignment);
    const struct storm_topology *second =
        g_hash_table_lookup(world.mirror->topologies, "web-2-1700000001");
    g_assert_true(storm_topology_has_namesake(world.mirror, topology()));
    g_assert_true(storm_topology_has_namesake(world.mirror, second));

    remove_it();
    g_assert_false(storm_topology_has_namesake(world.mirror, second));
    follow();
    g_assert_true(storm_topology_has_namesake(world.mirror, topology()));
}

static void add(const char *path, void (*test)(void))
{
    g_test_add_data_func(path, (const void *)test, run_and_clear);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add("/storm/mirror/a-minute-of-silence-is-healthy", test_a_minute_of_silence_is_healthy);
    add("/storm/mirror/uptime-is-never-extrapolated", test_uptime_is_never_extrapolated);
    add("/storm/mirror/three-minutes-of-silence-are-not", test_three_minutes_of_silence_are_not);
    add("/storm/mirror/an-outage-loses-no-worker", test_an_outage_loses_no_worker);
    add("/storm/mirror/a-skewed-clock-loses-no-worker", test_a_skewed_clock_loses_no_worker);
    add("/storm/mirror/a-restart-on-purpose-is-no-crash", test_a_restart_on_purpose_is_no_crash);
    add("/storm/mirror/a-worker-that-never-starts-on-a-full-cluster",
        test_a_worker_that_never_starts_on_a_full_cluster);
    add("/storm/mirror/no-crash-loop-looks-healthy", test_no_crash_loop_looks_healthy);
    add("/storm/mirror/a-heartbeat-before-the-executors-start-counts",
        test_a_heartbeat_before_the_executors_start_counts);
    add("/storm/mirror/new-executors-in-a-slot-are-no-failure",
        test_new_executors_in_a_slot_are_no_failure);
    add("/storm/mirror/new-executors-during-a-launch-are-no-failure",
        test_new_executors_during_a_launch_are_no_failure);
    add("/storm/mirror/the-same-assignment-restarts-nothing",
        test_the_same_assignment_restarts_nothing);
    add("/storm/mirror/a-lingering-heartbeat-is-ignored", test_a_lingering_heartbeat_is_ignored);
    add("/storm/mirror/a-fresh-mount-trusts-a-heartbeat-older-than-the-assignment",
        test_a_fresh_mount_trusts_a_heartbeat_older_than_the_assignment);
    add("/storm/mirror/silence-outlasts-being-placed-again",
        test_silence_outlasts_being_placed_again);
    add("/storm/mirror/too-few-slots", test_too_few_slots);
    add("/storm/mirror/no-slots-at-all", test_no_slots_at_all);
    add("/storm/mirror/a-rebalance-in-steps-is-never-short-of-slots",
        test_a_rebalance_in_steps_is_never_short_of_slots);
    add("/storm/mirror/a-vanished-supervisor-stays-while-it-is-named",
        test_a_vanished_supervisor_stays_while_it_is_named);
    add("/storm/mirror/the-earliest-deadline-holds-until-a-new-leader",
        test_the_earliest_deadline_holds_until_a_new_leader);
    add("/storm/mirror/each-own-command-is-one-event", test_each_own_command_is_one_event);
    add("/storm/mirror/the-newest-errors-are-kept-once-each",
        test_the_newest_errors_are_kept_once_each);
    add("/storm/mirror/two-workers-that-fail-alike-give-two-errors",
        test_two_workers_that_fail_alike_give_two_errors);
    add("/storm/mirror/namesakes-are-counted-as-they-come-and-go",
        test_namesakes_are_counted_as_they_come_and_go);
    return g_test_run();
}
