/* The keeper's poll loop. It turns input from sockets and signals into the worker's events. */
#include "topofs/keeper/keeper.h"

#include "driver.h"
#include "notify.h"
#include "topofs/keeper/cgroup.h"
#include "topofs/keeper/worker_log.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/store/layout.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    /* This is more than the socket's queue holds, but a flood cannot starve the other sources. */
    MAX_NOTIFICATIONS_PER_POLL = 1024,
};

struct keeper {
    struct worker_config *config;
    struct driver *driver;
    struct lease *lease; /* or NULL */
    int signals;
    int notify;         /* or -1 */
    int supervisor;     /* or -1 */
    bool report_unsent; /* the supervisor has not had the latest report */
};

/* The socket is abstract, since a path may be too long, or closed to the worker's user. */
static bool open_notify_socket(struct keeper *keeper, char **name, GError **error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    socklen_t length = sizeof address;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        return fail_errno(error, "cannot make the notify socket");
    keeper->notify = g_steal_fd(&fd);
    *name = g_strconcat("@", address.sun_path + 1, NULL);
    return true;
}

/* Any user can send to an abstract socket, so the sender's uid is checked. */
static bool is_from_worker(const struct keeper *keeper, const struct msghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    struct ucred sender;
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&sender, CMSG_DATA(header), sizeof sender);
    return sender.uid == keeper->config->account->uid || sender.uid == 0;
}

/* The extension comes last, so that it applies to whichever timeout is running by then. */
static void handle_notification(struct keeper *keeper, const struct notification *notification)
{
    const struct {
        bool is_present;
        struct worker_event event;
    } lines[] = {
        { notification->status != NULL, { .kind = ON_MESSAGE, .text = notification->status } },
        { notification->sets_watchdog,
          { .kind = ON_WATCHDOG_SET, .duration = notification->watchdog } },
        { notification->pings_watchdog, { .kind = ON_WATCHDOG_PING } },
        { notification->triggers_watchdog, { .kind = ON_WATCHDOG_TRIGGER } },
        { notification->ready, { .kind = ON_READY } },
        { notification->withdraws, { .kind = ON_WITHDRAW } },
        { notification->extension > 0,
          { .kind = ON_EXTEND_TIMEOUT, .duration = notification->extension } },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        if (lines[i].is_present)
            driver_handle(keeper->driver, lines[i].event);
    }
}

