#include "slot.h"

#include "topofs/keeper/failure.h"
#include "topofs/keeper/keeper.h"
#include "topofs/keeper/process_tree.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/store/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "socket"
#define LOOK_AGAIN_AFTER (SECOND / 50)
#define KEEPER_PATIENCE (2 * SECOND)

static bool is_bound(int port, int type)
{
    struct sockaddr_in6 both = { .sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port) };
    struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = both.sin6_port };
    AUTO_CLOSE int fd = socket(AF_INET6, type | SOCK_CLOEXEC, 0);
    bool has_ipv6 = fd >= 0;
    if (has_ipv6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    else
        fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    /* Or the last worker's closed connections would count. With UDP it would hide the holder. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ type == SOCK_STREAM }, sizeof(int));
    int result = has_ipv6 ? bind(fd, (struct sockaddr *)&both, sizeof both)
                          : bind(fd, (struct sockaddr *)&ipv4, sizeof ipv4);
    return result != 0 && errno == EADDRINUSE;
}

bool port_is_in_use(int port)
{
    return is_bound(port, SOCK_STREAM) || is_bound(port, SOCK_DGRAM);
}

/* Through the folder's descriptor, since a socket's path holds only 108 bytes. */
static int open_socket(const struct slot *slot, bool as_listener)
{
    AUTO_CLOSE int folder = open(slot->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (folder < 0 || fd < 0)
        return -1;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder);
    if (!as_listener)
        return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? g_steal_fd(&fd) : -1;

    unlinkat(folder, SOCKET_NAME, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0)
        return -1;
    return g_steal_fd(&fd);
}

static bool connect_keeper(struct slot *slot)
{
    slot->keeper = open_socket(slot, false);
    slot->told = NULL;
    slot->unread_since = NEVER;
    return slot->keeper >= 0;
}

static int take_lock(const struct slot *slot, GError **error)
{
    g_autofree char *path = g_build_filename(slot->folder, "lock", NULL);
    return files_make_folder(slot->folder, 0700, error) ? files_lock(path, false, error) : -1;
}

static void tell(struct slot *slot, const char *word)
{
    if (slot->state == SLOT_KEPT && g_strcmp0(word, slot->told) != 0 &&
        send(slot->keeper, word, strlen(word), MSG_NOSIGNAL) > 0)
        slot->told = word;
}

static bool occupant_is_ordered(const struct slot *slot)
{
    return slot->report && !slot->dismissed &&
           g_strcmp0(slot->report->topology_id, slot->order.topology_id) == 0 &&
           slot->report->generation == slot->order.generation;
}

static void log_occupant(const struct slot *slot, const char *what)
{
    log_info("port %d: worker %d of %s %s", slot->port, slot->report->worker,
             slot->report->topology_id, what);
}

static void vacate(struct slot *slot)
{
    if (slot->report) {
        log_occupant(slot, "is gone");
        g_autofree char *folder =
            state_dir_worker_folder(slot->state_dir, slot->report->topology_id, slot->port);
        folder_remover_discard(slot->state_dir->remover, folder);
        slot->news = NEWS_STATE;
    }
    g_clear_pointer(&slot->report, worker_report_free);
    g_clear_pointer(&slot->config, worker_config_free);
    g_clear_pointer(&slot->supply_trouble, g_free);
    slot->state = SLOT_EMPTY;
    slot->dismissed = false;
    slot->due = 0;
}

static void note_failure(struct slot *slot, const char *how, const char *cause)
{
    log_warning("port %d: worker %d of %s failed: %s", slot->port, slot->report->worker,
                slot->report->topology_id, cause);
    slot->due = clock_steady() + failure_record(slot->report, clock_wall(), how, cause);
    slot->report->pid = 0;
    worker_report_set_trouble(slot->report, NULL);
    slot->state = SLOT_FAILED;
    slot->news = NEWS_STATE;
}

/* The lock says whether a keeper lives, and a charter that is left says that it died. */
static void settle(struct slot *slot)
{
    slot->due = clock_steady() + LOOK_AGAIN_AFTER;
    g_autoptr(GError) error = NULL;
    AUTO_CLOSE int lock = take_lock(slot, &error);
    if (fault_of(error) == FAULT_BUSY) {
        if (connect_keeper(slot))
            slot->state = SLOT_KEPT;
        return;
    }

    bool died = worker_config_exists(slot->folder);
    if (died && process_tree_kill_orphans(lock, slot->config ? slot->config->token : ""))
        return;
    worker_config_remove(slot->folder);
    if (occupant_is_ordered(slot))
        note_failure(slot, "keeper",
                     died ? "its keeper died, so it was killed"
                          : "its keeper got SIGTERM, SIGINT or SIGHUP, and so stopped it");
    else
        vacate(slot);
}

struct slot *slot_new(const struct state_dir *state_dir, int keeper_program, int port)
{
    struct slot *slot = g_new(struct slot, 1);
    *slot = (struct slot){
        .state_dir = state_dir,
        .keeper_program = keeper_program,
        .port = port,
        .folder = state_dir_slot_folder(state_dir, port),
        .state = SLOT_UNSETTLED,
        .keeper = -1,
    };
    slot->config = worker_config_read(slot->folder, NULL);
    if (slot->config)
        slot->report = worker_report_copy(slot->config->report);
    settle(slot);
    return slot;
}

void slot_free(struct slot *slot)
{
    files_close(&slot->keeper);
    g_clear_pointer(&slot->report, worker_report_free);
    g_clear_pointer(&slot->config, worker_config_free);
    g_free(slot->supply_trouble);
    g_free(slot->order.topology_id);
    g_free(slot->folder);
    g_free(slot);
}

void slot_instruct(struct slot *slot, const struct order *order)
{
    g_free(slot->order.topology_id);
    slot->order = order ? *order : (struct order){ 0 };
    slot->order.topology_id = g_strdup(slot->order.topology_id);
    slot->instructed = true;
    if (slot->state == SLOT_EMPTY)
        slot->due = 0;
}

static enum news compare_reports(const struct worker_report *was, const struct worker_report *now)
{
    bool same_state = was && was->state == now->state && was->pid == now->pid &&
                      was->restarts == now->restarts && was->stable == now->stable &&
                      g_strcmp0(was->trouble, now->trouble) == 0;
    return same_state ? NEWS_MESSAGE : NEWS_STATE;
}

static void take_report(struct slot *slot, const char *packet, size_t length)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(packet, length);
    g_autoptr(GError) error = NULL;
    struct worker_report *report = worker_report_decode(bytes, &error);
    if (!report) {
        log_warning("port %d: cannot read the keeper's report: %s", slot->port, error->message);
        return;
    }
    /* A later release's keeper. We pass on no state that an older mount would refuse. */
    if (report->state == WORKER_UNKNOWN)
        report->state = slot->report ? slot->report->state : WORKER_STARTING;
    /* The keeper wrote this before it heard. */
    if (slot->dismissed)
        report->state = WORKER_STOPPING;
    enum news news = compare_reports(slot->report, report);
    slot->news = MAX(slot->news, news);
    g_clear_pointer(&slot->report, worker_report_free);
    slot->report = report;
}

