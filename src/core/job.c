#include "job.h"

#include "admission.h"
#include "due_times.h"
#include "job_runs.h"
#include "job_tries.h"
#include "versions.h"

#include <inttypes.h>

static const struct spec *current_spec(const struct step *step)
{
    return step_spec(step, topology_current(step->topology)->number);
}

static bool is_scaled_to_0(const struct topology *topology)
{
    return topology->parallelism.workers == 0;
}

/* It never goes back, so a clock that has been set back repeats nothing. */
static void start_schedule(struct step *step)
{
    struct topology *topology = step_edit_topology(step);
    topology->scheduled_until = MAX(topology->scheduled_until, step->now.wall);
}

static char *describe_begun_run(const struct step *step, int64_t number)
{
    int wanted = (int)step->assignment->job_workers->len;
    int queued = wanted - (int)step->assignment->placements->len;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "run %" PRId64 " starts, with %d worker%s", number, wanted,
                    plural(wanted));
    if (queued > 0)
        g_string_append_printf(text, ", of which %d queued", queued);
    return g_string_free(text, false);
}

/* For a job whose command begins no run. */
static char *describe_next_run(const struct step *step)
{
    const struct topology *topology = step->topology;
    const struct spec *spec = current_spec(step);
    if (topology->run_waits && is_scaled_to_0(topology))
        return g_strdup("its run starts once it is scaled up");
    if (topology->run_waits && topology_current_run(topology))
        return g_strdup_printf("its run follows run %" PRId64,
                               topology_current_run(topology)->number);
    if (!spec || !spec->schedule)
        return g_strdup("\"run\" starts a run");
    bool is_ahead = due_times_are_ahead(topology, step->now.wall);
    g_autofree char *times = due_times_describe(
        spec, is_ahead ? step->now.wall : MAX(topology->scheduled_until, step->now.wall));
    return g_strconcat(topology->status == STATUS_ACTIVE ? "due " : "if active, due ", times, NULL);
}

/* Begins a run of a new version, or has it wait, unless that is left to a schedule or to `run`. */
static char *run_new_version(struct step *step)
{
    bool runs = step->topology->status == STATUS_ACTIVE && !current_spec(step)->schedule;
    bool waits = topology_current_run(step->topology) || is_scaled_to_0(step->topology);
    step_edit_topology(step)->run_waits = runs && waits;
    char *text = runs && !waits ? describe_begun_run(step, job_runs_begin(step, UNKNOWN))
                                : describe_next_run(step);
    admission_warn(step);
    return text;
}

bool job_submit(struct step *step)
{
    struct topology *topology = step_edit_topology(step);
    topology->is_job = true;
    topology->health = HEALTH_HEALTHY;
    topology_current(topology)->rollout = ROLLOUT_DONE;
    start_schedule(step);
    g_autofree char *next = run_new_version(step);
    return step_answer(step, "%s: %s", status_names[topology->status], next);
}

static bool is_same_schedule(const struct spec *a, const struct spec *b)
{
    return g_strcmp0(a->schedule, b->schedule) == 0 && g_strcmp0(a->timezone, b->timezone) == 0;
}

bool job_take_version(struct step *step)
{
    struct version *version = topology_current(step_edit_topology(step));
    version->rollout = ROLLOUT_DONE;
    step_edit_topology(step)->run_waits = false;
    const struct spec *spec = current_spec(step);
    if (!is_same_schedule(spec, entry_current_spec(step->entry)))
        start_schedule(step);
    if (!topology_current_run(step->topology))
        versions_apply_file_counts(step, spec);
    g_autofree char *next =
        step->command->verb == VERB_APPLY ? run_new_version(step) : describe_next_run(step);
    return step_answer(step, "now version %d: %s", version->number, next);
}

bool job_run(struct step *step)
{
    const struct topology *topology = step->topology;
    const struct job_run *going = topology_current_run(topology);
    if (!topology->is_job)
        return fail(step->error, FAULT_INVALID,
                    "%s is a service, and only a job has runs: use \"restart\"", topology->name);
    if (going)
        return fail(step->error, FAULT_BUSY,
                    "run %" PRId64 " of %s is still going: wait until it has finished",
                    going->number, topology->name);
    if (is_scaled_to_0(topology))
        return fail(step->error, FAULT_INVALID, "%s is scaled to 0: scale it up first",
                    topology->name);
    int64_t number = job_runs_begin(step, UNKNOWN);
    event_add_number(step->event, "run", number);
    g_autofree char *text = describe_begun_run(step, number);
    return step_answer(step, "%s", text);
}

bool job_activate(struct step *step)
{
    step_edit_topology(step)->status = STATUS_ACTIVE;
    start_schedule(step);
    g_autofree char *next = describe_next_run(step);
    return step_answer(step, "now active: %s", next);
}

bool job_deactivate(struct step *step)
{
    step_edit_topology(step)->status = STATUS_INACTIVE;
    step_edit_topology(step)->run_waits = false;
    return step_answer(step, "now inactive: %sonly \"run\" starts a run",
                       topology_current_run(step->topology) ? "this run goes on, and then " : "");
}

bool job_cancel(struct step *step)
{
    int64_t number = topology_current_run(step->topology)->number;
    job_tries_cancel(step);
    job_runs_end_if_over(step);
    return step_answer(
        step, "run %" PRId64 " is canceled%s", number,
        is_scaled_to_0(step->topology) ? ", and no other starts until it is scaled up" : "");
}

bool job_take_count(struct step *step)
{
    struct topology *topology = step_edit_topology(step);
    /* An apply in mid-run has yet to bring its count, and this one is newer. */
    if (current_spec(step))
        topology->file_parallelism.workers = current_spec(step)->workers;
    int count = parallelism_workers(&topology->parallelism);
    if (count > 0)
        return step_answer(step, "its next run has %d worker%s", count, plural(count));
    return topology_current_run(topology)
               ? job_cancel(step)
               : step_answer(step, "no run starts until it is scaled up");
}

bool job_refuse(struct step *step)
{
    return fail(step->error, FAULT_INVALID,
                "%s is a job, whose workers run once and stay where they are: \"run\" starts a "
                "run, and \"scale 0\" cancels one",
                step->topology->name);
}

static bool reset_schedule(struct step *step)
{
    struct event *event = step_event(step, "schedule-reset");
    event_add(event, "stored", text_time(step->topology->scheduled_until).text);
    step_edit_topology(step)->scheduled_until = step->now.wall;
    return true;
}

/* The due time is stored in the same change as its run, so no leader can repeat or drop it. */
bool job_follow_schedule(struct step *step)
{
    msec now = step->now.wall;
    if (due_times_are_ahead(step->topology, now))
        return reset_schedule(step);
    msec next = due_times_next(step->entry);
    msec due = next == UNKNOWN || next > now ? UNKNOWN : due_times_newest(step->entry, now);
    if (due == UNKNOWN)
        return false;
    step_edit_topology(step)->scheduled_until = due;
    if (due != next) {
        struct event *event = step_event(step, "runs-missed");
        event_add(event, "first", text_time(next).text);
        event_add(event, "before", text_time(due).text);
    }
    if (topology_current_run(step->topology))
        job_runs_skip(step, due, "the last run is still going");
    else if (is_scaled_to_0(step->topology))
        job_runs_skip(step, due, "it is scaled to 0");
    else
        job_runs_begin(step, due);
    return true;
}
