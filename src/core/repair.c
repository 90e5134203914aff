/* Repairs the records that someone has deleted or overwritten in ZooKeeper. */
#include "step.h"

static bool repair_supervisor(struct step *step, const struct supervisor_entry *supervisor,
                              const char *reason)
{
    if (!supervisor || !supervisor->record)
        return false;
    struct event *event = step_event(step, "repair");
    event_add(event, "supervisor", supervisor->id);
    event_add(event, "reason", reason);
    step_edit_supervisor(step, supervisor);
    return true;
}

/* Editing a record without changing it is enough to have it written again. */
static void repair_topology(struct step *step, struct record_damage damage, const char *reason)
{
    event_add(step_event(step, "repair"), "reason", reason);
    step_edit_topology(step);
    step_edit_assignment(step);
    if (damage.overwritten & PART_ERRORS)
        step_edit_errors(step);
}

static void remove_deleted_topology(struct step *step)
{
    event_add(step_event(step, "remove"), "reason", "its records were deleted from ZooKeeper");
    step_add_statuses(step, STATUSES_FIRST, status_names[step->topology->status], NULL);
    step_replace_topology(step, NULL);
    step_replace_assignment(step, NULL);
}

struct change *core_repair(const struct state *state, const char *id, struct record_damage damage,
                           struct moment now)
{
    const char *reason = damage.deleted
                             ? "a record was deleted from ZooKeeper, and is written again"
                             : "a record was overwritten in ZooKeeper, and is written again";
    if ((damage.deleted | damage.overwritten) == PART_SUPERVISOR) {
        struct step step = step_begin(state, NULL, now);
        step.change->audited = true;
        return step_end(&step, repair_supervisor(&step, state_supervisor(state, id), reason));
    }
    const struct topology_entry *entry = state_topology(state, id);
    if (!entry || !entry->record)
        return NULL;
    struct step step = step_begin(state, entry, now);
    step.change->audited = true;
    /* Only a kill waits for exclusive workers to end. */
    if (damage.deleted == (PART_TOPOLOGY | PART_ASSIGNMENT) &&
        !entry_current_spec(entry)->exclusive)
        remove_deleted_topology(&step);
    else
        repair_topology(&step, damage, reason);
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
