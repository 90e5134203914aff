/*
 * Random commands under random faults. The checker checks every commit, and then the final state.
 */
#include "draw.h"
#include "faults.h"
#include "job_simulation.h"

#include <stdio.h>

enum {
    STEPS = 30,
    SEEDS_PER_CASE = 100,
    CASES = 10,
    SEEDS_PER_JOB_SEED = 5,
};

static void send_command(void)
{
    int count = one_in(5) ? 2 + pick(3) : 1;
    g_auto(GStrv) lines = g_new0(char *, (gsize)count + 1);
    g_auto(GStrv) specs = g_new0(char *, (gsize)count + 1);
    for (int i = 0; i < count; i++) {
        int name = draw_name();
        lines[i] = draw_command(name);
        specs[i] = draw_file(name);
    }
    const struct outcome *outcome = mount_send_lines(draw_item(world.mounts), lines, specs);
    if (!one_in(10))
        return;
    /* Let the mounts take a step or two first, so the cancel finds the command at any stage. */
    for (int steps = pick(3); steps > 0; steps--)
        mount_step(draw_item(world.mounts));
    mount_cancel(outcome);
}

/* Most attempts upgrade the supervisors first. The others must be refused. */
static void upgrade(void)
{
    EACH (struct node, node, world.nodes) {
        if (node->format == FORMAT_NEWEST || one_in(6))
            continue;
        trace("%s is upgraded", node->id);
        node->format = FORMAT_NEWEST;
        node_crash(node, pick_time(SECOND / 2), false);
    }
    if (!one_in(4))
        world_run(pick_time(2 * SECOND));
    mount_send(draw_item(world.mounts), "upgrade-format 2", NULL);
}

static bool has_broken_worker(const char *id)
{
    SCOPED(topology) *topology = stored_topology(id);
    SCOPED(assignment) *assignment = stored_assignment(id);
    EACH (const struct version, version, topology->versions) {
        bool in_use = version->rollout == ROLLOUT_DONE;
        EACH (const struct placement, placement, assignment->placements)
            in_use = in_use || placement->version == version->number;
        SCOPED(spec) *spec = stored_spec(id, version->source);
        MUST(spec, "version %d of %s has lost its topology file", version->number, id);
        if (spec && in_use && files_are_missing(spec))
            return true;
        if (spec && in_use && behaviour_of(spec) != BEHAVIOUR_RUN &&
            behaviour_of(spec) != BEHAVIOUR_SLOW)
            return true;
    }
    return false;
}

/* A worker that crashes or hangs for ever keeps the cluster busy for ever, as it should. */
static bool kill_if_broken(const char *id)
{
    g_autofree char *name = topology_name_of(id);
    g_autofree char *line = g_strdup_printf("kill %s 0", name);
    return has_broken_worker(id) && mount_send(world.mounts->pdata[0], line, NULL);
}

/* Even the rollout of a broken version must end by itself. Returns whether all is settled. */
static bool kill_broken_once_settled(void)
{
    bool settled = true;
    g_autoptr(GPtrArray) ids = ensemble_list(FOLDER_TOPOLOGIES, LATEST);
    EACH (const char, id, ids) {
        if (!rollout_is_settled(id) || kill_if_broken(id))
            settled = false;
    }
    return settled;
}

/* Sends each command for which a rollout says that it waits. Returns whether there was any. */
static bool release_rollouts(void)
{
    struct mount *mount = world.mounts->pdata[0];
    bool any = false;
    EACH_VALUE (const struct model_topology, topology, mount->topologies) {
        bool is_paused = topology->rollout == ROLLOUT_PAUSED;
        if (!is_paused && topology->rollout != ROLLOUT_RUNNING)
            continue;
        g_autofree char *line =
            g_strdup_printf("%s %s", is_paused ? "promote" : "activate", topology->name);
        mount_send(mount, line, NULL);
        any = true;
    }
    return any;
}

static void converge(void)
{
    /* Longer than any wait or timeout: so a cluster that writes nothing meanwhile is idle. */
    int64_t commits = -1;
    bool settled = false;
    for (int tries = 0; tries < 15 && !sim.violated && !(settled && commits == checker_commits());
         tries++) {
        commits = checker_commits();
        settled = kill_broken_once_settled();
        world_run(6500);
    }
    MUST(settled, "a rollout never ends, and does not say why");
    MUST(commits == checker_commits(), "an idle cluster keeps writing");
    if (!sim.violated)
        check_convergence();
}

