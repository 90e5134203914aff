/* A worker's state machine, as tables of events and of the actions that each must give. */
#include "expect.h"

#include "../../src/keeper/worker.h"

#include <signal.h>

#define CHECKED "heartbeat = tcp\ncheck-timeout = 0.5\nwatchdog = 5\n"
#define NOTIFY "heartbeat = notify\nwatchdog = 5\n"

/* clang-format off */
#define EVENT(name) { .kind = ON_##name }
#define LAUNCHED { .kind = ON_LAUNCHED, .pid = PID }
#define MESSAGE(words) { .kind = ON_MESSAGE, .text = (words) }
#define WATCHDOG_SET(time) { .kind = ON_WATCHDOG_SET, .duration = (time) }
#define EXTEND(time) { .kind = ON_EXTEND_TIMEOUT, .duration = (time) }
#define PASS { .kind = ON_CHECK_PASSED }
#define MISS(cause) { .kind = ON_CHECK_MISSED, .text = (cause) }
#define EXIT { .kind = ON_EXIT, .text = "1" }
#define EXIT_WITH_DESCENDANTS { .kind = ON_EXIT, .text = "1", .has_descendants = true }
#define STATUS(name) { .kind = ON_STATUS, .status = STATUS_##name }
/* clang-format on */

enum {
    PID = 42
};

static const char *const phase_names[PHASE_COUNT] = {
    "waiting", "starting", "running", "delaying", "stopping", "cleaning", "ended", "stopped",
};

/* One event of each kind, in the order of their enum. */
static const struct worker_event samples[WORKER_EVENT_COUNT] = {
    EVENT(TIMER),
    LAUNCHED,
    { .kind = ON_LAUNCH_FAILED, .text = "no memory" },
    EVENT(FILES_MISSING),
    MESSAGE("hello"),
    EVENT(READY),
    EVENT(WATCHDOG_PING),
    WATCHDOG_SET(9000),
    EVENT(WATCHDOG_TRIGGER),
    EXTEND(60000),
    EVENT(WITHDRAW),
    EVENT(CHECK_PASSED),
    MISS("refused"),
    EXIT,
    EVENT(NO_CHILDREN),
    STATUS(INACTIVE),
    EVENT(STOP),
    EVENT(LEASE_BEGIN),
    EVENT(LEASE_END),
};

struct fixture {
    struct spec *spec;
    struct worker_report *report;
    struct worker worker;
};

struct row {
    msec time;
    struct worker_event event;
    const char *outcome; /* as step_and_describe gives it */
};

static struct fixture *fixture_new(const char *keys)
{
    g_autofree char *text = g_strconcat("command = run\n", keys, NULL);
    g_autoptr(GError) error = NULL;
    struct fixture *fixture = g_new(struct fixture, 1);
    fixture->spec = spec_parse("test", text, strlen(text), &error);
    g_assert_no_error(error);
    fixture->report = worker_report_new();
    worker_init(&fixture->worker, fixture->spec, fixture->report, STATUS_ACTIVE);
    return fixture;
}

static void fixture_free(struct fixture *fixture)
{
    spec_free(fixture->spec);
    worker_report_free(fixture->report);
    g_free(fixture);
}
DEFINE_SCOPED(fixture)

static struct worker_actions step(struct fixture *fixture, msec time, struct worker_event event)
{
    return worker_step(&fixture->worker, &event, (struct moment){ time, DAY + time });
}

static void describe_action(GString *out, const struct worker_action *action)
{
    static const char *const names[] = {
        [ACTION_LAUNCH] = "launch",           [ACTION_SIGNAL] = "",
        [ACTION_SIGNAL_TREE] = "tree-",       [ACTION_WRITE_STATUS] = "write-status",
        [ACTION_SAVE_OUTPUT] = "save-output", [ACTION_LOG_STARTED] = "log-started",
        [ACTION_LOG_FAILED] = "log-failed",   [ACTION_LOG_WATCHDOG] = "log-watchdog",
        [ACTION_LOG_STOPPED] = "log-stopped", [ACTION_CHECK] = "check",
        [ACTION_EXPIRE_CHECK] = "expire",     [ACTION_CANCEL_CHECK] = "cancel",
        [ACTION_LOG_MISS] = "log-miss",       [ACTION_LOG_READY] = "log-ready",
        [ACTION_LOG_LEASE] = "log-lease",     [ACTION_LOG_TIMEOUT] = "log-timeout",
        [ACTION_LOG_DONE] = "log-done",       [ACTION_SAVE_RESULT] = "save-result",
    };
    const char *name = names[action->kind];
    if (action->kind == ACTION_SIGNAL || g_str_has_prefix(name, "log-"))
        g_assert_cmpint(action->pid, ==, PID);
    bool anyway = action->kind == ACTION_LAUNCH && !action->needs_files;
    g_string_append_printf(out, "%s%s%s ", name, action->signal ? sigabbrev_np(action->signal) : "",
                           anyway ? "-anyway" : "");
}

/* "ACTIONS [report] > PHASE [DEADLINE]", where "report" means that the report has changed. */
static char *step_and_describe(struct fixture *fixture, msec time, struct worker_event event)
{
    struct worker_actions actions = step(fixture, time, event);
    GString *out = g_string_new(NULL);
    for (int i = 0; i < actions.count; i++)
        describe_action(out, &actions.list[i]);
    g_string_append_printf(out, "%s> %s", actions.report_changed ? "report " : "",
                           phase_names[fixture->worker.phase]);
    msec deadline = worker_deadline(&fixture->worker);
    if (deadline <= time)
        g_string_append(out, " now");
    else if (deadline != NEVER)
        g_string_append_printf(out, " %" G_GINT64_FORMAT, deadline);
    return g_string_free(out, false);
}

