/* A topology's state machine. Every command and every internal event enters the core here. */
#include "admission.h"
#include "canary.h"
#include "deploy.h"
#include "format.h"
#include "job.h"
#include "lifecycle.h"
#include "monitor.h"
#include "move.h"
#include "signals.h"
#include "supervisors.h"

#include <inttypes.h>

/* An empty cell refuses a verb with EBUSY, and ignores an internal event. */
static const step_fn transitions[STATUS_COUNT][TRIGGER_COUNT] = {
    /* clang-format off */
    [STATUS_ACTIVE] = {
        [VERB_ACTIVATE]   = lifecycle_keep_status,
        [VERB_DEACTIVATE] = lifecycle_deactivate,
        [VERB_REBALANCE]  = lifecycle_begin_rebalance,
        [VERB_KILL]       = lifecycle_begin_kill,
        [VERB_APPLY]      = deploy_apply,
        [VERB_ROLLBACK]   = deploy_rollback,
        [VERB_SCALE]      = lifecycle_scale,
        [VERB_RESTART]    = deploy_restart,
        [VERB_PROMOTE]    = canary_promote,
        [VERB_SIGNAL]     = signals_send,
        [VERB_MOVE]       = move_worker,
        [VERB_RUN]        = job_run,
        [ON_MONITOR]      = monitor_and_reassign,
        [ON_STARTUP]      = lifecycle_arm_waits,
    },
    [STATUS_INACTIVE] = {
        [VERB_ACTIVATE]   = lifecycle_activate,
        [VERB_DEACTIVATE] = lifecycle_keep_status,
        [VERB_REBALANCE]  = lifecycle_begin_rebalance,
        [VERB_KILL]       = lifecycle_begin_kill,
        [VERB_APPLY]      = deploy_apply,
        [VERB_ROLLBACK]   = deploy_rollback,
        [VERB_SCALE]      = lifecycle_scale,
        [VERB_RESTART]    = deploy_restart,
        [VERB_PROMOTE]    = canary_promote,
        [VERB_SIGNAL]     = signals_send,
        [VERB_MOVE]       = move_worker,
        [VERB_RUN]        = job_run,
        [ON_MONITOR]      = monitor_and_reassign,
        [ON_STARTUP]      = lifecycle_arm_waits,
    },
    [STATUS_REBALANCING] = {
        [VERB_KILL]       = lifecycle_begin_kill,
        [ON_MONITOR]      = monitor_only,
        [ON_DO_REBALANCE] = lifecycle_do_rebalance,
        [ON_STARTUP]      = lifecycle_arm_waits,
    },
    [STATUS_KILLED] = {
        [VERB_KILL]       = lifecycle_shorten_kill,
        [ON_MONITOR]      = monitor_only,
        [ON_REMOVE]       = lifecycle_remove,
        [ON_STARTUP]      = lifecycle_arm_waits,
    },
    /* clang-format on */
};

/* The cells in which a job differs. It is never rebalancing. */
static const step_fn job_transitions[STATUS_COUNT][TRIGGER_COUNT] = {
    /* clang-format off */
    [STATUS_ACTIVE] = {
        [VERB_DEACTIVATE] = job_deactivate,
        [VERB_REBALANCE]  = job_refuse,
        [VERB_RESTART]    = job_refuse,
        [VERB_MOVE]       = job_refuse,
        [ON_MONITOR]      = monitor_job,
    },
    [STATUS_INACTIVE] = {
        [VERB_ACTIVATE]   = job_activate,
        [VERB_REBALANCE]  = job_refuse,
        [VERB_RESTART]    = job_refuse,
        [VERB_MOVE]       = job_refuse,
        [ON_MONITOR]      = monitor_job,
    },
    [STATUS_KILLED] = {
        [ON_MONITOR]      = monitor_killed_job,
    },
    /* clang-format on */
};

/* A topology whose record is damaged can only be killed, since nothing else is known about it. */
static step_fn transition_for(const struct topology *topology, int trigger)
{
    if (topology->damage && topology->status != STATUS_KILLED && trigger != VERB_KILL)
        return trigger == ON_MONITOR ? monitor_only : NULL;
    step_fn of_job = topology->is_job ? job_transitions[topology->status][trigger] : NULL;
    return of_job ? of_job : transitions[topology->status][trigger];
}

static bool refuse_busy(const struct step *step)
{
    const struct topology *topology = step->topology;
    bool is_waiting = status_pending_event(topology->status);
    if (!is_waiting && topology->damage)
        return fail(step->error, FAULT_BUSY, "%s is damaged (%s): only \"kill\" is accepted",
                    topology->name, topology->damage);
    if (!is_waiting)
        return fail(step->error, FAULT_BUSY, "%s is %s: \"%s\" is not accepted now", topology->name,
                    status_names[topology->status], verb_name(step->command->verb));
    return fail(step->error, FAULT_BUSY, "%s is %s (%s in %s): only \"kill\" is accepted now",
                topology->name, status_names[topology->status],
                topology->status == STATUS_KILLED ? "removal" : "placement",
                lifecycle_wait_left(step).text);
}

static bool command_new_topology(struct step *step)
{
    struct topology *topology = topology_new();
    topology->name = g_strdup(step->command->name);
    topology->id = g_strdup_printf("%s-%" PRId64 "-%" PRId64, topology->name, step->state->seq + 1,
                                   step->now.wall / SECOND);
    step->change->topology_id = g_strdup(topology->id);
    step_replace_topology(step, topology);
    step_replace_assignment(step, assignment_new());

    step->event = step_event(step, verb_name(step->command->verb));
    if (!topology_name_check(topology->name, step->error) || !lifecycle_submit(step))
        return false;
    step_add_statuses(step, STATUSES_FIRST, NULL, status_names[topology->status]);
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
    if (step->topology->rolled_back)
        step_edit_topology(step)->rolled_back = false;
    step_add_statuses(step, STATUSES_FIRST, status_names[from],
                      status_names[step->topology->status]);
    return true;
}

static step_fn handler_for(enum verb verb)
{
    if (verb == VERB_UPGRADE_FORMAT)
        return format_upgrade;
    return verb_is_for_supervisor(verb) ? supervisors_command : command_topology;
}

struct change *core_command(const struct state *state, const struct command *command,
                            struct moment now, GError **error)
{
    if (command->sender_format < state->format) {
        fail(error, FAULT_UNSUPPORTED,
             "the cluster is stored in format %d, which this mount cannot read: upgrade topofs",
             state->format);
        return NULL;
    }
    step_fn run = handler_for(command->verb);
    struct step step =
        step_begin(state, run == command_topology ? state_named(state, command->name) : NULL, now);
    step.command = command;
    step.error = error;
    if (!run(&step) || (run == command_topology && !admission_check_size(&step))) {
        g_assert(!error || *error);
        return step_end(&step, false);
    }
    g_assert(step.change->outcome && step.event == step.change->events->pdata[0]);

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
    g_assert(trigger >= ON_MONITOR && trigger < TRIGGER_COUNT);
    const struct topology_entry *entry = state_topology(state, topology_id);
    step_fn transition =
        entry && entry->record ? transition_for(entry->record, (int)trigger) : NULL;
    if (!transition)
        return NULL;
    struct step step = step_begin(state, entry, now);
    return step_end(&step, transition(&step));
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
