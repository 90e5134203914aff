#include "run_deadlines.h"

#include <signal.h>

bool run_is_paused_by_signal(const struct worker *worker)
{
    return worker->paused && worker->spec->pause_signal;
}

msec run_ready_deadline(const struct worker *worker)
{
    if (worker->phase != PHASE_STARTING || worker->spec->heartbeat != HEARTBEAT_PROCESS)
        return NEVER;
    return worker->report->started + worker->spec->ready_after;
}

msec run_stable_deadline(const struct worker *worker)
{
    if (worker->phase != PHASE_RUNNING || worker->report->stable ||
        worker->report->state == WORKER_UNREADY)
        return NEVER;
    /*
     * A worker counts from READY=1 or a pass, since a slow start proves nothing. Of a plain
     * process we know only that it lasts, so it counts from its launch.
     */
    bool is_plain = worker->spec->heartbeat == HEARTBEAT_PROCESS;
    return (is_plain ? worker->report->started : worker->ready_at) + worker->spec->stable_after;
}

msec run_timeout_deadline(const struct worker *worker)
{
    return worker->spec->timeout > 0 ? worker->report->started + worker->spec->timeout : NEVER;
}

/* The leader times out a first start. A later start that hangs is ours to time out. */
static msec restart_deadline(const struct worker *worker)
{
    if (worker->slowest_start == UNKNOWN)
        return NEVER;
    msec since =
        MAX(worker->watchdog_reset_at, worker->report->started + 2 * worker->slowest_start);
    msec watchdog = MAX(worker->watchdog, worker->spec->watchdog);
    return MAX(since + watchdog, worker->report->extended_until);
}

/* One miss alone restarts nobody, however short the watchdog is. */
static msec misses_deadline(const struct worker *worker)
{
    if (!check_series_is_failing(&worker->checks) || run_is_paused_by_signal(worker))
        return NEVER;
    return worker->checks.missing_since + worker->watchdog;
}

msec run_watchdog_deadline(const struct worker *worker)
{
    if (worker->spec->heartbeat == HEARTBEAT_PROCESS)
        return NEVER;
    if (worker->phase == PHASE_STARTING)
        return restart_deadline(worker);
    if (spec_has_check(worker->spec))
        return misses_deadline(worker);
    bool is_frozen = worker->paused && worker->spec->pause_signal == SIGSTOP;
    if (is_frozen || worker->watchdog == 0)
        return NEVER;
    return MAX(worker->watchdog_reset_at + worker->watchdog, worker->watchdog_extended_to);
}

/* A run is paused only once it is ready, since before that it may not handle the signal yet. */
msec run_pause_deadline(const struct worker *worker)
{
    bool should_pause = worker->status != STATUS_ACTIVE;
    return worker->phase == PHASE_RUNNING && worker->paused != should_pause ? 0 : NEVER;
}

msec run_check_deadline(const struct worker *worker)
{
    bool is_live = worker->phase == PHASE_STARTING || worker->phase == PHASE_RUNNING;
    bool is_checked = is_live && spec_has_check(worker->spec) && !run_is_paused_by_signal(worker);
    return is_checked ? worker->checks.due : NEVER;
}

msec run_deadline(const struct worker *worker)
{
    msec progress = MIN(run_ready_deadline(worker), run_stable_deadline(worker));
    msec signals = MIN(run_watchdog_deadline(worker), run_pause_deadline(worker));
    msec first = MIN(progress, signals);
    msec limits = MIN(run_check_deadline(worker), run_timeout_deadline(worker));
    return MIN(first, limits);
}