static void play(struct fixture *fixture, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *outcome = step_and_describe(fixture, rows[i].time, rows[i].event);
        if (strcmp(outcome, rows[i].outcome) != 0)
            g_error("row %zu gave \"%s\", not \"%s\"", i, outcome, rows[i].outcome);
    }
}

#define PLAY(fixture, ...)                             \
    play(fixture, (const struct row[]){ __VA_ARGS__ }, \
         sizeof((const struct row[]){ __VA_ARGS__ }) / sizeof(struct row))

/* A worker that notifies, and has come to `phase` at time 0. */
static struct fixture *fixture_in(enum worker_phase phase, const char *keys)
{
    /* The event that leads on from each phase. */
    static const struct worker_event path[PHASE_COUNT] = {
        [PHASE_WAITING] = LAUNCHED,
        [PHASE_STARTING] = EVENT(READY),
        [PHASE_RUNNING] = EVENT(WATCHDOG_TRIGGER),
        [PHASE_STOPPING] = EXIT_WITH_DESCENDANTS,
        [PHASE_CLEANING] = EVENT(NO_CHILDREN),
    };
    bool delays = phase == PHASE_DELAYING;
    g_autofree char *all_keys = g_strconcat(NOTIFY, delays ? "stop-delay = 3\n" : "",
                                            phase == PHASE_ENDED ? "kind = job\n" : "", keys, NULL);
    struct fixture *fixture = fixture_new(all_keys);
    if (phase == PHASE_STOPPED)
        step(fixture, 0, samples[ON_STOP]);
    while (fixture->worker.phase < (delays ? PHASE_RUNNING : phase))
        step(fixture, 0, path[fixture->worker.phase]);
    if (delays)
        step(fixture, 0, samples[ON_STOP]);
    g_assert_cmpint(fixture->worker.phase, ==, phase);
    return fixture;
}

static const struct worker_exit *newest_exit(const struct fixture *fixture)
{
    const GPtrArray *exits = fixture->report->exits;
    return exits->pdata[exits->len - 1];
}

/* clang-format off */

