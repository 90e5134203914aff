/* Performs the actions of a worker's state machine: forks, signals, checks, the log and the status
 * file. */
#include "driver.h"

#include "checker.h"
#include "journald.h"
#include "launch.h"
#include "topofs/keeper/cgroup.h"
#include "topofs/keeper/data_id.h"
#include "topofs/keeper/failure.h"
#include "topofs/keeper/process_tree.h"
#include "topofs/keeper/try_record.h"
#include "topofs/keeper/worker_log.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRITE_RETRY_INTERVAL SECOND
#define HELD_LINE_INTERVAL SECOND

enum {
    OUTPUT_CHUNK = 16 * KIB,
    /* A pipe holds at most 1 MiB. Without a limit, a descendant that keeps writing stalls us. */
    MAX_DRAINED_CHUNKS = MIB / OUTPUT_CHUNK,
};

struct driver {
    const struct worker_config *config;
    const char *slot_folder;
    struct worker worker;
    struct launch launch;
    struct checker *checker;
    struct check_result result; /* while the state machine is being given it */
    struct worker_log *log;
    struct journald *journald; /* or NULL */
    int output;                /* the read end of this run's pipe or the last run's, or -1 */
    msec status_retry_at;      /* NEVER while the status file is up to date */
    msec result_retry_at;      /* the same, for a try's result */
    int64_t oom_kills;         /* before this run */
    bool report_changed;
};

struct driver *driver_new(const struct worker_config *config, const char *slot_folder,
                          int record_fd, const char *notify_socket, struct lease *lease)
{
    struct journald *journald = config->spec->journald ? journald_new(config) : NULL;
    struct driver *driver = g_new(struct driver, 1);
    *driver = (struct driver){
        .config = config,
        .slot_folder = slot_folder,
        .launch = { .config = config,
                    .output = -1,
                    .record = record_fd,
                    .notify_socket = notify_socket,
                    .lease = lease },
        .checker = checker_new(config),
        .log = worker_log_open(config->log, config->spec->log_size, journald),
        .journald = journald,
        .output = -1,
        .status_retry_at = NEVER,
        .result_retry_at = NEVER,
    };
    worker_init(&driver->worker, config->spec, config->report, config->status);
    return driver;
}

static void close_pipe(struct driver *driver)
{
    files_close(&driver->output);
    files_close(&driver->launch.output);
}

void driver_free(struct driver *driver)
{
    close_pipe(driver);
    checker_free(driver->checker);
    worker_log_close(driver->log);
    g_clear_pointer(&driver->journald, journald_free);
    g_free(driver);
}

int driver_output_fd(const struct driver *driver)
{
    return driver->output;
}

int driver_journald_fd(const struct driver *driver)
{
    return driver->journald ? journald_fd(driver->journald) : -1;
}

bool driver_read_output(struct driver *driver)
{
    char chunk[OUTPUT_CHUNK];
    ssize_t length = read(driver->output, chunk, sizeof chunk);
    if (length > 0)
        worker_log_append(driver->log, chunk, (size_t)length);
    return length > 0;
}

static void drain_output(struct driver *driver)
{
    for (int i = 0; i < MAX_DRAINED_CHUNKS && driver_read_output(driver); i++)
        continue;
}

static void save_output(struct driver *driver, const char *miss)
{
    drain_output(driver);
    g_autofree char *output = worker_log_last_output(driver->log);
    g_autofree char *with_miss =
        miss ? g_strconcat(output, output[0] ? "\n" : "", "topofs: ", miss, NULL) : NULL;
    failure_set_output(driver->config->report, miss ? with_miss : output);
}

static void log_miss(struct driver *driver, pid_t pid)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "pid %d misses its check: ", pid);
    text_append_escaped(text, driver->config->report->message);
    if (driver->result.errors) {
        g_string_append(text, "; stderr: ");
        text_append_escaped(text, driver->result.errors);
    }
    worker_log_note(driver->log, text->str);
}

static void log_ready(struct driver *driver, pid_t pid)
{
    g_autofree char *text = g_strdup_printf("pid %d passes its check again", pid);
    worker_log_note(driver->log, text);
}

/* Each run gets a new pipe, since the last run may have shrunk its own or made it non-blocking. */
static bool open_pipe(struct driver *driver, GError **error)
{
    drain_output(driver);
    close_pipe(driver);
    int ends[2] = { -1, -1 };
    bool opened = launch_make_pipe(driver->config, ends);
    driver->output = ends[0];
    driver->launch.output = ends[1];
    return opened || fail_errno(error, "cannot make a pipe for the worker's output");
}