/* How many seeds have had a surge, or an event of that kind. */
static struct {
    const char *kind;
    int seeds;
} reached[] = {
    { "surge", 0 },
    { "rollout-paused", 0 },
    { "promote", 0 },
    { "canary-passed", 0 },
    { "auto-rollback", 0 },
    { "worker-unready", 0 },
    { "worker-ready", 0 },
    { "signal", 0 },
    { "move", 0 },
    { "data-bound", 0 },
    { "supervisor-changed", 0 },
    { "run-done", 0 },
    { "run-failed", 0 },
    { "run-skipped", 0 },
    { "runs-missed", 0 },
    { "schedule-reset", 0 },
};

static void count_reached(void)
{
    reached[0].seeds += rollouts_count_surges() > 0;
    for (size_t i = 1; i < G_N_ELEMENTS(reached); i++)
        reached[i].seeds += checker_count_events(reached[i].kind) > 0;
}

static void simulate_services(void)
{
    int upgrade_step = one_in(2) ? STEPS : pick(STEPS);
    if (upgrade_step < STEPS)
        world_start_in_format_1();
    for (int i = 0; i < 3; i++) {
        mount_add(i == 2);
        struct node *node = node_add(2 + pick(4));
        node->labels = draw_labels();
        node->stop_time = pick_time(SECOND);
        node->files.fetch_time = pick_time(SECOND);
        node->format = upgrade_step < STEPS ? FORMAT_1 : FORMAT_NEWEST;
    }
    world_set_faults(40 << pick(4));
    world_run(0);
    for (int name = 0; name < TOPOLOGIES; name++) {
        g_autofree char *line = g_strdup_printf("submit t%d", name);
        g_autofree char *spec = draw_file(name);
        mount_send(draw_item(world.mounts), line, spec);
    }
    for (int step = 0; step < STEPS && !sim.violated; step++) {
        if (step == upgrade_step ||
            (step > upgrade_step && one_in(4) && checker_format() == FORMAT_1))
            upgrade();
        if (one_in(4))
            cause_fault();
        else
            send_command();
        if (!one_in(3))
            world_run(pick_time(SECOND));
    }
    end_faults();
    converge();
    if (!sim.violated && release_rollouts())
        converge();
}

/* Returns a number that depends on everything that happened, to compare two runs. */
static int64_t simulate(guint32 seed, enum planted_fault planted)
{
    world_start(seed, SETTINGS);
    world.planted = planted;
    ensemble.unfenced = planted == PLANTED_NO_FENCE;
    sim.tolerant = planted != PLANTED_NOTHING;
    ensemble.loses_pauses = planted == PLANTED_LOST_PAUSE;
    ensemble.schedule_error = planted == PLANTED_EARLIER_DUE ? -MINUTE
                              : planted == PLANTED_LATER_DUE ? MINUTE
                                                             : 0;
    draw_start();
    if (seed % SEEDS_PER_JOB_SEED == SEEDS_PER_JOB_SEED - 1)
        simulate_jobs();
    else
        simulate_services();
    count_reached();
    int64_t signature = ensemble_zxid() * 1000003 + checker_commits() * 1009 + pick(1000);
    world_stop();
    return signature;
}

static void test_seeds(const void *first)
{
    for (guint32 i = 0; i < SEEDS_PER_CASE; i++)
        simulate(GPOINTER_TO_UINT(first) + i, PLANTED_NOTHING);
    for (size_t i = 0; i < G_N_ELEMENTS(reached); i++) {
        if (reached[i].seeds == 0)
            g_error("no seed has reached %s", reached[i].kind);
        reached[i].seeds = 0;
    }
}

static void test_chosen_seeds(void)
{
    char *rest = NULL;
    guint32 first = (guint32)g_ascii_strtoull(g_getenv("SEEDS"), &rest, 10);
    guint32 last = *rest == '-' ? (guint32)g_ascii_strtoull(rest + 1, NULL, 10) : first;
    for (guint32 seed = first; seed <= last; seed++)
        simulate(seed, PLANTED_NOTHING);
    for (size_t i = 0; i < G_N_ELEMENTS(reached); i++)
        printf("# %d seeds reach %s\n", reached[i].seeds, reached[i].kind);
    printf("# seeds %u to %u hold\n", first, last);
}

