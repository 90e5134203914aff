/* The transitions of a worker's life. Start reading at the table, near the end. Pure. */
#include "worker.h"

#include "run_deadlines.h"
#include "topofs/keeper/failure.h"

#include <signal.h>

/* SIGKILL is repeated, since a process can fork between our listing of /proc and our signal. */
#define KILL_INTERVAL (SECOND / 10)
/*
 * How long a launch waits for the supervisor to restore a lost working folder. The supervisor may
 * be down, or of a release that does not do that.
 */
#define FILES_TIMEOUT (2 * SECOND)
#define FILES_POLL_INTERVAL (SECOND / 50)

/* The inputs and the output of one call of worker_step. */
struct worker_transition {
    struct worker *worker;
    const struct worker_event *event;
    struct moment now;
    struct worker_actions actions;
};

static void emit(struct worker_transition *step, struct worker_action action)
{
    g_assert(step->actions.count < WORKER_MAX_ACTIONS);
    step->actions.list[step->actions.count++] = action;
}

static void emit_signal(struct worker_transition *step, enum worker_action_kind kind, int number)
{
    pid_t pid = step->worker->report->pid;
    /* kill() would take 0 for the keeper's own process group. */
    g_assert(kind == ACTION_SIGNAL_TREE || pid > 0);
    emit(step, (struct worker_action){ .kind = kind, .pid = pid, .signal = number });
}

static void emit_stop_signal(struct worker_transition *step, enum worker_action_kind kind)
{
    emit_signal(step, kind, step->worker->spec->stop_signal);
    /* A process that SIGSTOP has stopped would not act on it. */
    emit_signal(step, kind, SIGCONT);
}

static void emit_log(struct worker_transition *step, enum worker_action_kind kind)
{
    emit(step, (struct worker_action){
                   .kind = kind, .pid = step->worker->report->pid, .how = step->event->text });
}

/* The report, for a transition that changes it. */
static struct worker_report *edit_report(struct worker_transition *step)
{
    step->actions.report_changed = true;
    return step->worker->report;
}

/* Takes ownership of `message`, which may be NULL. */
static void replace_message(struct worker_transition *step, char *message)
{
    if (g_strcmp0(message, step->worker->report->message) != 0)
        step->actions.report_changed = true;
    g_free(step->worker->report->message);
    step->worker->report->message = message;
}

static void cancel_check(struct worker_transition *step)
{
    if (step->worker->checks.under_way)
        emit(step, (struct worker_action){ .kind = ACTION_CANCEL_CHECK });
    step->worker->checks.under_way = false;
}

/* Launching. */

static void wait_for_files(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    worker->files_missing_since = MIN(worker->files_missing_since, step->now.steady);
    worker->launch_at = step->now.steady + FILES_POLL_INTERVAL;
}

static void begin_run(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    worker->phase = PHASE_STARTING;
    worker->files_missing_since = NEVER;
    worker->paused = false;
    worker->withdrawn = false;
    worker->checks = check_series_new(step->now.steady);
    worker->watchdog = worker->spec->watchdog;
    worker->watchdog_extended_to = 0;

    struct worker_report *report = edit_report(step);
    report->pid = step->event->pid;
    report->started = step->now.steady;
    report->extended_until = 0;
    report->fetching = false;
    g_clear_pointer(&report->message, g_free);
    emit_log(step, ACTION_LOG_STARTED);
}

static void back_off(struct worker_transition *step, const char *how, const char *output)
{
    msec delay = failure_record(edit_report(step), step->now.wall, how, output);
    step->worker->launch_at = step->now.steady + delay;
    if (spec_is_job(step->worker->spec))
        edit_report(step)->state = WORKER_STOPPING;
}

/* A try has its result only once none of its processes is left, so a retry never meets one. */
static void end_run(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    if (worker->stop_requested || !spec_is_job(worker->spec)) {
        worker->phase = worker->stop_requested ? PHASE_STOPPED : PHASE_WAITING;
        return;
    }
    worker->phase = PHASE_ENDED;
    edit_report(step)->state = worker->has_succeeded ? WORKER_DONE : WORKER_FAILED;
    emit(step, (struct worker_action){ .kind = ACTION_SAVE_RESULT });
}

