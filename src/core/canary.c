#include "canary.h"

#include "liveness.h"
#include "rollout_progress.h"
#include "versions.h"

#include "topofs/base/each.h"

/* There is nothing to try in a version that has worked before, and that restarts nobody. */
void canary_begin(struct step *step, const struct spec *spec)
{
    const struct topology *topology = step->topology;
    bool is_new = !rollout_is_same_as_current(topology, versions_known_good(topology));
    EACH (const struct placement, placement, step->assignment->placements)
        is_new = is_new || !rollout_is_same_as_current(topology, placement->version);
    if (spec->canary > 0 && is_new)
        step_edit_topology(step)->canary = CANARY_TRIAL;
}

/* Returns how many canaries there are, or 0 while the trial goes on. */
static int count_stable_canaries(const struct step *step)
{
    int count = 0;
    EACH (const struct placement, placement, step->assignment->placements) {
        if (rollout_is_outdated(step->topology, placement))
            continue;
        if (!liveness_of(step->state, step->entry, placement).stable)
            return 0;
        count++;
    }
    int placed = (int)step->assignment->placements->len;
    return count >= MIN(placed, entry_current_spec(step->entry)->canary) ? count : 0;
}

bool canary_finish_trial(struct step *step)
{
    if (!rollout_is_on_trial(step->topology))
        return false;
    /* With no workers wanted, a rollout ends at once, even a paused one. */
    if (parallelism_workers(&step->topology->parallelism) == 0) {
        step_edit_topology(step)->canary = CANARY_NONE;
        return true;
    }
    int canaries = step->topology->canary == CANARY_TRIAL ? count_stable_canaries(step) : 0;
    if (canaries == 0)
        return false;
    bool pauses = entry_current_spec(step->entry)->promote == PROMOTE_MANUAL;
    step_edit_topology(step)->canary = pauses ? CANARY_PAUSED : CANARY_PASSED;
    struct event *event = step_event(step, pauses ? "rollout-paused" : "canary-passed");
    event_add_number(event, "version", topology_current(step->topology)->number);
    event_add_number(event, "canaries", canaries);
    return true;
}

bool canary_promote(struct step *step)
{
    const struct topology *topology = step->topology;
    if (topology->canary == CANARY_TRIAL)
        return fail(step->error, FAULT_BUSY,
                    "the canaries of %s are not stable yet: read wait/topologies/%s/canary first",
                    topology->name, topology->name);
    if (topology->canary != CANARY_PAUSED)
        return fail(step->error, FAULT_BUSY, "%s has no paused rollout: its rollout is %s",
                    topology->name, rollout_names[topology->rollout]);
    int version = topology_current(topology)->number;
    step_edit_topology(step)->canary = CANARY_PASSED;
    event_add_number(step->event, "version", version);
    return step_answer(step, "rolling out version %d to the other workers", version);
}
