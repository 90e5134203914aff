#include "web.h"

#define SETTINGS                                                                  \
    "monitor-interval=1,heartbeat-timeout=3,launch-timeout=20,session-timeout=2," \
    "cleanup-interval=3"
#define SAMPLE_INTERVAL (SECOND / 20)

void web_start_cluster(int nodes, int slots)
{
    world_start(0, SETTINGS);
    for (int i = 0; i < 3; i++)
        mount_add(i == 0);
    world_run(SECOND);
    for (int i = 0; i < nodes; i++)
        script_add_node(slots);
}

void web_start(int nodes, int slots, const char *file)
{
    web_start_cluster(nodes, slots);
    expect_files_ok("submit web", file);
    world_run(10 * SECOND);
}

void web_apply(const char *file)
{
    expect_files_ok("apply web", file);
}

void web_kill_leader(void)
{
    mount_crash(mount_at(mount_at(1)->role == ROLE_LEADER ? 1 : 2), 3 * SECOND);
}

static int count_serving(void)
{
    int count = 0;
    EACH (const struct model_worker, worker, shown("web")->workers) {
        const struct process *process = process_of("web", (int)worker->number);
        count += worker->is_listed && process && process->report->pid == worker->pid &&
                 !process->is_terminating;
    }
    return count;
}

int web_count_processes(void)
{
    int count = 0;
    EACH (const struct node, node, world.nodes) {
        EACH (const struct process, process, node->processes)
            count += g_str_has_prefix(process->report->topology_id, "web-");
    }
    return count;
}

struct extremes web_watch(msec duration)
{
    struct extremes extremes = { count_serving(), web_count_processes() };
    for (msec passed = 0; passed < duration; passed += SAMPLE_INTERVAL) {
        world_run(SAMPLE_INTERVAL);
        extremes.fewest_serving = MIN(extremes.fewest_serving, count_serving());
        extremes.most_processes = MAX(extremes.most_processes, web_count_processes());
    }
    return extremes;
}

const char *web_listed(void)
{
    static char digits[16];
    size_t length = 0;
    EACH (const struct model_worker, worker, shown("web")->workers) {
        if (worker->is_listed)
            digits[length++] = (char)('0' + worker->number);
    }
    digits[length] = '\0';
    return digits;
}

int64_t web_pids(void)
{
    int64_t sum = 0;
    EACH (const struct model_worker, worker, shown("web")->workers)
        sum += worker->pid;
    return sum;
}

struct process *web_replacement(int worker)
{
    SCOPED(assignment) *assignment = stored_assignment(shown("web")->id);
    const struct placement *replacement = assignment_find_replacement(assignment, worker);
    return replacement ? process_at(shown("web")->id, replacement) : NULL;
}

const char *web_event_field(const char *kind, const char *key)
{
    const char *value = NULL;
    EACH (const struct event, event, mount_at(0)->events) {
        if (strcmp(event->kind, kind) == 0)
            value = event_field(event, key);
    }
    return value;
}

void web_finish(const char *versions)
{
    world_run(40 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, versions);
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    g_assert_cmpint(shown("web")->workers_surging, ==, 0);
    check_convergence();
    world_stop();
}
