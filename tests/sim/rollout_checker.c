/*
 * Checks what a rollout and a planned stop promise. It goes by the stored records and events, the
 * true processes, and what the mounts show.
 */
#include "world.h"

#include "topofs/base/limits.h"

#include <inttypes.h>

struct tracked_rollout {
    int version; /* the current one, as the events say */
    bool paused;
    bool restarting;

    /* What the rollouts in this commit have done to each worker, and what their files allow. */
    struct {
        bool stopped[LIMIT_WORKERS];
        bool stopped_otherwise[LIMIT_WORKERS];
        bool started_while_paused[LIMIT_WORKERS];
        bool pause_changed;
        int max_unavailable;
        int max_surge;
    } commit;
};

static GHashTable *rollouts; /* by topology id */
/* Sets of generation_name() values. */
static GHashTable *were_ready;
static GHashTable *surged; /* it also has the generation of the replacement */

static char *generation_name(const char *id, int worker, int64_t generation, int64_t other)
{
    return g_strdup_printf("%s %d %" PRId64 " %" PRId64, id, worker, generation, other);
}

void rollouts_start(void)
{
    rollouts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    were_ready = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    surged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void rollouts_stop(void)
{
    g_hash_table_unref(rollouts);
    g_hash_table_unref(were_ready);
    g_hash_table_unref(surged);
}

void rollouts_note_ready(struct process *process)
{
    const struct worker_report *report = process->report;
    process->ready_pid = report->pid;
    g_hash_table_add(were_ready,
                     generation_name(report->topology_id, report->worker, report->generation, 0));
}

static bool was_ready(const char *id, const struct placement *placement)
{
    g_autofree char *name = generation_name(id, placement->worker, placement->generation, 0);
    return g_hash_table_contains(were_ready, name);
}

bool rollouts_had_surge(const struct worker_report *a, const struct worker_report *b)
{
    g_autofree char *name =
        generation_name(a->topology_id, a->worker, MIN(a->generation, b->generation),
                        MAX(a->generation, b->generation));
    return g_hash_table_contains(surged, name);
}

int rollouts_count_surges(void)
{
    return (int)g_hash_table_size(surged);
}

static struct tracked_rollout *rollout_of(const char *id)
{
    if (!g_hash_table_contains(rollouts, id))
        g_hash_table_insert(rollouts, g_strdup(id), g_new0(struct tracked_rollout, 1));
    return g_hash_table_lookup(rollouts, id);
}

/* `list` is as "0@node1:7700,1@node2:7700,+3", or NULL. */
static void mark_workers(bool *marks, const char *list)
{
    g_auto(GStrv) items = g_strsplit(list ? list : "", ",", 0);
    for (char **item = items; *item && **item != '+'; item++)
        marks[g_ascii_strtoull(*item, NULL, 10)] = true;
}

static void note_rollout_step(struct tracked_rollout *rollout, const struct event *event)
{
    mark_workers(rollout->commit.stopped, event_field(event, "stopped"));
    if (rollout->paused)
        mark_workers(rollout->commit.started_while_paused, event_field(event, "started"));
    SCOPED(spec) *spec = stored_version_spec(event->topology_id, rollout->version);
    if (!spec)
        return;
    rollout->commit.max_unavailable = MAX(rollout->commit.max_unavailable, spec->max_unavailable);
    rollout->commit.max_surge = MAX(rollout->commit.max_surge, spec->max_surge);
}

static bool is_any(const struct event *event, const char *const *kinds)
{
    return g_strv_contains(kinds, event->kind);
}

#define IS(event, ...) is_any(event, (const char *const[]){ __VA_ARGS__, NULL })

void rollouts_note_event(const struct event *event)
{
    struct tracked_rollout *rollout = rollout_of(event->topology_id);
    bool was_paused = rollout->paused;
    if (IS(event, "submit", "apply", "rollback", "auto-rollback"))
        rollout->version = (int)g_ascii_strtoll(event_field(event, "version"), NULL, 10);
    else if (IS(event, "rollout-paused", "promote", "rollout-done", "rollout-failed"))
        rollout->paused = IS(event, "rollout-paused");
    else if (IS(event, "scale") && strcmp(event_field(event, "workers"), "0") == 0)
        rollout->paused = false;
    else if (IS(event, "assign") && strcmp(event_field(event, "cause"), "rollout") == 0)
        note_rollout_step(rollout, event);
    else if (IS(event, "assign"))
        mark_workers(rollout->commit.stopped_otherwise, event_field(event, "stopped"));

    if (IS(event, "rollout-done") || (IS(event, "restart") && !event_field(event, "worker")))
        rollout->restarting = IS(event, "restart");
    rollout->commit.pause_changed |= rollout->paused != was_paused;
}

bool rollouts_stopped_otherwise(const char *id, int worker)
{
    return rollout_of(id)->commit.stopped_otherwise[worker];
}

/* The process's line in a mount's `heartbeat`, if that is about its present run; or NULL. */
static const struct model_worker *line_of(const struct mount *mount, const struct process *process)
{
    const struct worker_report *report = process->report;
    g_autofree char *name = topology_name_of(report->topology_id);
    const struct model_topology *topology = g_hash_table_lookup(mount->topologies, name);
    if (!topology)
        return NULL;
    EACH (const struct model_worker, worker, topology->workers) {
        if (worker->number == report->worker && worker->generation == report->generation &&
            worker->pid == report->pid)
            return worker;
    }
    return NULL;
}

/* A leader may replace a worker that it has yet to see running, so every mount must have. */
static bool is_known_to_serve(const struct process *process)
{
    if (!process || process->report->state != WORKER_RUNNING || process->was_unready)
        return false;
    EACH (const struct mount, mount, world.mounts) {
        const struct model_worker *line = line_of(mount, process);
        if (mount->engine && (!line || line->state != WORKER_RUNNING))
            return false;
    }
    return true;
}

/* New counts restart every worker whose tasks change, which max-unavailable does not limit. */
static bool has_same_tasks(const struct placement *a, const struct placement *b)
{
    guint count = a->executors->len;
    return count == b->executors->len &&
           (count == 0 ||
            memcmp(a->executors->data, b->executors->data, count * sizeof(struct executor)) == 0);
}

/*
 * A rollout that stops a serving worker must count all that the leader cannot take for serving:
 * those that have never been ready, whatever started them, and one that a drain has paused.
 */
static void check_unavailable(const struct tracked_rollout *rollout, const char *id,
                              const struct assignment *before, const struct assignment *after)
{
    int count = 0;
    bool rose = false;
    EACH (const struct placement, was, before->placements) {
        const struct placement *is = assignment_find(after, was->worker);
        if (!is || rollout->commit.stopped_otherwise[was->worker] || !has_same_tasks(was, is))
            continue;
        bool is_taken_down = is->generation != was->generation &&
                             rollout->commit.stopped[was->worker] && !was_ready(id, is) &&
                             is_known_to_serve(process_at(id, was));
        rose |= is_taken_down;
        count += is_taken_down || (!was_ready(id, was) && !was_ready(id, is)) ||
                 (was->leaving_seq && was->leaving_seq == is->leaving_seq);
    }
    MUST(!rose || count <= rollout->commit.max_unavailable,
         "too many workers are unavailable: %d of %s", count, id);
}

/* The processes that are there or ordered, beyond one for each worker. */
static int count_surging(const char *id, const struct assignment *assignment)
{
    int count = (int)assignment->replacements->len;
    bool has_process[LIMIT_WORKERS] = { false };
    EACH (const struct node, node, world.nodes) {
        EACH (const struct process, process, node->processes) {
            const struct worker_report *report = process->report;
            const struct placement *replacement =
                assignment_find_replacement(assignment, report->worker);
            if (strcmp(report->topology_id, id) != 0 || report->generation <= node->given_up_at ||
                (replacement && replacement->generation == report->generation))
                continue;
            count += has_process[report->worker];
            has_process[report->worker] = true;
        }
    }
    return count;
}

/* `restart N` surges whenever the operator asks, so only a rollout and a drain have a limit. */
static void check_surging(const struct tracked_rollout *rollout, const char *id,
                          const struct assignment *before, const struct assignment *after)
{
    int allowed = -1;
    EACH (const struct placement, replacement, after->replacements) {
        int worker = replacement->worker;
        if (assignment_find_generation(before, worker, replacement->generation))
            continue;
        g_hash_table_add(surged,
                         generation_name(id, worker, assignment_find(after, worker)->generation,
                                         replacement->generation));
        SCOPED(spec) *own = stored_version_spec(id, replacement->version);
        if (replacement->for_rollout)
            allowed = MAX(allowed, rollout->commit.max_surge);
        else if (replacement->drained_from && !replacement->failed_on)
            allowed = MAX(allowed, own->max_surge);
    }
    int count = allowed < 0 ? allowed : count_surging(id, after);
    MUST(count <= allowed, "too many workers are surging: %d of %s", count, id);
}

/* The same commit may have given the worker the number of a version that restarts nobody. */
static bool is_same_version(const char *id, int number, int other)
{
    SCOPED(topology) *topology = stored_topology(id);
    const struct version *a = topology_version(topology, number);
    const struct version *b = topology_version(topology, other);
    return a && b && version_first_same(a) == version_first_same(b);
}

/* Only `restart` makes a paused rollout start anything, and then on the version that it had. */
static void check_pause(const struct tracked_rollout *rollout, const char *id,
                        const struct assignment *before, const struct assignment *after)
{
    EACH (const struct placement, was, before->placements) {
        const struct placement *is = assignment_find_replacement(after, was->worker);
        is = is ? is : assignment_find(after, was->worker);
        if (!is || !rollout->commit.started_while_paused[was->worker])
            continue;
        /* One commit may switch to a canary, pause, and begin to restart that canary. */
        const struct placement *had = assignment_find_replacement(before, was->worker);
        if (!had || assignment_find(after, was->worker)->generation != had->generation)
            had = was;
        MUST(rollout->restarting &&
                 (!rollout->paused || is_same_version(id, is->version, had->version)),
             "a paused rollout replaces worker %d of %s", was->worker, id);
    }
}

/* Nor may a move or a free slot bring more than the canaries onto the new version. */
static void check_canaries(const struct tracked_rollout *rollout, const char *id,
                           const struct assignment *before, const struct assignment *after)
{
    if (!rollout->paused || rollout->commit.pause_changed)
        return;
    int count = 0;
    bool rose = false;
    EACH (const struct placement, is, after->placements) {
        const struct placement *was = assignment_find(before, is->worker);
        if (is->version != rollout->version)
            continue;
        count++;
        rose |= !was || (was->version != is->version && was->generation != is->generation);
    }
    SCOPED(spec) *spec = stored_version_spec(id, rollout->version);
    MUST(!rose || count <= spec->canary, "a paused rollout has %d canaries: %s", count, id);
}

void rollouts_note_dismissals(const char *id, const struct assignment *before,
                              const struct assignment *after)
{
    EACH (const struct placement, was, before->placements) {
        if (after && assignment_find_generation(after, was->worker, was->generation))
            continue;
        struct process *process = process_at(id, was);
        if (process && process->ready_pid && process->ready_pid == process->report->pid)
            process->delisting = (struct delisting){ process->ready_pid, sim.now, checker_seq() };
    }
}

void rollouts_check_assignment(const char *id, const struct assignment *before,
                               const struct assignment *after)
{
    struct tracked_rollout *rollout = rollout_of(id);
    check_unavailable(rollout, id, before, after);
    check_surging(rollout, id, before, after);
    check_pause(rollout, id, before, after);
    check_canaries(rollout, id, before, after);
    rollouts_note_dismissals(id, before, after);
    memset(&rollout->commit, 0, sizeof rollout->commit);
}

void check_stop_signal(const struct node *node, const struct process *process)
{
    const struct worker_report *report = process->report;
    const struct delisting *delisting = &process->delisting;
    if (!process->is_dismissed)
        return;
    check_left_stored_list(node, process);
    EACH (const struct mount, mount, world.mounts) {
        const struct model_worker *line = line_of(mount, process);
        MUST(!line || !line->is_listed || mount->seq < delisting->seq || delisting->seq == 0,
             "%s lists worker %d of %s, which is being stopped", mount->name, report->worker,
             report->topology_id);
    }
    MUST(delisting->pid != report->pid || sim.now >= delisting->time + process->stop_delay,
         "a stop is signalled before stop-delay has passed: worker %d of %s", report->worker,
         report->topology_id);
}

/* The test's files have one key on a line, in lower case, and no comment beside it. */
static char *without_scheduler_keys(const char *text)
{
    static GRegex *keys;
    if (!keys)
        keys =
            g_regex_new("^(workers|max-unavailable|max-surge|canary|promote|auto-rollback) =.*\\n?",
                        G_REGEX_MULTILINE, 0, NULL);
    return g_strchomp(g_regex_replace_literal(keys, text, -1, 0, "", 0, NULL));
}

void check_runs_file(const struct process *process, const struct spec *spec)
{
    if (strcmp(process->text, spec->text) == 0)
        return;
    g_autofree char *started_with = without_scheduler_keys(process->text);
    g_autofree char *wanted = without_scheduler_keys(spec->text);
    MUST(strcmp(started_with, wanted) == 0, "worker %d of %s runs another topology file",
         process->report->worker, process->report->topology_id);
}
