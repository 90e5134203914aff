/* The entries, and the indexes that follow each swap of a record. */
#include "entries.h"

#include "topofs/base/each.h"

enum {
    AVOIDED_SLOTS_TO_AVOID_HOST = 2
};

void delayed_event_free(struct delayed_event *delayed_event)
{
    g_free(delayed_event->topology_id);
    g_free(delayed_event);
}

static void stored_spec_free(struct stored_spec *stored)
{
    spec_free(stored->spec);
    g_free(stored);
}

static void topology_entry_free(struct topology_entry *entry)
{
    g_clear_pointer(&entry->record, topology_free);
    assignment_free(entry->assignment);
    errors_free(entry->errors);
    g_ptr_array_unref(entry->specs);
    g_array_unref(entry->observations);
    g_free(entry->id);
    g_free(entry);
}

static void supervisor_entry_free(struct supervisor_entry *supervisor)
{
    g_clear_pointer(&supervisor->record, supervisor_free);
    g_clear_pointer(&supervisor->report, report_free);
    g_array_unref(supervisor->assigned_slots);
    g_hash_table_unref(supervisor->involved);
    g_array_unref(supervisor->avoid_until);
    g_free(supervisor->id);
    g_free(supervisor);
}

static void for_each_worklist(struct state *state, void (*action)(struct worklist *))
{
    action(&state->dirty_supervisors);
    action(&state->dirty_topologies);
    action(&state->waiting_for_slots);
    action(&state->tick_reviews);
    action(&state->stale_orders);
    action(&state->changed_topologies);
    action(&state->changed_supervisors);
}

struct state *state_new(const struct policy *policy, msec now)
{
    struct state *state = g_new(struct state, 1);
    *state = (struct state){
        .policy = *policy,
        .trusted_since = now,
        .topologies = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                            (GDestroyNotify)topology_entry_free),
        .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .supervisors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                             (GDestroyNotify)supervisor_entry_free),
        .due_at_next_tick = g_hash_table_new(g_str_hash, g_str_equal),
        .delayed_events = g_ptr_array_new_with_free_func((GDestroyNotify)delayed_event_free),
    };
    for_each_worklist(state, worklist_init);
    return state;
}

void state_free(struct state *state)
{
    for_each_worklist(state, worklist_destroy);
    g_ptr_array_unref(state->delayed_events);
    g_hash_table_unref(state->due_at_next_tick);
    g_hash_table_unref(state->supervisors);
    g_hash_table_unref(state->names);
    g_hash_table_unref(state->topologies);
    g_free(state);
}

struct topology_entry *state_topology(const struct state *state, const char *id)
{
    return g_hash_table_lookup(state->topologies, id);
}

struct topology_entry *state_named(const struct state *state, const char *name)
{
    return g_hash_table_lookup(state->names, name);
}

struct supervisor_entry *state_supervisor(const struct state *state, const char *id)
{
    return g_hash_table_lookup(state->supervisors, id);
}

static struct topology_entry *topology_entry_for(struct state *state, const char *id)
{
    struct topology_entry *entry = state_topology(state, id);
    if (entry)
        return entry;
    entry = g_new(struct topology_entry, 1);
    *entry = (struct topology_entry){
        .id = g_strdup(id),
        .assignment = assignment_new(),
        .errors = errors_new(),
        .specs = g_ptr_array_new_with_free_func((GDestroyNotify)stored_spec_free),
        .observations = g_array_new(false, true, sizeof(struct observation)),
    };
    g_hash_table_insert(state->topologies, entry->id, entry);
    return entry;
}

struct supervisor_entry *supervisor_entry_for(struct state *state, const char *id)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (supervisor)
        return supervisor;
    supervisor = g_new(struct supervisor_entry, 1);
    *supervisor = (struct supervisor_entry){
        .id = g_strdup(id),
        .heard = UNKNOWN,
        .assigned_slots = g_array_new(false, false, sizeof(struct assigned_slot)),
        .involved = g_hash_table_new(g_str_hash, g_str_equal),
        .avoid_until = g_array_new(false, false, sizeof(struct deadline)),
    };
    g_hash_table_insert(state->supervisors, supervisor->id, supervisor);
    return supervisor;
}

void touch_topology(struct state *state, const struct topology_entry *entry)
{
    worklist_add(&state->dirty_topologies, entry->id);
    worklist_add(&state->changed_topologies, entry->id);
}

void touch_supervisor(struct state *state, const struct supervisor_entry *supervisor)
{
    worklist_add(&state->dirty_supervisors, supervisor->id);
    worklist_add(&state->changed_supervisors, supervisor->id);
}

void touch_involved(struct state *state, const struct supervisor_entry *supervisor)
{
    touch_supervisor(state, supervisor);
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved)
        touch_topology(state, entry);
}

const struct spec *state_spec(const struct topology_entry *entry, const struct version *version)
{
    EACH (const struct stored_spec, stored, entry->specs) {
        if (version && stored->source == version->source)
            return stored->spec;
    }
    return NULL;
}

