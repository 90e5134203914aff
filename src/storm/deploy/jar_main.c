#include "jar_main.h"

#include "../wire/conf.h"
#include "../wire/names.h"
#include "java.h"
#include "stand_in.h"
#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/transfer/transfer.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KEPT_OUTPUT_BYTES = 64 * KIB,
    SHOWN_LINES = 20,
    SHOWN_LINE_BYTES = 400,
    SHOWN_NAMES = 5,
};

struct main_process {
    pid_t pid;
    int output;      /* the pipe's reading end, or -1 once it has ended */
    GString *recent; /* the end of the output */
    bool has_timed_out;
    int status;
};

static bool unpack_entry(const struct jar_main *run, GError **error)
{
    const struct deploy_folder *folder = run->folder;
    const struct account *account = run->command->account;
    size_t length = 0;
    const void *bytes = g_bytes_get_data(run->command->files, &length);
    if (length == 0)
        return account_is_ours(account) || lchown(folder->work, account->uid, account->gid) == 0 ||
               fail_errno(error, "cannot give %s to its user", folder->work);
    g_autofree char *path = deploy_folder_path(folder, ENTRY_TAR);
    AUTO_CLOSE int tar = deploy_folder_create(folder, ENTRY_TAR, error);
    if (tar < 0 ||
        !(files_write_all(tar, bytes, length) || fail_errno(error, "cannot write %s", path)))
        return false;
    const struct transfer_job job = { .kind = TRANSFER_UNPACK,
                                      .stall_timeout = run->settings->command_timeout,
                                      .path = folder->work,
                                      .parts = &(struct transfer_part){ path, "./", "the entry" },
                                      .part_count = 1,
                                      .account = account };
    bool is_unpacked = transfer_run(&job, run->cancel_fd, error);
    unlink(path);
    return is_unpacked;
}

static bool check_jar(const struct jar_main *run, const char *path, const char *label,
                      GError **error)
{
    const struct transfer_job job = { .kind = TRANSFER_CHECK_JAR,
                                      .stall_timeout = run->settings->command_timeout,
                                      .path = path,
                                      .label = label,
                                      .account = run->command->account };
    return transfer_run(&job, run->cancel_fd, error);
}

/* Returns whether it has read anything. */
static bool read_output(struct main_process *process)
{
    char bytes[KEPT_OUTPUT_BYTES];
    ssize_t length = process->output < 0 ? -1 : read(process->output, bytes, sizeof bytes);
    if (length == 0)
        files_close(&process->output);
    GString *recent = g_string_append_len(process->recent, bytes, MAX(length, 0));
    if (recent->len > KEPT_OUTPUT_BYTES)
        g_string_erase(recent, 0, (gssize)(recent->len - KEPT_OUTPUT_BYTES));
    return length > 0;
}

static bool serve_until_exit(const struct jar_main *run, struct main_process *process,
                             struct nimbus_stand_in *stand_in, GError **error)
{
    enum {
        EXIT,
        CANCEL,
        OUTPUT,
        CALLS
    };
    AUTO_CLOSE int pidfd = pidfd_open(process->pid, 0);
    if (pidfd < 0)
        return fail_errno(error, "cannot wait for main");
    msec deadline = clock_steady() + run->settings->submit_timeout;
    while (!(process->has_timed_out = clock_steady() >= deadline)) {
        struct pollfd watched[] = { [EXIT] = { pidfd, POLLIN, 0 },
                                    [CANCEL] = { run->cancel_fd, POLLIN, 0 },
                                    [OUTPUT] = { process->output, POLLIN, 0 },
                                    [CALLS] = { stand_in->events, POLLIN, 0 } };
        poll(watched, G_N_ELEMENTS(watched), clock_poll_timeout(deadline));
        if (watched[CANCEL].revents)
            return fail(error, FAULT_INTERRUPTED, "interrupted");
        if (watched[OUTPUT].revents)
            read_output(process);
        if (watched[CALLS].revents && !nimbus_stand_in_serve(stand_in, error))
            return false;
        if (watched[EXIT].revents)
            break;
    }
    return true;
}

/* Until main is reaped, no other process group can have its number. */
static void end_process(struct main_process *process)
{
    kill(process->pid, SIGKILL);
    kill(-process->pid, SIGKILL);
    waitpid(process->pid, &process->status, 0);
    read_output(process);
    files_close(&process->output);
}

static char **lines_of(const GString *output)
{
    g_autofree char *text = text_from_bytes(output->str, output->len, SIZE_MAX);
    return g_strsplit_set(g_strchomp(text), "\r\n", 0);
}

static char *last_lines(char **lines)
{
    GString *shown = g_string_new(NULL);
    int count = 0;
    for (guint i = g_strv_length(lines); i-- > 0 && count < SHOWN_LINES;) {
        g_autofree char *line = text_from_bytes(lines[i], strlen(lines[i]), SHOWN_LINE_BYTES);
        if (!*g_strchomp(g_strdelimit(line, "\t", ' ')))
            continue;
        g_autofree char *marked = g_strdup_printf("main: %s\n", line);
        g_string_prepend(shown, marked);
        count++;
    }
    return g_string_free(shown, false);
}