/*
 * A write that fails is tried again later, and its cause is the report's `trouble` until then.
 * Returns whether there is a status file, even one that is out of date.
 */
static bool write_status(struct driver *driver)
{
    const struct worker_config *config = driver->config;
    g_autofree char *path = g_build_filename(config->folder, WORKER_STATUS, NULL);
    g_autofree char *text = g_strconcat(status_names[driver->worker.status], "\n", NULL);
    g_autoptr(GError) error = NULL;
    bool written = files_replace(path, text, 0644, false, &error);
    driver->status_retry_at = written ? NEVER : clock_steady() + WRITE_RETRY_INTERVAL;
    driver->report_changed |=
        worker_report_set_trouble(config->report, written ? NULL : error->message);
    return written || access(path, F_OK) == 0;
}

/* The report has the result either way. The disk needs it only if this keeper dies. */
static void save_result(struct driver *driver)
{
    bool written = try_record_write(driver->slot_folder, driver->config->report, NULL);
    driver->result_retry_at = written ? NEVER : clock_steady() + WRITE_RETRY_INTERVAL;
}

static bool record_try(const struct driver *driver, GError **error)
{
    return !spec_is_job(driver->config->spec) ||
           try_record_write(driver->slot_folder, driver->config->report, error);
}

static bool check_data(const struct worker_config *config, GError **error)
{
    g_autofree char *id = config->data ? data_id_read(config->data) : NULL;
    return g_strcmp0(id, config->data_id) == 0 ||
           fail(error, FAULT_NOT_FOUND, "its data folder %s is gone, or has another id",
                config->data);
}

/* Returns the answer to ACTION_LAUNCH. Its text is borrowed from `error` or from the report. */
static struct worker_event try_launch(struct driver *driver, bool needs_files, GError **error)
{
    if (needs_files && worker_config_lacks_files(driver->config))
        return (struct worker_event){ .kind = ON_FILES_MISSING };
    if (!write_status(driver))
        return (struct worker_event){ .kind = ON_LAUNCH_FAILED,
                                      .text = driver->config->report->trouble };
    bool is_prepared = check_data(driver->config, error) && cgroup_prepare(driver->config, error) &&
                       open_pipe(driver, error) && record_try(driver, error);
    driver->oom_kills = cgroup_oom_kills(driver->config);
    pid_t pid = is_prepared ? launch_worker(&driver->launch, error) : -1;
    if (pid < 0)
        return (struct worker_event){ .kind = ON_LAUNCH_FAILED, .text = (*error)->message };
    return (struct worker_event){ .kind = ON_LAUNCHED, .pid = pid };
}

static void perform(struct driver *driver, const struct worker_action *action)
{
    g_autoptr(GError) error = NULL;
    switch (action->kind) {
    case ACTION_LAUNCH:
        driver_handle(driver, try_launch(driver, action->needs_files, &error));
        break;
    case ACTION_SIGNAL:
        kill(action->pid, action->signal);
        break;
    case ACTION_SIGNAL_TREE:
        process_tree_signal(action->signal);
        break;
    case ACTION_WRITE_STATUS:
        write_status(driver);
        break;
    case ACTION_SAVE_OUTPUT:
        save_output(driver, action->how);
        break;
    case ACTION_SAVE_RESULT:
        save_result(driver);
        break;
    case ACTION_CHECK:
        checker_begin(driver->checker);
        break;
    case ACTION_EXPIRE_CHECK:
        checker_expire(driver->checker);
        break;
    case ACTION_CANCEL_CHECK:
        checker_cancel(driver->checker);
        break;
    case ACTION_LOG_MISS:
        log_miss(driver, action->pid);
        break;
    case ACTION_LOG_READY:
        log_ready(driver, action->pid);
        break;
    case ACTION_LOG_STARTED:
        worker_log_mark(driver->log, "started version %d on port %d as pid %d",
                        driver->config->version, driver->config->report->port, action->pid);
        break;
    case ACTION_LOG_WATCHDOG:
        worker_log_mark(driver->log, "the watchdog stops pid %d", action->pid);
        break;
    case ACTION_LOG_TIMEOUT:
        worker_log_mark(driver->log, "its timeout has passed, so pid %d is stopped", action->pid);
        break;
    case ACTION_LOG_DONE:
        drain_output(driver);
        worker_log_mark(driver->log, "pid %d is done", action->pid);
        break;
    case ACTION_LOG_LEASE:
        worker_log_mark(driver->log, "its lease has ended, so pid %d is killed", action->pid);
        break;
    case ACTION_LOG_FAILED:
        worker_log_mark(driver->log, "pid %d failed, exit=%s", action->pid, action->how);
        break;
    case ACTION_LOG_STOPPED:
        drain_output(driver);
        worker_log_mark(driver->log, "pid %d stopped, exit=%s", action->pid, action->how);
        break;
    }
}

