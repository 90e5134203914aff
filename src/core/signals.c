#include "signals.h"

#include "format.h"
#include "liveness.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

static bool is_sent(const struct state *state, const struct pending_signal *pending)
{
    const struct supervisor_entry *supervisor = state_supervisor(state, pending->supervisor);
    return !supervisor || supervisor_is_lost(supervisor) ||
           (supervisor->report && supervisor->report->orders_seq >= pending->seq);
}

bool signals_forget_sent(struct step *step)
{
    const GPtrArray *signals = step->assignment->signals;
    for (guint i = signals->len; i-- > 0;) {
        if (is_sent(step->state, signals->pdata[i]))
            g_ptr_array_remove_index(step_edit_assignment(step)->signals, i);
    }
    return step->change->assignment != NULL;
}

static bool check_reachable(const struct liveness *liveness, int worker, GError **error)
{
    const struct supervisor_entry *host = liveness->supervisor;
    if (host->silent || supervisor_is_lost(host))
        return fail(error, FAULT_UNREACHABLE, "worker %d is on %s, which is lost: see its info",
                    worker, host->id);
    if (supervisor_is_holding(host))
        return fail(error, FAULT_UNREACHABLE,
                    "worker %d is on %s, which is holding and follows no orders: see its info",
                    worker, host->id);
    if (host->report && !(host->report->keys & KEY_SIGNAL))
        return fail(error, FAULT_UNSUPPORTED,
                    "worker %d is on %s, whose release sends no signals: upgrade that supervisor",
                    worker, host->id);
    if (!liveness->report || liveness->report->pid == 0)
        return fail(error, FAULT_BUSY, "worker %d has no process now: see heartbeat", worker);
    return true;
}

/* The limits keep the assignment and the orders far from ZooKeeper's 1 MB. */
static bool check_room(const struct step *step, const struct supervisor_entry *host,
                       const struct placement *placement)
{
    int on_host = 0;
    int on_port = 0;
    EACH_VALUE (const struct topology_entry, entry, host->involved) {
        const struct assignment *assignment =
            entry == step->entry ? step->assignment : entry->assignment;
        EACH (const struct pending_signal, pending, assignment->signals) {
            bool is_here = strcmp(pending->supervisor, host->id) == 0;
            on_host += is_here;
            on_port += is_here && pending->port == placement->port;
        }
    }
    if (on_port < LIMIT_SIGNALS_FOR_WORKER && on_host < LIMIT_SIGNALS_FOR_HOST &&
        step->assignment->signals->len < LIMIT_SIGNALS_FOR_TOPOLOGY)
        return true;
    return fail(step->error, FAULT_BUSY,
                "too many signals are still on their way (the limits are %d for a worker, %d for "
                "a supervisor and %d for a topology): try again, or see the info of %s",
                LIMIT_SIGNALS_FOR_WORKER, LIMIT_SIGNALS_FOR_HOST, LIMIT_SIGNALS_FOR_TOPOLOGY,
                host->id);
}

struct tally {
    int sent;
    int skipped;
    GError *first_skip;
};

/* Returns false only to refuse the whole command. */
static bool add_signal(struct step *step, const struct placement *placement, struct tally *tally)
{
    struct liveness liveness = liveness_of(step->state, step->entry, placement);
    if (!check_reachable(&liveness, placement->worker,
                         tally->first_skip ? NULL : &tally->first_skip)) {
        tally->skipped++;
        return true;
    }
    if (!check_room(step, liveness.supervisor, placement))
        return false;
    const struct pending_signal pending = {
        .seq = step->event->seq,
        .number = step->command->signal,
        .supervisor = (char *)placement->supervisor,
        .port = placement->port,
        .pid = liveness.report->pid,
        .started = liveness.report->started,
    };
    pending_signals_add(step_edit_assignment(step)->signals, &pending);
    tally->sent++;
    return true;
}

/* A replacement that has started is about to be the worker, so it must not miss the signal. */
static bool add_signals(struct step *step, struct tally *tally)
{
    const struct assignment *assignment = step->entry->assignment;
    int worker = step->command->number;
    EACH (const struct placement, placement, assignment->placements) {
        if (worker >= 0 && placement->worker != worker)
            continue;
        const struct placement *replacement =
            assignment_find_replacement(assignment, placement->worker);
        const struct worker_report *report =
            replacement ? liveness_of(step->state, step->entry, replacement).report : NULL;
        if (!add_signal(step, placement, tally) ||
            (report && report->pid && !add_signal(step, replacement, tally)))
            return false;
    }
    return true;
}

static bool answer(struct step *step, const struct tally *tally)
{
    if (tally->sent == 0 && tally->first_skip)
        return fail(step->error, fault_of(tally->first_skip), "%s", tally->first_skip->message);
    int worker = step->command->number;
    if (tally->sent == 0 && worker >= 0)
        return fail(step->error, FAULT_INVALID, "%s has no worker %d: see assignment",
                    step->topology->name, worker);
    if (tally->sent == 0)
        return fail(step->error, FAULT_BUSY, "no worker of %s has a slot: see info",
                    step->topology->name);
    if (tally->first_skip)
        step->change->warning = g_strdup_printf("%d worker%s will not get it: %s", tally->skipped,
                                                plural(tally->skipped), tally->first_skip->message);

    g_autofree char *name = signal_describe(step->command->signal);
    event_add(step->event, "signal", name);
    if (worker >= 0)
        event_add_number(step->event, "worker", worker);
    event_add_number(step->event, "processes", tally->sent);
    return step_answer(step, "sending signal %s to %d process%s", name, tally->sent,
                       tally->sent == 1 ? "" : "es");
}

bool signals_send(struct step *step)
{
    struct tally tally = { 0 };
    bool accepted = format_require_2(step, "the verb signal needs") && add_signals(step, &tally) &&
                    answer(step, &tally);
    g_clear_error(&tally.first_skip);
    return accepted;
}
