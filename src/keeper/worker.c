#include "worker.h"

#include "launch.h"
#include "topofs/keeper/failure.h"
#include "topofs/keeper/process_tree.h"
#include "topofs/keeper/worker_log.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process can fork between our listing and our signal. */
#define KILL_AGAIN_AFTER (SECOND / 10)
#define WRITE_AGAIN_AFTER SECOND
/* For the supervisor to make a working folder again. It may be away, or too old to do that. */
#define FILES_PATIENCE (2 * SECOND)
#define LOOK_FOR_FILES_AFTER (SECOND / 50)

enum {
    OUTPUT_CHUNK = 16 * KIB,
    /* A pipe holds at most 1 MiB, and a descendant that keeps writing must not hold us. */
    LAST_CHUNKS = MIB / OUTPUT_CHUNK,
};

enum phase {
    PHASE_VACANT, /* no process at all */
    PHASE_ALIVE,
    PHASE_ENDING, /* until the last descendant is gone */
};

struct ward {
    struct worker_config *config;
    const struct spec *spec;
    struct worker_report *report;
    struct launch launch;
    struct worker_log *log;
    int output; /* of this run or the last, or -1 */

    enum phase phase;
    bool dismissed;
    bool paused; /* as this run was last told */
    bool news;
    msec start_at;           /* while vacant */
    msec kill_at;            /* while ending */
    msec write_status_at;    /* NEVER while the file is right */
    msec files_missed_since; /* or NEVER */
    msec ready_at;
    msec watchdog;       /* of this run, which may change it; 0 for none */
    msec extended_until; /* the watchdog waits until then, as the worker asked */
    msec heard;          /* its last sign of life */
    msec slowest_start;  /* of the runs that became ready, or NEVER */
};

/* Tries again later if it fails, and reports the cause meanwhile. Returns whether there is a file.
 */
static bool write_status(struct ward *ward)
{
    const struct worker_config *config = ward->config;
    g_autofree char *path = g_build_filename(config->folder, WORKER_STATUS, NULL);
    g_autofree char *text = g_strconcat(status_names[config->status], "\n", NULL);
    g_autoptr(GError) error = NULL;
    bool written = files_replace(path, text, 0644, false, &error);
    ward->write_status_at = written ? NEVER : clock_steady() + WRITE_AGAIN_AFTER;
    ward->news |= worker_report_set_trouble(ward->report, written ? NULL : error->message);
    return written || access(path, F_OK) == 0;
}

struct ward *ward_new(struct worker_config *config, int record_fd, const char *notify_socket)
{
    struct ward *ward = g_new(struct ward, 1);
    *ward = (struct ward){
        .config = config,
        .spec = config->spec,
        .report = config->report,
        .launch = { .config = config,
                    .output = -1,
                    .record = record_fd,
                    .notify_socket = notify_socket },
        .log = worker_log_open(config->log),
        .output = -1,
        .write_status_at = NEVER,
        .files_missed_since = NEVER,
        .slowest_start = NEVER,
    };
    return ward;
}

static void close_pipe(struct ward *ward)
{
    files_close(&ward->output);
    files_close(&ward->launch.output);
}

void ward_free(struct ward *ward)
{
    close_pipe(ward);
    worker_log_close(ward->log);
    g_free(ward);
}

int ward_output_fd(const struct ward *ward)
{
    return ward->output;
}

bool ward_take_output(struct ward *ward)
{
    char chunk[OUTPUT_CHUNK];
    ssize_t length = read(ward->output, chunk, sizeof chunk);
    if (length > 0)
        worker_log_append(ward->log, chunk, (size_t)length);
    return length > 0;
}

static void drain_output(struct ward *ward)
{
    for (int i = 0; i < LAST_CHUNKS && ward_take_output(ward); i++)
        continue;
}

static void note_failure(struct ward *ward, const char *how, const char *output)
{
    ward->start_at = clock_steady() + failure_record(ward->report, clock_wall(), how, output);
    ward->news = true;
}

static void fail_run(struct ward *ward, const char *how)
{
    drain_output(ward);
    g_autofree char *output = worker_log_last_output(ward->log);
    note_failure(ward, how, output);
}

/* A new one for each run, since a run may leave it non-blocking, or smaller. */
static bool open_pipe(struct ward *ward, GError **error)
{
    drain_output(ward);
    close_pipe(ward);
    int ends[2] = { -1, -1 };
    /* The pipe is the worker's, or it could not open /dev/stdout. */
    bool opened = pipe2(ends, O_CLOEXEC) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 &&
                  account_give(ward->config->account, ends[1]);
    ward->output = ends[0];
    ward->launch.output = ends[1];
    return opened || fail_errno(error, "cannot make a pipe for the worker's output");
}

