#include "supervisor.h"

#include "log_server.h"
#include "reporter.h"
#include "restore_guard.h"
#include "slot_table.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/process.h"

#include <signal.h>

/* So that a worker that chatters on its notify socket cannot flood ZooKeeper. */
#define MESSAGE_DELAY (SECOND / 4)
/* The first change is reported at once, and a burst shares reports: each names every worker. */
#define REPORT_GAP (SECOND / 50)
#define JOIN_AGAIN_AFTER SECOND
#define SAVE_AGAIN_AFTER SECOND

struct supervisor_loop {
    struct site *site;
    struct roster *roster;
    struct uplink *uplink;
    struct reporter *reporter;
    int signals;

    struct lineage lineage;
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
    bool has_workers = roster_has_workers(loop->roster);
    enum hold hold = has_workers || loop->orders_damaged ? HOLD_NO_ORDERS : HOLD_NONE;
    if (loop->orders)
        hold = lineage_judge(&loop->lineage, loop->orders, has_workers);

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
    struct orders *orders = uplink_read_orders(loop->uplink, &failure);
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
    g_autofree char *folder = site_private_path(loop->site, NULL);
    g_autoptr(GError) error = NULL;
    /* An id that the cluster refuses is not kept, so that a new host name can mend that. */
    bool saved = lineage_save(&loop->lineage, folder, &error) &&
                 (!loop->has_joined || site_save_id(loop->site, &error));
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
    const struct settings *settings = loop->site->settings;
    save_when_due(loop);

    struct report *report = report_new();
    report->instance = g_strdup(loop->site->instance);
    report->release = g_strdup(TOPOFS_VERSION);
    report->host = g_strdup(settings->host);
    g_array_append_vals(report->slots, settings->slots->data, settings->slots->len);
    report->orders_seq = loop->orders && loop->hold == HOLD_NONE ? loop->orders->seq : 0;
    report->hold = loop->hold;
    report->warning = g_strdup(loop->save_trouble);
    roster_describe(loop->roster, report);
    if (!report->warning)
        report->warning = g_strdup(loop->site->warning);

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
    if (!uplink_check_root(loop->uplink, error) || !read_orders(loop, error))
        return false;
    roster_probe(loop->roster);
    if (!send_report(loop, error))
        return false;

    if (!loop->has_joined || loop->complaint)
        log_info("joined %s as %s", zk_source(loop->uplink->zk), loop->site->id);
    say_ready(loop);
    loop->has_joined = true;
    loop->save_due = 0;
    g_clear_pointer(&loop->complaint, g_free);
    return true;
}

static void follow_orders(struct supervisor_loop *loop)
{
    bool is_waiting = loop->hold != HOLD_NONE && !loop->orders_damaged;
    if (is_waiting && !roster_has_workers(loop->roster))
        judge_orders(loop);
    if (!loop->unfollowed || loop->leaving)
        return;
    loop->unfollowed = false;
    if (loop->orders)
        roster_follow(loop->roster, loop->orders);
    else
        roster_dismiss_all(loop->roster);
}

static bool listen_to_cluster(struct supervisor_loop *loop, GError **error)
{
    struct uplink *uplink = loop->uplink;
    if (uplink->admitted && uplink->orders_changed && !read_orders(loop, error))
        return false;
    if (!uplink->admitted && clock_steady() >= loop->join_due && !join(loop, error))
        return false;
    if (uplink->admitted)
        follow_orders(loop);
    return true;
}

static void schedule_report(struct supervisor_loop *loop)
{
    msec now = clock_steady();
    enum news news = roster_take_news(loop->roster);
    if (news != NEWS_NONE)
        report_by(loop, news == NEWS_STATE ? now : now + MESSAGE_DELAY);
}

static bool speak_to_cluster(struct supervisor_loop *loop, GError **error)
{
    schedule_report(loop);
    if (clock_steady() >= loop->report_due && !send_report(loop, error))
        return false;
    reporter_confirm(loop->reporter);
    loop->quiet_until = clock_steady() + loop->site->settings->session_timeout;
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
    struct uplink *uplink = loop->uplink;
    if (uplink_take_notices(uplink))
        loop->join_due = 0;
    msec due = zk_maintain(uplink->zk);
    listen_to_cluster(loop, trouble);

    bool may_fetch = uplink->admitted && loop->hold == HOLD_NONE;
    msec roster_due = roster_advance(loop->roster, may_fetch ? uplink->zk : NULL);
    due = MIN(due, roster_due);

    save_when_due(loop);
    if (uplink->admitted)
        speak_to_cluster(loop, trouble);
    /* Old news is better than a silence, for which the leader would move our workers. */
    if (uplink->lacks_room)
        reporter_confirm(loop->reporter);
    due = MIN(due, loop->save_due);
    msec cluster_due = uplink->admitted ? loop->report_due : loop->join_due;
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
        roster_dismiss_all(loop->roster);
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
        if (loop->leaving && !roster_has_workers(loop->roster))
            break;
        roster_wait(loop->roster, loop->signals, mailbox_fd(loop->uplink->notices), due);
    }
    return true;
}

bool supervisor_run(const char *source, const struct settings *settings, GError **error)
{
    /* Before the first thread, which inherits the mask. */
    AUTO_CLOSE int signals = process_signal_fd((int[]){ SIGTERM, SIGINT, SIGHUP, SIGUSR1, 0 });
    SCOPED(site) *site = site_open(settings, error);
    struct uplink *uplink = site ? uplink_open(source, site, error) : NULL;
    if (!uplink)
        return false;
    if (site->warning)
        log_warning("%s", site->warning);
    if (!settings->secret_file)
        log_warning("no secret-file: whoever reaches ZooKeeper can run code here as %s",
                    site->account->name);

    struct supervisor_loop loop = {
        .site = site,
        .roster = roster_new(site),
        .uplink = uplink,
        .reporter = reporter_start(uplink),
        .signals = signals,
        .save_due = NEVER,
        .quiet_until = clock_steady() + settings->session_timeout,
    };
    g_autofree char *folder = site_private_path(site, NULL);
    lineage_load(&loop.lineage, folder);
    struct log_server *log_server = log_server_start(uplink);
    bool ok = serve(&loop, error);

    log_server_stop(log_server);
    reporter_stop(loop.reporter);
    uplink_close(uplink);
    roster_free(loop.roster);
    lineage_clear(&loop.lineage);
    g_clear_pointer(&loop.orders, orders_free);
    g_free(loop.complaint);
    g_free(loop.save_trouble);
    return ok;
}

bool supervisor_check(const struct settings *settings, GError **error)
{
    SCOPED(site) *site = site_open(settings, error);
    return site != NULL;
}

bool supervisor_stop_workers(const struct settings *settings, GError **error)
{
    SCOPED(site) *site = site_open(settings, error);
    if (!site)
        return false;
    struct roster *roster = roster_new(site);
    roster_dismiss_all(roster);
    for (msec due = roster_advance(roster, NULL); roster_has_workers(roster);
         due = roster_advance(roster, NULL))
        roster_wait(roster, -1, -1, due);
    roster_free(roster);
    return true;
}
