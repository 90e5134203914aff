#include "exec_check.h"

#include "exec_runner.h"
#include "topofs/keeper/failure.h"

#include "topofs/base/text.h"

#include <signal.h>

struct exec_check exec_check_new(const struct worker_config *config, struct check_result *result)
{
    return (struct exec_check){ .config = config, .result = result, .runner = CHILD_TASK_NONE };
}

/* Takes ownership of `cause`, which is NULL for a pass. No cause quotes the command. */
static void conclude(struct exec_check *check, char *cause)
{
    *check->result = (struct check_result){ .is_known = true, .cause = cause };
}

static void fail_to_run(struct exec_check *check, const char *cause)
{
    conclude(check, g_strconcat("the check command could not run: ", cause, NULL));
}

void exec_check_begin(struct exec_check *check)
{
    check->is_queued = check->runner.pid != 0;
    g_autoptr(GError) error = NULL;
    if (!check->is_queued &&
        !child_task_start(&check->runner, "topofs-check", exec_runner_main, check->config, &error))
        fail_to_run(check, error->message);
}

void exec_check_cancel(struct exec_check *check)
{
    check->is_queued = false;
    child_task_hang_up(&check->runner);
}

void exec_check_expire(struct exec_check *check)
{
    exec_check_cancel(check);
    conclude(check, g_strdup_printf("the check command did not end within %s",
                                    text_duration(check->config->spec->check_timeout).text));
}

/* NULL if it is blank. */
static char *captured_text(const struct captured_output *output, bool first_line_only)
{
    g_autofree char *text = text_from_bytes(output->bytes, output->length, sizeof output->bytes);
    g_strchug(text);
    if (first_line_only)
        text[strcspn(text, "\r\n")] = '\0';
    return g_strchomp(text)[0] ? g_steal_pointer(&text) : NULL;
}

static void judge(struct exec_check *check, const struct exec_outcome *outcome)
{
    if (outcome->failure) {
        fail_to_run(check, g_strerror(outcome->failure));
    } else if (outcome->wait_status == 0) {
        conclude(check, NULL);
    } else {
        g_autofree char *how = failure_describe(outcome->wait_status);
        conclude(check, g_strconcat("the check command gave exit=", how, NULL));
        check->result->detail = captured_text(&outcome->output, true);
        check->result->errors = captured_text(&outcome->errors, false);
    }
}

void exec_check_collect(struct exec_check *check, pid_t child)
{
    if (child != check->runner.pid)
        return;
    bool is_awaited = check->runner.socket >= 0;
    struct exec_outcome outcome = { 0 };
    bool has_outcome = child_task_collect(&check->runner, &outcome, sizeof outcome);
    /* What has left the command's process group now counts as the worker's, and ends with it. */
    if (outcome.unfinished > 0) {
        kill(outcome.unfinished, SIGKILL);
        kill(-outcome.unfinished, SIGKILL);
    }
    if (has_outcome && !outcome.unfinished)
        judge(check, &outcome);
    else if (is_awaited)
        fail_to_run(check, "its parent, topofs-check, was killed");
    else if (check->is_queued)
        exec_check_begin(check);
}
