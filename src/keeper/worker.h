/*
 * A worker's life as a state machine: launches, readiness, checks, the watchdog, pauses, back-off
 * and the stop. A run is one launch of the worker's command, with all the processes that it starts.
 * A job's worker has one run, which is a try: the leader decides on any retry.
 *
 * worker_step takes an event and the time, and returns actions for the caller to perform. The
 * keeper performs them on real processes, and the simulation on simulated ones. Pure.
 */
#pragma once

#include "check_series.h"

#include "topofs/records/records.h"

#include <sys/types.h>

/* Finer than enum worker_state, which is what users see. */
enum worker_phase {
    PHASE_WAITING,  /* no process: before the first run, or between two */
    PHASE_STARTING, /* the main process is alive, but not ready yet */
    PHASE_RUNNING,  /* it has been ready, though its checks may be missing now */
    PHASE_DELAYING, /* it is to stop, and serves on until stop-delay has passed */
    PHASE_STOPPING, /* the main process has been sent its stop-signal */
    PHASE_CLEANING, /* the main process has exited, but some of its descendants have not */
    PHASE_ENDED,    /* a job's try is over, and its result stays in the report until ON_STOP */
    PHASE_STOPPED,  /* for good, and no process is left */
    PHASE_COUNT
};

enum worker_event_kind {
    /* Time has passed. It must come at worker_deadline, and does no harm earlier. */
    ON_TIMER,

    /* The answers to ACTION_LAUNCH. */
    ON_LAUNCHED,      /* .pid */
    ON_LAUNCH_FAILED, /* .text is the cause */
    ON_FILES_MISSING,

    /* From the notify socket. */
    ON_MESSAGE, /* .text */
    ON_READY,
    ON_WATCHDOG_PING,
    ON_WATCHDOG_SET, /* .duration, or 0 to turn it off */
    ON_WATCHDOG_TRIGGER,
    ON_EXTEND_TIMEOUT, /* .duration */
    ON_WITHDRAW,       /* STOPPING=1 or RELOADING=1: it wants no traffic until ON_READY */

    /* The answers to ACTION_CHECK. */
    ON_CHECK_PASSED,
    ON_CHECK_MISSED, /* .text is the cause, and .detail is what the check said, or NULL */

    /* From waitpid(). */
    ON_EXIT,        /* of the main process: .text is as "1" or "SIGSEGV", and .has_descendants */
    ON_NO_CHILDREN, /* the keeper has no child left */

    /* From the supervisor. */
    ON_STATUS, /* .status */
    ON_STOP,

    /* Of an exclusive worker, which starts with no lease. */
    ON_LEASE_BEGIN,
    ON_LEASE_END,

    WORKER_EVENT_COUNT
};

struct worker_event {
    enum worker_event_kind kind;
    pid_t pid;
    const char *text;
    const char *detail;
    msec duration;
    bool has_descendants;
    enum status status;
};

enum worker_action_kind {
    /*
     * Write the status file and start a run. This is always a step's last action, and the next
     * event must be its answer. ON_FILES_MISSING is an answer only if .needs_files is set.
     */
    ACTION_LAUNCH,
    ACTION_SIGNAL,       /* send .signal to .pid */
    ACTION_SIGNAL_TREE,  /* send .signal to every process of the run */
    ACTION_WRITE_STATUS, /* write the worker's `status` to its status file */
    ACTION_SAVE_OUTPUT,  /* give the run's last output, and any .how, to failure_set_output */
    ACTION_SAVE_RESULT,  /* write the report, which has the try's result, to the disk */
    /* Begin a check. Other events may come before its answer. Only one is under way at a time. */
    ACTION_CHECK,
    ACTION_EXPIRE_CHECK, /* its time is up: end it, and answer with ON_CHECK_MISSED at once */
    ACTION_CANCEL_CHECK, /* end it, and give no answer */
    /* Add a marker line about .pid to the worker's log. */
    ACTION_LOG_STARTED,
    ACTION_LOG_WATCHDOG,
    ACTION_LOG_TIMEOUT,
    ACTION_LOG_LEASE,
    ACTION_LOG_DONE,
    ACTION_LOG_MISS, /* with the report's message */
    ACTION_LOG_READY,
    ACTION_LOG_FAILED,  /* with .how */
    ACTION_LOG_STOPPED, /* with .how */
};

struct worker_action {
    enum worker_action_kind kind;
    pid_t pid;
    int signal;
    const char *how; /* borrowed from the event or the report */
    bool needs_files;
};

enum {
    WORKER_MAX_ACTIONS = 5
};

struct worker_actions {
    struct worker_action list[WORKER_MAX_ACTIONS]; /* to be performed in order */
    int count;
    bool report_changed;
};

/* Callers may read it, but only worker_step changes it. Times are on the steady clock. */
struct worker {
    const struct spec *spec;
    struct worker_report *report;
    enum worker_phase phase;
    enum status status; /* the worker is to be paused unless this is active */
    bool stop_requested;
    bool may_run;       /* it has a lease, or needs none */
    msec slowest_start; /* of the runs that became ready, or UNKNOWN */

    /* While it is waiting. */
    msec launch_at;
    msec retry_delay;         /* of a job's retry, until it is part of launch_at */
    msec files_missing_since; /* or NEVER */

    /* Of the current run. */
    bool paused;
    bool withdrawn;
    bool has_succeeded;
    struct check_series checks;
    msec ready_at;
    msec watchdog;             /* the run may change it; 0 for none */
    msec watchdog_reset_at;    /* the watchdog counts from here */
    msec watchdog_extended_to; /* the run asked the watchdog to wait until then; or 0 */
    msec terminate_at;         /* while it is delaying */
    msec kill_at;              /* while it is stopping or cleaning */
};

/* Borrows `spec` and `report`, and keeps the report up to date. There is nothing to free. */
void worker_init(struct worker *worker, const struct spec *spec, struct worker_report *report,
                 enum status status);

struct worker_actions worker_step(struct worker *worker, const struct worker_event *event,
                                  struct moment now);

/* When ON_TIMER is next due. It may be in the past, or NEVER. Any step may change it. */
msec worker_deadline(const struct worker *worker);

/* False for an event that only a bug in the caller could send now. worker_step aborts on those. */
bool worker_accepts(const struct worker *worker, enum worker_event_kind kind);
