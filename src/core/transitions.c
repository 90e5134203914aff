/* The state machine, and the ways into it. */
#include "step.h"

#include <inttypes.h>

/* An empty cell refuses a verb with EBUSY, and ignores an internal event. */
static const step_fn transitions[STATUS_COUNT][TRIGGER_COUNT] = {
    /* clang-format off */
    [STATUS_ACTIVE] = {
        [VERB_ACTIVATE]   = change_nothing,
        [VERB_DEACTIVATE] = deactivate_topology,
        [VERB_REBALANCE]  = begin_rebalance,
        [VERB_KILL]       = begin_kill,
        [VERB_APPLY]      = apply_version,
        [VERB_ROLLBACK]   = roll_back,
        [VERB_SCALE]      = scale_topology,
        [VERB_RESTART]    = restart_workers,
        [ON_MONITOR]      = monitor_and_reassign,
        [ON_STARTUP]      = arm_waits,
    },
    [STATUS_INACTIVE] = {
        [VERB_ACTIVATE]   = activate_topology,
        [VERB_DEACTIVATE] = change_nothing,
        [VERB_REBALANCE]  = begin_rebalance,
        [VERB_KILL]       = begin_kill,
        [VERB_APPLY]      = apply_version,
        [VERB_ROLLBACK]   = roll_back,
        [VERB_SCALE]      = scale_topology,
        [VERB_RESTART]    = restart_workers,
        [ON_MONITOR]      = monitor_and_reassign,
        [ON_STARTUP]      = arm_waits,
    },
    [STATUS_REBALANCING] = {
        [VERB_KILL]       = begin_kill,
        [ON_MONITOR]      = monitor_only,
        [ON_DO_REBALANCE] = do_rebalance,
        [ON_STARTUP]      = arm_waits,
    },
    [STATUS_KILLED] = {
        [VERB_KILL]       = hasten_kill,
        [ON_MONITOR]      = monitor_only,
        [ON_REMOVE]       = remove_topology,
        [ON_STARTUP]      = arm_waits,
    },
    /* clang-format on */
};

/* Of a damaged record nothing is known but that it can be killed. */
static step_fn transition_for(const struct topology *topology, int trigger)
{
    if (topology->damage && topology->status != STATUS_KILLED && trigger != VERB_KILL)
        return trigger == ON_MONITOR ? monitor_only : NULL;
    return transitions[topology->status][trigger];
}

static bool refuse_busy(const struct step *step)
{
    const struct topology *topology = step->topology;
    if (!status_pending_event(topology->status))
        return fail(step->error, FAULT_BUSY, "%s is damaged (%s): only \"kill\" is accepted",
                    topology->name, topology->damage);
    return fail(step->error, FAULT_BUSY, "%s is %s (%s in %s): only \"kill\" is accepted now",
                topology->name, status_names[topology->status],
                topology->status == STATUS_KILLED ? "removal" : "placement",
                wait_left_text(step).text);
}

static void add_statuses(struct event *event, const char *from, const char *to)
{
    const char *const fields[] = { "from", from, "to", to };
    for (int i = 0; i < (int)G_N_ELEMENTS(fields); i++)
        g_ptr_array_insert(event->fields, i, g_strdup(fields[i]));
}

static bool command_new_topology(struct step *step)
{
    struct topology *topology = topology_new();
    topology->name = g_strdup(step->command->name);
    topology->id = g_strdup_printf("%s-%" PRId64 "-%" PRId64, topology->name, step->state->seq + 1,
                                   step->now.wall / SECOND);
    step->change->topology_id = g_strdup(topology->id);
    replace_topology(step, topology);
    replace_assignment(step, assignment_new());

    step->event = step_event(step, verb_name(step->command->verb));
    if (!topology_name_check(topology->name, step->error) || !submit_topology(step))
        return false;
    add_statuses(step->event, NULL, status_names[topology->status]);
    return true;
}

static bool command_topology(struct step *step)
{
    const struct command *command = step->command;
    if (command->id && (!step->entry || strcmp(command->id, step->entry->id) != 0))
        return fail(step->error, FAULT_NOT_FOUND, "this %s has been removed%s", command->name,
                    step->entry ? ", and its name is now another topology's" : "");
    if (!step->entry && verb_takes_files(command->verb))
        return command_new_topology(step);
    if (!step->entry)
        return fail(step->error, FAULT_NOT_FOUND, "no topology is named %s: see index",
                    command->name);

    enum status from = step->topology->status;
    if (command->verb == VERB_SUBMIT)
        return fail(step->error, FAULT_EXISTS, "%s already exists, and is %s: %s", command->name,
                    status_names[from],
                    from == STATUS_KILLED ? "wait until it is removed"
                                          : "use \"apply\" to change it, or pick another name");
    step_fn transition = transition_for(step->topology, (int)command->verb);
    if (!transition)
        return refuse_busy(step);

    step->event = step_event(step, verb_name(command->verb));
    if (!transition(step))
        return false;
    add_statuses(step->event, status_names[from], status_names[step->topology->status]);
    return true;
}