/* What each sample gives at time 1000. A pair that is left out must not be accepted. */
static const char *const outcomes[PHASE_COUNT][WORKER_EVENT_COUNT] = {
    [PHASE_WAITING] = {
        [ON_TIMER]            = "launch > waiting now",
        [ON_LAUNCHED]         = "log-started report > starting",
        [ON_LAUNCH_FAILED]    = "report > waiting now",
        [ON_FILES_MISSING]    = "> waiting 1020",
        [ON_MESSAGE]          = "report > waiting now",
        [ON_READY]            = "> waiting now",
        [ON_WATCHDOG_PING]    = "> waiting now",
        [ON_WATCHDOG_SET]     = "> waiting now",
        [ON_WATCHDOG_TRIGGER] = "> waiting now",
        [ON_EXTEND_TIMEOUT]   = "> waiting now",
        [ON_WITHDRAW]         = "> waiting now",
        [ON_NO_CHILDREN]      = "> waiting now",
        [ON_STATUS]           = "write-status > waiting now",
        [ON_STOP]             = "report > stopped",
        [ON_LEASE_BEGIN]      = "> waiting now",
        [ON_LEASE_END]        = "> waiting",
    },
    [PHASE_STARTING] = {
        [ON_TIMER]            = "> starting",
        [ON_MESSAGE]          = "report > starting",
        [ON_READY]            = "report > running 6000",
        [ON_WATCHDOG_PING]    = "> starting",
        [ON_WATCHDOG_SET]     = "> starting",
        [ON_WATCHDOG_TRIGGER] = "save-output log-watchdog TERM CONT report > stopping 31000",
        [ON_EXTEND_TIMEOUT]   = "report > starting",
        [ON_WITHDRAW]         = "> starting",
        [ON_EXIT]             = "save-output log-failed report > waiting now",
        [ON_STATUS]           = "write-status > starting",
        [ON_STOP]             = "TERM CONT report > stopping 31000",
        [ON_LEASE_BEGIN]      = "> starting",
        [ON_LEASE_END]        = "tree-KILL log-lease report > stopping 1100",
    },
    [PHASE_RUNNING] = {
        [ON_TIMER]            = "> running 5000",
        [ON_MESSAGE]          = "report > running 5000",
        [ON_READY]            = "> running 5000",
        [ON_WATCHDOG_PING]    = "> running 6000",
        [ON_WATCHDOG_SET]     = "> running 10000",
        [ON_WATCHDOG_TRIGGER] = "save-output log-watchdog TERM CONT report > stopping 31000",
        [ON_EXTEND_TIMEOUT]   = "> running 20000",
        [ON_WITHDRAW]         = "report > running 5000",
        [ON_EXIT]             = "save-output log-failed report > waiting now",
        [ON_STATUS]           = "write-status > running now",
        [ON_STOP]             = "TERM CONT report > stopping 31000",
        [ON_LEASE_BEGIN]      = "> running 5000",
        [ON_LEASE_END]        = "tree-KILL log-lease report > stopping 1100",
    },
    [PHASE_DELAYING] = {
        [ON_TIMER]            = "> delaying 3000",
        [ON_MESSAGE]          = "report > delaying 3000",
        [ON_READY]            = "> delaying 3000",
        [ON_WATCHDOG_PING]    = "> delaying 3000",
        [ON_WATCHDOG_SET]     = "> delaying 3000",
        [ON_WATCHDOG_TRIGGER] = "> delaying 3000",
        [ON_EXTEND_TIMEOUT]   = "> delaying 3000",
        [ON_WITHDRAW]         = "> delaying 3000",
        [ON_EXIT]             = "log-stopped report > stopped",
        [ON_STATUS]           = "write-status > delaying 3000",
        [ON_STOP]             = "> delaying 3000",
        [ON_LEASE_BEGIN]      = "> delaying 3000",
        [ON_LEASE_END]        = "tree-KILL log-lease > stopping 1100",
    },
    [PHASE_STOPPING] = {
        [ON_TIMER]            = "> stopping 30000",
        [ON_MESSAGE]          = "report > stopping 30000",
        [ON_READY]            = "> stopping 30000",
        [ON_WATCHDOG_PING]    = "> stopping 30000",
        [ON_WATCHDOG_SET]     = "> stopping 30000",
        [ON_WATCHDOG_TRIGGER] = "> stopping 30000",
        [ON_EXTEND_TIMEOUT]   = "> stopping 61000",
        [ON_WITHDRAW]         = "> stopping 30000",
        [ON_EXIT]             = "log-stopped report > waiting now",
        [ON_STATUS]           = "write-status > stopping 30000",
        [ON_STOP]             = "report > stopping 30000",
        [ON_LEASE_BEGIN]      = "> stopping 30000",
        [ON_LEASE_END]        = "tree-KILL log-lease report > stopping 1100",
    },
    [PHASE_CLEANING] = {
        [ON_TIMER]            = "> cleaning 30000",
        [ON_MESSAGE]          = "report > cleaning 30000",
        [ON_READY]            = "> cleaning 30000",
        [ON_WATCHDOG_PING]    = "> cleaning 30000",
        [ON_WATCHDOG_SET]     = "> cleaning 30000",
        [ON_WATCHDOG_TRIGGER] = "> cleaning 30000",
        [ON_EXTEND_TIMEOUT]   = "> cleaning 30000",
        [ON_WITHDRAW]         = "> cleaning 30000",
        [ON_NO_CHILDREN]      = "> waiting now",
        [ON_STATUS]           = "write-status > cleaning 30000",
        [ON_STOP]             = "report > cleaning 30000",
        [ON_LEASE_BEGIN]      = "> cleaning 30000",
        [ON_LEASE_END]        = "tree-KILL > cleaning 1100",
    },
    [PHASE_ENDED] = {
        [ON_TIMER]            = "> ended",
        [ON_MESSAGE]          = "> ended",
        [ON_READY]            = "> ended",
        [ON_WATCHDOG_PING]    = "> ended",
        [ON_WATCHDOG_SET]     = "> ended",
        [ON_WATCHDOG_TRIGGER] = "> ended",
        [ON_EXTEND_TIMEOUT]   = "> ended",
        [ON_WITHDRAW]         = "> ended",
        [ON_NO_CHILDREN]      = "> ended",
        [ON_STATUS]           = "> ended",
        [ON_STOP]             = "report > stopped",
        [ON_LEASE_BEGIN]      = "> ended",
        [ON_LEASE_END]        = "> ended",
    },
    [PHASE_STOPPED] = {
        [ON_TIMER]            = "> stopped",
        [ON_MESSAGE]          = "> stopped",
        [ON_READY]            = "> stopped",
        [ON_WATCHDOG_PING]    = "> stopped",
        [ON_WATCHDOG_SET]     = "> stopped",
        [ON_WATCHDOG_TRIGGER] = "> stopped",
        [ON_EXTEND_TIMEOUT]   = "> stopped",
        [ON_WITHDRAW]         = "> stopped",
        [ON_NO_CHILDREN]      = "> stopped",
        [ON_STATUS]           = "> stopped",
        [ON_STOP]             = "> stopped",
        [ON_LEASE_BEGIN]      = "> stopped",
        [ON_LEASE_END]        = "> stopped",
    },
};

static void test_every_event_in_every_phase(void)
{
    for (enum worker_phase phase = 0; phase < PHASE_COUNT; phase++) {
        for (enum worker_event_kind kind = 0; kind < WORKER_EVENT_COUNT; kind++) {
            g_test_message("event %d while %s", kind, phase_names[phase]);
            SCOPED(fixture) *fixture = fixture_in(phase, "stable-after = 20");
            const char *outcome = outcomes[phase][kind];
            g_assert_cmpint(samples[kind].kind, ==, kind);
            g_assert_cmpint(worker_accepts(&fixture->worker, kind), ==, outcome != NULL);
            if (outcome)
                PLAY(fixture, { 1000, samples[kind], outcome });
        }
    }
}

static void test_a_plain_process_is_ready_and_stable_by_lasting(void)
{
    SCOPED(fixture) *fixture = fixture_new("");
    PLAY(fixture,
         {     0, LAUNCHED,     "log-started report > starting 1000" },
         {   999, EVENT(TIMER), "> starting 1000" },
         {  1000, EVENT(TIMER), "report > running 10000" },
         { 10000, EVENT(TIMER), "report > running" });
    g_assert_true(fixture->report->state == WORKER_RUNNING && fixture->report->stable);
}

