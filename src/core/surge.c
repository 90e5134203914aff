#include "surge.h"

#include "candidate_slots.h"
#include "endpoints.h"
#include "liveness.h"
#include "rollout_progress.h"
#include "schedule.h"

#include "topofs/base/each.h"

static const char *cause_of(const struct step *step, const struct placement *replacement)
{
    if (replacement->for_rollout)
        return "rollout";
    if (replacement->for_move)
        return "move";
    if (!replacement->drained_from)
        return "restart";
    return supervisor_is_draining(state_supervisor(step->state, replacement->drained_from))
               ? "drain"
               : "where";
}

static struct spare_slot find_spare(const struct step *step, const struct placement *old,
                                    const struct worker_needs *needs)
{
    g_assert(step->assignment == step->entry->assignment);
    return candidate_slots_find_spare(step->state, step->entry, old, needs);
}

static struct placement *add_replacement(const struct step *step, struct assignment *next,
                                         const struct worker_needs *needs,
                                         const struct chosen_slot *slot)
{
    const struct placement *old = assignment_find(step->assignment, needs->worker);
    bool stays_on_host = strcmp(slot->supervisor->id, old->supervisor) == 0;
    struct placement *replacement = schedule_new_placement(step, needs, slot);
    replacement->moved_from = g_strdup(stays_on_host ? old->moved_from : old->supervisor);
    g_ptr_array_add(next->replacements, replacement);
    assignment_sort(next);
    return replacement;
}

bool surge_begin(struct step *step, const struct placement *old, const struct worker_needs *needs,
                 enum surge_cause cause)
{
    g_assert(!assignment_find_replacement(step->assignment, old->worker));
    struct spare_slot spare = find_spare(step, old, needs);
    if (!spare.slot.supervisor || (cause == SURGE_ROLLOUT && spare.better_one_follows))
        return false;

    struct assignment *next = assignment_copy(step->assignment);
    struct placement *replacement = add_replacement(step, next, needs, &spare.slot);
    replacement->for_move = cause == SURGE_MOVE;
    replacement->for_rollout = cause == SURGE_ROLLOUT;
    replacement->drained_from = cause == SURGE_DRAIN ? g_strdup(old->supervisor) : NULL;
    return schedule_replace_assignment(step, next, cause_of(step, replacement));
}

static bool switch_to(struct step *step, const struct placement *replacement)
{
    struct assignment *next = assignment_copy(step->assignment);
    struct placement *old = assignment_find(next, replacement->worker);
    schedule_stop(step, next, old);
    g_ptr_array_remove(next->placements, old);

    guint index = 0;
    g_ptr_array_find(step->assignment->replacements, replacement, &index);
    struct placement *placement = g_ptr_array_steal_index(next->replacements, index);
    placement->for_rollout = placement->for_move = false;
    g_clear_pointer(&placement->failed_on, g_free);
    g_ptr_array_add(next->placements, placement);
    assignment_sort(next);
    return schedule_replace_assignment(step, next, cause_of(step, replacement));
}

static void remove_replacement(const struct step *step, struct assignment *next, int worker)
{
    struct placement *replacement = assignment_find_replacement(next, worker);
    schedule_stop(step, next, replacement);
    g_ptr_array_remove(next->replacements, replacement);
}

static bool cancel(struct step *step, bool rollout_only)
{
    if (step->assignment->replacements->len == 0)
        return false;
    struct assignment *next = assignment_copy(step->assignment);
    EACH (const struct placement, replacement, step->assignment->replacements) {
        if (replacement->for_rollout || !rollout_only)
            remove_replacement(step, next, replacement->worker);
    }
    return schedule_replace_assignment(step, next, "surge-canceled");
}

bool surge_give_up(struct step *step, int worker, const char *cause)
{
    struct assignment *next = assignment_copy(step->assignment);
    remove_replacement(step, next, worker);
    return schedule_replace_assignment(step, next, cause);
}

bool surge_cancel_rollout(struct step *step)
{
    return cancel(step, true);
}

bool surge_cancel_all(struct step *step)
{
    return cancel(step, false);
}

/* How the old worker is being evicted, if that made the replacement. */
static enum eviction eviction_of(const struct step *step, const struct placement *replacement)
{
    const struct placement *old = assignment_find(step->assignment, replacement->worker);
    const struct supervisor_entry *host = state_supervisor(step->state, old->supervisor);
    return replacement->drained_from
               ? host_fit_eviction(host, entry_placement_spec(step->entry, old))
               : EVICT_NEVER;
}

