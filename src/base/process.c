#include "topofs/base/process.h"

#include "topofs/base/files.h"
#include "topofs/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 127
};

void process_reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Closes all but the child's descriptors. Returns the new number of `program_fd`, or -1. */
static int arrange_descriptors(const struct spawn *spawn)
{
    int null = open("/dev/null", O_RDWR);
    int output = spawn->output >= 0 ? spawn->output : null;
    int sources[] = { null, output, output, spawn->passed[0], spawn->passed[1], spawn->passed[2] };
    int count = PROCESS_FIRST_PASSED_FD + MIN(spawn->passed_count, PROCESS_MAX_PASSED_FDS);
    /* Each source is copied out of the way first, or one could be overwritten by another. */
    int program = spawn->program_fd ? fcntl(*spawn->program_fd, F_DUPFD, count + 1) : -1;
    for (int fd = 0; fd < count; fd++)
        sources[fd] = fcntl(sources[fd], F_DUPFD, count);
    for (int fd = 0; fd < count; fd++)
        dup2(sources[fd], fd);
    if (program >= 0)
        program = dup3(program, count, O_CLOEXEC);
    closefrom(program >= 0 ? count + 1 : count);
    return program;
}

/* Runs after fork in a process with threads, so it may use only async-signal-safe calls. */
G_GNUC_NORETURN static void exec_child(const struct spawn *spawn, pid_t parent)
{
    /* A change of user cancels the signal below, so it comes first. */
    if ((spawn->account && !account_become(spawn->account, NULL)) ||
        (spawn->folder && chdir(spawn->folder) != 0))
        _exit(EXIT_CANNOT_RUN);
    if (spawn->dies_with_caller && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_CANNOT_RUN);
    setsid();
    int program = arrange_descriptors(spawn);
    process_reset_signals();

    char *const *environment = spawn->environment ? spawn->environment : environ;
    if (spawn->program_fd)
        fexecve(program, spawn->argv, environment);
    else
        execve(spawn->program, spawn->argv, environment);
    _exit(EXIT_CANNOT_RUN);
}

pid_t process_spawn(const struct spawn *spawn, GError **error)
{
    g_assert(spawn->passed_count <= PROCESS_MAX_PASSED_FDS);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0)
        exec_child(spawn, parent);
    if (child < 0)
        fail_errno(error, "cannot start %s", spawn->program);
    return child;
}

int process_spawn_pidfd(const struct spawn *spawn, GError **error)
{
    pid_t child = process_spawn(spawn, error);
    if (child < 0)
        return -1;
    int pidfd = pidfd_open(child, 0);
    if (pidfd >= 0)
        return pidfd;
    /* With SIGCHLD ignored, a quick child is gone by now. Any descriptor can stand for it. */
    if (errno == ESRCH && (pidfd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0)
        return pidfd;
    fail_errno(error, "cannot start %s", spawn->program);
    if (kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    return -1;
}

static void *reap(void *argument)
{
    AUTO_CLOSE int pidfd = GPOINTER_TO_INT(argument);
    siginfo_t info;
    waitid(P_PIDFD, (id_t)pidfd, &info, WEXITED);
    return NULL;
}

void process_discard(int *pidfd)
{
    if (*pidfd < 0)
        return;
    pidfd_send_signal(*pidfd, SIGKILL, NULL, 0);
    siginfo_t info = { 0 };
    bool lingers = waitid(P_PIDFD, (id_t)*pidfd, &info, WEXITED | WNOHANG) == 0 && info.si_pid == 0;
    if (!lingers) {
        files_close(pidfd);
        return;
    }
    pthread_t reaper;
    thread_start(&reaper, "reaper", reap, GINT_TO_POINTER(g_steal_fd(pidfd)));
    pthread_detach(reaper);
}

char *process_find_program(const char *name, char **folder)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *own_folder = g_path_get_dirname(self ? self : "/");
    g_autofree char *beside = g_build_filename(own_folder, name, NULL);
    char *path =
        access(beside, X_OK) == 0 ? g_steal_pointer(&beside) : g_find_program_in_path(name);
    if (!path)
        *folder = g_steal_pointer(&own_folder);
    return path;
}

int process_open_program(const char *name, const char *who_needs, GError **error)
{
    g_autofree char *folder = NULL;
    g_autofree char *path = process_find_program(name, &folder);
    int fd = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (!path)
        fail(error, FAULT_NOT_FOUND, "%s the program %s in %s or on PATH: install it", who_needs,
             name, folder);
    else if (fd < 0)
        fail_errno(error, "cannot open %s", path);
    return fd;
}

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static struct msghdr fd_message(struct iovec *packet, union fd_control *control)
{
    return (struct msghdr){ .msg_iov = packet,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof *control };
}

bool process_send_fd(int socket, const void *packet, size_t size, int fd)
{
    union fd_control control = { .space = { 0 } };
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct iovec bytes = { (void *)packet, size };
    struct msghdr message = fd_message(&bytes, &control);
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

int process_receive_fd(int socket, void *packet, size_t size)
{
    union fd_control control = { .space = { 0 } };
    struct iovec bytes = { packet, size };
    struct msghdr message = fd_message(&bytes, &control);
    ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    int fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    if (length != (ssize_t)size)
        files_close(&fd);
    return fd;
}

int process_signal_fd(const int *signals)
{
    sigset_t set;
    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int process_take_signal(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

void process_notify_ready(void)
{
    static const char message[] = "READY=1";
    const char *name = g_getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (!name ||
        g_strlcpy(address.sun_path, name, sizeof address.sun_path) >= sizeof address.sun_path)
        return;
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
}
