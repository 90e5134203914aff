/* Counts a worker's failures, and computes the back-off before its next start. Pure. */
#include "topofs/keeper/failure.h"

#include "topofs/base/text.h"

#include <sys/wait.h>

#define FIRST_DELAY (SECOND / 2)
#define LONGEST_DELAY (30 * SECOND)

/* The first restart is immediate. Then the delay doubles, from FIRST_DELAY. */
msec failure_back_off(int failures)
{
    msec delay = 0;
    for (int i = 1; i < failures && delay < LONGEST_DELAY; i++)
        delay = delay ? 2 * delay : FIRST_DELAY;
    return MIN(delay, LONGEST_DELAY);
}

void failure_set_output(struct worker_report *report, const char *output)
{
    g_assert(report->exits->len > 0);
    struct worker_exit *newest = report->exits->pdata[report->exits->len - 1];
    g_free(newest->output);
    newest->output = text_from_last_bytes(output, strlen(output), FAILURE_OUTPUT_BYTES);
}

msec failure_record(struct worker_report *report, msec wall, const char *how, const char *output)
{
    /* The leader spots a new exit by its stamp, which must rise even if the clock is set back. */
    if (report->exits->len > 0) {
        const struct worker_exit *last = report->exits->pdata[report->exits->len - 1];
        wall = MAX(wall, last->stamp + 1);
    }
    struct worker_exit *added = worker_report_add_exit(report);
    added->stamp = wall;
    added->how = g_strdup(how);
    failure_set_output(report, output);
    if (report->exits->len > FAILURES_KEPT)
        g_ptr_array_remove_index(report->exits, 0);

    report->state = WORKER_RESTARTING;
    report->stable = false;
    report->restarts++;
    report->failures++;
    return failure_back_off(report->failures);
}

char *failure_describe(int wait_status)
{
    if (WIFEXITED(wait_status))
        return g_strdup_printf("%d", WEXITSTATUS(wait_status));
    const char *name = sigabbrev_np(WTERMSIG(wait_status));
    return name ? g_strconcat("SIG", name, NULL) : g_strdup_printf("SIG%d", WTERMSIG(wait_status));
}