static void test_an_exclusive_worker_runs_only_with_a_lease(void)
{
    SCOPED(fixture) *fixture = fixture_new("exclusive = on");
    PLAY(fixture,
         {   0, EVENT(TIMER),       "> waiting" },
         {  10, EVENT(LEASE_BEGIN), "> waiting now" },
         {  10, EVENT(TIMER),       "launch > waiting now" },
         {  10, LAUNCHED,           "log-started report > starting 1010" },
         { 500, EVENT(LEASE_END),   "tree-KILL log-lease report > stopping 600" },
         { 501, EXIT,               "log-stopped report > waiting" },
         { 900, EVENT(TIMER),       "> waiting" },
         { 950, EVENT(LEASE_BEGIN), "> waiting now" });
    g_assert_cmpstr(newest_exit(fixture)->how, ==, "lease");
}

static void test_a_slow_start_does_not_count_towards_stable(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_STARTING, "stable-after = 2");
    PLAY(fixture,
         { 60000, EVENT(TIMER), "> starting" },
         { 60000, EVENT(READY), "report > running 62000" },
         { 62000, EVENT(TIMER), "report > running 65000" });
}

static void test_back_off_doubles_until_a_run_is_stable(void)
{
    static const msec delays[] = { 0, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000 };
    SCOPED(fixture) *fixture = fixture_new("");
    msec now = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(delays); i++) {
        step(fixture, now, samples[i % 2 ? ON_LAUNCH_FAILED : ON_LAUNCHED]);
        if (i % 2 == 0)
            step(fixture, now, samples[ON_EXIT]);
        g_assert_cmpstr(newest_exit(fixture)->how, ==, i % 2 ? "launch" : "1");
        now += delays[i];
        g_assert_cmpint(worker_deadline(&fixture->worker), ==, now);
    }
    PLAY(fixture,
         {  91499, EVENT(TIMER), "> waiting 91500" },
         {  91500, EVENT(TIMER), "launch > waiting now" },
         {  91500, LAUNCHED,     "log-started report > starting 92500" },
         { 101500, EVENT(TIMER), "report > running" },
         { 101500, EXIT,         "save-output log-failed report > waiting now" });
    g_assert_true(fixture->report->restarts == 10 && fixture->report->failures == 1);
    g_assert_cmpint(newest_exit(fixture)->stamp, ==, DAY + 101500);
}

static void test_a_launch_waits_a_while_for_its_files(void)
{
    SCOPED(fixture) *fixture = fixture_new("");
    PLAY(fixture,
         {    0, EVENT(FILES_MISSING), "> waiting 20" },
         { 1990, EVENT(TIMER),         "launch > waiting now" },
         { 1990, EVENT(FILES_MISSING), "> waiting 2010" },
         { 2010, EVENT(TIMER),         "launch-anyway > waiting now" },
         { 2010, LAUNCHED,             "log-started report > starting 3010" },
         { 2020, EXIT,                 "save-output log-failed report > waiting now" },
         { 2020, EVENT(TIMER),         "launch > waiting now" });
}

static void test_a_failure_kills_descendants_before_the_next_run(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "");
    PLAY(fixture,
         { 100, EXIT_WITH_DESCENDANTS, "save-output log-failed report > cleaning now" },
         { 100, EVENT(TIMER),          "tree-KILL > cleaning 200" },
         { 200, EVENT(TIMER),          "tree-KILL > cleaning 300" },
         { 210, EVENT(NO_CHILDREN),    "> waiting now" });
}

static void test_the_watchdog_restarts_a_silent_run(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "stable-after = 60");
    PLAY(fixture,
         { 4000, EVENT(WATCHDOG_PING), "> running 9000" },
         { 8999, EVENT(TIMER),         "> running 9000" },
         { 9000, EVENT(TIMER), "save-output log-watchdog TERM CONT report > stopping 39000" },
         { 9100, EXIT,                 "log-stopped report > waiting now" });
    g_assert_cmpint(fixture->report->restarts, ==, 1);
    g_assert_cmpstr(newest_exit(fixture)->how, ==, "watchdog");
}

static void test_a_run_changes_only_its_own_watchdog(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "stable-after = 60");
    PLAY(fixture,
         { 1000, EXTEND(20000),        "> running 21000" },
         { 2000, EXTEND(1000),         "> running 21000" },
         { 3000, EVENT(WATCHDOG_PING), "> running 8000" },
         { 4000, WATCHDOG_SET(500),    "> running 4500" },
         { 4100, WATCHDOG_SET(0),      "> running 60000" },
         { 5000, EXIT,                 "save-output log-failed report > waiting now" },
         { 5000, LAUNCHED,             "log-started report > starting 10000" },
         { 6000, EVENT(READY),         "report > running 11000" });
}

static void test_a_later_start_gets_twice_the_slowest_and_a_watchdog(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_STARTING, "");
    PLAY(fixture,
         {  3000, EVENT(READY),         "report > running 8000" },
         {  4000, EXIT,                 "save-output log-failed report > waiting now" },
         {  4000, LAUNCHED,             "log-started report > starting 15000" },
         { 14000, EVENT(WATCHDOG_PING), "> starting 19000" },
         { 18000, EXTEND(7000),         "report > starting 25000" },
         { 25000, EVENT(TIMER), "save-output log-watchdog TERM CONT report > stopping 55000" });
}