static bool awaits_files(struct ward *ward, msec now)
{
    ward->files_missed_since = MIN(ward->files_missed_since, now);
    if (worker_config_lacks_files(ward->config) &&
        now < ward->files_missed_since + FILES_PATIENCE) {
        ward->start_at = now + LOOK_FOR_FILES_AFTER;
        return true;
    }
    ward->files_missed_since = NEVER;
    return false;
}

static void start_run(struct ward *ward)
{
    struct worker_report *report = ward->report;
    if (!write_status(ward)) {
        note_failure(ward, "launch", report->trouble);
        return;
    }

    g_autoptr(GError) error = NULL;
    pid_t pid = open_pipe(ward, &error) ? launch_worker(&ward->launch, &error) : -1;
    if (pid < 0) {
        note_failure(ward, "launch", error->message);
        return;
    }
    ward->phase = PHASE_ALIVE;
    ward->paused = false;
    ward->watchdog = ward->spec->watchdog;
    ward->extended_until = report->extended_until = 0;
    ward->news = true;
    report->pid = pid;
    report->started = clock_steady();
    g_clear_pointer(&report->message, g_free);
    worker_log_mark(ward->log, "started version %d on port %d as pid %d", ward->config->version,
                    report->port, pid);
}

static void end_run(struct ward *ward)
{
    ward->phase = PHASE_ENDING;
    ward->kill_at = clock_steady() + ward->spec->stop_timeout;
    ward->news = true;
    kill(ward->report->pid, SIGTERM);
    /* A stopped process would not act on it. */
    kill(ward->report->pid, SIGCONT);
}

static void end_silent_run(struct ward *ward)
{
    fail_run(ward, "watchdog");
    worker_log_mark(ward->log, "the watchdog stops pid %d", ward->report->pid);
    end_run(ward);
}

static void become_ready(struct ward *ward)
{
    ward->ready_at = ward->heard = clock_steady();
    ward->extended_until = ward->report->extended_until = 0;
    msec took = ward->heard - ward->report->started;
    if (ward->slowest_start == NEVER || took > ward->slowest_start)
        ward->slowest_start = took;
    ward->report->state = WORKER_RUNNING;
    ward->news = true;
}

static void hear_from_run(struct ward *ward, const struct notification *notification)
{
    if (notification->sets_watchdog)
        ward->watchdog = notification->watchdog;
    if (notification->alive || notification->sets_watchdog) {
        ward->heard = clock_steady();
        ward->extended_until = 0;
    }
    if (notification->give_up)
        end_silent_run(ward);
    else if (notification->ready && ward->report->state != WORKER_RUNNING)
        become_ready(ward);
}

/* Whichever runs now: that of its start, which the leader keeps, its watchdog, or its stop. */
static void extend_timeout(struct ward *ward, msec until)
{
    struct worker_report *report = ward->report;
    if (report->pid == 0)
        return;
    if (ward->phase == PHASE_ENDING) {
        ward->kill_at = MAX(ward->kill_at, until);
    } else if (report->state == WORKER_RUNNING) {
        ward->extended_until = MAX(ward->extended_until, until);
    } else {
        report->extended_until = MAX(report->extended_until, until);
        ward->news = true;
    }
}

void ward_hear(struct ward *ward, const struct notification *notification)
{
    struct worker_report *report = ward->report;
    if (notification->status && g_strcmp0(notification->status, report->message) != 0) {
        g_free(report->message);
        report->message = g_strdup(notification->status);
        ward->news = true;
    }
    if (ward->phase == PHASE_ALIVE)
        hear_from_run(ward, notification);
    if (notification->extension)
        extend_timeout(ward, clock_steady() + notification->extension);
}

static void on_main_exit(struct ward *ward, int wait_status)
{
    g_autofree char *how = failure_describe(wait_status);
    bool asked = ward->phase == PHASE_ENDING;
    if (asked) {
        drain_output(ward);
    } else {
        fail_run(ward, how);
        ward->phase = PHASE_ENDING;
        ward->kill_at = clock_steady();
    }
    worker_log_mark(ward->log, "pid %d %s, exit=%s", ward->report->pid,
                    asked ? "stopped" : "failed", how);
    ward->report->pid = 0;
    ward->news = true;
}