struct change *core_command(const struct state *state, const struct command *command,
                            struct moment now, GError **error)
{
    bool for_supervisor = verb_is_for_supervisor(command->verb);
    struct step step =
        step_begin(state, for_supervisor ? NULL : state_named(state, command->name), now);
    step.command = command;
    step.error = error;
    if (!(for_supervisor ? command_supervisor(&step) : command_topology(&step)))
        return step_end(&step, false);

    event_add(step.event, "user", command->user);
    event_add(step.event, "host", command->host);
    if (command->reason)
        event_add(step.event, "reason", command->reason);
    step.change->audited = true;
    return step_end(&step, true);
}

struct change *core_fire(const struct state *state, const char *topology_id, enum trigger trigger,
                         struct moment now)
{
    const struct topology_entry *entry = state_topology(state, topology_id);
    step_fn transition =
        entry && entry->record ? transition_for(entry->record, (int)trigger) : NULL;
    if (!transition)
        return NULL;
    struct step step = step_begin(state, entry, now);
    return step_end(&step, transition(&step));
}

bool core_has_work(const struct state *state)
{
    return !worklist_is_empty(&state->dirty_supervisors) ||
           !worklist_is_empty(&state->dirty_topologies) ||
           (state->free_slots > 0 && !worklist_is_empty(&state->waiting_for_slots)) ||
           !worklist_is_empty(&state->tick_reviews);
}

static struct change *next_supervisor(struct state *state, struct moment now)
{
    g_autofree char *id = worklist_take(&state->dirty_supervisors);
    const struct supervisor_entry *supervisor = state_supervisor(state, id);
    struct step step = step_begin(state, NULL, now);
    return step_end(&step, supervisor && review_supervisor(&step, supervisor));
}

static bool lacks_slots(const struct topology_entry *entry)
{
    return entry && entry->record &&
           (int)entry->assignment->placements->len <
               parallelism_workers(&entry->record->parallelism);
}

struct change *core_next(struct state *state, struct moment now)
{
    if (!worklist_is_empty(&state->dirty_supervisors))
        return next_supervisor(state, now);

    g_autofree char *id = worklist_take(&state->dirty_topologies);
    if (!id && state->free_slots > 0)
        id = worklist_take(&state->waiting_for_slots);
    if (!id)
        id = worklist_take(&state->tick_reviews);
    if (!id)
        return NULL;
    if (state->free_slots == 0 && lacks_slots(state_topology(state, id)))
        worklist_add(&state->waiting_for_slots, id);
    return core_fire(state, id, ON_MONITOR, now);
}

struct change *core_announce_leader(const struct state *state, const char *host, int64_t term,
                                    struct moment now)
{
    struct step step = step_begin(state, NULL, now);
    struct event *event = step_event(&step, "leader");
    event_add(event, "host", host);
    event_add_number(event, "term", term);
    return step_end(&step, true);
}

struct change *core_repair(const struct state *state, const char *id, struct record_damage damage,
                           struct moment now)
{
    const char *reason = damage.deleted
                             ? "a record was deleted from ZooKeeper, and is written again"
                             : "a record was overwritten in ZooKeeper, and is written again";
    if ((damage.deleted | damage.overwritten) == PART_SUPERVISOR) {
        struct step step = step_begin(state, NULL, now);
        return step_end(&step, repair_supervisor(&step, state_supervisor(state, id), reason));
    }
    const struct topology_entry *entry = state_topology(state, id);
    if (!entry || !entry->record)
        return NULL;
    struct step step = step_begin(state, entry, now);
    bool whole = damage.deleted == (PART_TOPOLOGY | PART_ASSIGNMENT);
    struct event *event = step_event(&step, whole ? "remove" : "repair");
    step.change->audited = true;
    if (whole) {
        add_statuses(event, status_names[step.topology->status], NULL);
        event_add(event, "reason", "its records were deleted from ZooKeeper");
        replace_topology(&step, NULL);
        replace_assignment(&step, NULL);
    } else {
        event_add(event, "reason", reason);
        edit_topology(&step);
        edit_assignment(&step);
        if (damage.overwritten & PART_ERRORS)
            edit_errors(&step);
    }
    return step_end(&step, true);
}

struct topology *core_placeholder(const char *id, const char *damage)
{
    char *name = topology_name_of(id);
    if (!name)
        return NULL;
    struct topology *topology = topology_new();
    topology->id = g_strdup(id);
    topology->name = name;
    topology->status = STATUS_INACTIVE;
    topology->rollout = ROLLOUT_NONE;
    topology->damage = g_strdup(damage);
    return topology;
}
