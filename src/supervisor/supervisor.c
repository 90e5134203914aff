#include "supervisor.h"

#include "log_server.h"
#include "main_loop.h"
#include "reporter.h"
#include "restore_guard.h"
#include "slot_table.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/process.h"
#include "topofs/keeper/keeper.h"
#include "topofs/transfer/transfer.h"

#include <signal.h>

/* A worker's new status text waits this long, so that a talkative worker cannot flood ZooKeeper. */
#define MESSAGE_DELAY (SECOND / 4)
/*
 * The least time between two reports. Each names every worker, so the first change is reported at
 * once and a burst of changes shares reports.
 */
#define REPORT_GAP (SECOND / 50)
#define JOIN_RETRY_DELAY SECOND
#define SAVE_RETRY_DELAY SECOND

struct supervisor_loop {
    GMainLoop *main_loop;
    struct loop_timer reconcile;
    struct state_dir *state_dir;
    struct slot_table *table;
    struct zk_link *link;
    struct reporter *reporter;
    bool stopping_workers; /* after SIGUSR1: the supervisor exits once they are gone */
    GError *fatal;         /* why the loop has ended, or NULL */

    struct orders *orders; /* the latest, or NULL if they are missing or damaged */
    bool orders_damaged;
    bool orders_pending; /* they are to be followed, and the slot table does not have them yet */
    struct restore_guard guard;
    enum hold hold;
    GPtrArray *signals; /* of struct pending_signal: those to send once the guard is saved */

    bool needs_save; /* of the restore guard and the id */
    struct loop_timer save_retry;
    char *save_trouble; /* or NULL */

    bool needs_report;
    struct loop_timer report_gap;
    struct loop_timer message_delay;

    bool has_joined; /* at least once */
    struct loop_timer join_retry;
    bool notified_ready;
    msec quiet_until;   /* an outage that ends before then is not worth a line in the log */
    char *last_trouble; /* that was logged since the last join, or NULL */
};

static const char *const hold_advice[HOLD_COUNT] = {
    [HOLD_NO_ORDERS] = "are missing or damaged: the workers run on until a leader writes them",
    [HOLD_OLDER_ORDERS] = "are older than those before, as if ZooKeeper was restored: the workers "
                          "run on until `resume` in this supervisor's control",
    [HOLD_OTHER_CLUSTER] = "are another cluster's, as if ZooKeeper was wiped: the workers run on "
                           "until `resume` in this supervisor's control",
};

static void request_save(struct supervisor_loop *loop)
{
    loop->needs_save = true;
    loop_timer_stop(&loop->save_retry);
}

/*
 * A signal is in all orders from its seq on, until we confirm it. So it is new if its seq is past
 * that of the orders that we last followed, which the restore guard keeps across restarts.
 */
static void queue_new_signals(struct supervisor_loop *loop, int64_t followed_seq)
{
    EACH (const struct pending_signal, pending, loop->orders->signals) {
        if (pending->seq > followed_seq)
            pending_signals_add(loop->signals, pending);
    }
}

/* Decides whether to follow the orders or to hold. */
static void update_hold(struct supervisor_loop *loop)
{
    bool has_workers = slot_table_has_workers(loop->table);
    enum hold hold = has_workers || loop->orders_damaged ? HOLD_NO_ORDERS : HOLD_NONE;
    int64_t followed_seq = loop->guard.followed ? loop->guard.followed->seq : INT64_MAX;
    if (loop->orders)
        hold = restore_guard_judge(&loop->guard, loop->orders, has_workers);
    if (loop->orders && hold == HOLD_NONE)
        queue_new_signals(loop, followed_seq);

    if (hold != loop->hold && hold != HOLD_NONE)
        log_warning("our orders %s", hold_advice[hold]);
    else if (hold != loop->hold)
        log_info("following orders again");
    loop->hold = hold;
    loop->orders_pending = hold == HOLD_NONE;
    request_save(loop);
    loop->needs_report = true;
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
    update_hold(loop);
    return true;
}