static void test_a_pause_waits_until_the_run_is_ready(void)
{
    SCOPED(fixture) *fixture =
        fixture_in(PHASE_STARTING, "pause-signal = USR1\nresume-signal = USR2");
    PLAY(fixture,
         { 100, STATUS(INACTIVE), "write-status > starting" },
         { 100, EVENT(TIMER),     "> starting" },
         { 200, EVENT(READY),     "report > running now" },
         { 200, EVENT(TIMER),     "USR1 report > running 5200" },
         { 300, STATUS(INACTIVE), "> running 5200" },
         { 300, STATUS(KILLED),   "write-status > running 5200" },
         { 400, STATUS(ACTIVE),   "write-status > running now" },
         { 400, EVENT(TIMER),     "USR2 report > running 5400" },
         { 500, STATUS(INACTIVE), "write-status > running now" },
         { 500, STATUS(ACTIVE),   "write-status > running 5400" });
}

static void test_sigstop_suspends_the_watchdog(void)
{
    SCOPED(fixture) *fixture =
        fixture_in(PHASE_RUNNING, "pause-signal = STOP\nresume-signal = CONT");
    PLAY(fixture,
         {   100, STATUS(INACTIVE), "write-status > running now" },
         {   100, EVENT(TIMER),     "STOP report > running 10000" },
         { 10000, EVENT(TIMER),     "report > running" },
         { 90000, STATUS(ACTIVE),   "write-status > running now" },
         { 90000, EVENT(TIMER),     "CONT report > running 95000" });
}

static void test_with_no_resume_signal_a_new_run_resumes(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "pause-signal = USR1");
    PLAY(fixture,
         { 100, STATUS(INACTIVE), "write-status > running now" },
         { 100, EVENT(TIMER),     "USR1 report > running 5100" },
         { 200, STATUS(ACTIVE),   "write-status > running now" },
         { 200, EVENT(TIMER),     "TERM CONT report > stopping 30200" },
         { 300, EXIT,             "log-stopped report > waiting now" });
    g_assert_true(fixture->report->state == WORKER_STARTING && fixture->report->restarts == 0);
}

static void test_a_stop_ends_in_sigkill(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "stop-timeout = 2");
    PLAY(fixture,
         {    0, EVENT(STOP),           "TERM CONT report > stopping 2000" },
         { 1000, EXTEND(2000),          "> stopping 3000" },
         { 3000, EVENT(TIMER),          "tree-KILL > stopping 3100" },
         { 3100, EXIT_WITH_DESCENDANTS, "log-stopped report > cleaning now" },
         { 3110, EVENT(NO_CHILDREN),    "> stopped" });
    g_assert_true(fixture->report->state == WORKER_STOPPING && fixture->report->restarts == 0);
}

static void test_descendants_get_the_rest_of_a_stop(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "stop-timeout = 2");
    PLAY(fixture,
         {    0, EVENT(STOP),           "TERM CONT report > stopping 2000" },
         {  500, EXIT_WITH_DESCENDANTS, "log-stopped tree-TERM tree-CONT report > cleaning 2000" },
         { 2000, EVENT(TIMER),          "tree-KILL > cleaning 2100" });
}

static void test_a_message_lasts_until_the_next_run(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_STARTING, "");
    PLAY(fixture,
         { 0, MESSAGE("loading"), "report > starting" },
         { 0, MESSAGE("loading"), "> starting" },
         { 0, EXIT,               "save-output log-failed report > waiting now" });
    g_assert_cmpstr(fixture->report->message, ==, "loading");
    step(fixture, 0, samples[ON_LAUNCHED]);
    g_assert_null(fixture->report->message);
}

/* A worker whose check has passed at time 10. */
static struct fixture *fixture_passing(const char *keys)
{
    g_autofree char *all_keys = g_strconcat(CHECKED, keys, NULL);
    struct fixture *fixture = fixture_new(all_keys);
    step(fixture, 0, samples[ON_LAUNCHED]);
    step(fixture, 10, samples[ON_TIMER]);
    step(fixture, 10, samples[ON_CHECK_PASSED]);
    g_assert_cmpint(fixture->report->state, ==, WORKER_RUNNING);
    return fixture;
}

static void test_checks_come_faster_until_the_first_pass(void)
{
    SCOPED(fixture) *fixture = fixture_new(CHECKED "stable-after = 1");
    PLAY(fixture,
         {     0, LAUNCHED,        "log-started report > starting 10" },
         {    10, EVENT(TIMER),    "check > starting 510" },
         {    11, MISS("refused"), "report > starting 21" },
         {  1000, EVENT(TIMER),    "check > starting 1500" },
         {  1000, MISS("refused"), "> starting 1100" },
         { 60000, EVENT(TIMER),    "check > starting 60500" },
         { 60500, EVENT(TIMER),    "expire > starting" },
         { 60500, MISS("silent"),  "report > starting 62000" });
    g_assert_cmpstr(fixture->report->message, ==, "silent");
    PLAY(fixture,
         { 62000, EVENT(TIMER),    "check > starting 62500" },
         { 62100, PASS,            "report > running 63100" },
         { 63100, EVENT(TIMER),    "report > running 64000" },
         { 64000, EVENT(TIMER),    "check > running 64500" },
         { 64100, PASS,            "> running 66000" });
    const struct worker_report *report = fixture->report;
    g_assert_true(report->stable && !report->message && !report->unready_early);
}

