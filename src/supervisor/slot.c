#include "slot.h"

#include "port.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/keeper/cgroup.h"
#include "topofs/keeper/failure.h"
#include "topofs/keeper/keeper.h"
#include "topofs/keeper/process_tree.h"
#include "topofs/keeper/try_record.h"
#include "topofs/store/layout.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

#define INSPECT_INTERVAL (SECOND / 50)

static gboolean on_keeper_readable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition,
                                   void *slot)
{
    slot_read_keeper(slot);
    return G_SOURCE_CONTINUE;
}

static bool connect_keeper(struct slot *slot)
{
    g_assert(!slot->keeper);
    slot->keeper = keeper_client_connect(slot->folder, on_keeper_readable, slot);
    return slot->keeper != NULL;
}

/* The leader lists every worker of this host under the address that the supervisor has now. */
static void send_host(const struct slot *slot)
{
    const char *host = slot->context->state_dir->settings->host;
    g_autofree char *command = g_strconcat(KEEPER_HOST, host, NULL);
    send(slot->keeper->socket, command, strlen(command), MSG_NOSIGNAL);
}

static int take_lock(const struct slot *slot, GError **error)
{
    g_autofree char *path = g_build_filename(slot->folder, SLOT_LOCK, NULL);
    return files_make_folder(slot->folder, 0700, error) ? files_lock(path, false, error) : -1;
}

static bool worker_matches_order(const struct slot *slot)
{
    return slot->report && !slot->stopping &&
           g_strcmp0(slot->report->topology_id, slot->order.topology_id) == 0 &&
           slot->report->generation == slot->order.generation;
}

static void log_worker(const struct slot *slot, const char *what)
{
    log_info("port %d: worker %d of %s %s", slot->port, slot->report->worker,
             slot->report->topology_id, what);
}

static void become_empty(struct slot *slot)
{
    g_assert(!slot->keeper);
    if (slot->report) {
        log_worker(slot, "is gone");
        const struct state_dir *state_dir = slot->context->state_dir;
        g_autofree char *folder =
            state_dir_worker_folder(state_dir, slot->report->topology_id, slot->port);
        folder_remover_discard(state_dir->remover, folder);
        slot->change = SLOT_CHANGE_STATE;
    }
    g_clear_pointer(&slot->report, worker_report_free);
    g_clear_pointer(&slot->config, worker_config_free);
    g_clear_pointer(&slot->file_trouble, g_free);
    slot->state = SLOT_EMPTY;
    slot->stopping = false;
    slot->lost_files = false;
    loop_timer_stop(&slot->retry);
}

static void become_failed(struct slot *slot, const char *how, const char *cause)
{
    g_assert(slot->report && !slot->keeper);
    log_warning("port %d: worker %d of %s failed: %s", slot->port, slot->report->worker,
                slot->report->topology_id, cause);
    loop_timer_start(&slot->retry, failure_record(slot->report, clock_wall(), how, cause));
    slot->report->pid = 0;
    slot->report->fetching = false;
    slot->report->unlisted = false;
    worker_report_set_trouble(slot->report, NULL);
    slot->state = slot->order.try_number ? SLOT_ENDED : SLOT_FAILED;
    slot->change = SLOT_CHANGE_STATE;
    if (slot->state == SLOT_ENDED)
        slot->report->state = WORKER_FAILED;
}

/* Takes the result of the ordered try, if a keeper has left one. */
static bool take_result(struct slot *slot)
{
    SCOPED(worker_report) *record =
        slot->order.try_number ? try_record_find(slot->folder, &slot->order, NULL) : NULL;
    if (!record || !worker_has_ended(record->state))
        return false;
    g_clear_pointer(&slot->report, worker_report_free);
    slot->report = g_steal_pointer(&record);
    slot->state = SLOT_ENDED;
    slot->change = SLOT_CHANGE_STATE;
    return true;
}

