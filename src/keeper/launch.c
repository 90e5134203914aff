#include "launch.h"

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

static void say(const char *label, const char *text)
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
        say("warning: ", warning);
    EACH (const char, variable, variables) {
        g_auto(GStrv) parts = g_strsplit(variable, "=", 2);
        *environment = g_environ_setenv(*environment, parts[0], parts[1], true);
    }
    return true;
}

static bool enter(const char *folder, GError **error)
{
    return chdir(folder) == 0 ||
           fail_errno(error, "cannot enter the directory %s as user %u", folder, geteuid());
}

/* As under systemd. The topology file's own variables win. */
static void name_run(char ***environment)
{
    g_autofree char *uuid = g_uuid_string_random();
    g_autoptr(GString) id = g_string_new(uuid);
    g_string_replace(id, "-", "", 0);
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    *environment = g_environ_setenv(*environment, "INVOCATION_ID", id->str, false);
    *environment = g_environ_setenv(*environment, "SYSTEMD_EXEC_PID", pid, false);
}

/* What the topology file names is opened only after the change of user. */
static bool prepare(const struct launch *launch, char ***environment, GError **error)
{
    const struct worker_config *config = launch->config;
    const struct spec *spec = config->spec;
    g_autofree char *files = g_build_filename(config->folder, WORKER_FILES, NULL);

    /* Before the slot's lock is closed, so that no supervisor finds it free and us unrecorded. */
    if (!process_tree_record_self(launch->record))
        return fail_errno(error, "cannot record the worker's process in state-dir");
    closefrom(STDERR_FILENO + 1);

    name_run(environment);
    if (launch->notify_socket)
        *environment = g_environ_setenv(*environment, "NOTIFY_SOCKET", launch->notify_socket, true);
    return enter(files, error) && account_become(config->account, error) &&
           (!spec->directory || enter(spec->directory, error)) &&
           (!spec->env_file || add_env_file(environment, spec->env_file, error));
}

G_GNUC_NORETURN static void become_worker(const struct launch *launch)
{
    setsid();
    umask(022);
    /* Not the keeper's own, whose flags an earlier run may have set. */
    dup2(open("/dev/null", O_RDWR), STDIN_FILENO);
    dup2(launch->output, STDOUT_FILENO);
    dup2(launch->output, STDERR_FILENO);
    process_reset_signals();

    GError *error = NULL;
    char **environment = g_strdupv(launch->config->environment);
    if (prepare(launch, &environment, &error)) {
        char *argv[] = { "sh", "-c", shell_script_for(launch->config->spec->command), NULL };
        execve(SHELL, argv, environment);
        fail_errno(&error, "cannot run %s", SHELL);
    }
    say("", error->message);
    _exit(EXIT_CANNOT_PREPARE);
}

pid_t launch_worker(const struct launch *launch, GError **error)
{
    pid_t child = fork();
    if (child == 0)
        become_worker(launch);
    if (child < 0)
        fail_errno(error, "cannot start a process");
    return child;
}
