/* Sends commands to the simulated cluster, and reads back what its first mount shows. */
#include "script.h"

struct node *node_at(guint index)
{
    return world.nodes->pdata[index];
}

struct mount *mount_at(guint index)
{
    return world.mounts->pdata[index];
}

struct node *script_add_node(int slots)
{
    struct node *node = node_add(slots);
    world_run(0);
    return node;
}

void script_start(const char *settings, int nodes, int slots)
{
    world_start(0, settings);
    mount_add(false);
    world_run(0);
    for (int i = 0; i < nodes; i++)
        script_add_node(slots);
}

const struct outcome *try_on(struct mount *mount, const char *line, const char *spec)
{
    const struct outcome *outcome = mount_send(mount, line, spec);
    world_run(0);
    for (msec waited = 0; !outcome->answered && waited <= mount->settings.command_timeout;
         waited += 10)
        world_run(10);
    g_assert_true(outcome->answered);
    return outcome;
}

static void expect_accepted(const char *line, const struct outcome *outcome)
{
    if (outcome->fault != FAULT_NONE)
        g_error("%s: %s", line, outcome->message);
}

void expect_ok(const char *line)
{
    expect_accepted(line, try_on(mount_at(0), line, NULL));
}

void expect_refusal(const char *line, enum fault fault, const char *words)
{
    const struct outcome *outcome = try_on(mount_at(0), line, "command = run");
    if (outcome->fault != fault || !strstr(outcome->message, words))
        g_error("%s gave %s: %s", line, fault_name(outcome->fault), outcome->message);
}

const struct outcome *try_files(const char *line, const char *spec)
{
    g_autofree char *whole =
        g_strconcat(g_str_has_prefix(spec, "command") ? "" : "command = run\n", spec, NULL);
    return try_on(mount_at(0), line, whole);
}

void expect_files_ok(const char *line, const char *spec)
{
    expect_accepted(line, try_files(line, spec));
}

const struct model_topology *shown(const char *name)
{
    return g_hash_table_lookup(mount_at(0)->topologies, name);
}

void expect_reason(const char *pattern)
{
    const char *reason = shown("web")->reason;
    if (!reason || !g_pattern_match_simple(pattern, reason))
        g_error("the reason is %s", reason ? reason : "empty");
}

const struct model_supervisor *shown_supervisor(const char *id)
{
    return g_hash_table_lookup(mount_at(0)->supervisors, id);
}

const struct model_worker *shown_worker(const char *name, int number)
{
    EACH (const struct model_worker, worker, shown(name)->workers) {
        if (worker->number == number)
            return worker;
    }
    return NULL;
}

struct process *process_of(const char *name, int worker)
{
    EACH (const struct node, node, world.nodes) {
        EACH (struct process, process, node->processes) {
            const struct worker_report *report = process->report;
            if (report->generation == shown_worker(name, worker)->generation &&
                report->worker == worker)
                return process;
        }
    }
    return NULL;
}

static char words[16 * 1024];

static void add_word(const char *word)
{
    g_strlcat(words, words[0] ? " " : "", sizeof words);
    g_strlcat(words, word, sizeof words);
}

const char *hosts_of(const char *name)
{
    words[0] = '\0';
    EACH (const struct model_worker, worker, shown(name)->workers)
        add_word(worker->supervisor);
    return words;
}

const char *versions_of(const char *name)
{
    const GPtrArray *workers = shown(name)->workers;
    for (guint i = 0; i < workers->len; i++)
        words[i] = (char)('0' + ((struct model_worker *)workers->pdata[i])->version);
    words[workers->len] = '\0';
    return words;
}

const char *executor_counts_of(const char *name)
{
    words[0] = '\0';
    SCOPED(assignment) *assignment = stored_assignment(shown(name)->id);
    EACH (const struct placement, placement, assignment->placements) {
        g_autofree char *count = g_strdup_printf("%u", placement->executors->len);
        add_word(count);
    }
    return words;
}

const char *event_kinds_of(const char *name)
{
    words[0] = '\0';
    EACH (const struct event, event, mount_at(0)->events) {
        if (g_strcmp0(event->topology, name) == 0 && strcmp(event->kind, "assign") != 0 &&
            strcmp(event->kind, "health") != 0)
            add_word(event->kind);
    }
    return words;
}

int count_nodes_in(const char *folder)
{
    g_autoptr(GPtrArray) names = ensemble_list(folder, LATEST);
    return (int)names->len;
}

int total_starts(void)
{
    int count = 0;
    EACH (const struct node, node, world.nodes)
        count += node->starts;
    return count;
}

int total_stops(void)
{
    int count = 0;
    EACH (const struct node, node, world.nodes)
        count += node->stops;
    return count;
}
