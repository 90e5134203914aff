#include "job_simulation.h"

#include "draw.h"
#include "faults.h"

enum {
    STEPS = 40,
    JOBS = 3,
};

/* What no apply can change. */
static struct {
    bool is_exclusive;
    bool has_tasks;
} kinds[JOBS];

static const char *sometimes(int count, const char *lines)
{
    return one_in(count) ? lines : "";
}

static char *draw_job_file(int job)
{
    static const char *const programs[] = { "run", "run", "slow", "crash", "hang\ntimeout = 2" };
    GString *file = g_string_new("kind = job\nmessage-timeout = 1\n");
    g_string_append_printf(file, "command = %s\n", programs[pick(G_N_ELEMENTS(programs))]);
    g_string_append_printf(file, "retries = %d\n", pick(3));
    if (!kinds[job].has_tasks && one_in(5))
        g_string_append(file, "workers = each\n");
    else
        g_string_append_printf(file, "workers = %d\n", 1 + pick(6));
    if (!one_in(3))
        g_string_append_printf(file, "schedule = %s * * * *\n", one_in(4) ? "*/2" : "*");
    g_string_append(file, sometimes(4, "where = ssd\n"));
    g_string_append(file, sometimes(3, "memory = 400M\n"));
    g_string_append(file, kinds[job].is_exclusive ? "exclusive = on\n" : "");
    g_string_append(file,
                    kinds[job].has_tasks ? "[executors]\npart = 7\n" : sometimes(5, "data = on\n"));
    g_string_append(file, sometimes(5, PACKAGE));
    return g_string_free(file, false);
}

static char *draw_job_command(int job)
{
    static const char *const verbs[] = { "apply",      "apply",    "apply",    "run",
                                         "run",        "run",      "activate", "activate",
                                         "deactivate", "rollback", "kill" };
    const char *node = ((struct node *)draw_item(world.nodes))->id;
    switch (pick(20)) {
    case 0:
        return g_strdup_printf("drain %s 0%s", node, sometimes(2, " --force"));
    case 1:
        return g_strdup_printf("resume %s", node);
    case 2:
        return g_strdup_printf("forget %s", node);
    case 3:
        return g_strdup_printf("scale j%d %d", job, pick(4));
    case 4:
        return g_strdup_printf("scale service %d", pick(5));
    case 5:
        return g_strdup_printf("discard %s j%d %d", node, job, pick(3));
    default:
        return g_strdup_printf("%s j%d", verbs[pick(G_N_ELEMENTS(verbs))], job);
    }
}

static void send_command(int job, const char *line)
{
    g_autofree char *file = draw_job_file(job);
    mount_send(draw_item(world.mounts), line, file);
}

/* Most steps go forward, which brings the due times closer together. */
static void step_clocks(void)
{
    msec step = one_in(12) ? -2 * DAY : pick_time(one_in(6) ? 5 * MINUTE : MINUTE);
    sim.wall_step += one_in(6) ? -step : step;
    trace("the wall clocks are now %" G_GINT64_FORMAT " s off", sim.wall_step / SECOND);
}

static void take_step(void)
{
    int choice = pick(12);
    struct node *node = draw_item(world.nodes);
    if (choice < 3) {
        step_clocks();
    } else if (choice < 5) {
        cause_fault();
    } else if (choice == 5 && one_in(2)) {
        node_crash(node, pick_time(2 * SECOND), true);
    } else if (choice == 5) {
        trace("the disk of %s is full", node->id);
        node->disk_full_until = sim.now + pick_time(4 * SECOND);
    } else {
        int job = pick(JOBS);
        g_autofree char *line = draw_job_command(job);
        send_command(job, line);
    }
}

static void check_schedules(void)
{
    EACH (const struct mount, mount, world.mounts) {
        sim.skew = mount->skew;
        if (mount->role == ROLE_LEADER)
            jobs_check_none_is_due(clock_wall());
    }
}

static void converge(void)
{
    for (int job = 0; job < JOBS; job++) {
        g_autofree char *line = g_strdup_printf("deactivate j%d", job);
        mount_send(world.mounts->pdata[0], line, NULL);
    }
    /* Longer than any try, with its wait for a lease. */
    int64_t commits = -1;
    for (int tries = 0; tries < 60 && !sim.violated && commits != checker_commits(); tries++) {
        commits = checker_commits();
        world_run(12 * SECOND);
    }
    MUST(commits == checker_commits(), "an idle cluster keeps writing");
    if (!sim.violated)
        check_convergence();
}

void simulate_jobs(void)
{
    for (int i = 0; i < 3; i++) {
        mount_add(i == 2);
        struct node *node = node_add(1 + pick(4));
        node->labels = draw_labels();
        node->stop_time = pick_time(SECOND);
        node->files.fetch_time = pick_time(SECOND);
    }
    world_set_faults(80 << pick(4));
    world_run(0);
    mount_send(draw_item(world.mounts), "submit service", "command = run\nstable-after = 1\n");
    for (int job = 0; job < JOBS; job++) {
        kinds[job].is_exclusive = one_in(4);
        kinds[job].has_tasks = one_in(3);
        g_autofree char *line = g_strdup_printf("submit j%d", job);
        send_command(job, line);
    }
    for (int step = 0; step < STEPS && !sim.violated; step++) {
        take_step();
        if (!one_in(4))
            world_run(pick_time(SECOND));
    }
    end_faults();
    world_run(4 * SECOND);
    check_schedules();
    converge();
}
