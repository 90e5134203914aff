/*
 * Drains one topology's workers, one at a time: it pauses the worker, lets the drain's wait pass,
 * moves the worker, and waits until the replacement runs. With max-surge, it starts the replacement
 * first, and pauses nobody. Workers leave a host that no longer matches `where` in the same way.
 */
#include "drain.h"

#include "health.h"
#include "liveness.h"
#include "schedule.h"
#include "surge.h"

#include "topofs/base/each.h"

static const struct supervisor_entry *host_of(const struct step *step,
                                              const struct placement *placement)
{
    return state_supervisor(step->state, placement->supervisor);
}

static bool awaits_other_topologies(const struct supervisor_entry *host)
{
    EACH_VALUE (const struct topology_entry, entry, host->involved) {
        if (entry->record && !entry->record->each)
            return true;
    }
    return false;
}

static bool may_leave(const struct step *step, const struct placement *placement)
{
    const struct supervisor_entry *host = host_of(step, placement);
    enum eviction eviction = host_fit_eviction(host, entry_placement_spec(step->entry, placement));
    if (eviction == EVICT_NEVER)
        return false;
    /* Such a worker may serve the host's others, as a log shipper does. It only stops. */
    if (step->topology->each && (!placement->has_data || eviction == EVICT_ALWAYS))
        return !supervisor_is_draining(host) || !awaits_other_topologies(host);
    struct worker_needs needs = step_worker_needs(step, placement->worker, placement->version);
    return eviction == EVICT_ALWAYS || host_fit_any(step->state, &needs);
}

/*
 * The next worker may leave once this one runs again. Even a forced drain waits for that, to keep
 * the topology's other workers up, but it does not wait for a replacement that is failing.
 */
static bool await_replacement(struct step *step, const struct placement *replacement)
{
    const struct supervisor_entry *host = state_supervisor(step->state, replacement->drained_from);
    enum eviction eviction =
        host_fit_eviction(host, entry_placement_spec(step->entry, replacement));
    if (eviction != EVICT_NEVER &&
        liveness_of(step->state, step->entry, replacement).state != WORKER_RUNNING &&
        !(eviction == EVICT_ALWAYS && liveness_is_failing(step->state, step->entry, replacement)))
        return false;
    g_clear_pointer(&step_edit_placement(step, replacement->worker)->drained_from, g_free);
    return true;
}

static bool move(struct step *step, const struct placement *placement)
{
    struct plan plan = { .cause =
                             supervisor_is_draining(host_of(step, placement)) ? "drain" : "where" };
    plan.actions[placement->worker] = PLACE_MOVE;
    return schedule_workers(step, &plan);
}

static bool move_when_due(struct step *step, const struct placement *leaving)
{
    /* Unpause it if the drain was called off, or if another worker took the free slot. */
    if (!may_leave(step, leaving)) {
        step_edit_placement(step, leaving->worker)->leaving_seq = 0;
        return true;
    }
    const struct deadline *deadline = &step->entry->drain_pause;
    if (deadline->seq != leaving->leaving_seq || step->now.steady < deadline->due)
        return false;
    return move(step, leaving);
}

/* Only a drain has a wait, so a worker whose host no longer matches moves at once. */
static bool pause_for_drain(struct step *step, const struct placement *placement)
{
    /* Wait while a rollout already has a worker down. */
    if (step->topology->rollout == ROLLOUT_RUNNING &&
        health_assess(step->state, step->entry).starting > 0)
        return false;
    if (!supervisor_is_draining(host_of(step, placement)))
        return move(step, placement);
    struct event *event = step_event(step, "worker-pause");
    event_add_number(event, "worker", placement->worker);
    event_add(event, "supervisor", placement->supervisor);
    step_edit_placement(step, placement->worker)->leaving_seq = event->seq;
    return true;
}

/* Only a forced drain moves a worker that has no spare slot, and that one is paused. */
static bool begin_move(struct step *step, const struct placement *placement)
{
    int max_surge = entry_placement_spec(step->entry, placement)->max_surge;
    if (max_surge == 0)
        return pause_for_drain(step, placement);
    struct liveness liveness = liveness_of(step->state, step->entry, placement);
    if (liveness_is_known_down(&liveness))
        return move(step, placement);
    int surging = assignment_surging(step->assignment);
    if (surging >= max_surge)
        return false;
    struct worker_needs needs = step_worker_needs(step, placement->worker, placement->version);
    return surge_begin(step, placement, &needs, SURGE_DRAIN) ||
           (surging == 0 && pause_for_drain(step, placement));
}

bool drain_advance(struct step *step)
{
    const struct placement *replacement = NULL;
    const struct placement *next = NULL;
    EACH (const struct placement, placement, step->assignment->placements) {
        if (placement->leaving_seq)
            return move_when_due(step, placement);
        if (placement->drained_from)
            replacement = placement;
        if (!next && may_leave(step, placement) &&
            !assignment_find_replacement(step->assignment, placement->worker))
            next = placement;
    }
    if (replacement)
        return await_replacement(step, replacement);
    return next && begin_move(step, next);
}
