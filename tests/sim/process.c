/* A simulated worker: the keeper's own state machine, over a simulated program. */
#include "world.h"

#include "topofs/keeper/failure.h"

#include <signal.h>

#define TIME_TO_CRASH (SECOND / 10)

static const char *const program_names[BEHAVIOUR_COUNT] = {
    [BEHAVIOUR_RUN] = "run",
    [BEHAVIOUR_CRASH] = "crash",
    [BEHAVIOUR_HANG] = "hang",
    [BEHAVIOUR_SLOW] = "slow",
    [BEHAVIOUR_UNREADY_EARLY] = "unready-early",
    [BEHAVIOUR_UNREADY_LATE] = "unready-late",
};

enum program_behaviour behaviour_of(const struct spec *spec)
{
    for (int i = 0; i < BEHAVIOUR_COUNT; i++) {
        if (g_str_has_prefix(spec->command, program_names[i]))
            return (enum program_behaviour)i;
    }
    return BEHAVIOUR_RUN;
}

struct process *process_new(const struct order *order, const struct spec *spec,
                            const struct placement *placement)
{
    struct process *process = g_new(struct process, 1);
    *process = (struct process){
        .spec = *spec,
        .text = g_strdup(spec->text),
        .stop_delay = spec->stop_delay,
        .report = worker_report_new(),
        .version = order->version,
        .paused = order->status != STATUS_ACTIVE,
        .executors = g_array_copy(placement->executors),
        .copies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .behaviour = behaviour_of(spec),
        .acts_at = NEVER,
        .answers_at = NEVER,
        .lacks_files = spec->keys & KEYS_FETCHED,
        .files_are_missing = files_are_missing(spec),
        .source = order->source,
    };
    /* The copy outlives `spec`, and the state machine reads only its numbers. */
    process->spec.text = process->spec.command = process->spec.check_target = NULL;
    process->spec.directory = process->spec.env_file = NULL;
    process->spec.components = process->spec.env = NULL;
    process->spec.downloads = process->spec.uses = NULL;
    process->spec.schedule = process->spec.timezone = NULL;
    process->spec.where = process->spec.spread = process->spec.ports = NULL;
    order_set(&process->order, order);
    if (world.planted == PLANTED_NO_STOP_DELAY)
        process->spec.stop_delay = 0;

    process->report->port = order->port;
    process->report->topology_id = shared_text_of(order->topology_id);
    process->report->worker = order->worker;
    process->report->generation = order->generation;
    process->report->failures = MAX(order->try_number - 1, 0);
    worker_init(&process->worker, &process->spec, process->report, order->status);
    return process;
}

void process_free(struct process *process)
{
    worker_report_free(process->report);
    g_array_unref(process->executors);
    g_hash_table_unref(process->copies);
    order_set(&process->order, NULL);
    g_free(process->text);
    g_free(process);
}

static msec time_of_readiness(const struct process *process)
{
    if (process->behaviour == BEHAVIOUR_HANG || process->will_crash)
        return NEVER;
    return process->report->started + (process->behaviour == BEHAVIOUR_SLOW ? TIME_TO_START : 0);
}

static void launch(struct node *node, struct process *process)
{
    bool is_job = spec_is_job(&process->spec);
    if (is_job && !tries_record(node, process)) {
        process_send(node, process,
                     (struct worker_event){ .kind = ON_LAUNCH_FAILED, .text = "the disk is full" });
        return;
    }
    process->will_crash =
        node->faulty || process->behaviour == BEHAVIOUR_CRASH || (is_job && one_in(6));
    process->is_terminating = false;
    node->starts++;
    placements_check_launch(node, process);
    process_send(node, process,
                 (struct worker_event){ .kind = ON_LAUNCHED, .pid = ++world.last_pid });
    bool notifies = process->spec.heartbeat == HEARTBEAT_NOTIFY;
    process->acts_at = process->will_crash ? sim.now + TIME_TO_CRASH
                       : notifies          ? time_of_readiness(process)
                                           : NEVER;
    if (!is_job)
        return;
    jobs_check_launch(process);
    if (process->behaviour != BEHAVIOUR_HANG)
        process->acts_at =
            sim.now + pick_time(process->behaviour == BEHAVIOUR_SLOW ? 6 * SECOND : SECOND);
}

static bool passes_check(const struct process *process)
{
    const struct worker_report *report = process->report;
    if (sim.now < time_of_readiness(process) || sim.now < process->misses_until)
        return false;
    if (process->behaviour == BEHAVIOUR_UNREADY_EARLY)
        return process->worker.phase == PHASE_STARTING;
    return process->behaviour != BEHAVIOUR_UNREADY_LATE || !report->stable;
}

