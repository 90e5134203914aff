#include "data.h"

#include "claims.h"

#include "topofs/base/each.h"

#include <inttypes.h>

enum {
    ID_LENGTH = 16,
    EVENTS_PER_STEP = 50,
};

msec data_first_binding_at(const struct state *state)
{
    return state->loaded + (state->policy.is_private ? 0 : state->policy.heartbeat_timeout);
}

/* The core draws no random numbers, but the supervisor's instance is one. */
static char *new_id(const struct step *step, const struct supervisor_entry *host)
{
    g_autofree char *text = g_strdup_printf("%s %" PRId64 " %" PRId64, host->report->instance,
                                            step->change->seq, step->now.wall);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    return g_strndup(digest, ID_LENGTH);
}

static void plan_folder(struct step *step, const struct supervisor_entry *host, int worker)
{
    char *name = step->topology->name;
    g_autofree char *id = new_id(step, host);
    GPtrArray *folders = step_edit_supervisor(step, host)->folders;
    /* The record may have one that was abandoned because it was missing. */
    g_ptr_array_remove(folders, data_folders_find(folders, name, worker));
    data_folders_add(folders, &(struct data_folder){ name, worker, id, .state = DATA_PLANNED });

    struct event *event = step_event(step, "data-bound");
    event_add_number(event, "worker", worker);
    event_add(event, "supervisor", host->id);
    event_add(event, "id", id);
}

/* On older orders, the host may still make a folder that was abandoned while it was planned. */
static bool may_get_old_folder(const struct supervisor_entry *host, const char *name, int worker)
{
    const struct data_folder *old = data_folders_find(host->record->folders, name, worker);
    return old && host->report->orders_seq < old->seq;
}

bool data_plan_folder(struct step *step)
{
    if (step->now.steady < data_first_binding_at(step->state))
        return false;
    EACH (const struct placement, placement, step->assignment->placements) {
        if (!placement->has_data ||
            claims_find(step->state, step->topology->name, placement->worker).host)
            continue;
        const struct supervisor_entry *host = state_supervisor(step->state, placement->supervisor);
        if (host_fit_status(host) != FIT_OK ||
            data_folders_find(host->report->folders, step->topology->name, placement->worker) ||
            may_get_old_folder(host, step->topology->name, placement->worker))
            continue;
        plan_folder(step, host, placement->worker);
        return true;
    }
    return false;
}

static void add_event(struct step *step, const char *kind,
                      const struct supervisor_entry *supervisor, const struct data_folder *folder)
{
    struct event *event = step_event(step, kind);
    event_add(event, "supervisor", supervisor->id);
    event_add(event, "name", folder->topology);
    event_add_number(event, "worker", folder->worker);
    event_add(event, "id", folder->id);
}

static void follow_folder(struct step *step, const struct supervisor_entry *supervisor, guint index)
{
    const struct report *report = supervisor->report;
    const struct data_folder *folder = supervisor->record->folders->pdata[index];
    if (folder->state == DATA_PLANNED && data_folders_contain(report->folders, folder)) {
        ((struct data_folder *)step_edit_supervisor(step, supervisor)->folders->pdata[index])
            ->state = DATA_BOUND;
    } else if (folder->state == DATA_DISCARDED && report->orders_seq >= folder->seq &&
               !data_folders_contain(report->folders, folder)) {
        g_ptr_array_remove_index(step_edit_supervisor(step, supervisor)->folders, index);
        add_event(step, "data-discarded", supervisor, folder);
    }
}

bool data_follow_report(struct step *step, const struct supervisor_entry *supervisor)
{
    const GPtrArray *known = supervisor->record->folders;
    const GPtrArray *events = step->change->events;
    if (!supervisor->present)
        return false;
    for (guint i = known->len; i-- > 0 && events->len < EVENTS_PER_STEP;)
        follow_folder(step, supervisor, i);
    EACH (const struct data_folder, folder, supervisor->report->folders) {
        if (events->len >= EVENTS_PER_STEP ||
            data_folders_find(known, folder->topology, folder->worker))
            continue;
        data_folders_add(step_edit_supervisor(step, supervisor)->folders, folder)->state =
            DATA_BOUND;
        add_event(step, "data-adopted", supervisor, folder);
    }
    return step->change->supervisor != NULL;
}

