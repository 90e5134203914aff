/*
 * Works out a topology's health and its reason. Every mount does so for itself, from the records
 * and the reports.
 */
#include "health.h"

#include "data.h"
#include "fetch.h"
#include "leases.h"
#include "liveness.h"
#include "no_host.h"
#include "rollout_progress.h"
#include "versions.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

static void note_problems(struct assessment *sum, const struct placement *placement,
                          const struct liveness *liveness)
{
    int failures = liveness->report ? liveness->report->failures : 0;
    bool was_moved = placement->failed_on && !liveness->stable;
    if (placement->overdue && liveness->state != WORKER_RUNNING) {
        sum->overdue = placement;
    } else if ((failures > 0 || was_moved) && (!sum->failing || failures > sum->failures)) {
        sum->failing = placement;
        sum->failures = failures;
    }
    if (liveness->state != WORKER_LOST && liveness->report && liveness->report->trouble)
        sum->host_fault = placement;
    if (liveness->state == WORKER_UNREADY && !sum->unready)
        sum->unready = placement;
    if (liveness->state == WORKER_UNKNOWN)
        sum->unknown = placement;
    if (liveness->state == WORKER_LOST)
        sum->lost = placement;
    else if (!liveness->supervisor->report)
        sum->unreported = placement;
}

static void note_host(struct assessment *sum, const struct state *state,
                      const struct topology_entry *entry, const struct placement *placement)
{
    const struct supervisor_entry *host = state_supervisor(state, placement->supervisor);
    if (host_fit_eviction(host, entry_placement_spec(entry, placement)) != EVICT_NEVER)
        sum->draining = placement;
    if (placement->has_data && !entry_bound_folder(state, entry, placement))
        sum->unbound = placement;
    else if (data_is_missing(state, entry, placement))
        sum->data_missing = placement;
}

static enum health health_of(const struct assessment *sum)
{
    bool complete = sum->placed > 0 && sum->placed >= sum->wanted && !sum->failing &&
                    !sum->overdue && !sum->host_fault && !sum->data_missing;
    if (complete && sum->running == sum->placed)
        return HEALTH_HEALTHY;
    if (complete && sum->running + sum->starting == sum->placed)
        return HEALTH_STARTING;
    return sum->running == 0 ? HEALTH_DOWN : HEALTH_DEGRADED;
}

static bool has_failed_run(const struct topology *topology)
{
    return topology->failure && topology->parallelism.workers > 0;
}

static enum health health_of_job(const struct topology_entry *entry)
{
    bool can_run = state_spec(entry, topology_current(entry->record)) && entry->next_due != UNKNOWN;
    return can_run && !has_failed_run(entry->record) ? HEALTH_HEALTHY : HEALTH_DOWN;
}

struct assessment health_assess(const struct state *state, const struct topology_entry *entry)
{
    const struct version *current = topology_current(entry->record);
    struct assessment sum = {
        .wanted = entry_wanted_workers(entry),
        .placed = (int)entry->assignment->placements->len,
    };
    EACH (const struct placement, placement, entry->assignment->placements) {
        struct liveness liveness = liveness_of(state, entry, placement);
        sum.running += liveness.state == WORKER_RUNNING;
        sum.starting += liveness.state == WORKER_STARTING;
        sum.stable += liveness.stable;
        sum.updated += current && placement->version == current->number && !placement->restart_due;
        note_problems(&sum, placement, &liveness);
        note_host(&sum, state, entry, placement);
    }
    EACH (const struct placement, replacement, entry->assignment->replacements)
        sum.being_replaced += !replacement->drained_from;
    bool wants_none = current && sum.wanted == 0 && sum.placed == 0;
    if (entry->record->is_job)
        sum.health = health_of_job(entry);
    else
        sum.health = wants_none ? HEALTH_HEALTHY : health_of(&sum);
    return sum;
}

/* What the shell means by an exit code, and the supervisor by its own words. */
static const char *explain_exit(const char *exit)
{
    if (strcmp(exit, "fetch") == 0)
        return ", its files cannot be fetched";
    if (strcmp(exit, "check") == 0)
        return ", it kept missing its check";
    if (strcmp(exit, "oom") == 0)
        return ", it ran out of memory";
    if (strcmp(exit, "lease") == 0)
        return ", its lease was not renewed";
    if (strcmp(exit, "127") == 0)
        return ", command not found";
    return strcmp(exit, "126") == 0 ? ", command cannot be run" : "";
}

/*
 * It must never quote the worker's output: every user may read `reason`, but only operators may
 * read `errors`.
 */
static char *explain_failures(const struct placement *placement, const struct liveness *liveness)
{
    const struct worker_report *report = liveness->report;
    if (!report || report->failures == 0)
        return g_strdup_printf("crash-loop: worker %d kept failing on %s, and is being tried on %s",
                               placement->worker, placement->failed_on, placement->supervisor);

    GString *reason = g_string_new(NULL);
    g_string_printf(reason, "crash-loop: worker %d on %s has failed ", placement->worker,
                    placement->supervisor);
    if (report->failures == 1)
        g_string_append(reason, "once");
    else
        g_string_append_printf(reason, "%d times in a row", report->failures);
    if (report->exits->len > 0) {
        const struct worker_exit *last = report->exits->pdata[report->exits->len - 1];
        g_string_append_printf(reason, " (exit %s%s): see errors", last->how,
                               explain_exit(last->how));
    }
    return g_string_free(reason, false);
}

