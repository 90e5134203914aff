/* Forks a worker, and sets up its session, user, folder and environment before the exec. */
#include "launch.h"

#include "topofs/keeper/cgroup.h"
#include "topofs/keeper/process_tree.h"
#include "topofs/spec/envfile.h"
#include "topofs/spec/shell.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHELL "/bin/sh"

enum {
    EXIT_CANNOT_PREPARE = 126
};

static void print_to_log(const char *label, const char *text)
{
    g_autofree char *line = g_strdup_printf("topofs: %s%s\n", label, text);
    files_write_all(STDERR_FILENO, line, strlen(line));
}

static bool add_env_file(char ***environment, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    size_t length = 0;
    g_autoptr(GPtrArray) variables = NULL;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (g_file_get_contents(path, &text, &length, NULL))
        variables = envfile_parse(path, text, length, warnings, error);
    else
        fail_errno(error, "cannot read the env-file %s as user %u", path, geteuid());
    if (!variables)
        return false;

    EACH (const char, warning, warnings)
        print_to_log("warning: ", warning);
    EACH (const char, variable, variables) {
        g_auto(GStrv) parts = g_strsplit(variable, "=", 2);
        *environment = g_environ_setenv(*environment, parts[0], parts[1], true);
    }
    return true;
}

static bool enter_directory(const char *folder, GError **error)
{
    return chdir(folder) == 0 ||
           fail_errno(error, "cannot enter the directory %s as user %u", folder, geteuid());
}

/* Sets the variables that systemd gives each run, unless the topology file has set them. */
static void add_run_variables(char ***environment)
{
    g_autofree char *uuid = g_uuid_string_random();
    g_autoptr(GString) id = g_string_new(uuid);
    g_string_replace(id, "-", "", 0);
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    *environment = g_environ_setenv(*environment, "INVOCATION_ID", id->str, false);
    *environment = g_environ_setenv(*environment, "SYSTEMD_EXEC_PID", pid, false);
}

static void detach_child(int output, int errors)
{
    setsid();
    umask(022);
    /* Open /dev/null afresh, since an earlier run may have set flags on the keeper's copy. */
    dup2(open("/dev/null", O_RDWR), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    process_reset_signals();
}

G_GNUC_NORETURN static void exit_unprepared(const GError *error)
{
    print_to_log("", error->message);
    _exit(EXIT_CANNOT_PREPARE);
}

/* Paths from the topology file are opened only after the switch to the worker's user. */
G_GNUC_NORETURN static void exec_as_worker(const struct worker_config *config, const char *command,
                                           char **environment)
{
    closefrom(STDERR_FILENO + 1);
    const struct spec *spec = config->spec;
    char *files = g_build_filename(config->folder, WORKER_FILES, NULL);
    GError *error = NULL;
    if (cgroup_enter(config, &error) && enter_directory(files, &error) &&
        account_become(config->account, &error) &&
        (!spec->directory || enter_directory(spec->directory, &error)) &&
        (!spec->env_file || add_env_file(&environment, spec->env_file, &error))) {
        char *argv[] = { "sh", "-c", shell_script_for(command), NULL };
        execve(SHELL, argv, environment);
        fail_errno(&error, "cannot run %s", SHELL);
    }
    exit_unprepared(error);
}

G_GNUC_NORETURN static void exec_worker(const struct launch *launch)
{
    detach_child(launch->output, launch->output);
    GError *error = NULL;
    if (launch->lease && !lease_bind_process_group(launch->lease, &error))
        exit_unprepared(error);
    /*
     * Record this process before it closes the slot's lock. If the keeper died in between, a
     * supervisor would find the lock free and no record of us.
     */
    if (!process_tree_record_self(launch->record)) {
        fail_errno(&error, "cannot record the worker's process in state-dir");
        exit_unprepared(error);
    }
    char **environment = g_strdupv(launch->config->environment);
    add_run_variables(&environment);
    if (launch->notify_socket)
        environment = g_environ_setenv(environment, "NOTIFY_SOCKET", launch->notify_socket, true);
    exec_as_worker(launch->config, launch->config->spec->command, environment);
}

pid_t launch_worker(const struct launch *launch, GError **error)
{
    pid_t child = fork();
    if (child == 0)
        exec_worker(launch);
    if (child < 0)
        fail_errno(error, "cannot start a process");
    return child;
}

pid_t launch_check(const struct worker_config *config, int output, int errors)
{
    pid_t child = fork();
    if (child == 0) {
        detach_child(output, errors);
        exec_as_worker(config, config->spec->check_target, g_strdupv(config->environment));
    }
    return child;
}

/* The worker's user must own the pipe, or the worker could not open /dev/stdout. */
bool launch_make_pipe(const struct worker_config *config, int ends[2])
{
    return pipe2(ends, O_CLOEXEC) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 &&
           account_give(config->account, ends[1]);
}