static void fail_launch(struct worker_transition *step)
{
    step->worker->files_missing_since = NEVER;
    back_off(step, "launch", step->event->text);
    end_run(step);
}

static void launch_if_due(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    msec now = step->now.steady;
    if (worker->retry_delay > 0) {
        worker->launch_at = now + worker->retry_delay;
        worker->retry_delay = 0;
        edit_report(step)->fetching = true;
    }
    if (now < worker->launch_at || !worker->may_run)
        return;
    if (spec_is_job(worker->spec) && worker->status == STATUS_KILLED) {
        back_off(step, "canceled", "its job was killed before it started");
        end_run(step);
        return;
    }
    bool needs_files = now < MIN(worker->files_missing_since, now) + FILES_TIMEOUT;
    emit(step, (struct worker_action){ .kind = ACTION_LAUNCH, .needs_files = needs_files });
}

/* Ending a run. */

static void terminate_run(struct worker_transition *step)
{
    cancel_check(step);
    step->worker->phase = PHASE_STOPPING;
    step->worker->kill_at = step->now.steady + step->worker->spec->stop_timeout;
    emit_stop_signal(step, ACTION_SIGNAL);
}

/* A run that is replaced on purpose has not failed. */
static void expect_next_run(struct worker_transition *step)
{
    if (step->worker->stop_requested || spec_is_job(step->worker->spec))
        return;
    struct worker_report *report = edit_report(step);
    report->state = report->failures ? WORKER_RESTARTING : WORKER_STARTING;
}

static void terminate_if_due(struct worker_transition *step)
{
    if (step->now.steady < step->worker->terminate_at)
        return;
    expect_next_run(step);
    terminate_run(step);
}

/* A planned stop gives those who read `endpoints` the time to send their traffic elsewhere. */
static void delay_stop(struct worker_transition *step)
{
    cancel_check(step);
    edit_report(step)->state = WORKER_STOPPING;
    step->worker->phase = PHASE_DELAYING;
    step->worker->terminate_at = step->now.steady + step->worker->spec->stop_delay;
    terminate_if_due(step);
}

static void extend_stop(struct worker_transition *step)
{
    step->worker->kill_at = MAX(step->worker->kill_at, step->now.steady + step->event->duration);
}

static void kill_if_due(struct worker_transition *step)
{
    if (step->now.steady < step->worker->kill_at)
        return;
    step->worker->kill_at = step->now.steady + KILL_INTERVAL;
    emit_signal(step, ACTION_SIGNAL_TREE, SIGKILL);
}

static void forget_main_process(struct worker_transition *step)
{
    edit_report(step)->pid = 0;
    if (step->event->has_descendants)
        step->worker->phase = PHASE_CLEANING;
    else
        end_run(step);
}

/* Nobody asked for this exit, so any descendants are killed at once. */
static void fail_run(struct worker_transition *step)
{
    cancel_check(step);
    back_off(step, step->event->text, "");
    emit(step, (struct worker_action){ .kind = ACTION_SAVE_OUTPUT });
    emit_log(step, ACTION_LOG_FAILED);
    step->worker->kill_at = step->now.steady;
    forget_main_process(step);
}

static void stop_descendants(struct worker_transition *step)
{
    forget_main_process(step);
    if (step->event->has_descendants && step->now.steady < step->worker->kill_at)
        emit_stop_signal(step, ACTION_SIGNAL_TREE);
}

/* The main process has exited by itself. Only for a job can that be a success. */
static void finish_run(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    if (!spec_is_job(worker->spec) || strcmp(step->event->text, "0") != 0) {
        fail_run(step);
        return;
    }
    cancel_check(step);
    worker->has_succeeded = true;
    worker->kill_at = step->now.steady + worker->spec->stop_timeout;
    edit_report(step)->state = WORKER_STOPPING;
    emit_log(step, ACTION_LOG_DONE);
    stop_descendants(step);
}

/* We asked for this exit, so any descendants get the rest of stop-timeout. */
static void finish_stop(struct worker_transition *step)
{
    emit_log(step, ACTION_LOG_STOPPED);
    stop_descendants(step);
}

static void fire_timeout(struct worker_transition *step)
{
    back_off(step, "timeout", "");
    emit(step, (struct worker_action){ .kind = ACTION_SAVE_OUTPUT });
    emit_log(step, ACTION_LOG_TIMEOUT);
    terminate_run(step);
}