static char *explain_loss(const struct topology_entry *entry, const struct assessment *sum)
{
    const char *lost = entry->assignment->lost;
    if (sum->lost && sum->lost->has_data)
        return g_strdup_printf("supervisor-lost: %s has the data of worker %d: bring it back, or "
                               "use \"move %d --without-data\"",
                               sum->lost->supervisor, sum->lost->worker, sum->lost->worker);
    if (sum->lost)
        return g_strdup_printf("supervisor-lost: %s has stopped reporting worker %d",
                               sum->lost->supervisor, sum->lost->worker);
    if (lost && sum->placed < sum->wanted)
        return g_strdup_printf("supervisor-lost: %s is gone, and %d of %d workers have a slot",
                               lost, sum->placed, sum->wanted);
    if (lost)
        return g_strdup_printf("supervisor-lost: the workers of %s are starting elsewhere", lost);
    if (sum->unreported)
        return g_strdup_printf("supervisor-lost: %s has not reported since this mount started",
                               sum->unreported->supervisor);
    return NULL;
}

#define UNKNOWN_KEY                                                                           \
    "unknown-key: this mount does not know a key of its topology file, and cannot place its " \
    "workers: upgrade this mount"

/* NULL if some supervisor could take the first missing worker, once it had free slots. */
static char *explain_no_host(const struct state *state, const struct topology_entry *entry)
{
    g_autoptr(GArray) wanted = assignment_wanted_workers(entry->assignment, entry->record);
    /* Under `each`, no host may match. No worker has this number. */
    int missing = LIMIT_WORKERS;
    for (guint i = wanted->len; i-- > 0;) {
        if (!assignment_find(entry->assignment, g_array_index(wanted, int, i)))
            missing = g_array_index(wanted, int, i);
    }
    struct worker_needs needs =
        needs_of(state, entry, missing,
                 versions_pick_for_new_worker(entry, entry->record, entry->assignment));
    return needs_are_unknown(&needs) ? g_strdup(UNKNOWN_KEY) : no_host_reason(state, &needs);
}

static char *explain_placement(const struct state *state, const struct topology_entry *entry,
                               const struct assessment *sum)
{
    bool is_removing = entry->record->status == STATUS_KILLED && sum->placed == 0;
    g_autofree char *loss = explain_loss(entry, sum);
    if (sum->placed >= sum->wanted || (is_removing && leases_awaited(state, entry->assignment)))
        return g_steal_pointer(&loss);
    g_autofree char *no_host = explain_no_host(state, entry);
    if (loss || no_host)
        return loss && no_host ? g_strconcat(loss, "; ", no_host, NULL)
                               : g_strdup(loss ? loss : no_host);
    return g_strdup_printf("no-slots: %d of %d workers have a slot: add a supervisor or free one",
                           sum->placed, sum->wanted);
}

/* What a worker that has done nothing wrong waits for, or NULL. */
static char *explain_wait(const struct state *state, const struct topology_entry *entry,
                          const struct assessment *sum)
{
    const struct stopping_worker *stopping = leases_awaited(state, entry->assignment);
    if (stopping)
        return g_strdup_printf("exclusive: worker %d may still run on %s, until it has stopped or "
                               "its lease has ended",
                               stopping->worker, stopping->supervisor);
    if (sum->unbound)
        return g_strdup_printf("data-pending: worker %d gets a folder on %s, once every supervisor "
                               "has had heartbeat-timeout to report its own",
                               sum->unbound->worker, sum->unbound->supervisor);
    return NULL;
}

static char *explain_host_fault(const struct state *state, const struct topology_entry *entry,
                                const struct placement *placement)
{
    return g_strdup_printf("host-fault: worker %d on %s: %s", placement->worker,
                           placement->supervisor,
                           liveness_of(state, entry, placement).report->trouble);
}

/* Even a healthy job says what its run waits for. */
static char *explain_job(const struct state *state, const struct topology_entry *entry,
                         const struct assessment *sum)
{
    if (entry->next_due == UNKNOWN)
        return g_strdup_printf("unknown-zone: this mount's host lacks %s, so nothing is due while "
                               "it leads: install tzdata",
                               entry_current_spec(entry)->timezone);
    bool queues = sum->placed < sum->wanted && entry->record->status != STATUS_KILLED;
    g_autofree char *wait = sum->host_fault ? explain_host_fault(state, entry, sum->host_fault)
                            : queues        ? explain_placement(state, entry, sum)
                                            : explain_wait(state, entry, sum);
    if (!has_failed_run(entry->record))
        return g_steal_pointer(&wait);
    return g_strconcat("job-failed: ", entry->record->failure, wait ? "; " : NULL, wait, NULL);
}