/*
 * Finds out what runs in the slot. A live keeper has the folder's lock. A keeper removes the
 * worker's configuration when it exits cleanly, so one that is left means that the keeper died.
 */
static void inspect_folder(struct slot *slot)
{
    g_assert(slot->state == SLOT_UNKNOWN);
    loop_timer_start(&slot->retry, INSPECT_INTERVAL);
    g_autoptr(GError) error = NULL;
    AUTO_CLOSE int lock = take_lock(slot, &error);
    if (fault_of(error) == FAULT_BUSY) {
        if (connect_keeper(slot)) {
            slot->state = SLOT_CONNECTED;
            send_host(slot);
        }
        return;
    }

    bool died = worker_config_exists(slot->folder);
    if (died && process_tree_kill_orphans(lock, slot->config ? slot->config->token : ""))
        return;
    if (died && slot->config)
        cgroup_remove(slot->config);
    worker_config_remove(slot->folder);
    if (!worker_matches_order(slot))
        become_empty(slot);
    else if (!take_result(slot))
        become_failed(slot, "keeper",
                      died ? "its keeper died, so it was killed"
                           : "its keeper got SIGTERM, SIGINT or SIGHUP, and so stopped it");
}

struct slot *slot_new(const struct slot_context *context, int port)
{
    struct slot *slot = g_new(struct slot, 1);
    *slot = (struct slot){
        .context = context,
        .port = port,
        .folder = state_dir_slot_folder(context->state_dir, port),
        .state = SLOT_UNKNOWN,
        .retry = { loop_timer_fire_soon, context->reconcile },
    };
    slot->config = worker_config_read(slot->folder, NULL);
    if (slot->config)
        slot->report = worker_report_copy(slot->config->report);
    inspect_folder(slot);
    return slot;
}

void slot_free(struct slot *slot)
{
    loop_timer_stop(&slot->retry);
    g_clear_pointer(&slot->keeper, keeper_client_free);
    g_clear_pointer(&slot->report, worker_report_free);
    g_clear_pointer(&slot->config, worker_config_free);
    g_free(slot->file_trouble);
    g_free(slot->progress);
    g_free(slot->wait);
    order_set(&slot->order, NULL);
    g_free(slot->folder);
    g_free(slot);
}

void slot_set_order(struct slot *slot, const struct order *order)
{
    g_assert(!order || order->port == slot->port);
    order_set(&slot->order, order);
    slot->order_known = true;
    if (slot->state == SLOT_EMPTY || slot->state == SLOT_FETCHING)
        loop_timer_stop(&slot->retry);
}

static bool is_idle(const struct slot *slot)
{
    return slot->state == SLOT_EMPTY || slot->state == SLOT_FAILED || slot->state == SLOT_FETCHING;
}

static bool has_ended(const struct slot *slot)
{
    return slot->report && worker_has_ended(slot->report->state);
}

static struct worker_report *first_report(const struct slot *slot)
{
    struct worker_report *report = worker_report_new();
    report->port = slot->port;
    report->topology_id = shared_text_of(slot->order.topology_id);
    report->worker = slot->order.worker;
    report->generation = slot->order.generation;
    report->state = WORKER_STARTING;
    report->restarts = report->failures = MAX(slot->order.try_number - 1, 0);
    return report;
}

static void ensure_report(struct slot *slot)
{
    if (!slot->report)
        slot->report = first_report(slot);
}

/* A try must not start twice, so one that may have started before has ended. */
static void recover_try(struct slot *slot)
{
    g_autoptr(GError) error = NULL;
    SCOPED(worker_report) *record = try_record_find(slot->folder, &slot->order, &error);
    const char *instance = slot->order.instance ? slot->order.instance : "";
    bool has_records = g_str_has_prefix(slot->context->state_dir->instance, instance);
    if ((!record && !error && has_records) || take_result(slot))
        return;
    ensure_report(slot);
    become_failed(slot, "lost",
                  error    ? error->message
                  : record ? "it had started, and left no result: its host or its keeper went down"
                           : "its supervisor has a new state-dir, so it may have started before");
    try_record_write(slot->folder, slot->report, NULL);
}

