#include "worker_events.h"

#include "liveness.h"

#include "topofs/base/each.h"

/* This keeps a change small when a thousand workers miss their checks at once. */
enum {
    READINESS_EVENTS_PER_STEP = 50
};

static int64_t last_recorded_exit(const struct errors *errors, const struct placement *placement)
{
    for (guint i = 0; i < errors->marks->len; i++) {
        const struct exit_mark *mark = &g_array_index(errors->marks, struct exit_mark, i);
        if (mark->worker == placement->worker && mark->generation == placement->generation)
            return mark->stamp;
    }
    return INT64_MIN;
}

/* A worker has one mark, and a second for a replacement. */
static void mark_recorded(struct step *step, const struct placement *placement, int64_t stamp)
{
    struct errors *errors = step_edit_errors(step);
    for (guint i = errors->marks->len; i-- > 0;) {
        const struct exit_mark *old = &g_array_index(errors->marks, struct exit_mark, i);
        if (old->worker == placement->worker &&
            (old->generation == placement->generation ||
             !assignment_find_generation(step->assignment, old->worker, old->generation)))
            g_array_remove_index(errors->marks, i);
    }
    struct exit_mark mark = { placement->worker, placement->generation, stamp };
    g_array_append_val(errors->marks, mark);
}

static void record_exit(struct step *step, const struct placement *placement,
                        const struct worker_exit *exit)
{
    step_add_error(step, placement, placement->version, exit);
    mark_recorded(step, placement, exit->stamp);

    struct event *event = step_event(step, "worker-exit");
    event_add_number(event, "worker", placement->worker);
    event_add(event, "supervisor", placement->supervisor);
    event_add_number(event, "version", placement->version);
    event_add(event, "exit", exit->how);
}

static bool record_exits_of(struct step *step, const struct placement *placement)
{
    const struct worker_report *report = liveness_of(step->state, step->entry, placement).report;
    if (!report || report->exits->len == 0)
        return false;
    int64_t recorded = last_recorded_exit(step->entry->errors, placement);
    EACH (const struct worker_exit, exit, report->exits) {
        if (exit->stamp > recorded)
            record_exit(step, placement, exit);
    }
    return step->change->errors != NULL;
}

/* One worker in each step, which keeps the change small when a thousand fail at once. */
static bool record_exits(struct step *step, const GPtrArray *placements)
{
    EACH (const struct placement, placement, placements) {
        if (record_exits_of(step, placement))
            return true;
    }
    return false;
}

static bool record_readiness(struct step *step)
{
    EACH (const struct placement, placement, step->entry->assignment->placements) {
        struct liveness liveness = liveness_of(step->state, step->entry, placement);
        if (liveness.state != (placement->unready ? WORKER_RUNNING : WORKER_UNREADY))
            continue;
        step_edit_placement(step, placement->worker)->unready = !placement->unready;
        struct event *event =
            step_event(step, placement->unready ? "worker-ready" : "worker-unready");
        event_add_number(event, "worker", placement->worker);
        event_add(event, "supervisor", placement->supervisor);
        event_add_number(event, "version", placement->version);
        if (!placement->unready)
            event_add(event, "message", liveness.report->message);
        if (step->change->events->len == READINESS_EVENTS_PER_STEP)
            break;
    }
    return step->change->assignment != NULL;
}

bool worker_events_record(struct step *step)
{
    return record_exits(step, step->assignment->placements) ||
           record_exits(step, step->assignment->replacements) || record_readiness(step);
}