void slot_hear(struct slot *slot)
{
    char packet[KEEPER_PACKET_BYTES];
    ssize_t length = recv(slot->keeper, packet, sizeof packet, 0);
    /* A keeper that ends with a word unread resets the socket, and its last reports follow that. */
    if (length < 0 && errno == ECONNRESET)
        return;
    if (length > 0) {
        take_report(slot, packet, (size_t)length);
    } else if (length == 0 || errno != EAGAIN) {
        files_close(&slot->keeper);
        slot->state = SLOT_UNSETTLED;
        slot->keeper_stalled = false;
        slot->due = 0;
    }
}

void slot_advance(struct slot *slot)
{
    if (slot->instructed && slot->report && !slot->dismissed && !occupant_is_ordered(slot)) {
        slot->dismissed = true;
        slot->report->state = WORKER_STOPPING;
        slot->news = NEWS_STATE;
    }
    if (slot->state == SLOT_UNSETTLED && clock_steady() >= slot->due)
        settle(slot);
    if (slot->dismissed && slot->state == SLOT_FAILED)
        vacate(slot);
    if (slot->dismissed)
        tell(slot, KEEPER_STOP);
}

void slot_pass_status(struct slot *slot)
{
    if (occupant_is_ordered(slot))
        tell(slot, status_names[slot->order.status]);
}