static bool read_notification(struct keeper *keeper)
{
    char bytes[NOTIFY_DATAGRAM_BYTES];
    /* We leave no room for descriptors, so the kernel closes them. systemd-notify awaits that. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){ .iov_base = bytes, .iov_len = sizeof bytes },
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    ssize_t length = recvmsg(keeper->notify, &message, 0);
    if (length > 0 && is_from_worker(keeper, &message)) {
        struct notification notification = notify_parse(bytes, (size_t)length);
        handle_notification(keeper, &notification);
        g_free(notification.status);
    }
    return length >= 0;
}

static void read_notifications(struct keeper *keeper)
{
    for (int i = 0; i < MAX_NOTIFICATIONS_PER_POLL && read_notification(keeper); i++)
        continue;
}

static void read_output(struct keeper *keeper)
{
    driver_read_output(keeper->driver);
}

static void advance_check(struct keeper *keeper)
{
    driver_advance_check(keeper->driver);
}

static void read_signals(struct keeper *keeper)
{
    for (int number; (number = process_take_signal(keeper->signals));) {
        if (number == SIGCHLD)
            driver_reap(keeper->driver);
        else
            driver_handle(keeper->driver, (struct worker_event){ .kind = ON_STOP });
    }
}

static void renew_lease(const struct keeper *keeper, const char *command)
{
    if (keeper->lease)
        lease_renew(keeper->lease, g_ascii_strtoll(strchr(command, ' '), NULL, 10),
                    g_str_has_prefix(command, KEEPER_GRANT));
}

static void read_commands(struct keeper *keeper)
{
    char word[sizeof KEEPER_HOST + LIMIT_HOST];
    ssize_t length = 0;
    while ((length = recv(keeper->supervisor, word, sizeof word - 1, 0)) > 0) {
        word[length] = '\0';
        int status = text_find(word, TEXT_TABLE(status_names));
        if (status >= 0)
            driver_handle(keeper->driver, (struct worker_event){ .kind = ON_STATUS,
                                                                 .status = (enum status)status });
        else if (strcmp(word, KEEPER_STOP) == 0)
            driver_handle(keeper->driver, (struct worker_event){ .kind = ON_STOP });
        else if (g_str_has_prefix(word, KEEPER_HOST))
            driver_set_host(keeper->driver, word + strlen(KEEPER_HOST));
        else if (g_str_has_prefix(word, KEEPER_GRANT) || g_str_has_prefix(word, KEEPER_EXTEND))
            renew_lease(keeper, word);
    }
    if (length == 0 || errno != EAGAIN)
        files_close(&keeper->supervisor);
}

static void accept_supervisor(struct keeper *keeper)
{
    int fd = accept4(KEEPER_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    files_close(&keeper->supervisor);
    keeper->supervisor = fd;
    keeper->report_unsent = true;
}

/* This never blocks, since a frozen supervisor must not delay a restart. */
static void send_report(struct keeper *keeper)
{
    keeper->report_unsent |= driver_take_report_changed(keeper->driver);
    if (!keeper->report_unsent || keeper->supervisor < 0)
        return;
    g_autoptr(GBytes) report = worker_report_encode(keeper->config->report);
    size_t length = 0;
    const void *bytes = g_bytes_get_data(report, &length);
    keeper->report_unsent =
        send(keeper->supervisor, bytes, length, MSG_NOSIGNAL) < 0 && errno == EAGAIN;
}

static void poll_once(struct keeper *keeper, msec deadline)
{
    /*
     * The check comes first, since other events may replace its descriptor. Notifications are read
     * before signals, so that a run's last ones never reach the next.
     */
    struct pollfd check = driver_check_pollfd(keeper->driver);
    const struct {
        int fd;
        short events;
        void (*on_ready)(struct keeper *keeper); /* NULL only ends the poll */
    } sources[] = {
        { check.fd, check.events, advance_check },
        { keeper->notify, POLLIN, read_notifications },
        { driver_output_fd(keeper->driver), POLLIN, read_output },
        { driver_journald_fd(keeper->driver), POLLOUT, NULL },
        { keeper->lease ? lease_fd(keeper->lease) : -1, POLLIN, NULL },
        { keeper->supervisor, keeper->report_unsent ? POLLIN | POLLOUT : POLLIN, read_commands },
        { KEEPER_LISTENER_FD, POLLIN, accept_supervisor },
        { keeper->signals, POLLIN, read_signals },
    };
    struct pollfd polled[G_N_ELEMENTS(sources)];
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        polled[i] = (struct pollfd){ .fd = sources[i].fd, .events = sources[i].events };
    poll(polled, G_N_ELEMENTS(polled), clock_poll_timeout(deadline));
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        if (polled[i].revents && sources[i].on_ready)
            sources[i].on_ready(keeper);
    }
}

static bool run_worker(struct worker_config *config, const char *slot_folder, GError **error)
{
    static const int signals[] = { SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0 };
    struct keeper keeper = {
        .config = config,
        .signals = process_signal_fd(signals),
        .notify = -1,
        .supervisor = -1,
    };
    if (keeper.signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return fail_errno(error, "cannot watch over processes");

    g_autofree char *notify_socket = NULL;
    if (config->spec->heartbeat == HEARTBEAT_NOTIFY &&
        !open_notify_socket(&keeper, &notify_socket, error))
        return false;
    if (!cgroup_enter_keepers(config, error) ||
        (config->spec->exclusive && !(keeper.lease = lease_new(error))))
        return false;
    keeper.driver = driver_new(config, slot_folder, KEEPER_LOCK_FD, notify_socket, keeper.lease);

    while (!driver_is_done(keeper.driver)) {
        msec deadline = driver_run_timers(keeper.driver);
        send_report(&keeper);
        poll_once(&keeper, deadline);
    }
    driver_free(keeper.driver);
    g_clear_pointer(&keeper.lease, lease_free);
    cgroup_remove(config);
    return true;
}

int keeper_main(const char *slot_folder)
{
    /* Stopping the supervisor by name must spare the keepers, however this program was run. */
    prctl(PR_SET_NAME, "topofs-keeper");
    SCOPED(worker_config) *config = worker_config_read(slot_folder, NULL);
    if (!config)
        return EXIT_FAILURE;

    g_autoptr(GError) error = NULL;
    if (!run_worker(config, slot_folder, &error)) {
        struct worker_log *log = worker_log_open(config->log, config->spec->log_size, NULL);
        worker_log_mark(log, "%s", error->message);
        worker_log_close(log);
        return EXIT_FAILURE;
    }
    worker_config_remove(slot_folder);
    /* Unlock before the socket closes, so that the supervisor then finds the slot free. */
    close(KEEPER_LOCK_FD);
    return EXIT_SUCCESS;
}