bool slot_runs_fetched_version(const struct slot *slot)
{
    return slot->config && (slot->config->spec->keys & KEYS_FETCHED);
}

/*
 * A keeper waits only briefly for a working folder, and a large one takes longer to unpack. So the
 * need for it must outlast the runs that the keeper tries meanwhile.
 */
static void check_fetched_files(struct slot *slot)
{
    if (!slot->keeper || !worker_matches_order(slot) || !slot_runs_fetched_version(slot))
        slot->lost_files = false;
    else if (slot->report->pid == 0 || slot->report->stable)
        slot->lost_files = slot_lacks_files(slot);
}

void slot_reconcile(struct slot *slot)
{
    g_assert((slot->state == SLOT_CONNECTED) == (slot->keeper != NULL));
    if (slot->order_known && slot->report && !slot->stopping && !worker_matches_order(slot)) {
        slot->stopping = true;
        slot->report->state = WORKER_STOPPING;
        slot->change = SLOT_CHANGE_STATE;
    }
    if (slot->state == SLOT_UNKNOWN && !loop_timer_is_running(&slot->retry))
        inspect_folder(slot);
    if (slot->stopping && (is_idle(slot) || slot->state == SLOT_ENDED))
        become_empty(slot);
    if (slot->order.try_number && is_idle(slot))
        recover_try(slot);
    if (slot->stopping && slot->keeper)
        keeper_client_send(slot->keeper, KEEPER_STOP);
    check_fetched_files(slot);
}

void slot_send_status(struct slot *slot)
{
    if (slot->keeper && worker_matches_order(slot))
        keeper_client_send(slot->keeper, status_names[slot->order.status]);
}

static enum slot_change compare_reports(const struct worker_report *was,
                                        const struct worker_report *now)
{
    bool same_state = was && was->state == now->state && was->pid == now->pid &&
                      was->restarts == now->restarts && was->stable == now->stable &&
                      was->unready_early == now->unready_early && was->unlisted == now->unlisted &&
                      g_strcmp0(was->trouble, now->trouble) == 0;
    return same_state ? SLOT_CHANGE_MESSAGE : SLOT_CHANGE_STATE;
}

static void take_report(struct slot *slot, GBytes *packet)
{
    g_autoptr(GError) error = NULL;
    struct worker_report *report = worker_report_decode(packet, &error);
    if (!report) {
        log_warning("port %d: cannot read the keeper's report: %s", slot->port, error->message);
        return;
    }
    /* A later release's keeper may name a new state. An older mount would refuse to read it. */
    if (report->state == WORKER_UNKNOWN)
        report->state = slot->report ? slot->report->state : WORKER_STARTING;
    /* The keeper may have sent this report before it read the command to stop. */
    if (slot->stopping)
        report->state = WORKER_STOPPING;
    enum slot_change change = compare_reports(slot->report, report);
    slot->change = MAX(slot->change, change);
    g_clear_pointer(&slot->report, worker_report_free);
    slot->report = report;
}

void slot_read_keeper(struct slot *slot)
{
    g_assert(slot->state == SLOT_CONNECTED);
    g_autoptr(GBytes) packet = NULL;
    if (!keeper_client_receive(slot->keeper, &packet)) {
        g_clear_pointer(&slot->keeper, keeper_client_free);
        slot->state = SLOT_UNKNOWN;
        loop_timer_stop(&slot->retry);
    } else if (packet) {
        take_report(slot, packet);
    }
    loop_timer_fire_soon(slot->context->reconcile);
}

void slot_check_keeper(struct slot *slot)
{
    if (!slot->keeper)
        return;
    bool was_stalled = slot->keeper->stalled;
    keeper_client_ping(slot->keeper);
    bool stalled = slot->keeper->stalled;
    if (stalled != was_stalled) {
        log_warning("port %d: its keeper %s", slot->port, stalled ? "is stalled" : "runs again");
        slot->change = SLOT_CHANGE_STATE;
    }
    /* Someone may be debugging the keeper, so it gets SIGCONT only when it delays a stop. */
    if (stalled && slot->stopping)
        process_tree_continue_keeper(slot->folder);
}