/* The run was about to be stopped, so its exit is no failure. */
static void finish_early(struct worker_transition *step)
{
    expect_next_run(step);
    step->worker->kill_at = step->now.steady + step->worker->spec->stop_timeout;
    finish_stop(step);
}

/* Readiness and the watchdog. */

static void reset_watchdog(struct worker_transition *step)
{
    step->worker->watchdog_reset_at = step->now.steady;
    step->worker->watchdog_extended_to = 0;
}

static void set_watchdog(struct worker_transition *step)
{
    step->worker->watchdog = step->event->duration;
    reset_watchdog(step);
}

static void extend_watchdog(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    worker->watchdog_extended_to =
        MAX(worker->watchdog_extended_to, step->now.steady + step->event->duration);
}

static void fire_watchdog(struct worker_transition *step)
{
    bool is_checked = spec_has_check(step->worker->spec);
    back_off(step, is_checked ? "check" : "watchdog", "");
    emit(step, (struct worker_action){ .kind = ACTION_SAVE_OUTPUT,
                                       .how = is_checked ? step->worker->report->message : NULL });
    emit_log(step, ACTION_LOG_WATCHDOG);
    terminate_run(step);
}

/* This goes in the report, since it is the leader that applies launch-timeout. */
static void extend_start(struct worker_transition *step)
{
    struct worker_report *report = edit_report(step);
    report->extended_until = MAX(report->extended_until, step->now.steady + step->event->duration);
}

static void become_ready(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    struct worker_report *report = edit_report(step);
    worker->phase = PHASE_RUNNING;
    worker->ready_at = step->now.steady;
    worker->slowest_start = MAX(worker->slowest_start, worker->ready_at - report->started);
    reset_watchdog(step);
    report->state = WORKER_RUNNING;
    report->extended_until = 0;
}

static void become_stable(struct worker_transition *step)
{
    struct worker_report *report = edit_report(step);
    report->stable = true;
    report->failures = 0;
}

static void set_message(struct worker_transition *step)
{
    replace_message(step, g_strdup(step->event->text));
}

static void withdraw(struct worker_transition *step)
{
    step->worker->withdrawn = true;
}

static void end_withdrawal(struct worker_transition *step)
{
    step->worker->withdrawn = false;
}

/* Checks. */

static void pass_check(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    check_series_pass(&worker->checks, worker->spec, step->now.steady);
    replace_message(step, NULL);
    if (worker->phase == PHASE_STARTING) {
        become_ready(step);
    } else if (worker->report->state == WORKER_UNREADY) {
        edit_report(step)->state = WORKER_RUNNING;
        worker->ready_at = step->now.steady;
        emit_log(step, ACTION_LOG_READY);
    }
}

static void become_unready(struct worker_transition *step)
{
    struct worker_report *report = edit_report(step);
    report->state = WORKER_UNREADY;
    report->unready_early |= !report->stable;
}

static void miss_check(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    struct check_series *checks = &worker->checks;
    msec now = step->now.steady;
    check_series_miss(checks, worker->spec, now);
    if (worker->phase == PHASE_STARTING)
        check_series_hurry(checks, worker->report->started, now);
    else if (!check_series_is_failing(checks))
        return;
    else if (worker->report->state != WORKER_UNREADY)
        become_unready(step);

    char *message = check_series_quote(checks, worker->report->message, step->event->text,
                                       step->event->detail, now);
    if (!message)
        return;
    replace_message(step, message);
    /* Every start has misses, and most say only that nothing listens yet. */
    if (worker->phase == PHASE_RUNNING || worker->spec->heartbeat == HEARTBEAT_EXEC)
        emit_log(step, ACTION_LOG_MISS);
}

static void begin_or_expire_check(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    if (worker->checks.under_way) {
        worker->checks.due = NEVER;
        emit(step, (struct worker_action){ .kind = ACTION_EXPIRE_CHECK });
    } else {
        check_series_begin(&worker->checks, worker->spec, step->now.steady);
        emit(step, (struct worker_action){ .kind = ACTION_CHECK });
    }
}

/* Pausing. */

