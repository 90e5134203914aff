/*
 * Reconciles one topology, in stages: see the end of this file for their order. The first stage
 * that finds something to do makes the change, and the later ones do not run. That change marks the
 * topology dirty, so it is reconciled again. Thus no stage sees records that another has half
 * edited.
 */
#include "monitor.h"

#include "data.h"
#include "drain.h"
#include "each.h"
#include "fetch.h"
#include "health.h"
#include "job.h"
#include "job_runs.h"
#include "job_tries.h"
#include "leases.h"
#include "lifecycle.h"
#include "liveness.h"
#include "misplaced.h"
#include "rollout.h"
#include "rollout_progress.h"
#include "schedule.h"
#include "signals.h"
#include "surge.h"
#include "versions.h"
#include "worker_events.h"

#include "topofs/base/each.h"

static bool replace_placeholder(struct step *step)
{
    if (!step->assignment->is_placeholder)
        return false;
    event_add(step_event(step, "repair"), "reason",
              "its assignment was damaged or deleted, so its workers are placed again");
    step->change->audited = true;
    step_edit_assignment(step)->is_placeholder = false;
    return true;
}

/*
 * A stopping worker counts as gone once its supervisor has seen the new orders and no longer
 * reports the worker. An earlier report proves nothing: the worker may have been about to start.
 */
static bool has_ended(const struct step *step, const struct stopping_worker *stopping)
{
    const struct supervisor_entry *supervisor = state_supervisor(step->state, stopping->supervisor);
    if (stopping->lease ? step->now.steady >= leases_safe_at(step->state, stopping)
                        : supervisor_is_lost(supervisor))
        return true;
    const struct report *report = supervisor->report;
    if (!report || report->orders_seq < stopping->stop_seq)
        return false;
    const struct worker_report *worker = report_find(report, stopping->port);
    return !worker || worker->generation != stopping->generation;
}

/* Forgets the stopping workers that are gone, which lets their deferred successors start. */
static bool release_stopped_workers(struct step *step)
{
    const GPtrArray *stopping = step->entry->assignment->stopping;
    for (guint i = stopping->len; i-- > 0;) {
        if (has_ended(step, stopping->pdata[i]))
            g_ptr_array_remove_index(step_edit_assignment(step)->stopping, i);
    }
    return step->change->assignment != NULL;
}

/* The placement must have the longest lease that its orders may grant, so it is never lowered. */
static bool extend_leases(struct step *step)
{
    msec timeout = step->state->policy.heartbeat_timeout;
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        if (placement->lease > 0 && placement->lease < timeout)
            step_edit_placement(step, placement->worker)->lease = timeout;
    }
    return step->change->assignment != NULL;
}

/* A failing worker moves only once: if it fails there too, its code is the likely cause. */
static bool should_move_failing(const struct step *step, const struct liveness *liveness,
                                const struct placement *placement)
{
    if (!liveness->report || liveness->report->failures < FAILURES_TO_MOVE ||
        placement->failed_on || liveness->state == WORKER_LOST ||
        supervisor_is_holding(liveness->supervisor))
        return false;
    struct worker_needs needs = step_worker_needs(step, placement->worker, placement->version);
    needs.not_on = placement->supervisor;
    return (step->topology->rollout != ROLLOUT_RUNNING ||
            step->topology->canary == CANARY_PAUSED) &&
           host_fit_any(step->state, &needs);
}

/*
 * A worker that a rollout will upgrade stays where the new files are being fetched. Each move would
 * start that fetch again, and one that outlasts launch-timeout would never end.
 */
static bool should_move_overdue(const struct step *step, const struct placement *placement)
{
    if (!liveness_is_overdue(step->state, step->entry, placement, step->now.steady))
        return false;
    int rolling = fetch_wanted_numbers(step->entry).rolling;
    return rolling == 0 || placement->version == rolling || !rollout_may_upgrade(step->entry);
}

struct move_decision {
    const char *cause;
    enum placement_action action;
};

static struct move_decision decide_move(const struct step *step, const struct placement *placement)
{
    struct liveness liveness = liveness_of(step->state, step->entry, placement);
    if (liveness_slot_is_unusable(&liveness, placement))
        return (struct move_decision){ "port-blocked", PLACE_MOVE };
    if (should_move_overdue(step, placement))
        return (struct move_decision){ "launch-timeout", PLACE_MOVE_OVERDUE };
    if (liveness_is_dead(step->state, step->entry, placement, step->now.steady))
        return (struct move_decision){ "heartbeat-timeout", PLACE_MOVE };
    if (should_move_failing(step, &liveness, placement))
        return (struct move_decision){ "crash-loop", PLACE_MOVE_FAILING };
    return (struct move_decision){ NULL, PLACE_KEEP };
}

static bool move_broken_worker(struct step *step)
{
    EACH (const struct placement, placement, step->assignment->placements) {
        struct move_decision decision = decide_move(step, placement);
        if (decision.action == PLACE_KEEP)
            continue;
        struct plan plan = { .cause = decision.cause };
        plan.actions[placement->worker] = decision.action;
        return schedule_workers(step, &plan);
    }
    return false;
}

static bool place_missing_workers(struct step *step)
{
    if (!entry_lacks_workers(step->entry))
        return false;
    int version = versions_pick_for_new_worker(step->entry, step->topology, step->assignment);
    g_autoptr(GArray) wanted = assignment_wanted_workers(step->assignment, step->topology);
    for (guint i = 0; i < wanted->len; i++) {
        int worker = g_array_index(wanted, int, i);
        if (assignment_find(step->assignment, worker))
            continue;
        struct worker_needs needs = step_worker_needs(step, worker, version);
        if (host_fit_any(step->state, &needs))
            return schedule_workers(step, &(struct plan){ .cause = "free-slots" });
        if (!needs_differ_by_worker(&needs))
            break;
    }
    return false;
}