static void test_two_misses_in_a_row_make_it_unready(void)
{
    SCOPED(fixture) *fixture = fixture_passing("stable-after = 1");
    PLAY(fixture,
         { 2010, EVENT(TIMER), "check report > running 2510" },
         { 2010, MISS("500"),  "> running 4010" },
         { 4010, EVENT(TIMER), "check > running 4510" },
         { 4010, PASS,         "> running 6010" },
         { 6010, EVENT(TIMER), "check > running 6510" },
         { 6010, MISS("500"),  "> running 8010" },
         { 8010, EVENT(TIMER), "check > running 8510" },
         { 8010, MISS("503"),  "log-miss report > running 10010" });
    g_assert_cmpint(fixture->report->state, ==, WORKER_UNREADY);
    g_assert_cmpstr(fixture->report->message, ==, "503");
    PLAY(fixture,
         { 10010, EVENT(TIMER), "check > running 10510" },
         { 10010, PASS,         "log-ready report > running 12010" });
    const struct worker_report *report = fixture->report;
    g_assert_true(report->state == WORKER_RUNNING && !report->message && !report->unready_early);
}

static void miss_at(struct fixture *fixture, msec time)
{
    step(fixture, time, samples[ON_TIMER]);
    step(fixture, time, samples[ON_CHECK_MISSED]);
}

static void test_an_early_miss_starts_the_stable_clock_again(void)
{
    SCOPED(fixture) *fixture = fixture_passing("stable-after = 5");
    miss_at(fixture, 2010);
    miss_at(fixture, 4010);
    PLAY(fixture,
         {  6010, EVENT(TIMER), "check > running 6510" },
         {  6010, PASS,         "log-ready report > running 8010" },
         { 11009, EVENT(TIMER), "check > running 11010" },
         { 11010, EVENT(TIMER), "report > running 11509" },
         { 11020, EXIT,         "cancel save-output log-failed report > waiting now" },
         { 11020, LAUNCHED,     "log-started report > starting 11030" });
    g_assert_true(fixture->report->unready_early);
}

static void test_a_watchdog_of_misses_restarts_it(void)
{
    SCOPED(fixture) *fixture = fixture_passing("stable-after = 0");
    miss_at(fixture, 2010);
    miss_at(fixture, 4010);
    PLAY(fixture,
         {  6800, EVENT(TIMER), "check > running 7010" },
         {  7010, EVENT(TIMER),
            "save-output log-watchdog cancel TERM CONT report > stopping 37010" },
         {  7100, EXIT,         "log-stopped report > waiting now" },
         {  7100, LAUNCHED,     "log-started report > starting 7110" },
         { 12000, EVENT(TIMER), "check > starting 12120" },
         { 12120, EVENT(TIMER),
            "save-output log-watchdog cancel TERM CONT report > stopping 42120" });
    g_assert_cmpint(fixture->report->restarts, ==, 2);
    g_assert_cmpstr(newest_exit(fixture)->how, ==, "check");
}

static void test_one_miss_restarts_nobody(void)
{
    SCOPED(fixture) *fixture =
        fixture_new("heartbeat = tcp\ncheck-interval = 60\nstable-after = 0");
    step(fixture, 0, samples[ON_LAUNCHED]);
    step(fixture, 10, samples[ON_TIMER]);
    step(fixture, 10, samples[ON_CHECK_PASSED]);
    miss_at(fixture, 60010);
    g_assert_cmpint(worker_deadline(&fixture->worker), ==, 120010);
}

static void test_a_pause_by_signal_suspends_the_checks(void)
{
    SCOPED(fixture) *fixture =
        fixture_passing("stable-after = 0\npause-signal = USR1\nresume-signal = USR2");
    miss_at(fixture, 2010);
    PLAY(fixture,
         { 4010, EVENT(TIMER),     "check > running 4510" },
         { 4020, STATUS(INACTIVE), "write-status > running now" },
         { 4020, EVENT(TIMER),     "cancel USR1 report > running" });
    g_assert_true(fixture->report->unlisted && fixture->report->state == WORKER_RUNNING);
    PLAY(fixture,
         { 90000, STATUS(ACTIVE),  "write-status > running now" },
         { 90000, EVENT(TIMER),    "USR2 report > running 90010" },
         { 90010, EVENT(TIMER),    "check > running 90510" },
         { 90010, MISS("refused"), "> running 92010" });
    g_assert_true(!fixture->report->unlisted && fixture->report->state == WORKER_RUNNING);
}

static void test_a_pause_without_a_signal_does_not(void)
{
    SCOPED(fixture) *fixture = fixture_passing("");
    PLAY(fixture,
         {  100, STATUS(INACTIVE), "write-status > running now" },
         {  100, EVENT(TIMER),     "> running 2010" },
         { 2010, EVENT(TIMER),     "check > running 2510" });
}