static void save_if_needed(struct supervisor_loop *loop)
{
    if (!loop->needs_save || loop_timer_is_running(&loop->save_retry))
        return;
    g_autofree char *folder = state_dir_private_path(loop->state_dir, NULL);
    g_autoptr(GError) error = NULL;
    /* The id is saved only once the cluster accepts it, so a new host name can fix a clash. */
    bool saved = restore_guard_save(&loop->guard, folder, &error) &&
                 (!loop->has_joined || state_dir_save_id(loop->state_dir, &error));
    loop->needs_save = !saved;
    if (!saved)
        loop_timer_start(&loop->save_retry, SAVE_RETRY_DELAY);
    if (saved == !loop->save_trouble)
        return;
    if (!saved)
        log_warning("%s; still trying", error->message);
    g_free(loop->save_trouble);
    loop->save_trouble = saved ? NULL : g_strconcat("host-fault: ", error->message, NULL);
    loop->needs_report = true;
}

/* The save comes first, so that a crash in between loses a signal and does not repeat it. */
static void send_signals(struct supervisor_loop *loop)
{
    if (loop->signals->len > 0)
        save_if_needed(loop);
    if (loop->needs_save)
        return;
    EACH (const struct pending_signal, pending, loop->signals)
        slot_table_send_signal(loop->table, pending);
    g_ptr_array_set_size(loop->signals, 0);
}

static bool has_leases(const struct supervisor_loop *loop)
{
    if (!loop->orders || loop->hold != HOLD_NONE)
        return false;
    EACH (const struct order, order, loop->orders->workers) {
        if (order->lease)
            return true;
    }
    return false;
}

/* A renewal on earlier orders is dropped. The report that confirms the new ones makes another. */
static void pass_on_renewals(struct supervisor_loop *loop)
{
    const struct zk_link *link = loop->link;
    for (struct renewal *renewal; (renewal = mailbox_take(link->renewals)); g_free(renewal)) {
        if (link->joined && has_leases(loop) && renewal->reading == link->last_reading.reading)
            slot_table_renew_leases(loop->table, renewal->sent);
    }
}

static bool send_report(struct supervisor_loop *loop, GError **error)
{
    const struct settings *settings = loop->state_dir->settings;
    save_if_needed(loop);

    struct report *report = report_new();
    report->instance = g_strdup(loop->state_dir->instance);
    report->release = g_strdup(TOPOFS_VERSION);
    report->host = g_strdup(settings->host);
    g_array_append_vals(report->slots, settings->slots->data, settings->slots->len);
    report->labels = g_strdup(loop->state_dir->labels);
    report->capacity = loop->state_dir->capacity;
    report->data_dir = g_strdup(loop->state_dir->data_dir);
    report->orders_seq = loop->orders && loop->hold == HOLD_NONE ? loop->orders->seq : 0;
    report->hold = loop->hold;
    report->warning = g_strdup(loop->save_trouble);
    slot_table_describe(loop->table, report);
    ZK_TLS tls = zk_describe_tls(loop->link->zk);
    report->has_tls = tls.is_on;
    report->cert_expires = tls.expires;
    if (!report->warning)
        report->warning = g_strdup(tls.warning ? tls.warning : loop->state_dir->warning);

    loop->needs_report = loop->link->tls_changed = false;
    loop_timer_stop(&loop->message_delay);
    loop_timer_start(&loop->report_gap, REPORT_GAP);
    struct renewal renewal = has_leases(loop) ? loop->link->last_reading : (struct renewal){ 0 };
    return reporter_send(loop->reporter, report, renewal, error);
}

static void notify_ready_once(struct supervisor_loop *loop)
{
    if (!loop->notified_ready)
        process_notify_ready();
    loop->notified_ready = true;
}

