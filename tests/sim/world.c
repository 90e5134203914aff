/* Starting and stopping the simulated cluster, and giving its mounts and supervisors turns. */
#include "world.h"

#include "topofs/store/journal.h"

enum {
    /* More rounds than this at one instant mean that the cluster never comes to rest. */
    ROUNDS_AT_ONE_TIME = 20000
};

struct world world;

static void outcome_free(struct outcome *outcome)
{
    g_free(outcome->message);
    g_free(outcome);
}

void world_start(guint32 seed, const char *settings)
{
    sim_reset(seed);
    ensemble_start();
    checker_start();
    world = (struct world){
        .settings = settings,
        .mounts = g_ptr_array_new_with_free_func((GDestroyNotify)mount_free),
        .nodes = g_ptr_array_new_with_free_func((GDestroyNotify)node_free),
        .outcomes = g_ptr_array_new_with_free_func((GDestroyNotify)outcome_free),
    };
}

void world_start_in_format_1(void)
{
    g_autoptr(GBytes) root = root_encode("old", FORMAT_1);
    g_autoptr(GBytes) head = head_encode(&(struct head){ .format = FORMAT_1 });
    const struct zk_op ops[] = { { ZK_CREATE, NODE_ROOT, root, 0 },
                                 { ZK_CREATE, NODE_HEAD, head, 0 } };
    ensemble_commit(0, ops, G_N_ELEMENTS(ops), NULL);
}

void world_stop(void)
{
    ensemble.on_commit = NULL;
    g_ptr_array_unref(world.mounts);
    g_ptr_array_unref(world.nodes);
    g_ptr_array_unref(world.outcomes);
    checker_stop();
    ensemble_stop();
}

void world_set_faults(int calls_per_fault)
{
    world.calls_per_fault = calls_per_fault;
    EACH (struct mount, mount, world.mounts) {
        if (mount->engine)
            mount->config.zk->commits_per_loss = calls_per_fault / 4;
    }
}

/* Gives each daemon a turn, starting from a random one. Returns when the next round is due. */
static msec run_round(void)
{
    int64_t zxid = ensemble_zxid();
    guint mounts = world.mounts->len;
    guint count = mounts + world.nodes->len;
    guint first = (guint)pick((int)count);
    msec next = NEVER;
    for (guint i = 0; i < count; i++) {
        guint turn = (first + i) % count;
        msec wanted = turn < mounts ? mount_step(world.mounts->pdata[turn])
                                    : node_step(world.nodes->pdata[turn - mounts]);
        next = MIN(next, wanted);
    }
    msec expiry = ensemble_expire();
    return ensemble_zxid() != zxid ? sim.now : MIN(next, expiry);
}

void world_run(msec duration)
{
    msec skew = sim.skew;
    msec until = sim.now + duration;
    for (int rounds = 0; !sim.violated; rounds++) {
        msec next = run_round();
        MUST(rounds < ROUNDS_AT_ONE_TIME, "the cluster never comes to rest");
        if (next > until)
            break;
        if (next > sim.now)
            rounds = 0;
        sim.now = MAX(sim.now, next);
    }
    sim.now = MAX(sim.now, until);
    sim.skew = skew;
}

static GBytes *stored(const char *folder, const char *id)
{
    g_autofree char *path = layout_path(folder, id);
    const struct revision *node = ensemble_get(path, LATEST);
    return node ? node->data : NULL;
}

struct topology *stored_topology(const char *id)
{
    GBytes *data = stored(FOLDER_TOPOLOGIES, id);
    return data ? topology_decode(data, NULL) : NULL;
}

struct assignment *assignment_at(const char *id, int64_t when)
{
    g_autofree char *path = layout_path(FOLDER_ASSIGNMENTS, id);
    const struct revision *node = ensemble_get(path, when);
    struct assignment *assignment = node ? assignment_decode(node->data, NULL) : NULL;
    while (assignment && assignment->chain.id) {
        struct chain_position next = { assignment->chain.id, assignment->chain.part + 1 };
        g_autofree char *part_path = chain_part_path(path, next);
        const struct revision *part = ensemble_get(part_path, when);
        if (!part)
            break;
        assignment->chain = next;
        if (!assignment_patch(assignment, part->data, NULL))
            g_clear_pointer(&assignment, assignment_free);
    }
    return assignment;
}

struct assignment *stored_assignment(const char *id)
{
    return assignment_at(id, LATEST);
}

int least_chained_workers(void)
{
    return sim.seed % 4 == 3 ? CHAIN_LEAST_WORKERS : 1;
}

struct spec *stored_spec(const char *id, int source)
{
    g_autofree char *path = layout_version_path(FOLDER_SPECS, id, source);
    const struct revision *node = ensemble_get(path, LATEST);
    return node ? spec_decode(node->data, NULL) : NULL;
}

struct spec *stored_version_spec(const char *id, int number)
{
    SCOPED(topology) *topology = stored_topology(id);
    const struct version *version = topology ? topology_version(topology, number) : NULL;
    return version ? stored_spec(id, version->source) : NULL;
}
