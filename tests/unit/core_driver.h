/* Drives the pure core as a leader would, with commits that always succeed. */
#pragma once

#include "topofs/core/core.h"
#include "topofs/spec/bundle.h"

static struct state *state;
static struct moment now;

static inline void after_commit(void)
{
    SCOPED(update) *update = update_new(UPDATE_DELTA);
    state_after_commit(state, now, update);
}

static inline bool commit(struct change *taken)
{
    SCOPED(change) *change = taken;
    if (change)
        change_swap(change, state);
    after_commit();
    return change != NULL;
}

static inline enum fault run(const char *line, const char *spec)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) none = bundle_new();
    SCOPED(command) *command =
        command_parse(line, strlen(line), CONTROL_ROOT, NULL, NATIVE_VERBS, &error);
    g_assert_no_error(error);
    g_autoptr(GBytes) files = bundle_pack(none, NULL);
    if (verb_takes_files(command->verb))
        command_attach_files(command, spec, files, NULL);
    commit(core_command(state, command, now, &error));
    return fault_of(error);
}

static inline void settle(void)
{
    while (core_has_work(state))
        commit(core_next(state, now));
}

/* The report of a supervisor that has seen its orders, and runs all that is in them. */
static inline struct report *obedient_report(const char *id, int slots)
{
    struct report *report = report_new();
    report->host = g_strdup(id);
    for (int port = 7700; port < 7700 + slots; port++)
        g_array_append_val(report->slots, port);
    const struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (!supervisor || !supervisor->record)
        return report;
    SCOPED(orders) *orders = state_orders(state, supervisor, 0);
    report->orders_seq = orders->seq;
    for (guint i = 0; i < orders->workers->len; i++) {
        const struct order *order = orders->workers->pdata[i];
        struct worker_report *worker = report_add(report);
        worker->port = order->port;
        worker->topology_id = shared_text_of(order->topology_id);
        worker->worker = order->worker;
        worker->generation = order->generation;
        worker->state = WORKER_RUNNING;
        worker->pid = order->port;
    }
    return report;
}