void driver_handle(struct driver *driver, struct worker_event event)
{
    struct worker_actions actions = worker_step(&driver->worker, &event, clock_moment());
    driver->report_changed |= actions.report_changed;
    for (int i = 0; i < actions.count; i++)
        perform(driver, &actions.list[i]);
}

/* Gives the state machine the result of a check that has ended, if there is one. */
static void answer_check(struct driver *driver)
{
    struct check_result *result = &driver->result;
    *result = checker_take_result(driver->checker);
    if (result->is_known)
        driver_handle(driver, (struct worker_event){ .kind = result->cause ? ON_CHECK_MISSED
                                                                           : ON_CHECK_PASSED,
                                                     .text = result->cause,
                                                     .detail = result->detail });
    check_result_clear(result);
}

struct pollfd driver_check_pollfd(const struct driver *driver)
{
    return checker_pollfd(driver->checker);
}

void driver_advance_check(struct driver *driver)
{
    checker_advance(driver->checker);
    answer_check(driver);
}

void driver_set_host(struct driver *driver, const char *host)
{
    checker_set_host(driver->checker, host);
    answer_check(driver);
}

/* With `memory`, the kernel kills all of a worker's processes if it has to kill one. */
static char *describe_exit(const struct driver *driver, int wait_status)
{
    bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
    bool ran_out = (was_killed || driver->config->spec->reserves.memory) &&
                   cgroup_oom_kills(driver->config) > driver->oom_kills;
    return ran_out ? g_strdup("oom") : failure_describe(wait_status);
}

void driver_reap(struct driver *driver)
{
    g_autofree char *how = NULL;
    int wait_status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        if (!how && child == driver->config->report->pid)
            how = describe_exit(driver, wait_status);
        checker_collect(driver->checker, child);
    }
    /* A look-up of the host's name may go on between checks, and would pass for the run's. */
    if (how)
        checker_cancel(driver->checker);
    /* The keeper is a subreaper, so it has a child for as long as it has any descendant. */
    bool has_children = child == 0;
    if (how)
        driver_handle(driver, (struct worker_event){
                                  .kind = ON_EXIT, .text = how, .has_descendants = has_children });
    else if (!has_children)
        driver_handle(driver, (struct worker_event){ .kind = ON_NO_CHILDREN });
    answer_check(driver);
}

static void follow_lease(struct driver *driver)
{
    struct lease *lease = driver->launch.lease;
    if (!lease)
        return;
    bool is_held = lease_is_held(lease);
    if (is_held != driver->worker.may_run)
        driver_handle(driver,
                      (struct worker_event){ .kind = is_held ? ON_LEASE_BEGIN : ON_LEASE_END });
    if (!is_held)
        lease_confirm_end(lease);
}

msec driver_run_timers(struct driver *driver)
{
    follow_lease(driver);
    if (clock_steady() >= driver->status_retry_at)
        write_status(driver);
    if (clock_steady() >= driver->result_retry_at && driver->worker.phase == PHASE_ENDED)
        save_result(driver);
    driver_handle(driver, (struct worker_event){ .kind = ON_TIMER });
    answer_check(driver);
    const msec deadlines[] = {
        worker_deadline(&driver->worker),
        checker_run_timers(driver->checker),
        driver->journald ? journald_send(driver->journald) : NEVER,
        worker_log_release(driver->log) ? NEVER : clock_steady() + HELD_LINE_INTERVAL,
        driver->status_retry_at,
        driver->result_retry_at,
    };
    msec first = NEVER;
    for (size_t i = 0; i < G_N_ELEMENTS(deadlines); i++)
        first = MIN(first, deadlines[i]);
    return first;
}

bool driver_take_report_changed(struct driver *driver)
{
    bool changed = driver->report_changed;
    driver->report_changed = false;
    return changed;
}

bool driver_is_done(const struct driver *driver)
{
    return driver->worker.phase == PHASE_STOPPED;
}