/* The signal waits for the next ON_TIMER, so a pause that is undone before then sends none. */
static void set_status(struct worker_transition *step)
{
    if (step->event->status == step->worker->status)
        return;
    step->worker->status = step->event->status;
    emit(step, (struct worker_action){ .kind = ACTION_WRITE_STATUS });
}

static void pause_or_resume(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    const struct spec *spec = worker->spec;
    worker->paused = !worker->paused;
    worker->watchdog_reset_at = step->now.steady;

    if (spec->pause_signal) {
        cancel_check(step);
        worker->checks = check_series_new(step->now.steady);
    }

    int number = worker->paused ? spec->pause_signal : spec->resume_signal;
    if (number) {
        emit_signal(step, ACTION_SIGNAL, number);
    } else if (!worker->paused && spec->pause_signal) {
        /* With no resume-signal, only a new run undoes the pause. */
        edit_report(step)->stable = false;
        delay_stop(step);
    }
}

static void run_timers(struct worker_transition *step)
{
    const struct worker *worker = step->worker;
    msec now = step->now.steady;
    if (now >= run_timeout_deadline(worker))
        fire_timeout(step);
    else if (now >= run_watchdog_deadline(worker))
        fire_watchdog(step);
    if (now >= run_ready_deadline(worker))
        become_ready(step);
    if (now >= run_stable_deadline(worker))
        become_stable(step);
    if (now >= run_pause_deadline(worker))
        pause_or_resume(step);
    if (now >= run_check_deadline(worker))
        begin_or_expire_check(step);
}

/* Stopping for good. */

static void request_stop(struct worker_transition *step)
{
    step->worker->stop_requested = true;
    edit_report(step)->state = WORKER_STOPPING;
}

static void stop_run(struct worker_transition *step)
{
    request_stop(step);
    terminate_run(step);
}

static void stop_after_delay(struct worker_transition *step)
{
    if (step->worker->stop_requested)
        return;
    request_stop(step);
    delay_stop(step);
}

static void stop_at_once(struct worker_transition *step)
{
    request_stop(step);
    step->worker->phase = PHASE_STOPPED;
}

/* The lease. */

static void gain_lease(struct worker_transition *step)
{
    step->worker->may_run = true;
}

static void lose_lease(struct worker_transition *step)
{
    step->worker->may_run = false;
}

/* Another host may be about to start the worker, so there is no time for a stop-signal. */
static void kill_for_lease(struct worker_transition *step)
{
    struct worker *worker = step->worker;
    lose_lease(step);
    worker->kill_at = step->now.steady;
    kill_if_due(step);
    if (worker->phase == PHASE_CLEANING)
        return;
    emit_log(step, ACTION_LOG_LEASE);
    expect_next_run(step);
    worker->phase = PHASE_STOPPING;
}

static void fail_for_lease(struct worker_transition *step)
{
    back_off(step, "lease", "its supervisor could not renew its lease in ZooKeeper");
    kill_for_lease(step);
    cancel_check(step);
}

static void ignore(G_GNUC_UNUSED struct worker_transition *step)
{
}

static void impossible(struct worker_transition *step)
{
    g_error("worker event %d cannot come in phase %d", step->event->kind, step->worker->phase);
}

typedef void (*worker_transition_fn)(struct worker_transition *step);

