#include "rollout_replace.h"

#include "liveness.h"
#include "rollout_progress.h"
#include "schedule.h"
#include "surge.h"
#include "surge_order.h"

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
    /* Of struct candidate: the workers of each kind that may be replaced now. */
    GArray *known_down; /* replacing one costs nothing, and may fix it */
    GArray *serving;
    struct candidate to_surge; /* the first of the serving ones to surge */
    struct surge_rank rank;    /* of that one */
};

static void survey_clear(struct survey *survey)
{
    g_array_unref(survey->known_down);
    g_array_unref(survey->serving);
}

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

static void rank_for_surge(const struct step *step, struct survey *survey, GHashTable **domains,
                           struct candidate candidate)
{
    struct worker_needs needs = next_needs(step, candidate);
    if (!*domains)
        *domains = surge_order_domains(step, &needs);
    struct surge_rank rank = surge_order_rank(step, *domains, candidate.placement, &needs);
    if (survey->to_surge.placement && !surge_order_precedes(rank, survey->rank))
        return;
    survey->to_surge = candidate;
    survey->rank = rank;
}

static struct survey take_survey(const struct step *step)
{
    bool may_surge = entry_current_spec(step->entry)->max_surge > 0;
    g_autoptr(GHashTable) domains = NULL;
    bool may_upgrade = rollout_may_upgrade(step->entry);
    struct survey survey = { .known_down = g_array_new(false, false, sizeof(struct candidate)),
                             .serving = g_array_new(false, false, sizeof(struct candidate)) };
    EACH (const struct placement, placement, step->assignment->placements) {
        bool is_serving = rollout_is_serving(step, placement);
        bool is_down = !is_serving || has_failed_since_replaced(step, placement);
        survey.down += is_down;
        survey.new_and_down += is_down && !rollout_is_due(step->topology, placement);

        struct candidate candidate = { placement, action_now(step, placement, may_upgrade) };
        if (candidate.action == PLACE_KEEP)
            continue;
        struct liveness liveness = liveness_of(step->state, step->entry, placement);
        if (liveness_is_known_down(&liveness))
            g_array_append_val(survey.known_down, candidate);
        if (is_serving)
            g_array_append_val(survey.serving, candidate);
        if (is_serving && may_surge)
            rank_for_surge(step, &survey, &domains, candidate);
    }
    return survey;
}

/* Replaces the first `most` of the candidates, but no more than the canaries that are left. */
static bool replace_in_place(struct step *step, const GArray *candidates, int most)
{
    struct plan plan = { .cause = "rollout" };
    int upgrades_left = rollout_upgrades_left(step->entry, step->topology, step->assignment);
    for (int i = 0; i < MIN(most, (int)candidates->len); i++) {
        struct candidate candidate = g_array_index(candidates, struct candidate, i);
        if (candidate.action == PLACE_UPGRADE && upgrades_left-- == 0)
            break;
        plan.actions[candidate.placement->worker] = candidate.action;
    }
    return most > 0 && schedule_workers(step, &plan);
}

static bool replace_serving(struct step *step, const struct survey *survey)
{
    const struct spec *spec = entry_current_spec(step->entry);
    struct candidate next = survey->to_surge.placement
                                ? survey->to_surge
                                : g_array_index(survey->serving, struct candidate, 0);
    struct worker_needs needs = next_needs(step, next);
    int surging = assignment_surging(step->assignment);
    /* A surge that is under way gives its slot back, which is worth waiting for. */
    if (spec->max_surge > 0 && (surging > 0 || host_fit_any(step->state, &needs)))
        return surging + survey->new_and_down < spec->max_surge &&
               surge_begin(step, next.placement, &needs, SURGE_ROLLOUT);
    /* With max-surge, the slot that one worker gives up may let the next ones surge. */
    int allowed = spec->max_unavailable - survey->down;
    return replace_in_place(step, survey->serving, spec->max_surge > 0 ? MIN(allowed, 1) : allowed);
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
    __attribute__((cleanup(survey_clear))) struct survey survey = take_survey(step);
    int allowed = MAX(spec->max_unavailable, spec->max_surge) - survey.new_and_down;
    if (survey.known_down->len > 0 && allowed > 0)
        return replace_in_place(step, survey.known_down, allowed);
    return survey.serving->len > 0 && !fetch->held && replace_serving(step, &survey);
}
