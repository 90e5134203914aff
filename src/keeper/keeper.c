#include "topofs/keeper/keeper.h"

#include "topofs/keeper/worker_log.h"
#include "worker.h"

#include "topofs/base/files.h"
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
    /* More than the socket's queue holds, and few enough that a flood starves nothing. */
    NOTIFICATIONS_A_TURN = 1024,
};

struct keeper {
    struct worker_config *config;
    struct ward *ward;
    int signals;
    int notify;     /* or -1 */
    int supervisor; /* or -1 */
    bool unsent;    /* the supervisor has not had the latest report */
};

/* An abstract socket that the kernel names, since a path may be too long or out of reach. */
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

/* Any user can reach an abstract socket. */
static bool is_from_worker(const struct keeper *keeper, const struct msghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    struct ucred sender;
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&sender, CMSG_DATA(header), sizeof sender);
    return sender.uid == keeper->config->account->uid || sender.uid == 0;
}

static bool take_notification(struct keeper *keeper)
{
    char bytes[NOTIFY_DATAGRAM_BYTES];
    /* No room for descriptors, so the kernel closes them: systemd-notify waits for that. */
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
        ward_hear(keeper->ward, &notification);
        g_free(notification.status);
    }
    return length >= 0;
}

static void take_notifications(struct keeper *keeper)
{
    for (int i = 0; i < NOTIFICATIONS_A_TURN && take_notification(keeper); i++)
        continue;
}

static void take_output(struct keeper *keeper)
{
    ward_take_output(keeper->ward);
}

static void take_signals(struct keeper *keeper)
{
    for (int number; (number = process_take_signal(keeper->signals));) {
        if (number == SIGCHLD)
            ward_reap(keeper->ward);
        else
            ward_dismiss(keeper->ward);
    }
}

static void take_commands(struct keeper *keeper)
{
    char word[64];
    ssize_t length = 0;
    while ((length = recv(keeper->supervisor, word, sizeof word - 1, 0)) > 0) {
        word[length] = '\0';
        int status = text_find(word, TEXT_TABLE(status_names));
        if (status >= 0)
            ward_set_status(keeper->ward, (enum status)status);
        else if (strcmp(word, KEEPER_STOP) == 0)
            ward_dismiss(keeper->ward);
    }
    if (length == 0 || errno != EAGAIN)
        files_close(&keeper->supervisor);
}

static void take_connection(struct keeper *keeper)
{
    int fd = accept4(KEEPER_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    files_close(&keeper->supervisor);
    keeper->supervisor = fd;
    keeper->unsent = true;
}

/* Never waits: a frozen supervisor must not delay a restart. */
static void send_report(struct keeper *keeper)
{
    keeper->unsent |= ward_take_news(keeper->ward);
    if (!keeper->unsent || keeper->supervisor < 0)
        return;
    g_autoptr(GBytes) report = worker_report_encode(keeper->config->report);
    size_t length = 0;
    const void *bytes = g_bytes_get_data(report, &length);
    keeper->unsent = send(keeper->supervisor, bytes, length, MSG_NOSIGNAL) < 0 && errno == EAGAIN;
}

static void wait_and_take(struct keeper *keeper, msec deadline)
{
    /* Notifications come before signals, so that a run's last words are not the next one's. */
    const struct {
        int fd;
        short events;
        void (*take)(struct keeper *keeper);
    } sources[] = {
        { keeper->notify, POLLIN, take_notifications },
        { ward_output_fd(keeper->ward), POLLIN, take_output },
        { keeper->supervisor, keeper->unsent ? POLLIN | POLLOUT : POLLIN, take_commands },
        { KEEPER_LISTENER_FD, POLLIN, take_connection },
        { keeper->signals, POLLIN, take_signals },
    };
    struct pollfd polled[G_N_ELEMENTS(sources)];
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        polled[i] = (struct pollfd){ .fd = sources[i].fd, .events = sources[i].events };
    poll(polled, G_N_ELEMENTS(polled), clock_poll_timeout(deadline));
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        if (polled[i].revents)
            sources[i].take(keeper);
    }
}

static bool keep(struct worker_config *config, GError **error)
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
    keeper.ward = ward_new(config, KEEPER_LOCK_FD, notify_socket);

    while (!ward_is_gone(keeper.ward)) {
        msec deadline = ward_advance(keeper.ward);
        send_report(&keeper);
        wait_and_take(&keeper, deadline);
    }
    ward_free(keeper.ward);
    return true;
}

int keeper_main(const char *slot_folder)
{
    /* Its own name, so that stopping the supervisor by name spares the keepers. */
    prctl(PR_SET_NAME, "topofs-keeper");
    SCOPED(worker_config) *config = worker_config_read(slot_folder, NULL);
    if (!config)
        return EXIT_FAILURE;

    g_autoptr(GError) error = NULL;
    if (!keep(config, &error)) {
        struct worker_log *log = worker_log_open(config->log);
        worker_log_mark(log, "%s", error->message);
        worker_log_close(log);
        return EXIT_FAILURE;
    }
    worker_config_remove(slot_folder);
    /* Before the socket closes, so that the supervisor then finds the slot free. */
    close(KEEPER_LOCK_FD);
    return EXIT_SUCCESS;
}
