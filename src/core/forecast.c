#include "forecast.h"

#include "each.h"
#include "job_tries.h"
#include "rollout.h"
#include "rollout_progress.h"
#include "schedule.h"
#include "state_edit.h"

#include "topofs/base/each.h"

struct forecast {
    const struct state *state;
    const struct command *command;
    const struct change *change;
    struct moment now;
    /* It borrows the reports and the topology files, and the slots of what it has not copied. */
    struct state *copy;
};

static void copy_supervisor(struct state *copy, const struct supervisor_entry *original)
{
    struct supervisor_entry *supervisor = state_ensure_supervisor(copy, original->id);
    if (original->record)
        state_swap_supervisor(copy, original->id, supervisor_copy(original->record));
    supervisor->report = original->report;
    supervisor->present = original->present;
    supervisor->silent = original->silent;
    g_array_append_vals(supervisor->assigned_slots, original->assigned_slots->data,
                        original->assigned_slots->len);
    g_array_append_vals(supervisor->further_slots, original->further_slots->data,
                        original->further_slots->len);
    supervisor->reserved = original->reserved;
    occupancy_recount(copy, supervisor);
}

static struct state *copy_supervisors(const struct forecast *forecast)
{
    const struct change *change = forecast->change;
    struct state *copy = state_new(&forecast->state->policy, forecast->now.steady);
    copy->seq = change->seq;
    copy->loaded = copy->trusted_since = forecast->state->trusted_since;
    state_set_format(copy, change->format);
    EACH_VALUE (const struct supervisor_entry, supervisor, forecast->state->supervisors)
        copy_supervisor(copy, supervisor);
    if (change->supervisor)
        supervisor_free(state_swap_supervisor(copy, change->supervisor_id,
                                              supervisor_copy(change->supervisor)));
    return copy;
}

static void free_copy(struct state *copy)
{
    EACH_VALUE (struct supervisor_entry, supervisor, copy->supervisors)
        supervisor->report = NULL;
    EACH_VALUE (struct topology_entry, entry, copy->topologies) {
        EACH (struct stored_spec, stored, entry->specs)
            stored->spec = NULL;
    }
    state_free(copy);
}

/* Returns the copy's entry, with the command's change in it. */
static struct topology_entry *copy_topology(const struct forecast *forecast, const char *id)
{
    struct state *copy = forecast->copy;
    const struct topology_entry *original = state_topology(forecast->state, id);
    const struct change *change = forecast->change;
    state_swap_topology(copy, id,
                        topology_copy(change->topology ? change->topology : original->record));
    struct topology_entry *entry = state_topology(copy, id);
    if (original) {
        EACH (const struct stored_spec, stored, original->specs)
            state_swap_spec(copy, id, stored->source, stored->spec);
        assignment_free(state_swap_assignment(copy, id, assignment_copy(original->assignment)));
    }
    if (change->spec)
        state_swap_spec(copy, id, change->source, change->spec);
    if (change->assignment)
        assignment_free(state_swap_assignment(copy, id, assignment_copy(change->assignment)));
    return entry;
}

static void swap_in(const struct forecast *forecast, struct change *taken)
{
    SCOPED(change) *change = taken;
    if (change)
        change_swap(change, forecast->copy);
}

static void place(const struct forecast *forecast, const struct topology_entry *entry,
                  const struct plan *plan)
{
    struct step step = step_begin(forecast->copy, entry, forecast->now);
    each_update_members(&step);
    swap_in(forecast, step_end(&step, schedule_workers(&step, plan)));
}

static void end_wait(const struct forecast *forecast, struct topology_entry *entry)
{
    entry->record->wait = 0;
    enum trigger end = entry->record->status == STATUS_KILLED ? ON_REMOVE : ON_DO_REBALANCE;
    swap_in(forecast, core_fire(forecast->copy, entry->id, end, forecast->now));
}

static void finish_restart(const struct forecast *forecast, struct topology_entry *entry)
{
    struct plan plan = { 0 };
    EACH (const struct placement, placement, entry->assignment->placements) {
        if (forecast->command->number < 0 || forecast->command->number == placement->worker)
            plan.actions[placement->worker] = PLACE_RESTART;
    }
    place(forecast, entry, &plan);
}

static void finish_rollout(const struct forecast *forecast, struct topology_entry *entry)
{
    bool begins = entry->record->rollout_seq > forecast->state->seq;
    if (!begins && forecast->command->verb != VERB_PROMOTE)
        return;

    entry->record->canary = CANARY_NONE;
    struct plan plan = { 0 };
    EACH (struct placement, placement, entry->assignment->placements) {
        bool is_outdated = rollout_is_outdated(entry->record, placement);
        if (is_outdated && !rollout_keeps_process(forecast->copy, entry, entry->record, placement))
            plan.actions[placement->worker] = PLACE_UPGRADE;
        else if (placement->restart_due)
            plan.actions[placement->worker] = PLACE_RESTART;
        else if (is_outdated)
            placement->version = topology_current(entry->record)->number;
    }
    place(forecast, entry, &plan);

    const struct spec *spec = state_spec(entry, topology_current(entry->record));
    struct step step = step_begin(forecast->copy, entry, forecast->now);
    swap_in(forecast, step_end(&step, spec && rollout_apply_file_counts(&step, spec)));
}