/* How many of a minute's misses change the report, when the cause or the detail counts up. */
static int count_quoted_misses(bool cause_differs)
{
    SCOPED(fixture) *fixture = fixture_new(CHECKED);
    step(fixture, 0, samples[ON_LAUNCHED]);
    int changes = 0;
    for (msec now = 10; now < MINUTE; now = worker_deadline(&fixture->worker)) {
        g_autofree char *number = g_strdup_printf("%" G_GINT64_FORMAT, now);
        struct worker_event miss = MISS(cause_differs ? number : "exit=1");
        miss.detail = number;
        step(fixture, now, samples[ON_TIMER]);
        changes += step(fixture, now, miss).report_changed;
    }
    miss_at(fixture, 2 * MINUTE);
    g_assert_cmpstr(fixture->report->message, ==, "refused");
    return changes;
}

static void test_misses_that_differ_are_rationed(void)
{
    g_assert_cmpint(count_quoted_misses(false), ==, 1);
    g_assert_cmpint(count_quoted_misses(true), ==, 4);
}

static void test_a_planned_stop_waits_for_its_delay(void)
{
    SCOPED(fixture) *fixture =
        fixture_passing("stop-delay = 20\nstop-signal = QUIT\nstop-timeout = 2");
    PLAY(fixture,
         {  2010, EVENT(TIMER), "check > running 2510" },
         {  2100, EVENT(STOP),  "cancel report > delaying 22100" },
         { 10000, EVENT(STOP),  "> delaying 22100" },
         { 22099, EVENT(TIMER), "> delaying 22100" });
    g_assert_cmpint(fixture->report->state, ==, WORKER_STOPPING);
    PLAY(fixture,
         { 22100, EVENT(TIMER), "QUIT CONT > stopping 24100" },
         { 22200, EXIT_WITH_DESCENDANTS,
           "log-stopped tree-QUIT tree-CONT report > cleaning 24100" });
}

static void test_only_a_planned_stop_of_a_ready_run_is_delayed(void)
{
    SCOPED(fixture) *starting = fixture_in(PHASE_STARTING, "stop-delay = 20");
    PLAY(starting, { 0, EVENT(STOP), "TERM CONT report > stopping 30000" });
    SCOPED(fixture) *hung = fixture_in(PHASE_RUNNING, "stop-delay = 20");
    PLAY(hung,
         { 5000, EVENT(TIMER), "save-output log-watchdog TERM CONT report > stopping 35000" });
}

static void test_an_exit_during_the_delay_is_no_failure(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_DELAYING, "");
    PLAY(fixture,
         { 500, EXIT_WITH_DESCENDANTS, "log-stopped tree-TERM tree-CONT report > cleaning 30500" },
         { 600, EVENT(NO_CHILDREN),    "> stopped" });
    g_assert_cmpint(fixture->report->restarts, ==, 0);
}

static void test_the_restart_of_a_resume_is_delayed(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "pause-signal = USR1\nstop-delay = 3");
    PLAY(fixture,
         {  100, STATUS(INACTIVE), "write-status > running now" },
         {  100, EVENT(TIMER),     "USR1 report > running 5100" },
         {  200, STATUS(ACTIVE),   "write-status > running now" },
         {  200, EVENT(TIMER),     "report > delaying 3200" });
    g_assert_cmpint(fixture->report->state, ==, WORKER_STOPPING);
    PLAY(fixture,
         { 3200, EVENT(TIMER),     "TERM CONT report > stopping 33200" },
         { 3300, EXIT,             "log-stopped report > waiting now" });
    g_assert_true(fixture->report->state == WORKER_STARTING && fixture->report->restarts == 0);
}