char *health_cause(const struct state *state, const struct topology_entry *entry,
                   const struct assessment *sum)
{
    if (entry->record->damage)
        return g_strdup_printf("damaged: %s: kill it and submit it again", entry->record->damage);
    if (!state_spec(entry, topology_current(entry->record)))
        return g_strdup("damaged: its stored topology file cannot be read: apply it again");
    if (entry->assignment->is_placeholder)
        return g_strdup("damaged: its assignment cannot be read: restart it");
    if (entry_has_unknown_key(entry))
        return g_strdup(UNKNOWN_KEY);
    if (entry->record->is_job)
        return explain_job(state, entry, sum);
    if (sum->health == HEALTH_HEALTHY)
        return NULL;

    if (sum->data_missing)
        return g_strdup_printf(
            "data-missing: the folder of worker %d on %s is gone, or has another "
            "id: put it back, or use \"move %d --without-data\"",
            sum->data_missing->worker, sum->data_missing->supervisor, sum->data_missing->worker);
    if (sum->host_fault)
        return explain_host_fault(state, entry, sum->host_fault);
    if (sum->failing) {
        struct liveness liveness = liveness_of(state, entry, sum->failing);
        return explain_failures(sum->failing, &liveness);
    }
    if (sum->unready) {
        const char *miss = liveness_of(state, entry, sum->unready).report->message;
        return g_strdup_printf("check-failing: worker %d on %s: %s", sum->unready->worker,
                               sum->unready->supervisor, miss ? miss : "see heartbeat");
    }
    if (sum->overdue)
        return g_strdup_printf("launch-timeout: worker %d was not running after %s, and is being "
                               "tried again on %s",
                               sum->overdue->worker,
                               text_duration(entry_launch_timeout(state, entry, sum->overdue)).text,
                               sum->overdue->supervisor);
    if (sum->unknown)
        return g_strdup_printf("unknown-state: %s reports worker %d in a state that this release "
                               "does not know: upgrade this mount",
                               sum->unknown->supervisor, sum->unknown->worker);
    char *reason = explain_placement(state, entry, sum);
    return reason ? reason : explain_wait(state, entry, sum);
}

char *health_explain(const struct state *state, const struct topology_entry *entry,
                     const struct assessment *sum)
{
    g_autofree char *cause = health_cause(state, entry, sum);
    g_autofree char *wait = fetch_explain_wait(state, entry);
    if (wait && !cause)
        return g_strconcat("fetching: ", wait, NULL);
    if (!wait && !entry->record->damage)
        wait = rollout_explain_wait(state, entry);
    return cause && wait ? g_strconcat(cause, "; ", wait, NULL) : g_strdup(cause ? cause : wait);
}

/* A full list of errors may have dropped the evidence. */
static bool may_have_failed(const struct errors *errors, const struct version *version)
{
    EACH (const struct error_entry, failure, errors->entries) {
        if (failure->version == version->number)
            return true;
    }
    return errors->entries->len >= LIMIT_ERRORS;
}

/*
 * A rollout replaces failing workers first. So once it has begun, the workers that are left on the
 * first version prove it good only if `errors` shows that none of that version's workers failed.
 */
bool health_first_version_is_done(const struct state *state, const struct topology_entry *entry,
                                  const struct version *version)
{
    if (version->rollout != ROLLOUT_NONE)
        return false;
    bool has_workers = false;
    EACH (const struct placement, placement, entry->assignment->placements) {
        if (placement->version != version->number && may_have_failed(entry->errors, version))
            return false;
        if (placement->version != version->number)
            continue;
        if (!liveness_of(state, entry, placement).stable)
            return false;
        has_workers = true;
    }
    return has_workers;
}

enum deployment health_deployment(const struct topology *topology, const struct assessment *sum)
{
    const struct version *current = topology_current(topology);
    /* A script that starts to wait late must not take the rollback's success for its own. */
    if (!current || current->rollout == ROLLOUT_FAILED || topology->rolled_back)
        return DEPLOYMENT_FAILED;
    if (topology->is_job)
        return DEPLOYMENT_DONE;
    if (topology->rollout == ROLLOUT_RUNNING || sum->being_replaced > 0)
        return DEPLOYMENT_PENDING;
    if (sum->placed >= sum->wanted && sum->updated == sum->placed && sum->stable == sum->placed)
        return DEPLOYMENT_DONE;
    /* A first version has no rollout that could fail, but whoever waits for it must be told. */
    bool was_moved = sum->failing && sum->failing->failed_on;
    bool failed = sum->failures >= FAILURES_TO_HALT_ROLLOUT || was_moved || sum->overdue;
    return failed ? DEPLOYMENT_FAILED : DEPLOYMENT_PENDING;
}

enum deployment health_canary(const struct topology *topology, const struct assessment *sum)
{
    bool have_passed = topology->canary == CANARY_PAUSED || topology->canary == CANARY_PASSED;
    return have_passed ? DEPLOYMENT_DONE : health_deployment(topology, sum);
}
