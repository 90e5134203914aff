/*
 * Places a topology's workers, for every verb and for the monitor. It finds a slot for each worker,
 * splits the executors among them, and replaces the placements that differ.
 */
#include "schedule.h"

#include "candidate_slots.h"
#include "liveness.h"
#include "split_executors.h"
#include "versions.h"

#include "topofs/base/each.h"

enum {
    WORKERS_NAMED_IN_EVENT = 8
};

struct seat {
    int worker;
    const struct placement *old; /* of the same worker, or NULL */
    enum fate fate;
    struct slot slot;
};

static bool keeps_slot(const struct seat *seat)
{
    return seat->old && seat->fate < FATE_MOVE;
}

/* Moves the workers that stand where a placement from nothing would put none. */
static void move_surplus(const struct step *step, struct seat *seats, int count)
{
    SCOPED(pool) *ideal = pool_new(step->state, step->entry);
    for (int i = 0; i < count; i++)
        pool_take(ideal, NULL);
    for (int i = 0; i < count; i++) {
        if (seats[i].old && !pool_redeem(ideal, seats[i].old))
            seats[i].fate = FATE_MOVE;
    }
}

/* Workers that were placed come before new ones, so that their numbers and executors live on. */
static void find_slots(const struct step *step, struct seat *seats, int count)
{
    SCOPED(pool) *pool = pool_new(step->state, step->entry);
    for (struct seat *seat = seats; seat < seats + count; seat++) {
        if (!keeps_slot(seat))
            continue;
        pool_keep(pool, seat->old);
        seat->slot.supervisor = state_supervisor(step->state, seat->old->supervisor);
        seat->slot.port = seat->old->port;
    }
    for (struct seat *seat = seats; seat < seats + count; seat++) {
        if (seat->old && !keeps_slot(seat))
            seat->slot = pool_take(pool, seat->fate == FATE_MOVE ? NULL : seat->old->supervisor);
    }
    for (struct seat *seat = seats; seat < seats + count; seat++) {
        if (!seat->old)
            seat->slot = pool_take(pool, NULL);
    }
}

/* Of struct seat: the wanted workers that have a slot. */
static GArray *seat_workers(const struct step *step, const struct plan *plan)
{
    int wanted = parallelism_workers(&step->topology->parallelism);
    g_autofree struct seat *all = g_new0(struct seat, (gsize)wanted);
    for (int i = 0; i < wanted; i++) {
        all[i].worker = i;
        all[i].old = assignment_find(step->assignment, i);
        all[i].fate = plan->fates[i];
    }
    if (plan->from_scratch)
        move_surplus(step, all, wanted);
    find_slots(step, all, wanted);

    GArray *seats = g_array_new(false, false, sizeof(struct seat));
    for (int i = 0; i < wanted; i++) {
        if (all[i].slot.supervisor)
            g_array_append_val(seats, all[i]);
    }
    return seats;
}

static struct hand *deal_seats(const struct step *step, const GArray *seats, bool from_scratch)
{
    struct hand *hands = g_new0(struct hand, seats->len + 1);
    for (guint i = 0; i < seats->len; i++) {
        const struct seat *seat = &g_array_index(seats, struct seat, i);
        hands[i].restarting = from_scratch || !seat->old || seat->fate != FATE_STAY;
        hands[i].executors = seat->old && !from_scratch
                                 ? g_array_copy(seat->old->executors)
                                 : g_array_new(false, false, sizeof(struct executor));
    }
    deal_executors(step->topology->parallelism.components, hands, seats->len);
    return hands;
}

/* A drain ends when what it moved runs again; one that was not running is not waited for. */
static const char *drain_awaiting(const struct step *step, const struct seat *seat)
{
    if (seat->old->drained_from || keeps_slot(seat))
        return seat->old->drained_from;
    struct liveness liveness = liveness_of(step->state, step->entry, seat->old);
    bool awaited = supervisor_is_draining(liveness.supervisor) && liveness.state == WORKER_RUNNING;
    return awaited ? seat->old->supervisor : NULL;
}

static void inherit(const struct step *step, const struct seat *seat, struct placement *placement)
{
    const struct placement *old = seat->old;
    bool upgrades = seat->fate == FATE_UPGRADE;
    placement->version = upgrades ? topology_current(step->topology)->number : old->version;
    placement->overdue = seat->fate == FATE_OVERDUE;
    placement->drained_from = g_strdup(drain_awaiting(step, seat));
    if (seat->fate >= FATE_FLEE && strcmp(placement->supervisor, old->supervisor) != 0) {
        placement->failed_on = g_strdup(old->supervisor);
        placement->failed_port = old->port;
    }
}