static bool has_failed(const struct liveness *liveness)
{
    return liveness->report && liveness->report->failures > 0;
}

/* One that has failed must be stable again first. A forced drain does not wait for that. */
static bool is_ready(const struct step *step, const struct placement *replacement,
                     const struct liveness *liveness)
{
    const struct placement *old = assignment_find(step->assignment, replacement->worker);
    if (liveness->state == WORKER_RUNNING && liveness->supervisor->present &&
        !has_failed(liveness) &&
        (!liveness->report->unlisted || !endpoints_list(step->state, step->entry, old)))
        return true;
    return eviction_of(step, replacement) == EVICT_ALWAYS &&
           (has_failed(liveness) || liveness->state == WORKER_UNREADY ||
            liveness_is_overdue(step->state, step->entry, replacement, step->now.steady));
}

static bool is_unwanted(const struct step *step, const struct placement *replacement,
                        const struct liveness *liveness)
{
    /* A drain's failing replacement must not hold up the rollout that may be the mend. */
    bool blocks_rollout = has_failed(liveness) && !replacement->for_rollout &&
                          rollout_is_outdated(step->topology, replacement) &&
                          rollout_may_upgrade(step->entry);
    return blocks_rollout || supervisor_is_holding(liveness->supervisor) ||
           host_fit_eviction(liveness->supervisor,
                             entry_placement_spec(step->entry, replacement)) != EVICT_NEVER ||
           (replacement->drained_from && eviction_of(step, replacement) == EVICT_NEVER);
}

/*
 * The cause for which to give a replacement up, or NULL. A rollout or a drain then makes another.
 * A rollout has already halted for one that fails, and a drain waits for it to recover.
 */
static const char *cause_to_give_up(const struct step *step, const struct placement *replacement,
                                    const struct liveness *liveness)
{
    if (supervisor_is_lost(liveness->supervisor))
        return "supervisor-lost";
    if (liveness_slot_is_unusable(liveness, replacement))
        return "port-blocked";
    if (liveness_is_overdue(step->state, step->entry, replacement, step->now.steady))
        return "launch-timeout";
    if (liveness_is_dead(step->state, step->entry, replacement, step->now.steady))
        return "heartbeat-timeout";
    if (is_unwanted(step, replacement, liveness))
        return "surge-canceled";
    bool is_for_one_worker = !replacement->for_rollout && !replacement->drained_from;
    if (is_for_one_worker && liveness->report &&
        liveness->report->restarts >= FAILURES_TO_HALT_ROLLOUT)
        return "crash-loop";
    return NULL;
}

/*
 * The old worker runs, so the host of a drain's replacement is the likely cause of its trouble. As
 * any worker does, it moves whenever it is late, but only once for failing.
 */
static bool try_other_host(struct step *step, const struct placement *replacement,
                           const struct liveness *liveness)
{
    bool is_late = liveness_is_overdue(step->state, step->entry, replacement, step->now.steady);
    bool keeps_failing = liveness->report && liveness->report->failures >= FAILURES_TO_MOVE;
    if (eviction_of(step, replacement) == EVICT_NEVER ||
        !(is_late || (keeps_failing && !replacement->failed_on)))
        return false;
    const struct placement *old = assignment_find(step->assignment, replacement->worker);
    struct worker_needs needs = step_worker_needs(step, old->worker, replacement->version);
    struct chosen_slot slot = find_spare(step, old, &needs).slot;
    if (!slot.supervisor || slot.supervisor == liveness->supervisor)
        return false;

    struct assignment *next = assignment_copy(step->assignment);
    remove_replacement(step, next, replacement->worker);
    struct placement *moved = add_replacement(step, next, &needs, &slot);
    moved->drained_from = g_strdup(replacement->drained_from);
    moved->failed_on = g_strdup(replacement->supervisor);
    moved->failed_port = replacement->port;
    return schedule_replace_assignment(step, next, is_late ? "launch-timeout" : "crash-loop");
}

bool surge_advance(struct step *step)
{
    EACH (const struct placement, replacement, step->assignment->replacements) {
        struct liveness liveness = liveness_of(step->state, step->entry, replacement);
        if (is_ready(step, replacement, &liveness))
            return switch_to(step, replacement);
        if (try_other_host(step, replacement, &liveness))
            return true;
        const char *cause = cause_to_give_up(step, replacement, &liveness);
        if (cause)
            return surge_give_up(step, replacement->worker, cause);
    }
    return false;
}