/* Every cell is filled in, so that a new event or phase forces a decision for each pair. */
/* clang-format off */
static const worker_transition_fn transitions[PHASE_COUNT][WORKER_EVENT_COUNT] = {
    [PHASE_WAITING] = {
        [ON_TIMER]            = launch_if_due,
        [ON_LAUNCHED]         = begin_run,
        [ON_LAUNCH_FAILED]    = fail_launch,
        [ON_FILES_MISSING]    = wait_for_files,
        [ON_MESSAGE]          = set_message,
        [ON_READY]            = ignore,
        [ON_WATCHDOG_PING]    = ignore,
        [ON_WATCHDOG_SET]     = ignore,
        [ON_WATCHDOG_TRIGGER] = ignore,
        [ON_EXTEND_TIMEOUT]   = ignore,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = impossible,
        [ON_CHECK_MISSED]     = impossible,
        [ON_EXIT]             = impossible,
        [ON_NO_CHILDREN]      = ignore,
        [ON_STATUS]           = set_status,
        [ON_STOP]             = stop_at_once,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = lose_lease,
    },
    [PHASE_STARTING] = {
        [ON_TIMER]            = run_timers,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = set_message,
        [ON_READY]            = become_ready,
        [ON_WATCHDOG_PING]    = reset_watchdog,
        [ON_WATCHDOG_SET]     = set_watchdog,
        [ON_WATCHDOG_TRIGGER] = fire_watchdog,
        [ON_EXTEND_TIMEOUT]   = extend_start,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = pass_check,
        [ON_CHECK_MISSED]     = miss_check,
        [ON_EXIT]             = finish_run,
        [ON_NO_CHILDREN]      = impossible,
        [ON_STATUS]           = set_status,
        [ON_STOP]             = stop_run,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = fail_for_lease,
    },
    [PHASE_RUNNING] = {
        [ON_TIMER]            = run_timers,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = set_message,
        [ON_READY]            = end_withdrawal,
        [ON_WATCHDOG_PING]    = reset_watchdog,
        [ON_WATCHDOG_SET]     = set_watchdog,
        [ON_WATCHDOG_TRIGGER] = fire_watchdog,
        [ON_EXTEND_TIMEOUT]   = extend_watchdog,
        [ON_WITHDRAW]         = withdraw,
        [ON_CHECK_PASSED]     = pass_check,
        [ON_CHECK_MISSED]     = miss_check,
        [ON_EXIT]             = finish_run,
        [ON_NO_CHILDREN]      = impossible,
        [ON_STATUS]           = set_status,
        [ON_STOP]             = stop_after_delay,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = fail_for_lease,
    },
    [PHASE_DELAYING] = {
        [ON_TIMER]            = terminate_if_due,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = set_message,
        [ON_READY]            = ignore,
        [ON_WATCHDOG_PING]    = ignore,
        [ON_WATCHDOG_SET]     = ignore,
        [ON_WATCHDOG_TRIGGER] = ignore,
        [ON_EXTEND_TIMEOUT]   = ignore,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = impossible,
        [ON_CHECK_MISSED]     = impossible,
        [ON_EXIT]             = finish_early,
        [ON_NO_CHILDREN]      = impossible,
        [ON_STATUS]           = set_status,
        [ON_STOP]             = stop_after_delay,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = kill_for_lease,
    },
    [PHASE_STOPPING] = {
        [ON_TIMER]            = kill_if_due,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = set_message,
        [ON_READY]            = ignore,
        [ON_WATCHDOG_PING]    = ignore,
        [ON_WATCHDOG_SET]     = ignore,
        [ON_WATCHDOG_TRIGGER] = ignore,
        [ON_EXTEND_TIMEOUT]   = extend_stop,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = impossible,
        [ON_CHECK_MISSED]     = impossible,
        [ON_EXIT]             = finish_stop,
        [ON_NO_CHILDREN]      = impossible,
        [ON_STATUS]           = set_status,
        [ON_STOP]             = request_stop,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = kill_for_lease,
    },
    [PHASE_CLEANING] = {
        [ON_TIMER]            = kill_if_due,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = set_message,
        [ON_READY]            = ignore,
        [ON_WATCHDOG_PING]    = ignore,
        [ON_WATCHDOG_SET]     = ignore,
        [ON_WATCHDOG_TRIGGER] = ignore,
        [ON_EXTEND_TIMEOUT]   = ignore,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = impossible,
        [ON_CHECK_MISSED]     = impossible,
        [ON_EXIT]             = impossible,
        [ON_NO_CHILDREN]      = end_run,
        [ON_STATUS]           = set_status,
        [ON_STOP]             = request_stop,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = kill_for_lease,
    },
    [PHASE_ENDED] = {
        [ON_TIMER]            = ignore,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = ignore,
        [ON_READY]            = ignore,
        [ON_WATCHDOG_PING]    = ignore,
        [ON_WATCHDOG_SET]     = ignore,
        [ON_WATCHDOG_TRIGGER] = ignore,
        [ON_EXTEND_TIMEOUT]   = ignore,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = impossible,
        [ON_CHECK_MISSED]     = impossible,
        [ON_EXIT]             = impossible,
        [ON_NO_CHILDREN]      = ignore,
        [ON_STATUS]           = ignore,
        [ON_STOP]             = stop_at_once,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = lose_lease,
    },
    [PHASE_STOPPED] = {
        [ON_TIMER]            = ignore,
        [ON_LAUNCHED]         = impossible,
        [ON_LAUNCH_FAILED]    = impossible,
        [ON_FILES_MISSING]    = impossible,
        [ON_MESSAGE]          = ignore,
        [ON_READY]            = ignore,
        [ON_WATCHDOG_PING]    = ignore,
        [ON_WATCHDOG_SET]     = ignore,
        [ON_WATCHDOG_TRIGGER] = ignore,
        [ON_EXTEND_TIMEOUT]   = ignore,
        [ON_WITHDRAW]         = ignore,
        [ON_CHECK_PASSED]     = impossible,
        [ON_CHECK_MISSED]     = impossible,
        [ON_EXIT]             = impossible,
        [ON_NO_CHILDREN]      = ignore,
        [ON_STATUS]           = ignore,
        [ON_STOP]             = ignore,
        [ON_LEASE_BEGIN]      = gain_lease,
        [ON_LEASE_END]        = lose_lease,
    },
};
/* clang-format on */

