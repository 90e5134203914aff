#include "plan.h"

#include "leases.h"
#include "rollout_progress.h"
#include "versions.h"

const char *plan_failed_on(const struct planned_worker *planned)
{
    bool failed = planned->action == PLACE_MOVE_FAILING || planned->action == PLACE_MOVE_OVERDUE;
    return failed ? planned->old->supervisor : NULL;
}

/* For a rebalance: moves each worker that is on a host where a fresh placement would not put it. */
static void move_surplus(const struct step *step, struct planned_worker *workers, guint count)
{
    SCOPED(candidate_slots) *ideal = candidate_slots_new(step->state, step->entry);
    for (guint i = 0; i < count; i++)
        candidate_slots_take(ideal, &workers[i].needs, NULL);
    for (guint i = 0; i < count; i++) {
        /* We would find no host for a worker whose keys we do not know, so it stays. */
        if (workers[i].old && !needs_are_unknown(&workers[i].needs) &&
            !candidate_slots_match(ideal, workers[i].old) && !workers[i].needs.only_on)
            workers[i].action = PLACE_MOVE;
    }
}

/* A worker whose new version fits nowhere runs on as it is. */
static void upgrade(const struct step *step, struct candidate_slots *candidates,
                    struct planned_worker *planned)
{
    const struct placement *old = planned->old;
    const struct spec *spec = planned->needs.spec;
    bool spreads_anew =
        spec && spec->spread &&
        g_strcmp0(spec->spread, entry_placement_spec(step->entry, old)->spread) != 0;
    struct chosen_slot slot =
        candidate_slots_upgrade(candidates, old, &planned->needs, spreads_anew);
    if (!slot.supervisor) {
        planned->action = PLACE_KEEP;
        planned->needs = step_worker_needs(step, old->worker, old->version);
        return;
    }
    planned->keeps_slot = slot.supervisor == planned->slot.supervisor && slot.port == old->port;
    planned->slot = slot;
}

/*
 * A worker that only one host can take goes first. Then come those that had a placement, so that
 * their numbers and executors last.
 */
enum turn {
    TURN_PINNED,
    TURN_MOVED,
    TURN_NEW,
    TURN_COUNT
};

static enum turn turn_of(const struct planned_worker *planned)
{
    if (planned->needs.only_on)
        return TURN_PINNED;
    return planned->old ? TURN_MOVED : TURN_NEW;
}

static void find_slots(const struct step *step, struct planned_worker *workers, guint count)
{
    SCOPED(candidate_slots) *candidates = candidate_slots_new(step->state, step->entry);
    for (struct planned_worker *planned = workers; planned < workers + count; planned++) {
        planned->keeps_slot = planned->old && planned->action < PLACE_MOVE;
        if (planned->keeps_slot)
            planned->slot = candidate_slots_keep(candidates, planned->old);
    }
    for (struct planned_worker *planned = workers; planned < workers + count; planned++) {
        if (planned->old && planned->action == PLACE_UPGRADE)
            upgrade(step, candidates, planned);
    }
    for (enum turn turn = 0; turn < TURN_COUNT; turn++) {
        for (struct planned_worker *planned = workers; planned < workers + count; planned++) {
            if (!planned->slot.supervisor && turn_of(planned) == turn)
                planned->slot =
                    candidate_slots_take(candidates, &planned->needs, plan_failed_on(planned));
        }
    }
}

static struct planned_worker plan_worker(const struct step *step, const struct plan *plan,
                                         int worker, int for_new)
{
    const struct placement *old = assignment_find(step->assignment, worker);
    enum placement_action action = old ? plan->actions[worker] : PLACE_KEEP;
    int version = old ? old->version : for_new;
    if (action == PLACE_UPGRADE)
        version = topology_current(step->topology)->number;
    bool has_own_needs = plan->needs && plan->needs->worker == worker;
    return (struct planned_worker){ worker, old, action,
                                    .needs = has_own_needs
                                                 ? *plan->needs
                                                 : step_worker_needs(step, worker, version) };
}

GArray *plan_workers(const struct step *step, const struct plan *plan)
{
    GArray *workers = g_array_new(false, false, sizeof(struct planned_worker));
    if (step->entry && leases_are_unknown(step->state, step->entry, step->now.steady))
        return workers;
    g_autoptr(GArray) wanted = assignment_wanted_workers(step->assignment, step->topology);
    int for_new = versions_pick_for_new_worker(step->entry, step->topology, step->assignment);
    int canaries_left = rollout_upgrades_left(step->entry, step->topology, step->assignment);
    for (int i = 0; i < LIMIT_WORKERS && canaries_left > 0; i++)
        canaries_left -= plan->actions[i] == PLACE_UPGRADE;
    g_autofree struct planned_worker *all = g_new(struct planned_worker, wanted->len + 1);
    for (guint i = 0; i < wanted->len; i++) {
        int worker = g_array_index(wanted, int, i);
        if (!assignment_find(step->assignment, worker) && canaries_left-- == 0)
            for_new = versions_known_good(step->topology);
        all[i] = plan_worker(step, plan, worker, for_new);
    }
    if (plan->from_scratch)
        move_surplus(step, all, wanted->len);
    find_slots(step, all, wanted->len);

    for (guint i = 0; i < wanted->len; i++) {
        if (all[i].slot.supervisor)
            g_array_append_val(workers, all[i]);
    }
    return workers;
}
