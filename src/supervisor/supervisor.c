#include "supervisor.h"

#include "log_server.h"
#include "reporter.h"
#include "restore_guard.h"
#include "slot_table.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/process.h"
#include "topofs/keeper/keeper.h"

#include <fcntl.h>
#include <signal.h>

/* So that a worker that chatters on its notify socket cannot flood ZooKeeper. */
#define MESSAGE_DELAY (SECOND / 4)
/* The first change is reported at once, and a burst shares reports: each names every worker. */
#define REPORT_GAP (SECOND / 50)
#define JOIN_AGAIN_AFTER SECOND
#define SAVE_AGAIN_AFTER SECOND

struct supervisor_loop {
    struct state_dir *state_dir;
    struct slot_table *table;
    struct zk_link *link;
    struct reporter *reporter;
    int signals;

    struct restore_guard guard;
    msec save_due;         /* of the lineage and the id, or NEVER */
    char *save_trouble;    /* or NULL */
    struct orders *orders; /* the latest, or NULL if they are missing or damaged */
    bool orders_damaged;
    enum hold hold;
    bool unfollowed; /* the roster has not had these orders */

    bool has_joined;
    bool said_ready;
    bool leaving; /* once the workers have stopped */
    msec join_due;
    msec report_due;
    msec reported;
    msec quiet_until; /* a trouble that passes before then is not worth a line in the log */
    char *complaint;  /* the last that was logged */
};

static const char *const hold_advice[HOLD_COUNT] = {
    [HOLD_NO_ORDERS] = "are missing or damaged: the workers run on until a leader writes them",
    [HOLD_OLDER_ORDERS] = "are older than those before, as if ZooKeeper was restored: the workers "
                          "run on until `resume` in this supervisor's control",
    [HOLD_OTHER_CLUSTER] = "are another cluster's, as if ZooKeeper was wiped: the workers run on "
                           "until `resume` in this supervisor's control",
};

static void report_by(struct supervisor_loop *loop, msec due)
{
    due = MAX(due, loop->reported + REPORT_GAP);
    loop->report_due = MIN(loop->report_due, due);
}

static void judge_orders(struct supervisor_loop *loop)
{
    bool has_workers = slot_table_has_workers(loop->table);
    enum hold hold = has_workers || loop->orders_damaged ? HOLD_NO_ORDERS : HOLD_NONE;
    if (loop->orders)
        hold = restore_guard_judge(&loop->guard, loop->orders, has_workers);

    if (hold != loop->hold && hold != HOLD_NONE)
        log_warning("our orders %s", hold_advice[hold]);
    else if (hold != loop->hold)
        log_info("following orders again");
    loop->hold = hold;
    loop->unfollowed = hold == HOLD_NONE;
    loop->save_due = 0;
    report_by(loop, clock_steady());
}

static bool read_orders(struct supervisor_loop *loop, GError **error)
{
    g_autoptr(GError) failure = NULL;
    struct orders *orders = zk_link_read_orders(loop->link, &failure);
    if (failure && fault_of(failure) != FAULT_INVALID) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (failure)
        log_warning("%s", failure->message);
    g_clear_pointer(&loop->orders, orders_free);
    loop->orders = orders;
    loop->orders_damaged = failure != NULL;
    judge_orders(loop);
    return true;
}

static void save_when_due(struct supervisor_loop *loop)
{
    if (clock_steady() < loop->save_due)
        return;
    g_autofree char *folder = state_dir_private_path(loop->state_dir, NULL);
    g_autoptr(GError) error = NULL;
    /* An id that the cluster refuses is not kept, so that a new host name can mend that. */
    bool saved = restore_guard_save(&loop->guard, folder, &error) &&
                 (!loop->has_joined || state_dir_save_id(loop->state_dir, &error));
    loop->save_due = saved ? NEVER : clock_steady() + SAVE_AGAIN_AFTER;
    if (saved == !loop->save_trouble)
        return;
    if (!saved)
        log_warning("%s; still trying", error->message);
    g_free(loop->save_trouble);
    loop->save_trouble = saved ? NULL : g_strconcat("host-fault: ", error->message, NULL);
    report_by(loop, clock_steady());
}

