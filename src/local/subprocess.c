#include "subprocess.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"
#include "topofs/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORTEST_DELAY (SECOND / 4)
#define LONGEST_DELAY (10 * SECOND)

enum {
    LONGEST_LINE = 4 * KIB
};

void subprocess_init(struct subprocess *subprocess, const char *name, GPtrArray *argv, int lock)
{
    g_ptr_array_add(argv, NULL);
    *subprocess = (struct subprocess){
        .name = name,
        .argv = argv,
        .lock = lock,
        .output = -1,
        .line = g_string_new(NULL),
    };
}

void subprocess_clear(struct subprocess *subprocess)
{
    subprocess_stop(subprocess, SIGKILL);
    g_ptr_array_unref(subprocess->argv);
    g_string_free(subprocess->line, true);
    g_free(subprocess->last_line);
}

/* After a long run it restarts at once. After each short run the delay doubles. */
static void plan_next_start(struct subprocess *subprocess)
{
    msec now = clock_steady();
    if (now - subprocess->started > LONGEST_DELAY)
        subprocess->delay = 0;
    subprocess->start_due = now + subprocess->delay;
    subprocess->delay = CLAMP(2 * subprocess->delay, SHORTEST_DELAY, LONGEST_DELAY);
}

void subprocess_postpone(struct subprocess *subprocess)
{
    subprocess->started = clock_steady();
    plan_next_start(subprocess);
}

static pid_t spawn_with_output(struct subprocess *subprocess, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail_errno(error, "cannot start %s", subprocess->name);
        return -1;
    }
    AUTO_CLOSE int writer = ends[1];
    subprocess->output = ends[0];
    /* Only the mount tells systemd that it is ready. */
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET");
    const struct spawn spawn = {
        .program = subprocess->argv->pdata[0],
        .argv = (char **)subprocess->argv->pdata,
        .environment = environment,
        .output = writer,
        .passed = { subprocess->lock },
        .passed_count = 1,
        .dies_with_caller = true,
    };
    return process_spawn(&spawn, error);
}

bool subprocess_start(struct subprocess *subprocess, GError **error)
{
    g_assert(!subprocess->pid);
    g_clear_pointer(&subprocess->last_line, g_free);
    subprocess->started = clock_steady();
    pid_t pid = spawn_with_output(subprocess, error);
    if (pid < 0) {
        files_close(&subprocess->output);
        plan_next_start(subprocess);
        return false;
    }
    subprocess->pid = pid;
    return true;
}

/* The supervisor's lines keep their log level. Any other line is from Java or a crash. */
static void log_line(struct subprocess *subprocess)
{
    static const struct {
        const char *prefix;
        void (*log)(const char *format, ...) G_GNUC_PRINTF(1, 2);
    } levels[] = {
        { "topofs-supervisor: error: ", log_error },
        { "topofs-supervisor: warning: ", log_warning },
        { "topofs-supervisor: ", log_info },
        { "", log_warning },
    };
    size_t level = 0;
    while (!g_str_has_prefix(subprocess->line->str, levels[level].prefix))
        level++;
    const char *text = subprocess->line->str + strlen(levels[level].prefix);
    if (text[0]) {
        if (!subprocess->quiet)
            levels[level].log("%s: %s", subprocess->name, text);
        g_free(subprocess->last_line);
        subprocess->last_line = g_strdup(text);
    }
    g_string_truncate(subprocess->line, 0);
}

static bool reap(struct subprocess *subprocess, GError **error)
{
    log_line(subprocess);
    files_close(&subprocess->output);
    int status = 0;
    while (waitpid(subprocess->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    subprocess->pid = 0;
    plan_next_start(subprocess);
    if (WIFSIGNALED(status))
        return fail(error, FAULT_SYSTEM, "the private %s was killed by signal %d", subprocess->name,
                    WTERMSIG(status));
    return status == 0 || fail(error, FAULT_SYSTEM, "the private %s exited with status %d: %s",
                               subprocess->name, WEXITSTATUS(status),
                               subprocess->last_line ? subprocess->last_line : "it said nothing");
}

bool subprocess_read(struct subprocess *subprocess, GError **error)
{
    char chunk[LONGEST_LINE];
    ssize_t length = read(subprocess->output, chunk, sizeof chunk);
    if (length == 0)
        return reap(subprocess, error);
    for (ssize_t i = 0; i < length; i++) {
        if (chunk[i] != '\n')
            g_string_append_c(subprocess->line, chunk[i]);
        if (chunk[i] == '\n' || subprocess->line->len >= LONGEST_LINE)
            log_line(subprocess);
    }
    return true;
}

static bool await_end(struct subprocess *subprocess, GError **error)
{
    while (subprocess->pid) {
        if (!subprocess_read(subprocess, error))
            return false;
    }
    return true;
}

bool subprocess_stop(struct subprocess *subprocess, int number)
{
    if (!subprocess->pid)
        return false;
    /*
     * SIGCONT goes first. Sent later, it would cancel the stop that a sanitizer waits for at exit.
     */
    kill(subprocess->pid, SIGCONT);
    kill(subprocess->pid, number);
    return await_end(subprocess, NULL);
}

bool subprocess_run(struct subprocess *subprocess, const char *option, GError **error)
{
    guint last = subprocess->argv->len - 1;
    g_ptr_array_insert(subprocess->argv, (int)last, g_strdup(option));
    bool ok = subprocess_start(subprocess, error) && await_end(subprocess, error);
    g_ptr_array_remove_index(subprocess->argv, last);
    subprocess->delay = 0;
    return ok;
}