static void answer_check(struct node *node, struct process *process, const char *miss)
{
    process->answers_at = NEVER;
    process_send(
        node, process,
        (struct worker_event){ .kind = miss ? ON_CHECK_MISSED : ON_CHECK_PASSED, .text = miss });
}

/* A simulated program has no descendants, and minds only its stop-signal and SIGKILL. */
static void receive_signal(const struct node *node, struct process *process, int number)
{
    if (number == SIGKILL) {
        process->is_terminating = true;
        process->acts_at = sim.now;
    } else if (number == process->spec.stop_signal) {
        check_stop_signal(node, process);
        process->is_terminating = true;
        process->acts_at = sim.now + node->stop_time;
    }
}

static void perform(struct node *node, struct process *process, const struct worker_action *action)
{
    switch (action->kind) {
    case ACTION_LAUNCH:
        launch(node, process);
        break;
    case ACTION_SIGNAL:
    case ACTION_SIGNAL_TREE:
        receive_signal(node, process, action->signal);
        break;
    case ACTION_WRITE_STATUS:
        process->paused = process->worker.status != STATUS_ACTIVE;
        break;
    case ACTION_SAVE_OUTPUT:
        failure_set_output(process->report, "it broke\n");
        break;
    case ACTION_SAVE_RESULT:
        tries_record(node, process);
        break;
    case ACTION_CHECK:
        process->answers_at = process->behaviour == BEHAVIOUR_HANG ? NEVER : sim.now;
        break;
    case ACTION_EXPIRE_CHECK:
        answer_check(node, process, "it did not answer");
        break;
    case ACTION_CANCEL_CHECK:
        process->answers_at = NEVER;
        break;
    default: /* it has no log */
        break;
    }
}

void process_send(struct node *node, struct process *process, struct worker_event event)
{
    if (process->lacks_files && event.kind != ON_STOP)
        return;
    struct moment now = { .steady = sim.now, .wall = sim.now };
    struct worker_actions actions = worker_step(&process->worker, &event, now);
    node->report_changed |= actions.report_changed;
    if (actions.report_changed && process->report->state == WORKER_RUNNING)
        rollouts_note_ready(process);
    process->was_unready |= process->report->state == WORKER_UNREADY;
    for (int i = 0; i < actions.count; i++)
        perform(node, process, &actions.list[i]);
}

static void exit_program(struct node *node, struct process *process, const char *how)
{
    process->acts_at = NEVER;
    process_send(node, process, (struct worker_event){ .kind = ON_EXIT, .text = how });
}

void node_fail_process(struct node *node, struct process *process)
{
    if (process->report->pid > 0 && !process->is_terminating)
        exit_program(node, process, "1");
}

/* What the worker's program does at `acts_at`. */
static void run_program(struct node *node, struct process *process)
{
    if (process->is_terminating) {
        exit_program(node, process, "SIGTERM");
    } else if (process->will_crash) {
        exit_program(node, process, "1");
    } else if (spec_is_job(&process->spec)) {
        jobs_note_success(process);
        exit_program(node, process, "0");
    } else {
        process->acts_at = sim.now + MAX(process->spec.watchdog / 2, 1);
        process_send(node, process, (struct worker_event){ .kind = ON_READY });
        process_send(node, process, (struct worker_event){ .kind = ON_WATCHDOG_PING });
    }
}

/* Returns when the lease ends. */
static msec follow_lease(struct node *node, struct process *process)
{
    if (!process->spec.exclusive || (process->worker.may_run && world.planted == PLANTED_NO_LEASE))
        return NEVER;
    bool is_held = sim.now < process->lease_end;
    if (is_held != process->worker.may_run)
        process_send(node, process,
                     (struct worker_event){ .kind = is_held ? ON_LEASE_BEGIN : ON_LEASE_END });
    return is_held ? process->lease_end : NEVER;
}

msec process_advance(struct node *node, struct process *process)
{
    if (process->lacks_files && process->worker.phase != PHASE_STOPPED) {
        msec next = files_advance_process(node, process);
        if (process->lacks_files)
            return next;
    }
    msec lease_end = follow_lease(node, process);
    for (;;) {
        msec deadline = worker_deadline(&process->worker);
        if (sim.now >= process->acts_at)
            run_program(node, process);
        else if (sim.now >= process->answers_at)
            answer_check(node, process, passes_check(process) ? NULL : "it answered 500");
        else if (sim.now >= deadline)
            process_send(node, process, (struct worker_event){ .kind = ON_TIMER });
        else
            return MIN(MIN(process->acts_at, deadline), lease_end);
    }
}