static bool send_report(struct supervisor_loop *loop, GError **error)
{
    const struct settings *settings = loop->state_dir->settings;
    save_when_due(loop);

    struct report *report = report_new();
    report->instance = g_strdup(loop->state_dir->instance);
    report->release = g_strdup(TOPOFS_VERSION);
    report->host = g_strdup(settings->host);
    g_array_append_vals(report->slots, settings->slots->data, settings->slots->len);
    report->orders_seq = loop->orders && loop->hold == HOLD_NONE ? loop->orders->seq : 0;
    report->hold = loop->hold;
    report->warning = g_strdup(loop->save_trouble);
    slot_table_describe(loop->table, report);
    if (!report->warning)
        report->warning = g_strdup(loop->state_dir->warning);

    loop->report_due = NEVER;
    loop->reported = clock_steady();
    return reporter_send(loop->reporter, report, error);
}

static void say_ready(struct supervisor_loop *loop)
{
    if (!loop->said_ready)
        process_notify_ready();
    loop->said_ready = true;
}

/* The report comes before any order is followed: another supervisor may have our id. */
static bool join(struct supervisor_loop *loop, GError **error)
{
    loop->join_due = clock_steady() + JOIN_AGAIN_AFTER;
    if (!zk_link_check_root(loop->link, error) || !read_orders(loop, error))
        return false;
    slot_table_probe(loop->table);
    if (!send_report(loop, error))
        return false;

    if (!loop->has_joined || loop->complaint)
        log_info("joined %s as %s", zk_source(loop->link->zk), loop->state_dir->id);
    say_ready(loop);
    loop->has_joined = true;
    loop->save_due = 0;
    g_clear_pointer(&loop->complaint, g_free);
    return true;
}

static void follow_orders(struct supervisor_loop *loop)
{
    bool is_waiting = loop->hold != HOLD_NONE && !loop->orders_damaged;
    if (is_waiting && !slot_table_has_workers(loop->table))
        judge_orders(loop);
    if (!loop->unfollowed || loop->leaving)
        return;
    loop->unfollowed = false;
    if (loop->orders)
        slot_table_follow(loop->table, loop->orders);
    else
        slot_table_dismiss_all(loop->table);
}

static bool listen_to_cluster(struct supervisor_loop *loop, GError **error)
{
    struct zk_link *link = loop->link;
    if (link->admitted && link->orders_changed && !read_orders(loop, error))
        return false;
    if (!link->admitted && clock_steady() >= loop->join_due && !join(loop, error))
        return false;
    if (link->admitted)
        follow_orders(loop);
    return true;
}

static void schedule_report(struct supervisor_loop *loop)
{
    msec now = clock_steady();
    enum news news = slot_table_take_news(loop->table);
    if (news != NEWS_NONE)
        report_by(loop, news == NEWS_STATE ? now : now + MESSAGE_DELAY);
}

static bool speak_to_cluster(struct supervisor_loop *loop, GError **error)
{
    schedule_report(loop);
    if (clock_steady() >= loop->report_due && !send_report(loop, error))
        return false;
    reporter_confirm(loop->reporter);
    loop->quiet_until = clock_steady() + loop->state_dir->settings->session_timeout;
    return true;
}

static void complain(struct supervisor_loop *loop, const GError *trouble)
{
    bool may_pass = fault_of(trouble) == FAULT_UNAVAILABLE && clock_steady() < loop->quiet_until;
    if (may_pass || g_strcmp0(trouble->message, loop->complaint) == 0)
        return;
    log_warning("%s", trouble->message);
    g_free(loop->complaint);
    loop->complaint = g_strdup(trouble->message);
    /* The cluster may stay away for long, and neither a boot nor our keepers should wait for it. */
    say_ready(loop);
}

/* Does all that is due, and returns when more will be. */
static msec take_turn(struct supervisor_loop *loop, GError **trouble)
{
    struct zk_link *link = loop->link;
    if (zk_link_take_notices(link))
        loop->join_due = 0;
    msec due = zk_maintain(link->zk);
    listen_to_cluster(loop, trouble);

    bool may_fetch = link->admitted && loop->hold == HOLD_NONE;
    msec slot_table_due = slot_table_advance(loop->table, may_fetch ? link->zk : NULL);
    due = MIN(due, slot_table_due);

    save_when_due(loop);
    if (link->admitted)
        speak_to_cluster(loop, trouble);
    /* Old news is better than a silence, for which the leader would move our workers. */
    if (link->lacks_room)
        reporter_confirm(loop->reporter);
    due = MIN(due, loop->save_due);
    msec cluster_due = link->admitted ? loop->report_due : loop->join_due;
    return MIN(due, cluster_due);
}