/* A long trace pushes the line that says what was thrown out of the last lines. */
static char *find_cause(char **lines)
{
    static const char *const starts[] = { "Caused by: ", "Exception in thread ", "Error: " };
    for (guint i = g_strv_length(lines); i-- > 0;) {
        for (size_t start = 0; start < G_N_ELEMENTS(starts); start++) {
            if (g_str_has_prefix(lines[i], starts[start]))
                return text_from_bytes(lines[i], strlen(lines[i]), SHOWN_LINE_BYTES);
        }
    }
    return NULL;
}

static bool check_exit(const struct jar_main *run, const struct main_process *process,
                       const struct nimbus_stand_in *stand_in, char **lines, GError **error)
{
    if (process->has_timed_out)
        return fail(error, FAULT_INVALID, "main has not ended within submit-timeout, %s",
                    text_duration(run->settings->submit_timeout).text);
    if (WIFSIGNALED(process->status))
        return fail(error, FAULT_INVALID, "main was killed by SIG%s",
                    sigabbrev_np(WTERMSIG(process->status)));
    if (WEXITSTATUS(process->status) == 0)
        return true;
    if (stand_in->refused_method)
        return fail(error, FAULT_INVALID,
                    "main has failed after it called %s: here a main may only submit, so take that "
                    "call out",
                    stand_in->refused_method);
    g_autofree char *cause = find_cause(lines);
    return fail(error, FAULT_INVALID, "main has exited with %d%s%s%s", WEXITSTATUS(process->status),
                cause ? " (" : "", cause ? cause : "", cause ? ")" : "");
}

static bool check_submitted(const char *name, const struct nimbus_stand_in *stand_in,
                            GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(stand_in->names->len, SHOWN_NAMES); i++) {
        g_autofree char *escaped = storm_name_escape(stand_in->names->pdata[i]);
        g_string_append_printf(names, "%s%s", i ? ", " : "", escaped);
    }
    if (stand_in->names->len == 0)
        return fail(error, FAULT_INVALID, "main has submitted no topology: check its args");
    if (stand_in->names->len > 1)
        return fail(error, FAULT_INVALID,
                    "main has submitted %u topologies (%s), and may submit only one",
                    stand_in->names->len, names->str);
    if (!g_str_equal(stand_in->submission->name, name))
        return fail(error, FAULT_INVALID, "main has submitted %s, and not %s: check its args",
                    names->str, name);
    return stand_in->jar_size > 0 || fail(error, FAULT_INVALID, "main has uploaded no jar");
}

static bool run_process(struct jar_main *run, struct java_launch *launch,
                        struct nimbus_stand_in *stand_in, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot start main");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    launch->output = ends[1];
    g_autoptr(GString) recent = g_string_new(NULL);
    struct main_process process = { java_start_main(launch, error), ends[0], .recent = recent };
    close(ends[1]);
    if (process.pid < 0) {
        close(ends[0]);
        return false;
    }
    bool is_served = serve_until_exit(run, &process, stand_in, error);
    end_process(&process);
    g_auto(GStrv) lines = lines_of(recent);
    run->last_lines = last_lines(lines);
    return is_served && check_exit(run, &process, stand_in, lines, error) &&
           check_submitted(run->command->name, stand_in, error);
}

static struct storm_submission *take_submission(struct nimbus_stand_in *stand_in, GError **error)
{
    char *conf = storm_conf_without(stand_in->submission->conf, java_stand_in_keys, error);
    if (!conf)
        return NULL;
    g_free(stand_in->submission->conf);
    stand_in->submission->conf = conf;
    return g_steal_pointer(&stand_in->submission);
}

struct storm_submission *jar_main_run(struct jar_main *run, GError **error)
{
    const struct command *command = run->command;
    SCOPED(jar_spec) *spec =
        jar_spec_parse(command->name, command->spec, strlen(command->spec), error);
    if (!spec || !deploy_folder_make_work(run->folder, error) || !unpack_entry(run, error))
        return NULL;
    g_autofree char *path = g_canonicalize_filename(spec->jar, run->folder->work);
    AUTO_CLOSE int jar = check_jar(run, path, spec->jar, error)
                             ? deploy_folder_create(run->folder, NEW_JAR, error)
                             : -1;
    SCOPED(nimbus_stand_in) *stand_in =
        jar < 0 ? NULL : nimbus_stand_in_new(command->account->uid, jar, error);
    if (!stand_in)
        return NULL;
    struct java_launch launch = { .storm_home = run->settings->storm_home,
                                  .spec = spec,
                                  .jar = path,
                                  .folder = run->folder->work,
                                  .account = command->account,
                                  .stand_in_port = stand_in->port };
    return run_process(run, &launch, stand_in, error) ? take_submission(stand_in, error) : NULL;
}
