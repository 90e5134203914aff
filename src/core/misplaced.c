#include "misplaced.h"

#include "claims.h"
#include "surge.h"

#include "topofs/base/each.h"

bool misplaced_leave_lost(struct step *step, place_fn place)
{
    struct plan plan = { .cause = "supervisor-lost" };
    const char *lost = NULL;
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        /* Under `each`, it only stops being wanted until its host is back. */
        if (supervisor_is_lost(state_supervisor(step->state, placement->supervisor)) &&
            (!placement->has_data || step->topology->each)) {
            plan.actions[placement->worker] = PLACE_MOVE;
            lost = lost ? lost : placement->supervisor;
        }
    }
    if (!lost || !place(step, &plan))
        return false;
    struct assignment *assignment = step_edit_assignment(step);
    g_free(assignment->lost);
    assignment->lost = g_strdup(lost);
    return true;
}

static bool move(struct step *step, place_fn place, int worker, const char *cause)
{
    struct plan plan = { .cause = cause };
    plan.actions[worker] = PLACE_MOVE;
    return place(step, &plan);
}

static bool is_surplus(const struct step *step, const struct placement *placement)
{
    return (placement->reserved.memory || placement->reserved.cpu) &&
           host_fit_surplus(state_supervisor(step->state, placement->supervisor)) == placement;
}

bool misplaced_leave_overcommitted(struct step *step, place_fn place)
{
    EACH (const struct placement, replacement, step->assignment->replacements) {
        if (is_surplus(step, replacement))
            return surge_give_up(step, replacement->worker, "overcommitted");
    }
    EACH (const struct placement, placement, step->assignment->placements) {
        if (is_surplus(step, placement))
            return move(step, place, placement->worker, "overcommitted");
    }
    return false;
}

static bool has_abandoned_folder(const struct step *step, const struct placement *placement)
{
    const struct supervisor_entry *host = state_supervisor(step->state, placement->supervisor);
    const struct data_folder *folder =
        host->record && host->report
            ? data_folders_find(host->record->folders, step->topology->name, placement->worker)
            : NULL;
    return folder && folder->state == DATA_ABANDONED &&
           data_folders_contain(host->report->folders, folder);
}

bool misplaced_follow_data(struct step *step, place_fn place)
{
    EACH (const struct placement, placement, step->assignment->placements) {
        if (!placement->has_data)
            continue;
        struct binding binding = claims_find(step->state, step->topology->name, placement->worker);
        if (binding.rival || (binding.host && strcmp(binding.host->id, placement->supervisor) != 0))
            return move(step, place, placement->worker, binding.rival ? "data-conflict" : "data");
        if (!binding.host && has_abandoned_folder(step, placement))
            return move(step, place, placement->worker, "data");
        if (!binding.host &&
            supervisor_is_draining(state_supervisor(step->state, placement->supervisor)))
            return move(step, place, placement->worker, "drain");
    }
    return false;
}
