#include "exec_runner.h"

#include "launch.h"
#include "topofs/keeper/process_tree.h"

#include "topofs/base/limits.h"
#include "topofs/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KILL_INTERVAL_MS = 20,
    CHUNK_BYTES = 16 * KIB,
};

/* The descriptors are closed by this process's exit. */
struct exec_runner {
    int keeper;
    int signals;
    int output[2];
    int errors[2];
    pid_t command;
    struct exec_outcome outcome;
};

static bool start_command(struct exec_runner *runner, const struct worker_config *config)
{
    /* This process must outlast a stop-signal that is sent to all of the keeper's descendants. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    runner->signals = process_signal_fd((const int[]){ SIGCHLD, 0 });
    if (runner->signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        !launch_make_pipe(config, runner->output) || !launch_make_pipe(config, runner->errors))
        return false;
    runner->command = launch_check(config, runner->output[1], runner->errors[1]);
    return runner->command > 0;
}

static void capture(int fd, struct captured_output *output)
{
    char chunk[CHUNK_BYTES];
    ssize_t length = read(fd, chunk, sizeof chunk);
    size_t kept = MIN((size_t)MAX(length, 0), sizeof output->bytes - output->length);
    memcpy(output->bytes + output->length, chunk, kept);
    output->length += kept;
}

/* Reaps any other child that has exited. The command is left, so that its pid stays its own. */
static bool command_has_exited(const struct exec_runner *runner)
{
    while (process_take_signal(runner->signals))
        continue;
    for (;;) {
        siginfo_t child = { 0 };
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid == 0)
            return false;
        if (child.si_pid == runner->command)
            return true;
        waitpid(child.si_pid, NULL, 0);
    }
}

/* Returns when the command has exited, or the keeper has hung up. */
static void await_command(struct exec_runner *runner)
{
    for (bool is_over = false; !is_over;) {
        struct pollfd polled[] = {
            { .fd = runner->keeper, .events = POLLIN },
            { .fd = runner->signals, .events = POLLIN },
            { .fd = runner->output[0], .events = POLLIN },
            { .fd = runner->errors[0], .events = POLLIN },
        };
        poll(polled, G_N_ELEMENTS(polled), -1);
        is_over = polled[0].revents || command_has_exited(runner);
        capture(runner->output[0], &runner->outcome.output);
        capture(runner->errors[0], &runner->outcome.errors);
    }
}

/* Returns whether any child is left. */
static bool reap_children(struct exec_runner *runner)
{
    int wait_status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        if (child == runner->command)
            runner->outcome.wait_status = wait_status;
    }
    return child == 0;
}

static void kill_descendants(struct exec_runner *runner)
{
    /* No fork outruns a signal to the process group. A search of /proc finds those that left it. */
    kill(-runner->command, SIGKILL);
    while (reap_children(runner)) {
        process_tree_signal(SIGKILL);
        poll(&(struct pollfd){ .fd = runner->signals, .events = POLLIN }, 1, KILL_INTERVAL_MS);
        process_take_signal(runner->signals);
    }
}

void exec_runner_main(const void *config, int socket)
{
    struct exec_runner runner = { .keeper = socket };
    if (start_command(&runner, config)) {
        const struct exec_outcome if_killed = { .unfinished = runner.command };
        send(socket, &if_killed, sizeof if_killed, MSG_NOSIGNAL);
        await_command(&runner);
        kill_descendants(&runner);
    } else {
        runner.outcome.failure = errno;
    }
    send(socket, &runner.outcome, sizeof runner.outcome, MSG_NOSIGNAL);
}