/* A surge has not moved the worker yet. */
static void finish_move(const struct forecast *forecast, struct topology_entry *entry)
{
    int worker = forecast->command->number;
    struct assignment *next = assignment_copy(entry->assignment);
    struct placement *replacement = assignment_find_replacement(next, worker);
    guint index = 0;
    if (g_ptr_array_find(next->replacements, replacement, &index)) {
        g_ptr_array_remove(next->placements, assignment_find(next, worker));
        g_ptr_array_add(next->placements, g_ptr_array_steal_index(next->replacements, index));
        assignment_sort(next);
    }
    assignment_free(state_swap_assignment(forecast->copy, entry->id, next));
}

/* A drain that is not forced leaves a worker where it is, if no other host can take it. */
static void vacate_supervisor(const struct forecast *forecast, struct topology_entry *entry)
{
    const struct command *command = forecast->command;
    const struct supervisor_entry *host = state_supervisor(forecast->copy, command->name);
    if (entry->record->status == STATUS_KILLED || entry->record->damage)
        return;
    bool is_forced = command->force || command->verb == VERB_FORGET || entry->record->each;
    struct plan plan = { 0 };
    EACH (const struct placement, placement, entry->assignment->placements) {
        struct worker_needs needs =
            needs_of(forecast->copy, entry, placement->worker, placement->version);
        if (strcmp(placement->supervisor, host->id) == 0 &&
            (!placement->has_data || command->force) &&
            (is_forced || assignment_find_replacement(entry->assignment, placement->worker) ||
             host_fit_any(forecast->copy, &needs)))
            plan.actions[placement->worker] = PLACE_MOVE;
    }
    place(forecast, entry, &plan);
}

static void place_missing_workers(const struct forecast *forecast, struct topology_entry *entry)
{
    if (!status_pending_event(entry->record->status) && !entry->record->damage)
        place(forecast, entry, &(struct plan){ 0 });
}

/* What the leader goes on to do, after the change of each verb. The others are done at once. */
static void (*const sequels[VERB_COUNT])(const struct forecast *, struct topology_entry *) = {
    [VERB_KILL] = end_wait,
    [VERB_REBALANCE] = end_wait,
    [VERB_APPLY] = finish_rollout,
    [VERB_ROLLBACK] = finish_rollout,
    [VERB_PROMOTE] = finish_rollout,
    [VERB_RESTART] = finish_restart,
    [VERB_MOVE] = finish_move,
    [VERB_DRAIN] = vacate_supervisor,
    [VERB_FORGET] = vacate_supervisor,
    [VERB_RESUME] = place_missing_workers,
};

static void take_step(const struct forecast *forecast, const struct topology_entry *entry,
                      step_fn stage)
{
    struct step step = step_begin(forecast->copy, entry, forecast->now);
    swap_in(forecast, step_end(&step, stage(&step)));
}

static void follow_command(const struct forecast *forecast, struct topology_entry *entry)
{
    enum verb verb = forecast->command->verb;
    if (sequels[verb] && (!entry->record->is_job || verb == VERB_KILL)) {
        sequels[verb](forecast, entry);
    } else if (entry->record->is_job && verb_is_for_supervisor(verb)) {
        take_step(forecast, entry, job_tries_fail_broken);
        if (entry->record->status != STATUS_KILLED)
            take_step(forecast, entry, job_tries_place);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct topology_entry *const *)a)->record->name,
                  (*(struct topology_entry *const *)b)->record->name);
}

/* The ids of the topologies that a supervisor's verb may affect, by name. */
static GPtrArray *affected_by_supervisor(const struct forecast *forecast)
{
    const struct state *state = forecast->state;
    bool adds_slots = forecast->command->verb == VERB_RESUME;
    GHashTable *candidates =
        adds_slots ? state->topologies : state_supervisor(state, forecast->command->name)->involved;
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    EACH_VALUE (struct topology_entry, entry, candidates) {
        if (entry->record && (!adds_slots || entry_lacks_workers(entry) || entry->record->each))
            g_ptr_array_add(entries, entry);
    }
    g_ptr_array_sort(entries, compare_names);
    GPtrArray *ids = g_ptr_array_new();
    EACH (const struct topology_entry, entry, entries)
        g_ptr_array_add(ids, entry->id);
    return ids;
}

void forecast_command(const struct state *state, const struct command *command,
                      const struct change *change, struct moment now, forecast_fn report,
                      void *context)
{
    struct forecast forecast = { state, command, change, now, NULL };
    forecast.copy = copy_supervisors(&forecast);
    g_autoptr(GPtrArray) ids = verb_is_for_supervisor(command->verb)
                                   ? affected_by_supervisor(&forecast)
                                   : g_ptr_array_new();
    if (change->topology_id)
        g_ptr_array_add(ids, change->topology_id);

    SCOPED(assignment) *none = assignment_new();
    EACH (const char, id, ids) {
        const struct topology_entry *original = state_topology(state, id);
        struct topology_entry *entry = copy_topology(&forecast, id);
        follow_command(&forecast, entry);
        report(context, original ? original->record->name : command->name,
               original ? original->assignment : none, entry->assignment);
    }
    free_copy(forecast.copy);
}