void slot_check_keeper(struct slot *slot)
{
    int unread = 0;
    if (slot->state != SLOT_KEPT || ioctl(slot->keeper, SIOCOUTQ, &unread) != 0)
        return;
    msec now = clock_steady();
    slot->unread_since = unread > 0 ? MIN(slot->unread_since, now) : NEVER;
    if (unread == 0)
        send(slot->keeper, KEEPER_PING, strlen(KEEPER_PING), MSG_NOSIGNAL);

    bool stalled = unread > 0 && now - slot->unread_since >= KEEPER_PATIENCE;
    if (stalled != slot->keeper_stalled) {
        log_warning("port %d: its keeper %s", slot->port, stalled ? "is stalled" : "runs again");
        slot->news = NEWS_STATE;
    }
    slot->keeper_stalled = stalled;
    /* Someone may be debugging it, so it is left alone until it holds up a stop. */
    if (stalled && slot->dismissed)
        process_tree_continue_keeper(slot->folder);
}

void slot_set_supply_trouble(struct slot *slot, const char *trouble)
{
    if (g_strcmp0(trouble, slot->supply_trouble) == 0)
        return;
    if (trouble)
        log_warning("port %d: %s; still trying", slot->port, trouble);
    g_free(slot->supply_trouble);
    slot->supply_trouble = g_strdup(trouble);
    slot->news = NEWS_STATE;
}

struct worker_report *slot_describe(const struct slot *slot)
{
    struct worker_report *report = worker_report_copy(slot->report);
    if (slot->keeper_stalled)
        worker_report_set_trouble(report, "its keeper is stopped or stuck, so nothing reads its "
                                          "output or restarts it: send topofs-keeper SIGCONT");
    else if (slot->supply_trouble && !report->trouble)
        worker_report_set_trouble(report, slot->supply_trouble);
    return report;
}

bool slot_lacks_files(const struct slot *slot)
{
    return slot->state == SLOT_KEPT && slot->config && occupant_is_ordered(slot) &&
           slot->report->pid == 0 && worker_config_lacks_files(slot->config);
}

msec slot_start_due(const struct slot *slot)
{
    bool is_free = slot->state == SLOT_EMPTY || slot->state == SLOT_FAILED;
    bool is_ours = slots_contain(slot->state_dir->settings->slots, slot->port);
    return is_free && is_ours && slot->order.topology_id && !slot->order.deferred ? slot->due
                                                                                  : NEVER;
}

static void occupy(struct slot *slot)
{
    if (slot->report)
        return;
    slot->report = worker_report_new();
    slot->report->port = slot->port;
    slot->report->topology_id = g_strdup(slot->order.topology_id);
    slot->report->worker = slot->order.worker;
    slot->report->generation = slot->order.generation;
    slot->report->state = WORKER_STARTING;
}

/* We connect before the keeper exists, so that there is no moment to wait for. */
static bool spawn_keeper(struct slot *slot, GError **error)
{
    if (port_is_in_use(slot->port))
        return fail(error, FAULT_BUSY, "another process holds port %d", slot->port);
    AUTO_CLOSE int lock = take_lock(slot, error);
    if (lock < 0)
        return false;
    AUTO_CLOSE int listener = open_socket(slot, true);
    if (listener < 0 || !connect_keeper(slot))
        return fail_errno(error, "cannot make a socket in %s", slot->folder);

    const struct spawn spawn = {
        .program = KEEPER_PROGRAM,
        .program_fd = &slot->keeper_program,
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
    occupy(slot);
    if (config) {
        g_clear_pointer(&slot->config, worker_config_free);
        slot->config = config;
    }
    g_clear_pointer(&slot->config->report, worker_report_free);
    slot->config->report = worker_report_copy(slot->report);
    slot->config->status = slot->order.status;

    g_autoptr(GError) error = NULL;
    if (!spawn_keeper(slot, &error)) {
        files_close(&slot->keeper);
        worker_config_remove(slot->folder);
        slot_fail(slot, error->message);
        return;
    }
    log_occupant(slot, "starts");
    slot->state = SLOT_KEPT;
    slot->due = 0;
    slot->news = NEWS_STATE;
}

void slot_fail(struct slot *slot, const char *cause)
{
    occupy(slot);
    note_failure(slot, "launch", cause);
}

void slot_postpone(struct slot *slot)
{
    slot->due = clock_steady() + SECOND;
}
