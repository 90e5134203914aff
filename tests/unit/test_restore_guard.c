/* Which orders a supervisor follows. Each scenario starts from seq 50, in term 3 of cluster "a". */
#include "../../src/supervisor/restore_guard.h"

struct step {
    struct orders orders;
    enum hold hold;
    bool no_workers;
};

#define ORDERS(cluster_, seq_, term_, writer_, resume_)                             \
    {                                                                               \
        .cluster = (cluster_), .seq = (seq_), .term = (term_), .writer = (writer_), \
        .resume_seq = (resume_)                                                     \
    }

static const struct scenario {
    const char *name;
    struct step steps[5];
} scenarios[] = {
    { "/restore-guard/failover",
      { { ORDERS("a", 50, 3, "w3", 7), .hold = HOLD_NONE },
        { ORDERS("a", 60, 4, "w4", 7), .hold = HOLD_NONE } } },
    { "/restore-guard/restored-until-resume",
      { { ORDERS("a", 40, 3, "w3", 7), .hold = HOLD_OLDER_ORDERS },
        { ORDERS("a", 90, 9, "x9", 7), .hold = HOLD_OLDER_ORDERS },
        { ORDERS("a", 91, 9, "x9", 91), .hold = HOLD_NONE },
        { ORDERS("a", 92, 9, "x9", 91), .hold = HOLD_NONE } } },
    { "/restore-guard/restored-and-caught-up",
      { { ORDERS("a", 70, 3, "x3", 7), .hold = HOLD_OLDER_ORDERS } } },
    { "/restore-guard/restored-in-the-same-term",
      { { { .cluster = "a", .seq = 70, .term = 4, .writer = "x4", .term_seq = 50 },
          .hold = HOLD_OLDER_ORDERS } } },
    { "/restore-guard/failover-at-once",
      { { { .cluster = "a", .seq = 70, .term = 4, .writer = "w4", .term_seq = 51 },
          .hold = HOLD_NONE },
        { { .cluster = "a", .seq = 71, .term = 4, .writer = "w4", .term_seq = 51 },
          .hold = HOLD_NONE } } },
    { "/restore-guard/wiped-twice",
      { { ORDERS("b", 2, 1, "y1", 0), .hold = HOLD_OTHER_CLUSTER },
        { ORDERS("c", 9, 1, "z1", 8), .hold = HOLD_OTHER_CLUSTER },
        { ORDERS("c", 10, 1, "z1", 10), .hold = HOLD_NONE } } },
    { "/restore-guard/own-cluster-returns",
      { { ORDERS("b", 2, 1, "y1", 0), .hold = HOLD_OTHER_CLUSTER },
        { ORDERS("a", 50, 3, "w3", 7), .hold = HOLD_NONE } } },
    { "/restore-guard/nothing-to-protect",
      { { ORDERS("b", 2, 1, "y1", 0), .hold = HOLD_OTHER_CLUSTER },
        { ORDERS("b", 2, 1, "y1", 0), .hold = HOLD_NONE, .no_workers = true },
        { ORDERS("b", 3, 1, "y1", 0), .hold = HOLD_NONE } } },
};

static void run_scenario(const void *data)
{
    const struct scenario *scenario = data;
    struct restore_guard guard = { 0 };
    const struct orders first = ORDERS("a", 50, 3, "w3", 7);
    g_assert_cmpint(restore_guard_judge(&guard, &first, true), ==, HOLD_NONE);
    for (const struct step *step = scenario->steps; step->orders.cluster; step++)
        g_assert_cmpint(restore_guard_judge(&guard, &step->orders, !step->no_workers), ==,
                        step->hold);
    restore_guard_clear(&guard);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(scenarios); i++)
        g_test_add_data_func(scenarios[i].name, &scenarios[i], run_scenario);
    return g_test_run();
}
