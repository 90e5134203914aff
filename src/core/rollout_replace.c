#include "rollout_replace.h"

#include "liveness.h"
#include "rollout_progress.h"
#include "schedule.h"
#include "surge.h"

#include "topofs/base/each.h"

bool rollout_is_serving(const struct step *step, const struct placement *placement)
{
    return liveness_of(step->state, step->entry, placement).state == WORKER_RUNNING &&
           !placement->leaving_seq;
}

/* A replaced worker that has failed once counts as down until it is stable or fails again. */
static bool has_failed_since_replaced(const struct step *step, const struct placement *placement)
{
    const struct worker_report *report = liveness_of(step->state, step->entry, placement).report;
    return !rollout_is_due(step->topology, placement) && report && report->failures > 0;
}

struct candidate {
    const struct placement *placement; /* NULL if there is none */
    enum placement_action action;
};

struct survey {
    int down;
    int new_and_down;
    /* The first workers of each kind that may be replaced now. */
    struct candidate known_down; /* replacing it costs nothing, and may fix it */
    struct candidate serving;
    /* Of the serving ones on hosts with no room for another, the one whose host has the fewest. */
    struct candidate on_full_host;
    int on_that_host;
};

static enum placement_action action_now(const struct step *step, const struct placement *placement,
                                        bool may_upgrade)
{
    if (assignment_find_replacement(step->assignment, placement->worker))
        return PLACE_KEEP;
    if (may_upgrade && rollout_is_outdated(step->topology, placement)) {
        struct worker_needs needs =
            step_worker_needs(step, placement->worker, topology_current(step->topology)->number);
        if (host_fit_can_replace(step->state, placement, &needs))
            return PLACE_UPGRADE;
    }
    return placement->restart_due ? PLACE_RESTART : PLACE_KEEP;
}

static struct worker_needs next_needs(const struct step *step, struct candidate candidate)
{
    int version = candidate.action == PLACE_UPGRADE ? topology_current(step->topology)->number
                                                    : candidate.placement->version;
    return step_worker_needs(step, candidate.placement->worker, version);
}

static void note_full_host(const struct step *step, struct survey *survey,
                           struct candidate candidate, const struct supervisor_entry *host)
{
    struct worker_needs needs = next_needs(step, candidate);
    if (host_fit_check(host, &needs, host_fit_room(host)) == FIT_OK)
        return;
    int count = 0;
    for (guint i = 0; i < host->assigned_slots->len; i++)
        count +=
            g_array_index(host->assigned_slots, struct assigned_slot, i).topology == step->entry;
    if (survey->on_full_host.placement && count >= survey->on_that_host)
        return;
    survey->on_full_host = candidate;
    survey->on_that_host = count;
}

/* Under `each`, a host that has no room for a surge must not hold up the others. */
static bool can_go_before(const struct step *step, struct candidate later, struct candidate first)
{
    if (!step->topology->each || entry_current_spec(step->entry)->max_surge == 0)
        return false;
    struct worker_needs needs_of_first = next_needs(step, first);
    struct worker_needs needs_of_later = next_needs(step, later);
    return !host_fit_any(step->state, &needs_of_first) &&
           host_fit_any(step->state, &needs_of_later);
}

static struct survey take_survey(const struct step *step)
{
    bool may_surge = entry_current_spec(step->entry)->max_surge > 0;
    bool may_upgrade = rollout_may_upgrade(step->entry);
    struct survey survey = { 0 };
    EACH (const struct placement, placement, step->assignment->placements) {
        bool is_serving = rollout_is_serving(step, placement);
        bool is_down = !is_serving || has_failed_since_replaced(step, placement);
        survey.down += is_down;
        survey.new_and_down += is_down && !rollout_is_due(step->topology, placement);

        struct candidate candidate = { placement, action_now(step, placement, may_upgrade) };
        if (candidate.action == PLACE_KEEP)
            continue;
        struct liveness liveness = liveness_of(step->state, step->entry, placement);
        if (!survey.known_down.placement && liveness_is_known_down(&liveness))
            survey.known_down = candidate;
        if (is_serving &&
            (!survey.serving.placement || can_go_before(step, candidate, survey.serving)))
            survey.serving = candidate;
        if (is_serving && may_surge && !step->topology->each)
            note_full_host(step, &survey, candidate, liveness.supervisor);
    }
    return survey;
}

static bool replace_in_place(struct step *step, struct candidate candidate)
{
    struct plan plan = { .cause = "rollout" };
    plan.actions[candidate.placement->worker] = candidate.action;
    return schedule_workers(step, &plan);
}

static bool replace_serving(struct step *step, const struct survey *survey)
{
    const struct spec *spec = entry_current_spec(step->entry);
    /* A worker that must leave its host goes first, so that a later one can fill the gap. */
    struct candidate next = survey->on_full_host.placement ? survey->on_full_host : survey->serving;
    struct worker_needs needs = next_needs(step, next);
    int surging = assignment_surging(step->assignment);
    /* A surge that is under way gives its slot back, which is worth waiting for. */
    if (spec->max_surge > 0 && (surging > 0 || host_fit_any(step->state, &needs)))
        return surging + survey->new_and_down < spec->max_surge &&
               surge_begin(step, next.placement, &needs, SURGE_ROLLOUT);
    return survey->down < spec->max_unavailable && replace_in_place(step, survey->serving);
}

/*
 * Nothing is replaced until the hosts have the files. Workers that are already down go first. They
 * do not wait for a host that is holding, which may last for days.
 */
bool rollout_replace_next(struct step *step, const struct fetch_progress *fetch)
{
    if (fetch->awaited)
        return false;
    const struct spec *spec = entry_current_spec(step->entry);
    struct survey survey = take_survey(step);
    if (survey.known_down.placement &&
        survey.new_and_down < MAX(spec->max_unavailable, spec->max_surge))
        return replace_in_place(step, survey.known_down);
    return survey.serving.placement && !fetch->held && replace_serving(step, &survey);
}