/* The first report claims our id. No order is followed before it, since the id may be taken. */
static bool join(struct supervisor_loop *loop, GError **error)
{
    loop_timer_start(&loop->join_retry, JOIN_RETRY_DELAY);
    if (!zk_link_check_root(loop->link, error) || !read_orders(loop, error))
        return false;
    slot_table_find_blocked_ports(loop->table);
    if (!send_report(loop, error))
        return false;

    if (!loop->has_joined || loop->last_trouble)
        log_info("joined %s as %s", zk_source(loop->link->zk), loop->state_dir->id);
    notify_ready_once(loop);
    loop->has_joined = true;
    slot_table_set_joined(loop->table, clock_steady());
    /* The report that claims the id may have renewed nothing. */
    loop->needs_report = has_leases(loop);
    request_save(loop);
    g_clear_pointer(&loop->last_trouble, g_free);
    return true;
}

static void follow_orders(struct supervisor_loop *loop)
{
    /* A hold protects workers, so it ends with the last of them. */
    bool is_protecting = loop->hold != HOLD_NONE && !loop->orders_damaged;
    if (is_protecting && !slot_table_has_workers(loop->table))
        update_hold(loop);
    if (!loop->orders_pending || loop->stopping_workers)
        return;
    g_assert(loop->hold == HOLD_NONE);
    loop->orders_pending = false;
    if (loop->orders)
        slot_table_set_orders(loop->table, loop->orders);
    else
        slot_table_clear_orders(loop->table);
}

static void read_from_cluster(struct supervisor_loop *loop, GError **error)
{
    struct zk_link *link = loop->link;
    if (link->joined && link->orders_changed && !read_orders(loop, error))
        return;
    if (!link->joined && !loop_timer_is_running(&loop->join_retry) && !join(loop, error))
        return;
    if (link->joined)
        follow_orders(loop);
}

static void report_to_cluster(struct supervisor_loop *loop, GError **error)
{
    enum slot_change change = slot_table_take_change(loop->table);
    if (change == SLOT_CHANGE_STATE || loop->link->tls_changed)
        loop->needs_report = true;
    else if (change == SLOT_CHANGE_MESSAGE)
        loop_timer_fire_within(&loop->message_delay, MESSAGE_DELAY);

    bool is_due = loop->needs_report && !loop_timer_is_running(&loop->report_gap);
    if (is_due && !send_report(loop, error))
        return;
    reporter_confirm(loop->reporter);
    loop->quiet_until = clock_steady() + loop->state_dir->settings->session_timeout;
}

static void log_trouble(struct supervisor_loop *loop, const GError *trouble)
{
    bool may_pass = fault_of(trouble) == FAULT_UNAVAILABLE && clock_steady() < loop->quiet_until;
    if (may_pass || g_strcmp0(trouble->message, loop->last_trouble) == 0)
        return;
    log_warning("%s", trouble->message);
    g_free(loop->last_trouble);
    loop->last_trouble = g_strdup(trouble->message);
    /* The outage may be long, and the host's boot should not wait for its end. */
    notify_ready_once(loop);
}

/* Orders in, processes changed, report out. A refusal from ZooKeeper stops no worker. */
static void run_pass(struct supervisor_loop *loop, GError **trouble)
{
    struct zk_link *link = loop->link;
    msec renewal = zk_maintain(link->zk);
    read_from_cluster(loop, trouble);
    if (!link->joined)
        slot_table_set_joined(loop->table, NEVER);
    /* A signal goes before a stop that the same orders bring. */
    send_signals(loop);

    bool may_fetch = link->joined && loop->hold == HOLD_NONE;
    slot_table_reconcile(loop->table, may_fetch ? link->zk : NULL);
    pass_on_renewals(loop);

    save_if_needed(loop);
    if (link->joined)
        report_to_cluster(loop, trouble);
    /* An old report is better than none, since the leader moves a silent supervisor's workers. */
    if (link->over_quota)
        reporter_confirm(loop->reporter);

    if (renewal != NEVER)
        loop_timer_fire_within(&loop->reconcile, renewal - clock_steady());
    if (!link->joined && !loop_timer_is_running(&loop->join_retry))
        loop_timer_fire_soon(&loop->reconcile);
}