/* Updates the placements on a supervisor whose address has changed. Their workers run on. */
static bool follow_addresses(struct step *step)
{
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        const struct supervisor *record =
            state_supervisor(step->state, placement->supervisor)->record;
        if (!record || strcmp(record->host, placement->host) == 0)
            continue;
        struct placement *edited = step_edit_placement(step, placement->worker);
        shared_text_set(&edited->host, record->host);
    }
    if (!step->change->assignment)
        return false;
    schedule_add_event(step, "new-address");
    return true;
}

static int compare_avoidances(const void *a, const void *b)
{
    return ((const struct avoidance *)a)->port - ((const struct avoidance *)b)->port;
}

static void avoid_slot(struct step *step, const char *id, int port)
{
    const struct supervisor_entry *supervisor = state_supervisor(step->state, id);
    if (!supervisor || !supervisor->record || supervisor_avoids_port(supervisor->record, port))
        return;
    struct event *event = step_event(step, "slot-avoided");
    event_add(event, "supervisor", id);
    event_add_number(event, "port", port);

    GArray *avoided = step_edit_supervisor(step, supervisor)->avoided;
    struct avoidance avoidance = { port, event->seq };
    g_array_append_val(avoided, avoidance);
    g_array_sort(avoided, compare_avoidances);
}

/* Notes that a moved worker has recovered. If it runs well, its old slot was at fault. */
static bool record_recovery(struct step *step)
{
    EACH (const struct placement, placement, step->assignment->placements) {
        if (!placement->overdue && !placement->failed_on)
            continue;
        struct liveness liveness = liveness_of(step->state, step->entry, placement);
        if (placement->overdue && liveness.state == WORKER_RUNNING) {
            step_edit_placement(step, placement->worker)->overdue = false;
            return true;
        }
        if (placement->failed_on && liveness.stable) {
            /* If it failed here too, then the move was not what fixed it. */
            if (liveness.report->restarts == 0)
                avoid_slot(step, placement->failed_on, placement->failed_port);
            g_clear_pointer(&step_edit_placement(step, placement->worker)->failed_on, g_free);
            return true;
        }
    }
    return false;
}

static bool record_health(struct step *step)
{
    struct assessment assessment = health_assess(step->state, step->entry);
    if (assessment.unreported || step->topology->damage)
        return false;
    if (step->assignment->lost && assessment.running >= assessment.wanted) {
        g_clear_pointer(&step_edit_assignment(step)->lost, g_free);
        return true;
    }
    if (assessment.health == step->topology->health)
        return false;

    g_autofree char *reason = health_cause(step->state, step->entry, &assessment);
    struct event *event = step_event(step, "health");
    event_add(event, "from", health_names[step->topology->health]);
    event_add(event, "to", health_names[assessment.health]);
    /* The event gets only the reason's first word, which an alert can match. */
    if (reason) {
        reason[strcspn(reason, ":")] = '\0';
        event_add(event, "reason", reason);
    }
    step_edit_topology(step)->health = assessment.health;
    return true;
}

static bool leave_wrong_hosts(struct step *step, place_fn place)
{
    return misplaced_leave_lost(step, place) || misplaced_leave_overcommitted(step, place) ||
           misplaced_follow_data(step, place);
}

bool monitor_and_reassign(struct step *step)
{
    if (leases_are_unknown(step->state, step->entry, step->now.steady))
        return false;
    /* rollout_advance comes before the next two, or they would hide a failure from it. */
    return replace_placeholder(step) || worker_events_record(step) ||
           release_stopped_workers(step) || signals_forget_sent(step) || extend_leases(step) ||
           versions_finish_first(step) || leave_wrong_hosts(step, schedule_workers) ||
           each_follow_hosts(step) || data_plan_folder(step) || rollout_advance(step) ||
           surge_advance(step) || move_broken_worker(step) || place_missing_workers(step) ||
           drain_advance(step) || follow_addresses(step) || record_recovery(step) ||
           record_health(step);
}

/* Its delayed event may have found that exclusive workers were still there. */
static bool finish_removal(struct step *step)
{
    return step->topology->status == STATUS_KILLED && step->assignment->placements->len == 0 &&
           lifecycle_remove(step);
}

bool monitor_only(struct step *step)
{
    return worker_events_record(step) || release_stopped_workers(step) ||
           signals_forget_sent(step) || surge_cancel_all(step) ||
           leave_wrong_hosts(step, schedule_remove_workers) || finish_removal(step) ||
           record_health(step);
}

/* A result comes first: it counts even if its host has been lost since. */
static bool follow_tries(struct step *step)
{
    return job_tries_collect(step) || release_stopped_workers(step) || signals_forget_sent(step) ||
           job_tries_fail_broken(step) || misplaced_leave_overcommitted(step, job_tries_stop) ||
           misplaced_follow_data(step, job_tries_stop) || job_tries_give_up(step) ||
           job_runs_end_if_over(step);
}

bool monitor_job(struct step *step)
{
    if (leases_are_unknown(step->state, step->entry, step->now.steady))
        return false;
    return replace_placeholder(step) || follow_tries(step) || extend_leases(step) ||
           record_health(step) || job_runs_begin_waiting(step) || job_follow_schedule(step) ||
           data_plan_folder(step) || job_tries_place(step) || follow_addresses(step);
}

bool monitor_killed_job(struct step *step)
{
    return follow_tries(step) || finish_removal(step) || record_health(step);
}
