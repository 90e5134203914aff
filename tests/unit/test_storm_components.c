/* The figures of `components`, and when they become a topology's `reason`. */
#include "../../src/storm/mirror/components.h"

enum {
    SPOUT,
    FIRST_BOLT,
    SECOND_BOLT,
    EXECUTOR_COUNT
};

/* One worker, with a spout "in" and two executors of a bolt "out". */
static struct {
    struct storm_topology topology;
    struct storm_worker worker;
    struct storm_statistics *now;
    struct storm_statistics *earlier;
} scene;

static GArray *statistics_new(void)
{
    GArray *all = g_array_new(false, true, sizeof(struct storm_statistics));
    for (int32_t task = 0; task < EXECUTOR_COUNT; task++) {
        struct storm_statistics one = { { task, task },
                                        .kind = task == SPOUT ? COMPONENT_SPOUT : COMPONENT_BOLT };
        g_array_append_val(all, one);
    }
    return all;
}

static void run_in_scene(const void *test)
{
    SCOPED(storm_base) *base = storm_base_new();
    g_ptr_array_add(base->components, g_strdup("__acker"));
    g_ptr_array_add(base->components, g_strdup("in"));
    g_ptr_array_add(base->components, g_strdup("out"));
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct storm_task_range));
    struct storm_placement *placement = storm_placement_new("node", "host", 6700);
    for (int32_t task = 0; task < EXECUTOR_COUNT; task++) {
        struct storm_task_range range = { { task, task },
                                          .component = task == SPOUT ? "in" : "out" };
        g_array_append_val(ranges, range);
        g_array_append_val(placement->executors, range.tasks);
    }
    g_autoptr(GArray) now = statistics_new();
    g_autoptr(GArray) earlier = statistics_new();
    g_autoptr(GPtrArray) workers = g_ptr_array_new();
    g_ptr_array_add(workers, &scene.worker);
    scene.worker = (struct storm_worker){
        .placement = placement, .uptime = HOUR, .statistics = now, .earlier_statistics = earlier
    };
    scene.topology =
        (struct storm_topology){ .base = base, .workers = workers, .task_ranges = ranges };
    scene.now = (void *)now->data;
    scene.earlier = (void *)earlier->data;
    ((void (*)(void))test)();
    storm_placement_free(placement);
}

static void expect_trouble(const char *wanted)
{
    g_autofree char *trouble = storm_components_describe_trouble(&scene.topology);
    g_assert_cmpstr(trouble, ==, wanted);
}

static void test_capacity_is_the_busiest_executors_over_ten_minutes(void)
{
    scene.now[FIRST_BOLT].timed = 3000;
    scene.now[FIRST_BOLT].total_time = 0.799 * 10 * MINUTE;
    scene.now[SECOND_BOLT].timed = 1000;
    scene.now[SECOND_BOLT].total_time = 600;
    g_autoptr(GArray) list = storm_components_list(&scene.topology);
    const struct model_component *rows = (void *)list->data;
    g_assert_cmpuint(list->len, ==, 2);
    g_assert_true(rows[0].latency == UNKNOWN && rows[0].capacity == UNKNOWN);
    g_assert_cmpint(rows[1].executors, ==, 2);
    g_assert_cmpint(rows[1].capacity, ==, 799);
    g_assert_cmpint(rows[1].latency, ==, 120000);
    expect_trouble(NULL);

    scene.worker.uptime = 9 * MINUTE;
    expect_trouble("near-capacity: bolt out is at capacity 0.888");
}

static void set_counts(int executor, int64_t acked, int64_t failed)
{
    scene.now[executor].acked = scene.now[executor].all_acked = acked;
    scene.now[executor].failed = scene.now[executor].all_failed = failed;
}

static void test_a_few_failures_are_no_trouble(void)
{
    set_counts(FIRST_BOLT, 500, 0);
    set_counts(SECOND_BOLT, 500, 0);
    set_counts(SPOUT, 951, 49);
    expect_trouble(NULL);
    set_counts(SPOUT, 950, 50);
    expect_trouble("tuples-failing: spout in has failed 50 of 1000 tuples");
    set_counts(SECOND_BOLT, 450, 50);
    expect_trouble("tuples-failing: spout in has failed 50 of 1000 tuples; bolt out has failed 50 "
                   "of 1000 tuples");
}

static void test_a_sudden_stop_shows_after_ten_good_minutes(void)
{
    for (int executor = 0; executor < EXECUTOR_COUNT; executor++) {
        set_counts(executor, 1000000, 0);
        scene.earlier[executor].all_acked = 1000000;
    }
    expect_trouble(NULL);
    set_counts(SPOUT, 1000000, 20);
    expect_trouble("tuples-failing: spout in has failed 20 of 1000020 tuples; bolt out has an "
                   "executor that acks nothing");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/storm/components/capacity-is-the-busiest-executors-over-ten-minutes",
                         (const void *)test_capacity_is_the_busiest_executors_over_ten_minutes,
                         run_in_scene);
    g_test_add_data_func("/storm/components/a-few-failures-are-no-trouble",
                         (const void *)test_a_few_failures_are_no_trouble, run_in_scene);
    g_test_add_data_func("/storm/components/a-sudden-stop-shows-after-ten-good-minutes",
                         (const void *)test_a_sudden_stop_shows_after_ten_good_minutes,
                         run_in_scene);
    return g_test_run();
}