void ward_reap(struct ward *ward)
{
    bool main_exited = false;
    int wait_status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        if (child == ward->report->pid) {
            main_exited = true;
            on_main_exit(ward, wait_status);
        }
    }
    if (child < 0) {
        ward->phase = PHASE_VACANT;
    } else if (main_exited && clock_steady() < ward->kill_at) {
        process_tree_signal(SIGTERM);
        process_tree_signal(SIGCONT);
    }
}

void ward_set_status(struct ward *ward, enum status status)
{
    if (status == ward->config->status)
        return;
    ward->config->status = status;
    write_status(ward);
}

void ward_dismiss(struct ward *ward)
{
    ward->dismissed = true;
    ward->report->state = WORKER_STOPPING;
    ward->news = true;
    if (ward->phase == PHASE_ALIVE)
        end_run(ward);
}

/* Only once it runs: before that, it may not handle the signal yet. */
static void follow_status(struct ward *ward)
{
    bool pause = ward->config->status != STATUS_ACTIVE;
    if (pause == ward->paused || ward->report->state != WORKER_RUNNING)
        return;
    ward->paused = pause;
    ward->heard = clock_steady();

    int number = pause ? ward->spec->pause_signal : ward->spec->resume_signal;
    if (number) {
        kill(ward->report->pid, number);
    } else if (!pause && ward->spec->pause_signal) {
        ward->report->state = ward->report->failures ? WORKER_RESTARTING : WORKER_STARTING;
        ward->report->stable = false;
        end_run(ward);
    }
}

static msec ready_due(const struct ward *ward)
{
    bool waits =
        ward->spec->heartbeat == HEARTBEAT_PROCESS && ward->report->state != WORKER_RUNNING;
    return waits ? ward->report->started + ward->spec->ready_after : NEVER;
}

static msec stable_due(const struct ward *ward)
{
    bool waits = ward->report->state == WORKER_RUNNING && !ward->report->stable;
    /* A slow start proves nothing. A plain process shows no more than that it lasts. */
    msec since =
        ward->spec->heartbeat == HEARTBEAT_PROCESS ? ward->report->started : ward->ready_at;
    return waits ? since + ward->spec->stable_after : NEVER;
}

static msec watchdog_due(const struct ward *ward)
{
    const struct spec *spec = ward->spec;
    if (spec->heartbeat != HEARTBEAT_NOTIFY || (ward->paused && spec->pause_signal == SIGSTOP))
        return NEVER;
    if (ward->report->state == WORKER_RUNNING)
        return ward->watchdog ? MAX(ward->heard + ward->watchdog, ward->extended_until) : NEVER;
    /* The leader times a first start. A later one that hangs would otherwise wait for ever. */
    if (ward->slowest_start == NEVER)
        return NEVER;
    msec since = MAX(ward->heard, ward->report->started + 2 * ward->slowest_start);
    return MAX(since + MAX(ward->watchdog, spec->watchdog), ward->report->extended_until);
}

static void tend_run(struct ward *ward, msec now)
{
    if (now >= watchdog_due(ward)) {
        end_silent_run(ward);
        return;
    }
    if (now >= ready_due(ward))
        become_ready(ward);
    if (now >= stable_due(ward)) {
        ward->report->stable = true;
        ward->report->failures = 0;
        ward->news = true;
    }
    follow_status(ward);
}

static msec next_due(const struct ward *ward)
{
    if (ward->phase == PHASE_VACANT)
        return ward->start_at;
    if (ward->phase == PHASE_ENDING)
        return ward->kill_at;
    msec milestone = MIN(ready_due(ward), stable_due(ward));
    return MIN(milestone, watchdog_due(ward));
}

msec ward_advance(struct ward *ward)
{
    msec now = clock_steady();
    if (now >= ward->write_status_at)
        write_status(ward);
    if (ward->phase == PHASE_ALIVE) {
        tend_run(ward, now);
    } else if (ward->phase == PHASE_ENDING && now >= ward->kill_at) {
        process_tree_signal(SIGKILL);
        ward->kill_at = now + KILL_AGAIN_AFTER;
    } else if (ward->phase == PHASE_VACANT && !ward->dismissed && now >= ward->start_at &&
               !awaits_files(ward, now)) {
        start_run(ward);
    }
    msec due = next_due(ward);
    return MIN(due, ward->write_status_at);
}

bool ward_take_news(struct ward *ward)
{
    bool news = ward->news;
    ward->news = false;
    return news;
}

bool ward_is_gone(const struct ward *ward)
{
    return ward->dismissed && ward->phase == PHASE_VACANT;
}
