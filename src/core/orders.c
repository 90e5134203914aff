/* Works out what one supervisor is to run. */
#include "fetch.h"

#include "topofs/base/each.h"

static void add_order(struct orders *orders, const struct state *state,
                      const struct assigned_slot *assigned)
{
    const struct topology *topology = assigned->topology->record;
    const struct placement *placement = assigned->placement;
    const struct version *version = topology_version(topology, placement->version);

    /* Neither damage to a record nor a suspended schedule is a reason to pause a worker. */
    enum status status = topology->status;
    if ((topology->damage || topology->is_job) && status == STATUS_INACTIVE)
        status = STATUS_ACTIVE;
    if (placement->leaving_seq && status == STATUS_ACTIVE)
        status = STATUS_INACTIVE;

    const struct data_folder *folder = entry_bound_folder(state, assigned->topology, placement);
    *orders_add(orders) = (struct order){
        .port = placement->port,
        .topology_id = g_strdup(topology->id),
        .worker = placement->worker,
        .generation = placement->generation,
        .version = placement->version,
        .source = version ? version->source : placement->version,
        .status = status,
        .deferred = entry_defers(state, assigned->topology, placement),
        .assignment_seq = assigned->topology->assignment->seq,
        .ports = g_strdup(placement->ports),
        .reserved = placement->reserved,
        .lease = placement->lease,
        .data_id = folder ? g_strdup(folder->id) : NULL,
        .try_number = placement->try_number,
        .instance = g_strdup(placement->instance),
    };
}

static void add_signals(struct orders *orders, const struct assignment *assignment,
                        const char *supervisor)
{
    EACH (const struct pending_signal, pending, assignment->signals) {
        struct pending_signal ordered = *pending;
        ordered.supervisor = NULL;
        if (strcmp(pending->supervisor, supervisor) == 0)
            pending_signals_add(orders->signals, &ordered);
    }
}

struct orders *state_orders(const struct state *state, const struct supervisor_entry *supervisor,
                            int64_t since)
{
    g_assert(supervisor->record);
    struct orders *orders = orders_new();
    orders->seq = state->seq;
    orders->term_seq = state->term_seq;
    orders->resume_seq = supervisor->record->resume_seq;
    orders->is_only_host = state->policy.is_private;
    EACH_STRUCT (const struct assigned_slot, assigned, supervisor->assigned_slots) {
        if (assigned->topology->revision > since || supervisor->revision > since)
            add_order(orders, state, assigned);
    }
    fetch_add_to_orders(orders, supervisor);
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved)
        add_signals(orders, entry->assignment, supervisor->id);
    EACH (const struct data_folder, folder, supervisor->record->folders) {
        if (folder->state == DATA_PLANNED || folder->state == DATA_DISCARDED)
            data_folders_add(orders->folders, folder);
    }
    return orders;
}

int64_t state_least_orders_seq(const struct supervisor_entry *supervisor)
{
    int64_t least = 0;
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved) {
        EACH (const struct stopping_worker, stopping, entry->assignment->stopping) {
            if (strcmp(stopping->supervisor, supervisor->id) == 0)
                least = MAX(least, stopping->stop_seq);
        }
    }
    EACH (const struct data_folder, folder, supervisor->record->folders)
        least = MAX(least, folder->seq);
    return least;
}
