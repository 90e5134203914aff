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

void service_init(struct service *service, const char *name, GPtrArray *argv, int lock)
{
    g_ptr_array_add(argv, NULL);
    *service = (struct service){
        .name = name,
        .argv = argv,
        .lock = lock,
        .output = -1,
        .line = g_string_new(NULL),
    };
}

void service_clear(struct service *service)
{
    service_stop(service, SIGKILL);
    g_ptr_array_unref(service->argv);
    g_string_free(service->line, true);
    g_free(service->last_line);
}

/* At once after a long run, and later each time that it ends early. */
static void plan_next_start(struct service *service)
{
    msec now = clock_steady();
    if (now - service->started > LONGEST_DELAY)
        service->delay = 0;
    service->start_due = now + service->delay;
    service->delay = CLAMP(2 * service->delay, SHORTEST_DELAY, LONGEST_DELAY);
}

void service_postpone(struct service *service)
{
    service->started = clock_steady();
    plan_next_start(service);
}

static pid_t spawn_with_output(struct service *service, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail_errno(error, "cannot start %s", service->name);
        return -1;
    }
    AUTO_CLOSE int writer = ends[1];
    service->output = ends[0];
    /* Our readiness is ours to announce. */
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET");
    const struct spawn spawn = {
        .program = service->argv->pdata[0],
        .argv = (char **)service->argv->pdata,
        .environment = environment,
        .output = writer,
        .passed = { service->lock },
        .passed_count = 1,
        .dies_with_caller = true,
    };
    return process_spawn(&spawn, error);
}

bool service_start(struct service *service, GError **error)
{
    g_clear_pointer(&service->last_line, g_free);
    service->started = clock_steady();
    pid_t pid = spawn_with_output(service, error);
    if (pid < 0) {
        files_close(&service->output);
        plan_next_start(service);
        return false;
    }
    service->pid = pid;
    return true;
}

/* The supervisor's lines keep their level. Anything else is a complaint of Java's or a crash. */
static void relay_line(struct service *service)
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
    while (!g_str_has_prefix(service->line->str, levels[level].prefix))
        level++;
    const char *text = service->line->str + strlen(levels[level].prefix);
    if (text[0]) {
        if (!service->quiet)
            levels[level].log("%s: %s", service->name, text);
        g_free(service->last_line);
        service->last_line = g_strdup(text);
    }
    g_string_truncate(service->line, 0);
}

static bool reap(struct service *service, GError **error)
{
    relay_line(service);
    files_close(&service->output);
    int status = 0;
    while (waitpid(service->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    service->pid = 0;
    plan_next_start(service);
    if (WIFSIGNALED(status))
        return fail(error, FAULT_SYSTEM, "the private %s was killed by signal %d", service->name,
                    WTERMSIG(status));
    return status == 0 ||
           fail(error, FAULT_SYSTEM, "the private %s exited with status %d: %s", service->name,
                WEXITSTATUS(status), service->last_line ? service->last_line : "it said nothing");
}

bool service_read(struct service *service, GError **error)
{
    char chunk[LONGEST_LINE];
    ssize_t length = read(service->output, chunk, sizeof chunk);
    if (length == 0)
        return reap(service, error);
    for (ssize_t i = 0; i < length; i++) {
        if (chunk[i] != '\n')
            g_string_append_c(service->line, chunk[i]);
        if (chunk[i] == '\n' || service->line->len >= LONGEST_LINE)
            relay_line(service);
    }
    return true;
}

static bool await_end(struct service *service, GError **error)
{
    while (service->pid) {
        if (!service_read(service, error))
            return false;
    }
    return true;
}

bool service_stop(struct service *service, int number)
{
    if (!service->pid)
        return false;
    /* First: a late one would cancel the stop for which a sanitizer's check at exit waits. */
    kill(service->pid, SIGCONT);
    kill(service->pid, number);
    return await_end(service, NULL);
}

bool service_run(struct service *service, const char *option, GError **error)
{
    guint last = service->argv->len - 1;
    g_ptr_array_insert(service->argv, (int)last, g_strdup(option));
    bool ok = service_start(service, error) && await_end(service, error);
    g_ptr_array_remove_index(service->argv, last);
    service->delay = 0;
    return ok;
}