/* False if a signal says to exit now. */
static bool take_signals(struct supervisor_loop *loop)
{
    for (int number; (number = process_take_signal(loop->signals));) {
        if (number != SIGUSR1) {
            log_info("exiting on SIG%s; any workers run on", sigabbrev_np(number));
            return false;
        }
        log_info("stopping the workers");
        loop->leaving = true;
        slot_table_dismiss_all(loop->table);
    }
    return true;
}

static bool serve(struct supervisor_loop *loop, GError **error)
{
    while (take_signals(loop)) {
        g_autoptr(GError) trouble = NULL;
        msec due = take_turn(loop, &trouble);
        if (trouble && !loop->has_joined && fault_of(trouble) != FAULT_UNAVAILABLE) {
            g_propagate_error(error, g_steal_pointer(&trouble));
            return false;
        }
        if (trouble)
            complain(loop, trouble);
        if (loop->leaving && !slot_table_has_workers(loop->table))
            break;
        slot_table_wait(loop->table, loop->signals, mailbox_fd(loop->link->notices), due);
    }
    return true;
}

/* The supervisor keeps the file open, so an upgrade that replaces or removes it does no harm. */
static int open_keeper_program(GError **error)
{
    g_autofree char *folder = NULL;
    g_autofree char *path = process_find_program(KEEPER_PROGRAM, &folder);
    int fd = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (!path)
        fail(error, FAULT_NOT_FOUND,
             "workers need the program " KEEPER_PROGRAM " in %s or on PATH: install it", folder);
    else if (fd < 0)
        fail_errno(error, "cannot open %s", path);
    return fd;
}

bool supervisor_run(const char *source, const struct settings *settings, GError **error)
{
    /* Before the first thread, which inherits the mask. */
    AUTO_CLOSE int signals = process_signal_fd((int[]){ SIGTERM, SIGINT, SIGHUP, SIGUSR1, 0 });
    AUTO_CLOSE int keeper_program = open_keeper_program(error);
    SCOPED(state_dir) *state_dir = keeper_program >= 0 ? state_dir_open(settings, error) : NULL;
    struct zk_link *link = state_dir ? zk_link_open(source, state_dir, error) : NULL;
    if (!link)
        return false;
    if (state_dir->warning)
        log_warning("%s", state_dir->warning);
    if (!settings->secret_file)
        log_warning("no secret-file: whoever reaches ZooKeeper can run code here as %s",
                    state_dir->account->name);

    struct supervisor_loop loop = {
        .state_dir = state_dir,
        .table = slot_table_new(state_dir, keeper_program),
        .link = link,
        .reporter = reporter_start(link),
        .signals = signals,
        .save_due = NEVER,
        .quiet_until = clock_steady() + settings->session_timeout,
    };
    g_autofree char *folder = state_dir_private_path(state_dir, NULL);
    restore_guard_load(&loop.guard, folder);
    struct log_server *log_server = log_server_start(link);
    bool ok = serve(&loop, error);

    log_server_stop(log_server);
    reporter_stop(loop.reporter);
    zk_link_close(link);
    slot_table_free(loop.table);
    restore_guard_clear(&loop.guard);
    g_clear_pointer(&loop.orders, orders_free);
    g_free(loop.complaint);
    g_free(loop.save_trouble);
    return ok;
}

bool supervisor_check(const struct settings *settings, GError **error)
{
    AUTO_CLOSE int keeper_program = open_keeper_program(error);
    SCOPED(state_dir) *state_dir = keeper_program >= 0 ? state_dir_open(settings, error) : NULL;
    return state_dir != NULL;
}

bool supervisor_stop_workers(const struct settings *settings, GError **error)
{
    SCOPED(state_dir) *state_dir = state_dir_open(settings, error);
    if (!state_dir)
        return false;
    struct slot_table *table = slot_table_new(state_dir, -1);
    slot_table_dismiss_all(table);
    for (msec due = slot_table_advance(table, NULL); slot_table_has_workers(table);
         due = slot_table_advance(table, NULL))
        slot_table_wait(table, -1, -1, due);
    slot_table_free(table);
    return true;
}