bool slot_lacks_files(const struct slot *slot)
{
    return slot->state == SLOT_CONNECTED && slot->config && worker_matches_order(slot) &&
           slot->report->pid == 0 && !has_ended(slot) && worker_config_lacks_files(slot->config);
}

void slot_set_file_trouble(struct slot *slot, const char *trouble)
{
    if (g_strcmp0(trouble, slot->file_trouble) == 0)
        return;
    if (trouble)
        log_warning("port %d: %s; still trying", slot->port, trouble);
    g_free(slot->file_trouble);
    slot->file_trouble = g_strdup(trouble);
    slot->change = SLOT_CHANGE_STATE;
}

bool slot_can_start_from_disk(const struct slot *slot)
{
    return slot->config && access(slot->config->folder, F_OK) == 0;
}

static bool has_usable_order(const struct slot *slot)
{
    return slot->order.topology_id &&
           slots_contain(slot->context->state_dir->settings->slots, slot->port);
}

enum slot_need slot_need(const struct slot *slot)
{
    bool has_started = slot->config && worker_matches_order(slot);
    if (has_ended(slot))
        return SLOT_NEEDS_NOTHING;
    if (has_started ? !slot_runs_fetched_version(slot) : !has_usable_order(slot))
        return SLOT_NEEDS_NOTHING;
    if (has_started && (!is_idle(slot) || slot_can_start_from_disk(slot)))
        return slot->lost_files ? SLOT_NEEDS_COPY_SOON : SLOT_NEEDS_PARTS;
    if (!is_idle(slot) || slot->order.deferred)
        return SLOT_NEEDS_COPY_SOON;
    bool backs_off = slot->state == SLOT_FAILED && loop_timer_is_running(&slot->retry);
    return backs_off ? SLOT_NEEDS_COPY_LATER : SLOT_NEEDS_COPY_NOW;
}

void slot_set_progress(struct slot *slot, const char *progress)
{
    if (g_strcmp0(progress, slot->progress) == 0)
        return;
    g_free(slot->progress);
    slot->progress = g_strdup(progress);
    slot->change = MAX(slot->change, SLOT_CHANGE_MESSAGE);
}

void slot_set_wait(struct slot *slot, char *wait)
{
    if (g_strcmp0(wait, slot->wait) != 0)
        slot->change = SLOT_CHANGE_STATE;
    g_free(slot->wait);
    slot->wait = wait;
}

bool slot_is_about_to_run(const struct slot *slot)
{
    return has_usable_order(slot) && !slot->order.deferred && !has_ended(slot) &&
           (is_idle(slot) || (worker_matches_order(slot) && slot->report->pid == 0));
}

void slot_send_lease(const struct slot *slot, msec end, bool may_begin)
{
    if (!slot->keeper || !worker_matches_order(slot))
        return;
    g_autofree char *command =
        g_strdup_printf("%s%" PRId64, may_begin ? KEEPER_GRANT : KEEPER_EXTEND, end);
    send(slot->keeper->socket, command, strlen(command), MSG_NOSIGNAL);
}

struct worker_report *slot_describe(const struct slot *slot)
{
    if (!slot->report && !(slot->wait && slot->order.topology_id))
        return NULL;
    struct worker_report *report =
        slot->report ? worker_report_copy(slot->report) : first_report(slot);
    report->fetching |= slot->wait != NULL;
    if (slot->progress || slot->wait) {
        g_free(report->message);
        report->message = g_strdup(slot->progress ? slot->progress : slot->wait);
    }
    if (slot->keeper && slot->keeper->stalled)
        worker_report_set_trouble(report, "its keeper is stopped or stuck, so nothing reads its "
                                          "output or restarts it: send topofs-keeper SIGCONT");
    else if (slot->file_trouble && !report->trouble)
        worker_report_set_trouble(report, slot->file_trouble);
    return report;
}