const struct spec *entry_rules(const struct topology_entry *entry)
{
    static const struct spec cautious = { .message_timeout = 30 * SECOND, .max_unavailable = 1 };
    const struct spec *spec = state_spec(entry, topology_current(entry->record));
    return spec ? spec : &cautious;
}

msec entry_drain_wait(const struct topology_entry *entry, const struct supervisor_entry *draining)
{
    bool given = draining->record && draining->record->drain_wait != UNKNOWN;
    return given ? draining->record->drain_wait : entry_rules(entry)->message_timeout;
}

bool supervisor_is_lost(const struct supervisor_entry *supervisor)
{
    return supervisor->record ? supervisor->record->lost : supervisor->silent;
}

/* A drained host is meant to be away. */
enum supervisor_status supervisor_status_of(const struct supervisor *record, bool lost)
{
    return lost && record->drain != SUPERVISOR_DRAINED ? SUPERVISOR_LOST : record->drain;
}

bool supervisor_is_draining(const struct supervisor_entry *supervisor)
{
    return supervisor->record && supervisor->record->drain != SUPERVISOR_UP;
}

bool supervisor_is_holding(const struct supervisor_entry *supervisor)
{
    return supervisor->report && supervisor->report->hold != HOLD_NONE;
}

bool supervisor_takes_workers(const struct supervisor_entry *supervisor)
{
    return supervisor->record && supervisor->present && !supervisor->silent &&
           !supervisor_is_lost(supervisor) && !supervisor_is_draining(supervisor) &&
           !supervisor_is_holding(supervisor);
}

bool supervisor_offers_port(const struct supervisor_entry *supervisor, int port)
{
    const struct report *report = supervisor->report;
    return report && slots_contain(report->slots, port) && !slots_contain(report->blocked, port);
}

bool supervisor_is_avoided(const struct supervisor *record)
{
    return record->avoided->len >= AVOIDED_SLOTS_TO_AVOID_HOST;
}

bool supervisor_avoids_port(const struct supervisor *record, int port)
{
    for (guint i = 0; i < record->avoided->len; i++) {
        if (g_array_index(record->avoided, struct avoidance, i).port == port)
            return true;
    }
    return false;
}

/* The index of the first tenant whose port is not below `port`. */
static guint assigned_slot_position(const GArray *assigned_slots, int port)
{
    guint low = 0;
    guint high = assigned_slots->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(assigned_slots, struct assigned_slot, middle).port < port)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct assigned_slot *assigned_slot_at(const struct supervisor_entry *supervisor, int port)
{
    guint at = assigned_slot_position(supervisor->assigned_slots, port);
    if (at == supervisor->assigned_slots->len)
        return NULL;
    const struct assigned_slot *assigned =
        &g_array_index(supervisor->assigned_slots, struct assigned_slot, at);
    return assigned->port == port ? assigned : NULL;
}

static void add_free_slots(struct state *state, struct supervisor_entry *supervisor, int count)
{
    supervisor->free_slots += count;
    state->free_slots += count;
}

void recount_slots(struct state *state, struct supervisor_entry *supervisor)
{
    add_free_slots(state, supervisor, -supervisor->free_slots);
    if (!supervisor_takes_workers(supervisor))
        return;
    for (guint i = 0; i < supervisor->report->slots->len; i++) {
        int port = g_array_index(supervisor->report->slots, int, i);
        if (supervisor_offers_port(supervisor, port) && !assigned_slot_at(supervisor, port))
            add_free_slots(state, supervisor, 1);
    }
}

static void remove_assigned_slot(struct state *state, struct supervisor_entry *supervisor, int port)
{
    g_array_remove_index(supervisor->assigned_slots,
                         assigned_slot_position(supervisor->assigned_slots, port));
    if (supervisor_takes_workers(supervisor) && supervisor_offers_port(supervisor, port))
        add_free_slots(state, supervisor, 1);
}

/* A follower may meet a slot's new tenant before the record in which the old one leaves. */
static void move_in(struct state *state, const struct topology_entry *entry,
                    const struct placement *placement)
{
    struct supervisor_entry *supervisor = supervisor_entry_for(state, placement->supervisor);
    struct assigned_slot assigned = { placement->port, entry, placement };
    if (assigned_slot_at(supervisor, assigned.port))
        remove_assigned_slot(state, supervisor, assigned.port);
    g_array_insert_val(supervisor->assigned_slots,
                       assigned_slot_position(supervisor->assigned_slots, assigned.port), assigned);
    if (supervisor_takes_workers(supervisor) && supervisor_offers_port(supervisor, assigned.port))
        add_free_slots(state, supervisor, -1);
}

static void move_out(struct state *state, const struct placement *placement)
{
    struct supervisor_entry *supervisor = state_supervisor(state, placement->supervisor);
    const struct assigned_slot *assigned = assigned_slot_at(supervisor, placement->port);
    if (assigned && assigned->placement == placement)
        remove_assigned_slot(state, supervisor, placement->port);
}

static void involve(struct state *state, struct topology_entry *entry, const char *id, bool is)
{
    struct supervisor_entry *supervisor = supervisor_entry_for(state, id);
    if (is)
        g_hash_table_insert(supervisor->involved, entry->id, entry);
    else
        g_hash_table_remove(supervisor->involved, entry->id);
    touch_supervisor(state, supervisor);
}