static worker_transition_fn find_transition(const struct worker *worker,
                                            enum worker_event_kind kind)
{
    bool is_result = kind == ON_CHECK_PASSED || kind == ON_CHECK_MISSED;
    if ((is_result && !worker->checks.under_way) || (kind == ON_LAUNCHED && !worker->may_run))
        return impossible;
    return transitions[worker->phase][kind];
}

static void update_unlisted(struct worker_transition *step)
{
    const struct worker *worker = step->worker;
    bool unlisted =
        worker->phase == PHASE_RUNNING && (worker->withdrawn || run_is_paused_by_signal(worker));
    if (unlisted != worker->report->unlisted)
        edit_report(step)->unlisted = unlisted;
}

static void assert_invariants(const struct worker *worker)
{
    enum worker_phase phase = worker->phase;
    bool is_live = phase == PHASE_STARTING || phase == PHASE_RUNNING;
    bool is_ending = phase == PHASE_DELAYING || phase == PHASE_STOPPING;
    g_assert(worker->may_run || !is_live);
    g_assert((worker->report->pid > 0) == (is_live || is_ending));
    g_assert(!worker->checks.under_way || (is_live && !run_is_paused_by_signal(worker)));
    if (worker->stop_requested)
        g_assert(worker->report->state == WORKER_STOPPING && !is_live && phase != PHASE_WAITING);
    else
        g_assert(phase != PHASE_STOPPED);
    g_assert((phase == PHASE_ENDED) == worker_has_ended(worker->report->state));
}

void worker_init(struct worker *worker, const struct spec *spec, struct worker_report *report,
                 enum status status)
{
    *worker = (struct worker){
        .spec = spec,
        .report = report,
        .phase = PHASE_WAITING,
        .status = status,
        .may_run = !spec->exclusive,
        .slowest_start = UNKNOWN,
        .retry_delay = spec_is_job(spec) ? failure_back_off(report->failures) : 0,
        .files_missing_since = NEVER,
    };
    /* The report was read from disk, and a pid in it cannot be our child's. */
    report->pid = 0;
}

struct worker_actions worker_step(struct worker *worker, const struct worker_event *event,
                                  struct moment now)
{
    struct worker_transition step = { .worker = worker, .event = event, .now = now };
    worker_transition_fn transition = find_transition(worker, event->kind);
    g_assert(transition);
    transition(&step);
    update_unlisted(&step);
    assert_invariants(worker);
    return step.actions;
}

msec worker_deadline(const struct worker *worker)
{
    switch (worker->phase) {
    case PHASE_WAITING:
        return worker->may_run ? worker->launch_at : NEVER;
    case PHASE_STARTING:
    case PHASE_RUNNING:
        return run_deadline(worker);
    case PHASE_DELAYING:
        return worker->terminate_at;
    case PHASE_STOPPING:
    case PHASE_CLEANING:
        return worker->kill_at;
    default:
        return NEVER;
    }
}

bool worker_accepts(const struct worker *worker, enum worker_event_kind kind)
{
    return find_transition(worker, kind) != impossible;
}