bool slot_should_start(const struct slot *slot)
{
    bool is_free = is_idle(slot) && (slot->state != SLOT_FETCHING || slot->has_copy);
    return is_free && has_usable_order(slot) && !slot->order.deferred && !slot->wait &&
           !loop_timer_is_running(&slot->retry);
}

static bool check_port(int port, GError **error)
{
    return !port_is_in_use(port) || fail(error, FAULT_BUSY, "another process holds port %d", port);
}

static bool check_ports(const struct slot *slot, GError **error)
{
    struct port_numbers further = named_ports_numbers(slot->config->ports);
    for (int i = 0; i < further.count; i++) {
        if (!check_port(further.at[i], error))
            return false;
    }
    return check_port(slot->port, error);
}

/* The slot listens and connects before the keeper exists, so it need not wait for the keeper. */
static bool spawn_keeper(struct slot *slot, GError **error)
{
    if (!check_ports(slot, error))
        return false;
    AUTO_CLOSE int lock = take_lock(slot, error);
    if (lock < 0)
        return false;
    AUTO_CLOSE int listener = keeper_client_make_listener(slot->folder);
    if (listener < 0 || !connect_keeper(slot))
        return fail_errno(error, "cannot make a socket in %s", slot->folder);

    g_assert(slot->context->keeper_program >= 0);
    const struct spawn spawn = {
        .program = KEEPER_PROGRAM,
        .program_fd = &slot->context->keeper_program,
        .argv = (char *[]){ KEEPER_PROGRAM, KEEPER_OPTION, slot->folder, NULL },
        .output = -1,
        .passed = { lock, listener },
        .passed_count = 2,
    };
    return worker_config_write(slot->config, slot->folder, error) &&
           process_spawn(&spawn, error) > 0;
}

void slot_start(struct slot *slot, struct worker_config *config)
{
    g_assert(is_idle(slot));
    g_assert(config || slot->config);
    ensure_report(slot);
    slot->report->fetching = false;
    if (config) {
        g_clear_pointer(&slot->config, worker_config_free);
        slot->config = config;
    }
    g_clear_pointer(&slot->config->report, worker_report_free);
    slot->config->report = worker_report_copy(slot->report);
    slot->config->status = slot->order.status;
    g_free(slot->config->host);
    const struct settings *settings = slot->context->state_dir->settings;
    slot->config->host = g_strdup(settings->host);
    g_free(slot->config->cgroup);
    slot->config->cgroup = slot->context->has_limits ? g_strdup(settings->cgroup) : NULL;

    g_autoptr(GError) error = NULL;
    if (!spawn_keeper(slot, &error)) {
        g_clear_pointer(&slot->keeper, keeper_client_free);
        worker_config_remove(slot->folder);
        slot_fail(slot, error->message);
        return;
    }
    log_worker(slot, "starts");
    slot->state = SLOT_CONNECTED;
    loop_timer_stop(&slot->retry);
    slot->change = SLOT_CHANGE_STATE;
}

void slot_fail(struct slot *slot, const char *cause)
{
    ensure_report(slot);
    become_failed(slot, "launch", cause);
}

void slot_fail_fetch(struct slot *slot, const char *cause)
{
    ensure_report(slot);
    become_failed(slot, "fetch", cause);
}

void slot_await_copy(struct slot *slot)
{
    g_assert(is_idle(slot));
    if (slot->state == SLOT_FETCHING)
        return;
    ensure_report(slot);
    slot->report->fetching = true;
    slot->state = SLOT_FETCHING;
    slot->change = SLOT_CHANGE_STATE;
    loop_timer_fire_soon(slot->context->reconcile);
}

void slot_postpone(struct slot *slot)
{
    loop_timer_start(&slot->retry, SECOND);
}
