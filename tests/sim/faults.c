#include "faults.h"

#include "draw.h"

/* A third of these outlast heartbeat-timeout and then the leader's wait for a lease. */
#define LONGEST_HOST_FAULT (10 * SECOND)

/* As the cleanup does to a mount that has been away for a thousand commits. */
static void trim_journal(void)
{
    trace("the journal is trimmed");
    g_autoptr(GPtrArray) names = ensemble_list(FOLDER_JOURNAL, LATEST);
    for (guint i = 0; i + 1 < names->len; i++) {
        g_autofree char *path = layout_path(FOLDER_JOURNAL, names->pdata[i]);
        ensemble_edit(path, NULL);
    }
}

static void disrupt_mount(struct mount *mount)
{
    if (!mount->engine || mount->dead)
        return;
    msec duration = pick_time(5 * SECOND);
    switch (pick(4)) {
    case 0:
        mount_crash(mount, duration);
        break;
    case 1:
        mount_freeze(mount, duration);
        break;
    case 2:
        trace("%s is cut off", mount->name);
        client_cut(mount->config.zk, duration);
        break;
    default:
        trace("the server of %s lags", mount->name);
        mount->config.zk->lag_until = sim.now + duration / 3;
    }
}

/* Their workers die with them. */
static void kill_keepers(struct node *node)
{
    trace("the keepers of exclusive workers and jobs on %s are killed", node->id);
    for (guint i = node->processes->len; i-- > 0;) {
        const struct spec *spec = &((const struct process *)node->processes->pdata[i])->spec;
        if (spec->exclusive || spec_is_job(spec))
            g_ptr_array_remove_index(node->processes, i);
    }
    node->report_changed = true;
}

static void change_host(struct node *node)
{
    node->labels = draw_labels();
    if (!node->has_shrunk && one_in(2)) {
        node->has_shrunk = true;
        node->first_capacity = node->capacity;
        node->capacity = (struct resources){ (int64_t)700 * MIB, CORE };
    }
    trace("%s is now \"%s\"%s", node->id, node->labels, node->has_shrunk ? ", and smaller" : "");
    node->report_changed = true;
}

static void disrupt_node(struct node *node)
{
    int damage = pick(6);
    if (damage == 4) {
        trace("%s is frozen", node->id);
        node->frozen_until = sim.now + pick_time(LONGEST_HOST_FAULT);
    } else if (damage == 5) {
        kill_keepers(node);
    } else if (damage < 2) {
        node_crash(node, pick_time(LONGEST_HOST_FAULT), damage == 0);
    } else if (damage == 2 && node->zk) {
        trace("%s is cut off", node->id);
        client_cut(node->zk, pick_time(LONGEST_HOST_FAULT));
    } else if (node->processes->len > 0) {
        node_fail_process(node, draw_item(node->processes));
    }
}

/* Some misses outlast the watchdog. */
static void disrupt_checks(const struct node *node)
{
    trace("the workers of %s miss their checks", node->id);
    EACH (struct process, process, node->processes)
        process->misses_until = sim.now + pick_time(4 * SECOND);
}

/* A slow transfer may outlast launch-timeout. */
static void disrupt_transfers(struct node *node)
{
    trace("the transfers of %s are disrupted", node->id);
    if (one_in(2))
        node->files.fetch_time = pick_time(6 * SECOND);
    else
        node->files.fails_until = sim.now + pick_time(5 * SECOND);
}

/* Half of the codes that ZooKeeper has a name for are from -100 down. */
static void start_refusing(void)
{
    int code = one_in(2) ? -pick(16) : -100 - pick(-100 - LOWEST_CODE + 1);
    if (is_refusal(code))
        world.refusals = (struct refusals){ (enum call)pick(CALL_COUNT), code, 4 << pick(4) };
}

void cause_fault(void)
{
    int fault = pick(16);
    if (fault == 14) {
        change_host(draw_item(world.nodes));
    } else if (fault < 4) {
        disrupt_mount(draw_item(world.mounts));
    } else if (fault < 8 || fault == 15) {
        disrupt_node(draw_item(world.nodes));
    } else if (fault == 8) {
        trace("the leader's node is deleted by hand");
        ensemble_edit(layout_election_path(checker_format()), NULL);
    } else if (fault == 9) {
        trim_journal();
    } else if (fault < 12) {
        disrupt_transfers(draw_item(world.nodes));
    } else if (fault == 12) {
        disrupt_checks(draw_item(world.nodes));
    } else {
        start_refusing();
    }
}

void end_faults(void)
{
    trace("the faults end");
    world_set_faults(0);
    world.refusals.calls_per_refusal = 0;
    world_run(8 * SECOND);
}
