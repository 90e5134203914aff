#include "move.h"

#include "claims.h"
#include "liveness.h"
#include "no_host.h"
#include "schedule.h"
#include "surge.h"
#include "versions.h"

static bool is_wanted(const struct step *step, int worker)
{
    g_autoptr(GArray) wanted = assignment_wanted_workers(step->assignment, step->topology);
    for (guint i = 0; i < wanted->len; i++) {
        if (g_array_index(wanted, int, i) == worker)
            return true;
    }
    return false;
}

static bool check_movable(const struct step *step, const struct placement *old,
                          const struct worker_needs *needs)
{
    const struct command *command = step->command;
    const struct supervisor_entry *to =
        command->to ? state_supervisor(step->state, command->to) : NULL;
    if (command->to && (!to || !to->record || to->record->forgotten))
        return fail(step->error, FAULT_NOT_FOUND, "no supervisor is named %s: see supervisors/",
                    command->to);
    if (command->without_data && !needs->has_data)
        return fail(step->error, FAULT_INVALID, "worker %d has no data: leave out --without-data",
                    needs->worker);
    if (step->topology->each && (command->to || !command->without_data))
        return fail(
            step->error, FAULT_INVALID,
            "%s has one worker on each host, so none can move: change where, or drain a host",
            command->name);
    if (needs->rival) {
        g_autofree char *conflict = no_host_explain(step->state, needs);
        return fail(step->error, FAULT_BUSY, "%s", conflict);
    }
    if (needs->has_data && needs->only_on && !command->without_data)
        return fail(step->error, FAULT_BUSY,
                    "worker %d has its data on %s, and data does not move: add --without-data to "
                    "start it on an empty folder",
                    needs->worker, needs->only_on);
    if (!old && !command->without_data)
        return fail(step->error, FAULT_INVALID, "worker %d has no slot to move from: see info",
                    needs->worker);
    return !assignment_find_replacement(step->assignment, needs->worker) ||
           fail(step->error, FAULT_BUSY,
                "a replacement for worker %d is already starting: see info", needs->worker);
}

/* A worker whose folder is missing may start afresh on the same host. */
static void set_destination(const struct step *step, const struct placement *old,
                            struct worker_needs *needs)
{
    const struct each_member *member = assignment_find_member(step->assignment, needs->worker);
    needs->only_on = step->topology->each ? member->supervisor : step->command->to;
    needs->needs_folder = needs->has_data;
    needs->not_on = old && !needs->has_data ? old->supervisor : NULL;
}

static bool check_room(const struct step *step, const struct placement *old,
                       const struct worker_needs *needs)
{
    bool may_stay =
        old && host_fit_status(state_supervisor(step->state, old->supervisor)) == FIT_OK;
    if (may_stay ? host_fit_can_replace(step->state, old, needs) : host_fit_any(step->state, needs))
        return true;
    g_autofree char *cause = no_host_explain(step->state, needs);
    return fail(step->error, FAULT_NO_ROOM, "%s",
                cause ? cause : "no other supervisor has a free slot");
}

static void abandon_folder(struct step *step, int worker)
{
    const char *name = step->topology->name;
    const struct supervisor_entry *host = claims_find(step->state, name, worker).host;
    event_add(step->event, "without-data", "yes");
    if (!host)
        return;
    struct data_folder *folder =
        data_folders_find(step_edit_supervisor(step, host)->folders, name, worker);
    folder->seq = folder->state == DATA_PLANNED ? step->event->seq : 0;
    folder->state = DATA_ABANDONED;
    step_warn(step, "its old folder stays listed on %s until \"discard %s %s %d\"", host->id,
              host->id, name, worker);
}

static bool surges(const struct step *step, const struct placement *old)
{
    return old && entry_placement_spec(step->entry, old)->max_surge > 0 && !old->leaving_seq &&
           liveness_of(step->state, step->entry, old).state == WORKER_RUNNING;
}

bool move_worker(struct step *step)
{
    int worker = step->command->number;
    if (!is_wanted(step, worker))
        return fail(step->error, FAULT_INVALID, "%s has no worker %d: see assignment",
                    step->topology->name, worker);
    const struct placement *old = assignment_find(step->assignment, worker);
    int version = old ? old->version
                      : versions_pick_for_new_worker(step->entry, step->topology, step->assignment);
    struct worker_needs needs = step_worker_needs(step, worker, version);
    event_add_number(step->event, "worker", worker);
    if (old && !step->command->without_data && g_strcmp0(step->command->to, old->supervisor) == 0)
        return step_answer(step, "worker %d is already on %s", worker, old->supervisor);
    if (!check_movable(step, old, &needs))
        return false;
    set_destination(step, old, &needs);
    if (!check_room(step, old, &needs))
        return false;

    if (surges(step, old) && surge_begin(step, old, &needs, SURGE_MOVE))
        return step_answer(step, "moving worker %d to %s, once its replacement runs there", worker,
                           assignment_find_replacement(step->assignment, worker)->supervisor);
    struct plan plan = { .cause = "move", .needs = &needs };
    plan.actions[worker] = PLACE_MOVE;
    schedule_workers(step, &plan);
    const struct placement *moved = assignment_find(step->assignment, worker);
    if (!moved)
        return fail(step->error, FAULT_NO_ROOM, "worker %d cannot be placed now: see info", worker);
    if (needs.has_data)
        abandon_folder(step, worker);
    return step_answer(step, "moving worker %d to %s%s", worker, moved->supervisor,
                       needs.has_data ? ", with an empty folder" : "");
}
