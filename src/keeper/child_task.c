#include "child_task.h"

#include "topofs/base/files.h"
#include "topofs/base/process.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

bool child_task_start(struct child_task *task, const char *name, child_task_fn run,
                      const void *context, GError **error)
{
    g_assert(task->pid == 0 && task->socket < 0);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t child = fork();
    if (child < 0)
        return fail_errno(error, "cannot start a process");
    if (child == 0) {
        prctl(PR_SET_NAME, name);
        dup2(theirs, PROCESS_FIRST_PASSED_FD);
        closefrom(PROCESS_FIRST_PASSED_FD + 1);
        run(context, PROCESS_FIRST_PASSED_FD);
        _exit(EXIT_SUCCESS);
    }
    *task = (struct child_task){ child, g_steal_fd(&ours) };
    return true;
}

void child_task_hang_up(struct child_task *task)
{
    files_close(&task->socket);
}

bool child_task_collect(struct child_task *task, void *result, size_t size)
{
    AUTO_CLOSE int socket = task->socket;
    *task = CHILD_TASK_NONE;
    bool has_result = false;
    while (socket >= 0 && recv(socket, result, size, 0) == (ssize_t)size)
        has_result = true;
    return has_result;
}