/* After a wipe, the report may have a worker that no record knows. */
static bool has_process(const struct supervisor_entry *supervisor, const struct data_folder *folder)
{
    if (!supervisor->report || supervisor_is_lost(supervisor))
        return false;
    EACH (const struct worker_report, worker, supervisor->report->workers) {
        g_autofree char *name =
            worker->worker == folder->worker ? topology_name_of(worker->topology_id) : NULL;
        if (g_strcmp0(name, folder->topology) == 0)
            return true;
    }
    return false;
}

/* Whether its worker has the folder, or waits to get it. */
static bool is_wanted(const struct state *state, const struct data_folder *folder)
{
    const struct topology_entry *entry = state_named(state, folder->topology);
    if (!entry || !claims_worker(folder))
        return false;
    const struct placement *placement = assignment_find(entry->assignment, folder->worker);
    if (placement)
        return placement->has_data || entry_current_spec(entry)->data;
    g_autoptr(GArray) wanted = assignment_wanted_workers(entry->assignment, entry->record);
    bool waits = false;
    for (guint i = 0; i < wanted->len; i++)
        waits |= g_array_index(wanted, int, i) == folder->worker;
    return waits && entry_current_spec(entry)->data &&
           !claims_find(state, folder->topology, folder->worker).rival;
}

bool data_discard(struct step *step, const struct supervisor_entry *supervisor)
{
    const char *name = step->command->topology;
    int worker = step->command->number;
    const struct data_folder *known = data_folders_find(supervisor->record->folders, name, worker);
    if (!known)
        return fail(step->error, FAULT_NOT_FOUND,
                    "%s has no folder for worker %d of %s: see its data", supervisor->id, worker,
                    name);
    if (is_wanted(step->state, known))
        return fail(step->error, FAULT_BUSY,
                    "worker %d of %s needs that folder: kill %s, scale it down, or move the worker "
                    "--without-data first",
                    worker, name, name);
    if (has_process(supervisor, known))
        return fail(step->error, FAULT_BUSY,
                    "worker %d of %s still runs on %s: wait until it has stopped", worker, name,
                    supervisor->id);

    const struct data_folder *on_disk =
        supervisor->report ? data_folders_find(supervisor->report->folders, name, worker) : NULL;
    char *id = (on_disk ? on_disk : known)->id;
    GPtrArray *folders = step_edit_supervisor(step, supervisor)->folders;
    g_ptr_array_remove(folders, data_folders_find(folders, name, worker));
    data_folders_add(folders, &(struct data_folder){ known->topology, worker, id, DATA_DISCARDED,
                                                     step->event->seq });
    event_add(step->event, "name", name);
    event_add_number(step->event, "worker", worker);
    event_add(step->event, "id", id);
    bool follows = supervisor->present && !supervisor_is_holding(supervisor);
    return step_answer(step, "deleting the data of worker %d of %s%s", worker, name,
                       follows ? "" : ", once that supervisor follows orders again");
}

static bool is_missing(const struct supervisor_entry *supervisor, const struct data_folder *folder)
{
    return supervisor->report && !data_folders_contain(supervisor->report->folders, folder);
}

bool data_is_missing(const struct state *state, const struct topology_entry *entry,
                     const struct placement *placement)
{
    const struct data_folder *folder = entry_bound_folder(state, entry, placement);
    return folder && is_missing(state_supervisor(state, placement->supervisor), folder);
}

const char *data_describe(const struct state *state, const struct supervisor_entry *supervisor,
                          const struct data_folder *folder)
{
    static const char *const words[DATA_STATE_COUNT] = {
        [DATA_PLANNED] = "creating",
        [DATA_ABANDONED] = "abandoned",
        [DATA_DISCARDED] = "discarding",
    };
    if (words[folder->state])
        return words[folder->state];
    if (is_missing(supervisor, folder))
        return "missing";
    const struct topology_entry *entry = state_named(state, folder->topology);
    const struct placement *placement =
        entry ? assignment_find(entry->assignment, folder->worker) : NULL;
    bool is_used =
        placement && placement->has_data && strcmp(placement->supervisor, supervisor->id) == 0;
    return is_used ? "used" : "idle";
}