static void on_reconcile(void *context)
{
    struct supervisor_loop *loop = context;
    g_autoptr(GError) trouble = NULL;
    run_pass(loop, &trouble);
    if (trouble && !loop->has_joined && fault_of(trouble) != FAULT_UNAVAILABLE)
        loop->fatal = g_steal_pointer(&trouble);
    else if (trouble)
        log_trouble(loop, trouble);
    if (loop->fatal || (loop->stopping_workers && !slot_table_has_workers(loop->table)))
        g_main_loop_quit(loop->main_loop);
}

static void on_report_gap_end(void *context)
{
    struct supervisor_loop *loop = context;
    if (loop->needs_report)
        loop_timer_fire_soon(&loop->reconcile);
}

static void on_message_delay_end(void *context)
{
    struct supervisor_loop *loop = context;
    loop->needs_report = true;
    loop_timer_fire_soon(&loop->reconcile);
}

static gboolean on_zk_notice(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition,
                             void *context)
{
    struct supervisor_loop *loop = context;
    zk_link_take_notices(loop->link);
    /* Whatever made the last join fail may have changed. */
    loop_timer_stop(&loop->join_retry);
    loop_timer_fire_soon(&loop->reconcile);
    return G_SOURCE_CONTINUE;
}

static gboolean on_signal(int fd, G_GNUC_UNUSED GIOCondition condition, void *context)
{
    struct supervisor_loop *loop = context;
    int number = process_take_signal(fd);
    if (number == SIGUSR1) {
        log_info("stopping the workers");
        loop->stopping_workers = true;
        slot_table_clear_orders(loop->table);
        loop_timer_fire_soon(&loop->reconcile);
    } else if (number != 0) {
        log_info("exiting on SIG%s; any workers run on", sigabbrev_np(number));
        g_main_loop_quit(loop->main_loop);
    }
    return G_SOURCE_CONTINUE;
}

static void init_loop(struct supervisor_loop *loop, struct state_dir *state_dir,
                      struct zk_link *link)
{
    *loop = (struct supervisor_loop){
        .main_loop = g_main_loop_new(NULL, false),
        .reconcile = { on_reconcile, loop },
        .state_dir = state_dir,
        .link = link,
        .signals = pending_signals_new(),
        .save_retry = { loop_timer_fire_soon, &loop->reconcile },
        .report_gap = { on_report_gap_end, loop },
        .message_delay = { on_message_delay_end, loop },
        .join_retry = { loop_timer_fire_soon, &loop->reconcile },
        .quiet_until = clock_steady() + state_dir->settings->session_timeout,
    };
    g_autofree char *folder = state_dir_private_path(state_dir, NULL);
    restore_guard_load(&loop->guard, folder);
}

static void clear_loop(struct supervisor_loop *loop)
{
    loop_timer_stop(&loop->reconcile);
    loop_timer_stop(&loop->save_retry);
    loop_timer_stop(&loop->report_gap);
    loop_timer_stop(&loop->message_delay);
    loop_timer_stop(&loop->join_retry);
    g_main_loop_unref(loop->main_loop);
    restore_guard_clear(&loop->guard);
    g_clear_pointer(&loop->orders, orders_free);
    g_ptr_array_unref(loop->signals);
    g_free(loop->last_trouble);
    g_free(loop->save_trouble);
}

