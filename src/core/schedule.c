/*
 * Places a topology's workers, for every verb and for the monitor. It takes a slot for each worker
 * from plan.c, splits the executors among them, and replaces the placements that differ.
 */
#include "schedule.h"

#include "liveness.h"
#include "split_executors.h"

#include "topofs/base/each.h"

enum {
    WORKERS_NAMED_IN_EVENT = 8
};

static struct executor_share *share_executors(const struct step *step, const GArray *workers,
                                              bool from_scratch)
{
    struct executor_share *shares = g_new0(struct executor_share, workers->len + 1);
    for (guint i = 0; i < workers->len; i++) {
        const struct planned_worker *planned = &g_array_index(workers, struct planned_worker, i);
        shares[i].restarting = from_scratch || !planned->old || planned->action != PLACE_KEEP;
        shares[i].executors = planned->old && !from_scratch
                                  ? g_array_copy(planned->old->executors)
                                  : g_array_new(false, false, sizeof(struct executor));
    }
    split_executors(step->topology->parallelism.components, shares, workers->len);
    return shares;
}

/*
 * The supervisor whose drain must wait for the worker's new placement to run, or NULL. A drain does
 * not wait for a worker that was not running when it was moved.
 */
static const char *waiting_drain(const struct step *step, const struct planned_worker *planned)
{
    if (planned->old->drained_from || planned->keeps_slot)
        return planned->old->drained_from;
    struct liveness liveness = liveness_of(step->state, step->entry, planned->old);
    const struct spec *spec = entry_placement_spec(step->entry, planned->old);
    bool awaited = host_fit_eviction(liveness.supervisor, spec) != EVICT_NEVER &&
                   liveness.state == WORKER_RUNNING;
    return awaited ? planned->old->supervisor : NULL;
}

/* The supervisor that the worker last ran on, or NULL. A deferred placement has never run. */
static const char *last_host(const struct assignment *assignment, int worker)
{
    const struct placement *old = assignment_find(assignment, worker);
    if (old)
        return old->moved_from && assignment_defers(assignment, old) ? old->moved_from
                                                                     : old->supervisor;
    EACH (const struct former_host, host, assignment->former_hosts) {
        if (host->worker == worker)
            return host->supervisor;
    }
    return NULL;
}

static const char *moved_from(const struct step *step, const struct planned_worker *planned)
{
    const char *supervisor = planned->slot.supervisor->id;
    const char *last = planned->old && strcmp(planned->old->supervisor, supervisor) == 0
                           ? planned->old->moved_from
                           : last_host(step->assignment, planned->worker);
    return g_strcmp0(last, supervisor) == 0 ? NULL : last;
}

static void copy_from_old(const struct step *step, const struct planned_worker *planned,
                          struct placement *placement)
{
    const struct placement *old = planned->old;
    placement->overdue = planned->action == PLACE_MOVE_OVERDUE;
    placement->drained_from = g_strdup(waiting_drain(step, planned));
    if (plan_failed_on(planned) && strcmp(placement->supervisor, old->supervisor) != 0) {
        placement->failed_on = g_strdup(old->supervisor);
        placement->failed_port = old->port;
    }
}

struct placement *schedule_new_placement(const struct step *step, const struct worker_needs *needs,
                                         const struct chosen_slot *slot)
{
    const struct spec *spec = needs->spec;
    struct placement *placement = placement_new();
    placement->worker = needs->worker;
    placement->supervisor = shared_text_of(slot->supervisor->id);
    placement->host =
        slot->supervisor->record ? shared_text_of(slot->supervisor->record->host) : NULL;
    placement->port = slot->port;
    placement->generation = step->change->seq + 1;
    placement->version = needs->version;
    placement->reserved = needs->room.resources;
    placement->has_data = needs->has_data;
    if (spec && spec->exclusive)
        placement->lease = step->state->policy.heartbeat_timeout;
    if (slot->further.count == needs->room.slots - 1)
        placement->ports = named_ports_format(spec ? spec->ports : NULL, &slot->further);
    return placement;
}

static void add_placement(const struct step *step, struct assignment *next,
                          const struct planned_worker *planned, const GArray *executors)
{
    struct placement *placement = schedule_new_placement(step, &planned->needs, &planned->slot);
    g_ptr_array_add(next->placements, placement);
    if (planned->old && planned->keeps_slot) {
        shared_text_set(&placement->host, planned->old->host);
    }
    g_array_append_vals(placement->executors, executors->data, executors->len);
    placement->moved_from = g_strdup(moved_from(step, planned));
    if (planned->old)
        copy_from_old(step, planned, placement);
}