static void test_a_withdrawal_lasts_until_ready_or_the_next_run(void)
{
    SCOPED(fixture) *fixture = fixture_in(PHASE_RUNNING, "");
    static const struct {
        enum worker_event_kind event;
        bool unlisted;
    } steps[] = {
        { ON_WITHDRAW, true }, { ON_READY, false }, { ON_WITHDRAW, true }, { ON_EXIT, false },
        { ON_LAUNCHED, false }, { ON_WITHDRAW, false }, { ON_READY, false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        step(fixture, 0, samples[steps[i].event]);
        g_assert_cmpint(fixture->report->unlisted, ==, steps[i].unlisted);
        g_assert_true(!steps[i].unlisted || fixture->report->state == WORKER_RUNNING);
    }
}

/* clang-format on */

static void test_a_try_ends_with_its_last_process(void)
{
    SCOPED(fixture) *fixture = fixture_new("kind = job\ntimeout = 60");
    PLAY(fixture, { 0, LAUNCHED, "log-started report > starting 1000" },
         { 500,
           { .kind = ON_EXIT, .text = "0", .has_descendants = true },
           "log-done tree-TERM tree-CONT report > cleaning 30500" });
    g_assert_cmpint(fixture->report->state, ==, WORKER_STOPPING);
    PLAY(fixture, { 600, EVENT(NO_CHILDREN), "save-result report > ended" });
    g_assert_true(fixture->report->state == WORKER_DONE && fixture->report->exits->len == 0);
}

static void test_a_retry_waits_and_fails_at_its_timeout(void)
{
    SCOPED(fixture) *fixture = fixture_new("kind = job\ntimeout = 0.5");
    fixture->report->failures = 3;
    worker_init(&fixture->worker, fixture->spec, fixture->report, STATUS_ACTIVE);
    PLAY(fixture, { 0, EVENT(TIMER), "report > waiting 1000" },
         { 1000, EVENT(TIMER), "launch > waiting now" },
         { 1000, LAUNCHED, "log-started report > starting 1500" },
         { 1500, EVENT(TIMER), "save-output log-timeout TERM CONT report > stopping 31500" },
         { 1600, { .kind = ON_EXIT, .text = "0" }, "log-stopped save-result report > ended" });
    g_assert_cmpint(fixture->report->state, ==, WORKER_FAILED);
    g_assert_cmpstr(newest_exit(fixture)->how, ==, "timeout");
}

/* The caller sleeps until the deadline, so one that is late or stays due is a stall or a spin. */
static void check_deadline(struct fixture *fixture, msec now)
{
    bool was_due = worker_deadline(&fixture->worker) <= now;
    struct worker_actions actions = step(fixture, now, samples[ON_TIMER]);
    if (!was_due)
        g_assert_true(actions.count == 0 && !actions.report_changed);
    if (fixture->worker.phase != PHASE_WAITING)
        g_assert_cmpint(worker_deadline(&fixture->worker), >, now);
}

/* worker_step asserts its own invariants meanwhile. */
static void test_random_events_keep_the_deadline_true(void)
{
    static const char *const keys[] = {
        "",
        NOTIFY,
        NOTIFY "pause-signal = STOP",
        CHECKED,
        CHECKED "kind = job\ntimeout = 7\nstop-delay = 3",
        CHECKED "pause-signal = USR1\nstop-delay = 3",
        CHECKED "pause-signal = STOP\nresume-signal = CONT\nstable-after = 0"
    };
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) random = seeded(seed);
        SCOPED(fixture) *fixture = fixture_new(keys[seed % G_N_ELEMENTS(keys)]);
        for (msec now = 0; now < 10 * MINUTE; now += g_rand_int_range(random, 0, 2000)) {
            struct worker_event event = samples[g_rand_int_range(random, 0, WORKER_EVENT_COUNT)];
            event.has_descendants = g_rand_boolean(random);
            event.status = g_rand_boolean(random) ? STATUS_ACTIVE : STATUS_INACTIVE;
            bool stops_early = event.kind == ON_STOP && now < 9 * MINUTE;
            if (worker_accepts(&fixture->worker, event.kind) && !stops_early)
                step(fixture, now, event);
            check_deadline(fixture, now);
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/worker/table", test_every_event_in_every_phase);
    g_test_add_func("/worker/ready/plain", test_a_plain_process_is_ready_and_stable_by_lasting);
    g_test_add_func("/worker/ready/slow", test_a_slow_start_does_not_count_towards_stable);
    g_test_add_func("/worker/failure/back-off", test_back_off_doubles_until_a_run_is_stable);
    g_test_add_func("/worker/launch/files", test_a_launch_waits_a_while_for_its_files);
    g_test_add_func("/worker/failure/descendants",
                    test_a_failure_kills_descendants_before_the_next_run);
    g_test_add_func("/worker/watchdog/silent", test_the_watchdog_restarts_a_silent_run);
    g_test_add_func("/worker/watchdog/changed", test_a_run_changes_only_its_own_watchdog);
    g_test_add_func("/worker/watchdog/later-start",
                    test_a_later_start_gets_twice_the_slowest_and_a_watchdog);
    g_test_add_func("/worker/pause/signals", test_a_pause_waits_until_the_run_is_ready);
    g_test_add_func("/worker/pause/sigstop", test_sigstop_suspends_the_watchdog);
    g_test_add_func("/worker/pause/restart", test_with_no_resume_signal_a_new_run_resumes);
    g_test_add_func("/worker/stop/timeout", test_a_stop_ends_in_sigkill);
    g_test_add_func("/worker/stop/descendants", test_descendants_get_the_rest_of_a_stop);
    g_test_add_func("/worker/message", test_a_message_lasts_until_the_next_run);
    g_test_add_func("/worker/check/start", test_checks_come_faster_until_the_first_pass);
    g_test_add_func("/worker/check/unready", test_two_misses_in_a_row_make_it_unready);
    g_test_add_func("/worker/check/early", test_an_early_miss_starts_the_stable_clock_again);
    g_test_add_func("/worker/check/watchdog", test_a_watchdog_of_misses_restarts_it);
    g_test_add_func("/worker/check/one-miss", test_one_miss_restarts_nobody);
    g_test_add_func("/worker/check/paused", test_a_pause_by_signal_suspends_the_checks);
    g_test_add_func("/worker/check/inactive", test_a_pause_without_a_signal_does_not);
    g_test_add_func("/worker/check/rationed", test_misses_that_differ_are_rationed);
    g_test_add_func("/worker/delay/planned", test_a_planned_stop_waits_for_its_delay);
    g_test_add_func("/worker/delay/unplanned", test_only_a_planned_stop_of_a_ready_run_is_delayed);
    g_test_add_func("/worker/delay/exit", test_an_exit_during_the_delay_is_no_failure);
    g_test_add_func("/worker/delay/resume", test_the_restart_of_a_resume_is_delayed);
    g_test_add_func("/worker/withdrawal", test_a_withdrawal_lasts_until_ready_or_the_next_run);
    g_test_add_func("/worker/random", test_random_events_keep_the_deadline_true);
    g_test_add_func("/worker/lease", test_an_exclusive_worker_runs_only_with_a_lease);
    g_test_add_func("/worker/job/done", test_a_try_ends_with_its_last_process);
    g_test_add_func("/worker/job/timeout", test_a_retry_waits_and_fails_at_its_timeout);
    return g_test_run();
}