static bool serve(struct state_dir *state_dir, struct zk_link *link, int keeper_program,
                  int signals, GError **error)
{
    struct supervisor_loop loop;
    init_loop(&loop, state_dir, link);
    /* Signals have priority, so that no worker starts after a request to exit or to stop. */
    guint signal_watch = main_loop_watch(signals, G_PRIORITY_HIGH, on_signal, &loop);
    guint notice_watch =
        main_loop_watch(mailbox_fd(link->notices), G_PRIORITY_DEFAULT, on_zk_notice, &loop);
    struct slot_context slots = { state_dir, keeper_program, .reconcile = &loop.reconcile };
    loop.table = slot_table_new(&slots);
    loop.reporter = reporter_start(link);
    struct log_server *log_server = log_server_start(link);

    loop_timer_fire_soon(&loop.reconcile);
    g_main_loop_run(loop.main_loop);

    log_server_stop(log_server);
    reporter_stop(loop.reporter);
    slot_table_free(loop.table);
    g_source_remove(notice_watch);
    g_source_remove(signal_watch);
    clear_loop(&loop);
    if (loop.fatal)
        g_propagate_error(error, loop.fatal);
    return !loop.fatal;
}

/* The supervisor keeps the file open, so an upgrade that replaces or removes it does no harm. */
static int open_keeper_program(GError **error)
{
    return process_open_program(KEEPER_PROGRAM, "workers need", error);
}

/* Only a warning, since a topology that ships a few small files runs without it. */
static void check_transfer_program(void)
{
    g_autofree char *folder = NULL;
    g_autofree char *path = process_find_program(TRANSFER_PROGRAM, &folder);
    if (!path)
        log_warning(
            "a topology with large files, links or a [download] needs the program " TRANSFER_PROGRAM
            " in %s or on PATH: install it",
            folder);
}

static void warn_of_readable_key(const struct state_dir *state_dir)
{
    const struct account *account = state_dir->account;
    const char *key = state_dir->settings->tls_key;
    if (key && (account_is_ours(account) || account_can_read(account, key)))
        log_warning("workers run as %s, who can read the zk-tls-key %s: %s", account->name, key,
                    account_is_ours(account) ? "run the supervisor as root, with another run-as"
                                             : "chown root it, and chmod 600 it");
}

bool supervisor_run(const char *source, const struct settings *settings, GError **error)
{
    /*
     * This comes before the first thread, which inherits the signal mask. g_unix_signal_add would
     * install handlers, and so interrupt system calls in the threads of ZooKeeper's client.
     */
    AUTO_CLOSE int signals = process_signal_fd((int[]){ SIGTERM, SIGINT, SIGHUP, SIGUSR1, 0 });
    AUTO_CLOSE int keeper_program = open_keeper_program(error);
    SCOPED(state_dir) *state_dir = keeper_program >= 0 ? state_dir_open(settings, error) : NULL;
    struct zk_link *link = state_dir ? zk_link_open(source, state_dir, error) : NULL;
    if (!link)
        return false;
    check_transfer_program();
    if (state_dir->warning)
        log_warning("%s", state_dir->warning);
    warn_of_readable_key(state_dir);
    if (!settings->secret_file)
        log_warning("no secret-file: whoever reaches ZooKeeper can run code here as %s",
                    state_dir->account->name);

    bool ok = serve(state_dir, link, keeper_program, signals, error);
    zk_link_close(link);
    return ok;
}

bool supervisor_check(const struct settings *settings, GError **error)
{
    AUTO_CLOSE int keeper_program = open_keeper_program(error);
    SCOPED(state_dir) *state_dir = keeper_program >= 0 ? state_dir_open(settings, error) : NULL;
    if (!state_dir || !zk_check_tls(settings, error))
        return false;
    check_transfer_program();
    warn_of_readable_key(state_dir);
    return true;
}

bool supervisor_stop_workers(const struct settings *settings, GError **error)
{
    SCOPED(state_dir) *state_dir = state_dir_open(settings, error);
    if (!state_dir)
        return false;
    struct loop_timer wake_up = { 0 };
    struct slot_context slots = { state_dir, -1, .reconcile = &wake_up };
    struct slot_table *table = slot_table_new(&slots);
    slot_table_clear_orders(table);
    slot_table_reconcile(table, NULL);
    while (slot_table_has_workers(table)) {
        g_main_context_iteration(NULL, true);
        slot_table_reconcile(table, NULL);
    }
    slot_table_free(table);
    loop_timer_stop(&wake_up);
    return true;
}
