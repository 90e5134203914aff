/*
 * Checks what jobs promise, by the stored events and the true processes. The simulation's schedules
 * are due every minute or every other, so their times need no calendar.
 */
#include "world.h"

#include <inttypes.h>

struct tracked_job {
    msec period; /* 0 with no schedule */
    bool is_active;
    msec covered;      /* no due time up to this one is owed */
    msec first_missed; /* as the event before said, or 0 */
    int64_t last_run;
    int64_t going; /* or 0 */
    int workers;   /* of that run */
};

static GHashTable *jobs;   /* by topology id */
static GHashTable *counts; /* by count_name() */

void jobs_start(void)
{
    jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void jobs_stop(void)
{
    g_hash_table_unref(jobs);
    g_hash_table_unref(counts);
}

/* A worker of -1 stands for the whole run. */
static int *count_of(const char *what, const char *id, int64_t run, int worker)
{
    g_autofree char *name = g_strdup_printf("%s %s %" PRId64 " %d", what, id, run, worker);
    if (!g_hash_table_contains(counts, name))
        g_hash_table_insert(counts, g_strdup(name), g_new0(int, 1));
    return g_hash_table_lookup(counts, name);
}

void jobs_check_launch(const struct process *process)
{
    const struct order *order = &process->order;
    int launches = ++*count_of("launches", order->topology_id, process->run, order->worker);
    MUST(launches <= process->spec.retries + 1,
         "a worker is tried too often: worker %d of %s, in run %" PRId64, order->worker,
         order->topology_id, process->run);
    int *version = count_of("version", order->topology_id, process->run, -1);
    MUST(*version == order->version, "run %" PRId64 " of %s does not keep its version",
         process->run, order->topology_id);
}

void jobs_note_success(const struct process *process)
{
    const struct order *order = &process->order;
    if (++*count_of("successes", order->topology_id, process->run, order->worker) == 1)
        ++*count_of("successes", order->topology_id, process->run, -1);
}

static int64_t number_in(const struct event *event, const char *key)
{
    return g_ascii_strtoll(event_field(event, key), NULL, 10);
}

static msec time_in(const struct event *event, const char *key)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(event_field(event, key), NULL);
    return g_date_time_to_unix(time) * SECOND;
}

static msec next_owed(const struct tracked_job *job)
{
    return (job->covered / job->period + 1) * job->period;
}

static void check_due(struct tracked_job *job, const struct event *event)
{
    msec due = time_in(event, "due");
    if (!job->period || !job->is_active) {
        violation("%s is due with no schedule in force", event->topology_id);
        return;
    }
    MUST(due > job->covered, "a due time runs twice: %s of %s", event_field(event, "due"),
         event->topology_id);
    MUST(due == event->time - event->time % job->period, "%s runs for %s, which is not the newest",
         event->topology_id, event_field(event, "due"));
    MUST(due <= job->covered || (job->first_missed ? job->first_missed : due) == next_owed(job),
         "a due time is dropped: before %s of %s", event_field(event, "due"), event->topology_id);
    job->covered = due;
    job->first_missed = 0;
}

static void note_run(struct tracked_job *job, const struct event *event, bool starts)
{
    MUST(number_in(event, "run") == ++job->last_run, "%s skips a run's number", event->topology_id);
    if (event_field(event, "due"))
        check_due(job, event);
    if (!starts) {
        MUST(job->going || strstr(event_field(event, "reason"), "scaled to 0"),
             "%s skips a run, though none is going", event->topology_id);
        return;
    }
    MUST(!job->going, "%s has two runs at once", event->topology_id);
    job->going = job->last_run;
    job->workers = (int)number_in(event, "workers");
    *count_of("version", event->topology_id, job->going, -1) = (int)number_in(event, "version");
}

static void note_end(struct tracked_job *job, const struct event *event, bool is_done)
{
    MUST(number_in(event, "run") == job->going, "%s ends a run twice", event->topology_id);
    MUST(!is_done || (job->workers > 0 &&
                      *count_of("successes", event->topology_id, job->going, -1) == job->workers),
         "a run is done without a worker's success: run %" PRId64 " of %s", job->going,
         event->topology_id);
    job->going = 0;
}

static void note_command(struct tracked_job *job, const struct event *event)
{
    msec period = job->period;
    SCOPED(spec) *spec =
        event_field(event, "version")
            ? stored_version_spec(event->topology_id, (int)number_in(event, "version"))
            : NULL;
    if (spec)
        period = !spec->schedule ? 0 : strstr(spec->schedule, "/2") ? 2 * MINUTE : MINUTE;
    bool is_active = g_strcmp0(event_field(event, "to"), "active") == 0;
    if (period != job->period || (is_active && !job->is_active) || !event_field(event, "from"))
        job->covered = MAX(job->covered, event->time);
    job->period = period;
    job->is_active = is_active;
}

void jobs_note_event(const struct event *event)
{
    if (!g_hash_table_contains(jobs, event->topology_id))
        g_hash_table_insert(jobs, g_strdup(event->topology_id), g_new0(struct tracked_job, 1));
    struct tracked_job *job = g_hash_table_lookup(jobs, event->topology_id);
    const char *kind = event->kind;
    if (event_field(event, "user")) {
        note_command(job, event);
    } else if (strcmp(kind, "run-started") == 0 || strcmp(kind, "run-skipped") == 0) {
        note_run(job, event, strcmp(kind, "run-started") == 0);
    } else if (strcmp(kind, "run-done") == 0 || strcmp(kind, "run-failed") == 0) {
        note_end(job, event, strcmp(kind, "run-done") == 0);
    } else if (strcmp(kind, "runs-missed") == 0) {
        job->first_missed = time_in(event, "first");
    } else if (strcmp(kind, "schedule-reset") == 0) {
        MUST(job->covered > event->time + DAY, "%s is reset too soon", event->topology_id);
        job->covered = event->time;
    }
}

void jobs_check_none_is_due(msec now)
{
    EACH_VALUE (const struct tracked_job, job, jobs) {
        MUST(!job->period || !job->is_active ||
                 (next_owed(job) > now - SECOND / 10 && job->covered <= now + DAY + MINUTE),
             "a due time is dropped: a schedule has stopped");
    }
}

void jobs_check_topology(const struct topology *topology, const struct assignment *assignment)
{
    const struct job_run *run = topology_current_run(topology);
    MUST(assignment->placements->len == 0, "a try of %s never ends", topology->id);
    MUST(run || !topology->run_waits || topology->parallelism.workers == 0,
         "a run of %s never starts", topology->id);
    MUST(!run == (assignment_count_job_workers(assignment, RUN_RUNNING) == 0),
         "a run of %s does not end with its workers", topology->id);
    EACH (const struct job_worker, worker, assignment->job_workers) {
        MUST(!run || worker->result != RUN_RUNNING ||
                 placements_fit_nowhere(topology->id, worker->worker, run->version),
             "worker %d of %s fits somewhere, and is not placed", worker->worker, topology->id);
    }
    EACH (const struct mount, mount, world.mounts) {
        const struct model_topology *shown = g_hash_table_lookup(mount->topologies, topology->name);
        MUST(shown && shown->health == topology->health &&
                 shown->job->runs->len == topology->runs->len && (!run || shown->reason),
             "%s does not show %s as ZooKeeper has it", mount->name, topology->id);
    }
}