void schedule_stop(const struct step *step, struct assignment *next,
                   const struct placement *placement)
{
    /* A deferred worker never started, and whatever defers it also defers its successor. */
    if (assignment_defers(step->assignment, placement))
        return;
    if (!placement->lease &&
        supervisor_is_lost(state_supervisor(step->state, placement->supervisor)))
        return;
    *assignment_add_stopping_worker(next) = (struct stopping_worker){
        .worker = placement->worker,
        .supervisor = g_strdup(placement->supervisor),
        .port = placement->port,
        .generation = placement->generation,
        .stop_seq = step->change->seq + 1,
        .lease = placement->lease,
    };
}

static void stop_from(const struct step *step, struct assignment *next, GPtrArray *placements,
                      const bool *stays)
{
    for (guint i = placements->len; i-- > 0;) {
        const struct placement *placement = placements->pdata[i];
        if (stays[placement->worker])
            continue;
        schedule_stop(step, next, placement);
        g_ptr_array_remove_index(placements, i);
    }
}

/*
 * Removes the placements that do not stay, with their replacements, and lists them as stopping
 * workers. The new placements are deferred until those have stopped.
 */
static void stop_others(const struct step *step, struct assignment *next, const bool *stays)
{
    stop_from(step, next, next->placements, stays);
    stop_from(step, next, next->replacements, stays);
}

/* Lists the placements that `other` lacks, as in "0@node1:7700,1@node2:7700". NULL if none. */
static char *describe_difference(const struct assignment *one, const struct assignment *other)
{
    GString *text = g_string_new(NULL);
    int count = 0;
    const GPtrArray *lists[] = { one->placements, one->replacements };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        EACH (const struct placement, placement, lists[i]) {
            if (!assignment_find_generation(other, placement->worker, placement->generation) &&
                ++count <= WORKERS_NAMED_IN_EVENT)
                g_string_append_printf(text, "%s%d@%s:%d", text->len ? "," : "", placement->worker,
                                       placement->supervisor, placement->port);
        }
    }
    if (count > WORKERS_NAMED_IN_EVENT)
        g_string_append_printf(text, ",+%d", count - WORKERS_NAMED_IN_EVENT);
    return g_string_free(text, count == 0);
}

struct event *schedule_add_event(struct step *step, const char *cause)
{
    struct event *event = step_event(step, "assign");
    event_add(event, "cause", cause);
    event_add_number(event, "workers", step->assignment->placements->len);
    step_edit_assignment(step)->seq = event->seq;
    return event;
}

static void list_former_hosts(const struct step *step, struct assignment *next)
{
    g_ptr_array_set_size(next->former_hosts, 0);
    g_autoptr(GArray) wanted = assignment_wanted_workers(next, step->topology);
    for (guint i = 0; i < wanted->len; i++) {
        int worker = g_array_index(wanted, int, i);
        const char *last =
            assignment_find(next, worker) ? NULL : last_host(step->assignment, worker);
        if (last)
            assignment_add_former_host(next, worker, last);
    }
}

bool schedule_replace_assignment(struct step *step, struct assignment *next, const char *cause)
{
    g_autofree char *started = describe_difference(next, step->assignment);
    g_autofree char *stopped = describe_difference(step->assignment, next);
    if (!started && !stopped) {
        assignment_free(next);
        return false;
    }
    list_former_hosts(step, next);
    step_replace_assignment(step, next);
    struct event *event = schedule_add_event(step, cause);
    event_add(event, "started", started);
    event_add(event, "stopped", stopped);
    return true;
}

bool schedule_workers(struct step *step, const struct plan *plan)
{
    g_autoptr(GArray) workers = plan_workers(step, plan);
    g_autofree struct executor_share *shares = share_executors(step, workers, plan->from_scratch);
    bool stays[LIMIT_WORKERS] = { false };
    for (guint i = 0; i < workers->len; i++) {
        const struct planned_worker *planned = &g_array_index(workers, struct planned_worker, i);
        stays[planned->worker] = planned->old && planned->action == PLACE_KEEP &&
                                 executors_equal(planned->old->executors, shares[i].executors);
    }

    struct assignment *next = assignment_copy(step->assignment);
    g_ptr_array_unref(next->components);
    next->components = components_copy(step->topology->parallelism.components);
    stop_others(step, next, stays);
    for (guint i = 0; i < workers->len; i++) {
        const struct planned_worker *planned = &g_array_index(workers, struct planned_worker, i);
        if (!stays[planned->worker])
            add_placement(step, next, planned, shares[i].executors);
        g_array_unref(shares[i].executors);
    }
    assignment_sort(next);
    return schedule_replace_assignment(step, next, plan->cause);
}

bool schedule_remove_workers(struct step *step, const struct plan *plan)
{
    bool stays[LIMIT_WORKERS];
    for (int i = 0; i < LIMIT_WORKERS; i++)
        stays[i] = plan->actions[i] == PLACE_KEEP;
    struct assignment *next = assignment_copy(step->assignment);
    stop_others(step, next, stays);
    return schedule_replace_assignment(step, next, plan->cause);
}
