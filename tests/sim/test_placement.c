/*
 * Properties of placement, tested on seeded random clusters. The checker adds its own at each
 * commit: no slot has two workers, each task has one, and executors are split evenly.
 */
#include "script.h"

enum {
    SEEDS = 100
};

struct sample {
    int slots;
    int workers;
    int executors;
};

static struct sample start_sample(guint32 seed)
{
    g_test_message("seed %u", seed);
    struct sample sample = { 0 };
    world_start(seed, "monitor-interval=1,heartbeat-timeout=3");
    mount_add(false);
    world_run(0);
    for (int count = 2 + pick(4); count > 0; count--)
        sample.slots += (int)script_add_node(1 + pick(6))->slots->len;

    g_autoptr(GString) executors = g_string_new("[executors]\n");
    g_autoptr(GString) tasks = g_string_new("[tasks]\n");
    for (int i = 1 + pick(3); i > 0; i--) {
        int asked = 1 + pick(9);
        int fixed = 1 + pick(20);
        g_string_append_printf(executors, "c%d = %d\n", i, asked);
        g_string_append_printf(tasks, "c%d = %d\n", i, fixed);
        sample.executors += MIN(asked, fixed);
    }
    sample.workers = 1 + pick(12);
    g_autofree char *spec =
        g_strdup_printf("workers = %d\n%s%s", sample.workers, executors->str, tasks->str);
    expect_files_ok("submit a", spec);
    world_run(2 * SECOND);
    return sample;
}

static void check_size(struct sample sample)
{
    int most = MIN(sample.workers, sample.executors);
    g_assert_cmpint(shown("a")->workers->len, ==, MIN(most, sample.slots));
}

/* A supervisor has two more workers than another only if that other is full. */
static void check_spread(void)
{
    EACH_VALUE (const struct model_supervisor, a, mount_at(0)->supervisors) {
        EACH_VALUE (const struct model_supervisor, b, mount_at(0)->supervisors)
            g_assert_true(a->used_slots->len <= b->used_slots->len + 1 || b->slots_free == 0);
    }
}

/*
 * Counts the workers whose slot and executors are the same, and checks that they kept their
 * process.
 */
static int count_unchanged(const struct assignment *before)
{
    SCOPED(assignment) *after = stored_assignment(shown("a")->id);
    int count = 0;
    EACH (const struct placement, was, before->placements) {
        const struct placement *is = assignment_find(after, was->worker);
        bool same = is && is->port == was->port && strcmp(is->supervisor, was->supervisor) == 0 &&
                    is->executors->len == was->executors->len &&
                    memcmp(is->executors->data, was->executors->data,
                           is->executors->len * sizeof(struct executor)) == 0;
        g_assert_true(same == (is && is->generation == was->generation));
        count += same;
    }
    return count;
}

static void test_submit(void)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        check_size(start_sample(seed));
        check_spread();
        expect_ok("rebalance a 0");
        g_assert_cmpint(total_stops(), ==, 0);
        world_stop();
    }
}

static void test_rebalance(void)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        struct sample sample = start_sample(seed);
        sample.slots += (int)script_add_node(1 + pick(6))->slots->len;
        check_size(sample);

        SCOPED(assignment) *before = stored_assignment(shown("a")->id);
        sample.workers = 1 + pick(12);
        g_autofree char *line = g_strdup_printf("rebalance a 0 -n %d", sample.workers);
        expect_ok(line);
        check_size(sample);
        check_spread();
        count_unchanged(before);
        world_stop();
    }
}

static void test_a_loss_moves_only_its_own(void)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        struct sample sample = start_sample(seed);
        SCOPED(assignment) *before = stored_assignment(shown("a")->id);
        struct node *lost = node_at((guint)pick((int)world.nodes->len));
        int survivors = (int)(before->placements->len - lost->processes->len);
        sample.slots -= (int)lost->slots->len;
        node_crash(lost, NEVER, true);
        world_run(5 * SECOND);

        check_size(sample);
        int unchanged = count_unchanged(before);
        if (shown("a")->workers->len == before->placements->len)
            g_assert_cmpint(unchanged, ==, survivors);
        world_stop();
    }
}

/* The most workers that could keep their executors under any even split. */
static int most_unchanged(const struct assignment *before, int workers, int executors)
{
    int smaller = 0;
    int larger = 0;
    EACH (const struct placement, placement, before->placements) {
        int size = placement->worker < workers ? (int)placement->executors->len : -1;
        smaller += size == executors / workers;
        larger += size == executors / workers + 1;
    }
    return MIN(larger, executors % workers) + MIN(smaller, workers - executors % workers);
}

static void test_scale_restarts_the_fewest(void)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        struct sample sample = start_sample(seed);
        for (int round = 0; round < 3; round++) {
            SCOPED(assignment) *before = stored_assignment(shown("a")->id);
            sample.workers = 1 + pick(12);
            g_autofree char *line = g_strdup_printf("scale a %d", sample.workers);
            expect_ok(line);
            check_size(sample);
            g_assert_cmpint(
                count_unchanged(before), ==,
                most_unchanged(before, (int)shown("a")->workers->len, sample.executors));
        }
        world_stop();
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/placement/submit", test_submit);
    g_test_add_func("/placement/rebalance", test_rebalance);
    g_test_add_func("/placement/loss", test_a_loss_moves_only_its_own);
    g_test_add_func("/placement/scale", test_scale_restarts_the_fewest);
    return g_test_run();
}