static void place(const struct step *step, struct assignment *next, const struct seat *seat,
                  const GArray *executors)
{
    const struct supervisor_entry *supervisor = seat->slot.supervisor;
    struct placement *placement = assignment_add_placement(next);
    placement->worker = seat->worker;
    placement->supervisor = g_strdup(supervisor->id);
    placement->host = g_strdup(keeps_slot(seat) ? seat->old->host : supervisor->record->host);
    placement->port = seat->slot.port;
    placement->generation = step->change->seq + 1;
    g_clear_pointer(&placement->executors, g_array_unref);
    placement->executors = g_array_copy((GArray *)executors);
    if (seat->old)
        inherit(step, seat, placement);
    else
        placement->version = versions_pick_for_new_worker(step->topology, step->assignment);
}

/* Takes out the placements that do not stay. Until their processes end, they hold back the new. */
static void retire_others(const struct step *step, struct assignment *next, const bool *stays)
{
    for (guint i = next->placements->len; i-- > 0;) {
        const struct placement *placement = next->placements->pdata[i];
        if (stays[placement->worker])
            continue;
        /* One that is still held never started, and what held it holds its successor too. */
        if (!assignment_defers(step->assignment, placement) &&
            !supervisor_is_lost(state_supervisor(step->state, placement->supervisor))) {
            *assignment_add_stopping_worker(next) = (struct stopping_worker){
                .worker = placement->worker,
                .supervisor = g_strdup(placement->supervisor),
                .port = placement->port,
                .generation = placement->generation,
                .stop_seq = step->change->seq + 1,
            };
        }
        g_ptr_array_remove_index(next->placements, i);
    }
}

/* "0@node1:7700,1@node2:7700" for the placements that `other` lacks, or NULL for none. */
static char *describe_difference(const struct assignment *one, const struct assignment *other)
{
    GString *text = g_string_new(NULL);
    int count = 0;
    EACH (const struct placement, placement, one->placements) {
        const struct placement *twin = assignment_find(other, placement->worker);
        if ((!twin || twin->generation != placement->generation) &&
            ++count <= WORKERS_NAMED_IN_EVENT)
            g_string_append_printf(text, "%s%d@%s:%d", text->len ? "," : "", placement->worker,
                                   placement->supervisor, placement->port);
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

/* Takes `next`, and makes it the step's assignment if any placement differs. */
static bool adopt(struct step *step, struct assignment *next, const char *cause)
{
    g_autofree char *started = describe_difference(next, step->assignment);
    g_autofree char *stopped = describe_difference(step->assignment, next);
    if (!started && !stopped) {
        assignment_free(next);
        return false;
    }
    step_replace_assignment(step, next);
    struct event *event = schedule_add_event(step, cause);
    event_add(event, "started", started);
    event_add(event, "stopped", stopped);
    return true;
}

static int compare_placements(const void *a, const void *b)
{
    return (*(struct placement *const *)a)->worker - (*(struct placement *const *)b)->worker;
}

bool schedule_workers(struct step *step, const struct plan *plan)
{
    g_autoptr(GArray) seats = seat_workers(step, plan);
    g_autofree struct hand *hands = deal_seats(step, seats, plan->from_scratch);
    bool stays[LIMIT_WORKERS] = { false };
    for (guint i = 0; i < seats->len; i++) {
        const struct seat *seat = &g_array_index(seats, struct seat, i);
        stays[seat->worker] = seat->old && seat->fate == FATE_STAY &&
                              executors_equal(seat->old->executors, hands[i].executors);
    }

    struct assignment *next = assignment_copy(step->assignment);
    g_ptr_array_unref(next->components);
    next->components = components_copy(step->topology->parallelism.components);
    retire_others(step, next, stays);
    for (guint i = 0; i < seats->len; i++) {
        const struct seat *seat = &g_array_index(seats, struct seat, i);
        if (!stays[seat->worker])
            place(step, next, seat, hands[i].executors);
        g_array_unref(hands[i].executors);
    }
    g_ptr_array_sort(next->placements, compare_placements);
    return adopt(step, next, plan->cause);
}

bool schedule_remove_workers(struct step *step, const struct plan *plan)
{
    bool stays[LIMIT_WORKERS];
    for (int i = 0; i < LIMIT_WORKERS; i++)
        stays[i] = plan->fates[i] == FATE_STAY;
    struct assignment *next = assignment_copy(step->assignment);
    retire_others(step, next, stays);
    return adopt(step, next, plan->cause);
}
