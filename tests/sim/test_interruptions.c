/* Each kind of surge, with each command or fault, at each of its stages. */
#include "web.h"

#define V1 WEB("slow 1", SURGE)

static const struct surge {
    const char *name;
    const char *command;
    const char *file; /* or NULL */
} surges[] = {
    { "rollout", "apply web", WEB("slow 2", SURGE) },
    { "canary", "apply web", WEB("slow 2", SURGE "canary = 1\nauto-rollback = on") },
    { "restart", "restart web", NULL },
    { "restart-one", "restart web 0", NULL },
    { "drain", "drain node1", NULL },
};

static void lose_first_host(void)
{
    node_crash(node_at(0), NEVER, true);
}

static void lose_second_host(void)
{
    node_crash(node_at(1), NEVER, true);
}

static void restart_supervisors(void)
{
    EACH (struct node, node, world.nodes)
        node_crash(node, SECOND, false);
}

static void apply_another(void)
{
    web_apply(WEB("slow 3", SURGE));
}

static const struct interruption {
    const char *command;
    void (*cause)(void); /* if there is no command */
    int fewest_serving;
    int workers; /* at the end */
} interruptions[] = {
    { NULL, web_kill_leader, 3, 3 },
    { NULL, restart_supervisors, 3, 3 },
    { NULL, lose_first_host, 2, 3 },
    { NULL, lose_second_host, 1, 3 }, /* a drain may have given it two */
    { NULL, apply_another, 3, 3 },
    { "rollback web 1", NULL, 3, 3 },
    { "restart web", NULL, 3, 3 },
    { "drain node2", NULL, 3, 3 },
    { "scale web 4", NULL, 3, 4 },
    { "scale web 1", NULL, 1, 1 },
    { "scale web 0", NULL, 0, 0 },
    { "rebalance web 2", NULL, 2, 3 },
    { "deactivate web", NULL, 0, 3 },
};

/* A replacement is starting, the old worker is in its stop-delay, and the second is starting. */
static const msec stages[] = { SECOND / 2, 2 * SECOND, 3500 };

static void start_surge(const struct surge *surge, msec stage)
{
    web_start(4, 3, V1);
    g_assert_cmpint(try_on(mount_at(0), surge->command, surge->file)->fault, ==, FAULT_NONE);
    world_run(stage);
}

static void interrupt(const struct interruption *interruption)
{
    if (interruption->command)
        expect_ok(interruption->command);
    else
        interruption->cause();
    g_assert_cmpint(web_watch(20 * SECOND).fewest_serving, >=, interruption->fewest_serving);
    g_autofree char *versions =
        g_strnfill((gsize)interruption->workers, (char)('0' + shown("web")->version));
    web_finish(versions);
}

static void test_interruptions(const void *surge)
{
    for (size_t stage = 0; stage < G_N_ELEMENTS(stages); stage++) {
        for (size_t i = 0; i < G_N_ELEMENTS(interruptions); i++) {
            g_test_message("interruption %zu at stage %zu", i, stage);
            start_surge(surge, stages[stage]);
            interrupt(&interruptions[i]);
        }
        start_surge(surge, stages[stage]);
        expect_ok("kill web 1");
        world_run(4 * SECOND);
        check_convergence();
        world_stop();
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(surges); i++) {
        g_autofree char *name = g_strconcat("/interrupted/", surges[i].name, NULL);
        g_test_add_data_func(name, &surges[i], test_interruptions);
    }
    return g_test_run();
}