static void test_a_seed_replays(void)
{
    for (guint32 seed = 0; seed < 10; seed++) {
        int64_t first = simulate(seed, PLANTED_NOTHING);
        g_assert_cmpint(simulate(seed + 1, PLANTED_NOTHING), !=, first);
        g_assert_cmpint(simulate(seed, PLANTED_NOTHING), ==, first);
    }
}

/* Some seed must raise a violation whose message starts with `words`. */
static void expect_caught(enum planted_fault planted, const char *words)
{
    for (guint32 seed = 0; seed < CASES * SEEDS_PER_CASE; seed++) {
        simulate(seed, planted);
        if (!sim.violated || !g_str_has_prefix(sim.violated, words))
            continue;
        g_test_message("seed %u catches planted fault %d", seed, planted);
        return;
    }
    g_error("no seed caught planted fault %d: %s", planted, words);
}

static void test_missing_fence_is_caught(void)
{
    expect_caught(PLANTED_NO_FENCE, "");
}

static void test_false_fetch_results_are_caught(void)
{
    expect_caught(PLANTED_EARLY_RESULT, "a worker is stopped before a host has the files");
    expect_caught(PLANTED_HIDDEN_FAILURE, "a worker is stopped although a fetch failed");
    expect_caught(PLANTED_NO_RESULT, "a rollout never ends");
}

static void test_broken_rollouts_are_caught(void)
{
    expect_caught(PLANTED_EARLY_READY, "too many workers are unavailable");
    expect_caught(PLANTED_HIDDEN_STOP, "too many workers are surging");
    expect_caught(PLANTED_NO_STOP_DELAY, "a stop is signalled before stop-delay has passed");
    expect_caught(PLANTED_LOST_PAUSE, "a paused rollout replaces");
    expect_caught(PLANTED_NEVER_STABLE, "a rollout never ends");
    expect_caught(PLANTED_NO_REASON, "a rollout never ends");
}

static void test_missing_lease_is_caught(void)
{
    expect_caught(PLANTED_NO_LEASE, "two copies run at once");
}

static void test_broken_placement_is_caught(void)
{
    expect_caught(PLANTED_NO_START_WAIT, "the processes of a host have more");
    expect_caught(PLANTED_FALSE_CAPACITY, "a host is overcommitted");
    expect_caught(PLANTED_EMPTY_FOLDER, "a bound worker has lost its data");
}

static void test_broken_jobs_are_caught(void)
{
    expect_caught(PLANTED_EARLIER_DUE, "a due time runs twice");
    expect_caught(PLANTED_LATER_DUE, "a due time is dropped");
    expect_caught(PLANTED_NO_TRY_RECORD, "a worker is tried too often");
    expect_caught(PLANTED_FALSE_SUCCESS, "a run is done without a worker's success");
}

static void test_an_old_copy_is_caught(void)
{
    expect_caught(PLANTED_OLD_COPY, "a worker has the wrong endpoints");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    if (g_getenv("SEEDS"))
        g_test_add_func("/simulation/chosen-seeds", test_chosen_seeds);
    for (guint first = 0; first < CASES * SEEDS_PER_CASE; first += SEEDS_PER_CASE) {
        g_autofree char *name = g_strdup_printf("/simulation/seeds-from-%u", first);
        g_test_add_data_func(name, GUINT_TO_POINTER(first), test_seeds);
    }
    g_test_add_func("/simulation/a-seed-replays", test_a_seed_replays);
    g_test_add_func("/simulation/missing-fence-is-caught", test_missing_fence_is_caught);
    g_test_add_func("/simulation/false-fetch-results-are-caught",
                    test_false_fetch_results_are_caught);
    g_test_add_func("/simulation/broken-rollouts-are-caught", test_broken_rollouts_are_caught);
    g_test_add_func("/simulation/an-old-copy-is-caught", test_an_old_copy_is_caught);
    g_test_add_func("/simulation/missing-lease-is-caught", test_missing_lease_is_caught);
    g_test_add_func("/simulation/broken-placement-is-caught", test_broken_placement_is_caught);
    g_test_add_func("/simulation/broken-jobs-are-caught", test_broken_jobs_are_caught);
    return g_test_run();
}