static void involve_all(struct state *state, struct topology_entry *entry, bool is)
{
    EACH (const struct placement, placement, entry->assignment->placements) {
        involve(state, entry, placement->supervisor, is);
        if (placement->drained_from)
            involve(state, entry, placement->drained_from, is);
    }
    EACH (const struct stopping_worker, stopping, entry->assignment->stopping)
        involve(state, entry, stopping->supervisor, is);
}

static void outdate_orders(struct state *state, const struct assignment *assignment)
{
    EACH (const struct placement, placement, assignment->placements)
        worklist_add(&state->stale_orders, placement->supervisor);
}

static void outdate_changed_orders(struct state *state, const struct assignment *before,
                                   const struct assignment *after)
{
    if (before->seq != after->seq) {
        outdate_orders(state, before);
        outdate_orders(state, after);
        return;
    }
    EACH (const struct placement, is, after->placements) {
        const struct placement *was = assignment_find(before, is->worker);
        if (!was || was->leaving_seq != is->leaving_seq ||
            assignment_defers(before, was) != assignment_defers(after, is))
            worklist_add(&state->stale_orders, is->supervisor);
    }
}

struct assignment *state_swap_assignment(struct state *state, const char *id,
                                         struct assignment *assignment)
{
    struct topology_entry *entry = topology_entry_for(state, id);
    struct assignment *old = entry->assignment;
    EACH (const struct placement, placement, old->placements)
        move_out(state, placement);
    involve_all(state, entry, false);

    entry->assignment = assignment ? assignment : assignment_new();
    EACH (const struct placement, placement, entry->assignment->placements)
        move_in(state, entry, placement);
    involve_all(state, entry, true);

    outdate_changed_orders(state, old, entry->assignment);
    touch_topology(state, entry);
    return old;
}

struct topology *state_swap_topology(struct state *state, const char *id, struct topology *record)
{
    struct topology_entry *entry = topology_entry_for(state, id);
    struct topology *old = entry->record;
    entry->record = record;
    if (record)
        g_hash_table_insert(state->names, g_strdup(record->name), entry);
    else if (old && state_named(state, old->name) == entry)
        g_hash_table_remove(state->names, old->name);

    if (!old || !record || old->status != record->status)
        outdate_orders(state, entry->assignment);
    touch_topology(state, entry);
    return old;
}

struct errors *state_swap_errors(struct state *state, const char *id, struct errors *errors)
{
    struct topology_entry *entry = topology_entry_for(state, id);
    struct errors *old = entry->errors;
    entry->errors = errors ? errors : errors_new();
    touch_topology(state, entry);
    return old;
}

void state_put_spec(struct state *state, const char *id, int source, struct spec *spec)
{
    struct topology_entry *entry = topology_entry_for(state, id);
    struct stored_spec *stored = g_new(struct stored_spec, 1);
    *stored = (struct stored_spec){ source, spec };
    /* First, so that it hides one of the same number from a change that was swapped back. */
    g_ptr_array_insert(entry->specs, 0, stored);
    touch_topology(state, entry);
}

struct supervisor *state_swap_supervisor(struct state *state, const char *id,
                                         struct supervisor *record)
{
    struct supervisor_entry *supervisor = supervisor_entry_for(state, id);
    struct supervisor *old = supervisor->record;
    supervisor->record = record;
    /* The leader's word on silence outranks what this host has heard so far. */
    if (old && record && old->lost != record->lost)
        supervisor->silent = record->lost;

    if (record && (!old || old->lost != record->lost || old->resume_seq != record->resume_seq))
        worklist_add(&state->stale_orders, id);
    recount_slots(state, supervisor);
    touch_involved(state, supervisor);
    return old;
}

static void add_order(struct orders *orders, const struct assigned_slot *assigned)
{
    const struct topology *topology = assigned->topology->record;
    const struct placement *placement = assigned->placement;
    const struct version *version = topology_version(topology, placement->version);

    /* Damage to a record is no reason to pause workers that run well. */
    enum status status = topology->status;
    if (topology->damage && status == STATUS_INACTIVE)
        status = STATUS_ACTIVE;
    if (placement->leaving_seq && status == STATUS_ACTIVE)
        status = STATUS_INACTIVE;

    *orders_add(orders) = (struct order){
        .port = placement->port,
        .topology_id = g_strdup(topology->id),
        .worker = placement->worker,
        .generation = placement->generation,
        .version = placement->version,
        .source = version ? version->source : placement->version,
        .status = status,
        .deferred = assignment_defers(assigned->topology->assignment, placement),
        .assignment_seq = assigned->topology->assignment->seq,
    };
}

struct orders *state_orders(const struct state *state, const struct supervisor_entry *supervisor)
{
    struct orders *orders = orders_new();
    orders->seq = state->seq;
    orders->resume_seq = supervisor->record->resume_seq;
    for (guint i = 0; i < supervisor->assigned_slots->len; i++)
        add_order(orders, &g_array_index(supervisor->assigned_slots, struct assigned_slot, i));
    return orders;
}
