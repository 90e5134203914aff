#include "tls_process.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/process.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define START_TIMEOUT (30 * SECOND)
#define EXIT_TIMEOUT SECOND

static bool wait_readable(int fd, msec timeout)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)timeout) > 0;
}

static void stop(struct tls_process *process)
{
    files_close(&process->socket);
    process_discard(&process->pidfd);
}

static bool start(struct tls_process *process, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot start " TLS_PROGRAM);
    AUTO_CLOSE int theirs = ends[1];
    const struct spawn spawn = { .program = TLS_PROGRAM,
                                 .argv = process->argv,
                                 .output = -1,
                                 .passed = { theirs },
                                 .passed_count = 1,
                                 .program_fd = &process->program };
    process->socket = ends[0];
    process->pidfd = process_spawn_pidfd(&spawn, error);
    if (process->pidfd < 0)
        stop(process);
    return process->pidfd >= 0;
}

static bool check_settings(const struct settings *settings, GError **error)
{
    if (!settings->tls_ca)
        return fail(error, FAULT_INVALID,
                    "zk-tls-cert and zk-tls-key need zk-tls-ca too: the CA of the servers");
    return !settings->tls_cert == !settings->tls_key ||
           fail(error, FAULT_INVALID, "%s needs %s too, which may name the same file",
                settings->tls_cert ? "zk-tls-cert" : "zk-tls-key",
                settings->tls_cert ? "zk-tls-key" : "zk-tls-cert");
}

/* topofs-tls refuses a key whose mode is wrong. These two may be meant. */
static void warn_of_other_users(const struct settings *settings)
{
    struct stat file;
    if (settings->tls_key && stat(settings->tls_key, &file) == 0 && file.st_uid != 0 &&
        file.st_uid != geteuid())
        log_warning("another user owns the zk-tls-key %s, and so can read it: chown it",
                    settings->tls_key);
    if (stat(settings->tls_ca, &file) == 0 && file.st_mode & S_IWOTH)
        log_warning("every user can add a CA to the zk-tls-ca %s: chmod o-w it", settings->tls_ca);
}

bool tls_process_init(struct tls_process *process, const struct settings *settings,
                      struct tls_news *first, GError **error)
{
    *process = (struct tls_process){
        .argv = { TLS_PROGRAM, settings->tls_ca, settings->tls_cert, settings->tls_key },
        .program = -1,
        .pidfd = -1,
        .socket = -1,
    };
    if (!check_settings(settings, error))
        return false;
    warn_of_other_users(settings);
    process->program = process_open_program(TLS_PROGRAM, "zk-tls-ca needs", error);
    if (process->program < 0 || !start(process, error))
        return false;
    if (!wait_readable(process->socket, START_TIMEOUT) || !tls_process_receive(process, first))
        return fail(error, FAULT_SYSTEM,
                    TLS_PROGRAM " does not start: run it to see why, or install topofs again");
    return !first->trouble[0] || fail(error, FAULT_INVALID, "%s", first->trouble);
}

void tls_process_clear(struct tls_process *process)
{
    /* It may still have the end of the session to send. */
    files_close(&process->socket);
    if (process->pidfd >= 0)
        wait_readable(process->pidfd, EXIT_TIMEOUT);
    stop(process);
    files_close(&process->program);
}

bool tls_process_send(struct tls_process *process, const struct tls_request *request, int client,
                      GError **error)
{
    if (process->socket < 0 && !start(process, error))
        return false;
    if (process_send_fd(process->socket, request, sizeof *request, client))
        return true;
    /* It has just died, which the next receive finds. This connection ends as its others did. */
    if (errno == EPIPE || errno == ECONNRESET)
        return true;
    fail_errno(error, TLS_PROGRAM " takes no connection");
    stop(process);
    return false;
}

bool tls_process_receive(struct tls_process *process, struct tls_news *news)
{
    bool is_whole = recv(process->socket, news, sizeof *news, MSG_TRUNC) == sizeof *news;
    if (!is_whole)
        stop(process);
    return is_whole;
}
