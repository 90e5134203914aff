#include "background.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

static int await_child(pid_t child, int readiness)
{
    char ready = 0;
    if (read(readiness, &ready, 1) == 1)
        return EXIT_SUCCESS;
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        log_error("the daemon died while starting: %s", g_strsignal(WTERMSIG(status)));
    return WIFEXITED(status) && WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int background_begin(GError **error)
{
    /* If the daemon kept an inherited pipe open, the pipe's reader would never see its end. */
    closefrom(STDERR_FILENO + 1);
    int ends[2] = { -1, -1 };
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        fail_errno(error, "cannot go into the background");
        files_close(&ends[0]);
        files_close(&ends[1]);
        return -1;
    }
    close(ends[child == 0 ? 0 : 1]);
    if (child > 0)
        _exit(await_child(child, ends[0]));
    return ends[1];
}

void background_finish(int parent)
{
    log_to_syslog();
    setsid();
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    files_write_all(parent, "", 1);
    close(parent);
}
