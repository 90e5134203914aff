/*
 * Owns the state's entries. When a record is swapped, it updates what is derived from that record:
 * the indexes, the counts of free slots, and the work lists.
 */
#include "claims.h"
#include "fetch.h"
#include "state_edit.h"
#include "uses.h"

#include "topofs/base/each.h"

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
    g_array_unref(entry->replacement_observations);
    shared_text_unref(entry->name);
    g_free(entry->id);
    g_free(entry);
}

static void supervisor_entry_free(struct supervisor_entry *supervisor)
{
    g_clear_pointer(&supervisor->record, supervisor_free);
    g_clear_pointer(&supervisor->report, report_free);
    g_array_unref(supervisor->assigned_slots);
    g_array_unref(supervisor->further_slots);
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
    action(&state->waiting_for_room);
    action(&state->unfenced);
    action(&state->tick_topologies);
    action(&state->stale_orders);
    action(&state->stale_lists);
    action(&state->changed_topologies);
    action(&state->changed_supervisors);
}

struct state *state_new(const struct policy *policy, msec now)
{
    struct state *state = g_new(struct state, 1);
    *state = (struct state){
        .policy = *policy,
        .format = FORMAT_NEWEST,
        .trusted_since = now,
        .loaded = now,
        .tick_at = NEVER,
        .topologies = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                            (GDestroyNotify)topology_entry_free),
        .names =
            g_hash_table_new_full(g_str_hash, g_str_equal, (GDestroyNotify)shared_text_unref, NULL),
        .supervisors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                             (GDestroyNotify)supervisor_entry_free),
        .hosts_with_room = occupancy_new_index(),
        .used_lists = uses_new_table(),
        .claims = claims_new_table(),
        .each_topologies = g_hash_table_new(g_str_hash, g_str_equal),
        .scheduled_jobs = g_hash_table_new(g_str_hash, g_str_equal),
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
    g_hash_table_unref(state->used_lists);
    g_hash_table_unref(state->claims);
    g_hash_table_unref(state->each_topologies);
    g_hash_table_unref(state->scheduled_jobs);
    g_tree_unref(state->hosts_with_room);
    g_hash_table_unref(state->supervisors);
    g_hash_table_unref(state->names);
    g_hash_table_unref(state->topologies);
    g_free(state);
}

static struct topology_entry *ensure_topology(struct state *state, const char *id)
{
    struct topology_entry *entry = state_topology(state, id);
    if (entry)
        return entry;
    g_autofree char *name = topology_name_of(id);
    entry = g_new(struct topology_entry, 1);
    *entry = (struct topology_entry){
        .id = g_strdup(id),
        .name = shared_text_of(name),
        .assignment = assignment_new(),
        .errors = errors_new(),
        .next_due = NEVER,
        .specs = g_ptr_array_new_with_free_func((GDestroyNotify)stored_spec_free),
        .observations = g_array_new(false, true, sizeof(struct observation)),
        .replacement_observations = g_array_new(false, true, sizeof(struct observation)),
    };
    g_hash_table_insert(state->topologies, entry->id, entry);
    return entry;
}

struct supervisor_entry *state_ensure_supervisor(struct state *state, const char *id)
{
    struct supervisor_entry *supervisor = state_supervisor(state, id);
    if (supervisor)
        return supervisor;
    supervisor = g_new(struct supervisor_entry, 1);
    *supervisor = (struct supervisor_entry){
        .id = g_strdup(id),
        .heard = UNKNOWN,
        .assigned_slots = g_array_new(false, false, sizeof(struct assigned_slot)),
        .further_slots = g_array_new(false, false, sizeof(struct assigned_slot)),
        .involved = g_hash_table_new(g_str_hash, g_str_equal),
        .avoid_until = g_array_new(false, false, sizeof(struct deadline)),
    };
    g_hash_table_insert(state->supervisors, supervisor->id, supervisor);
    return supervisor;
}

void state_mark_topology(struct state *state, const struct topology_entry *entry)
{
    worklist_add(&state->dirty_topologies, entry->id);
    worklist_add(&state->changed_topologies, entry->id);
    if (entry->record)
        uses_note_change(state, entry->record->name);
}

void state_mark_supervisor(struct state *state, const struct supervisor_entry *supervisor)
{
    worklist_add(&state->dirty_supervisors, supervisor->id);
    worklist_add(&state->changed_supervisors, supervisor->id);
    state->hosts_changed = true;
}

void state_mark_involved(struct state *state, const struct supervisor_entry *supervisor)
{
    state_mark_supervisor(state, supervisor);
    EACH_VALUE (const struct topology_entry, entry, supervisor->involved)
        state_mark_topology(state, entry);
}

static struct supervisor_entry *set_involved(struct state *state, struct topology_entry *entry,
                                             const char *id, bool involved)
{
    struct supervisor_entry *supervisor = state_ensure_supervisor(state, id);
    if (involved)
        g_hash_table_insert(supervisor->involved, entry->id, entry);
    else
        g_hash_table_remove(supervisor->involved, entry->id);
    return supervisor;
}

/* Whether the host's record and files are the same with either assignment, as far as this goes. */
static bool leaves_host_alone(const struct supervisor_entry *host,
                              const struct placement *placement, const struct assignment *other)
{
    const struct placement *same =
        assignment_find_generation(other, placement->worker, placement->generation);
    return same && same->supervisor == placement->supervisor && same->port == placement->port &&
           resources_equal(same->reserved, placement->reserved) &&
           g_strcmp0(same->ports, placement->ports) == 0 && host->record &&
           !supervisor_is_draining(host) && host->record->folders->len == 0;
}

/* `other` is the assignment that replaces the entry's, or the one that it has replaced. */
static void set_all_involved(struct state *state, struct topology_entry *entry,
                             const struct assignment *other, bool involved)
{
    EACH (const struct placement, placement, entry->assignment->placements) {
        struct supervisor_entry *host = set_involved(state, entry, placement->supervisor, involved);
        if (!leaves_host_alone(host, placement, other))
            state_mark_supervisor(state, host);
        if (placement->drained_from)
            state_mark_supervisor(state,
                                  set_involved(state, entry, placement->drained_from, involved));
    }
    EACH (const struct placement, replacement, entry->assignment->replacements)
        state_mark_supervisor(state, set_involved(state, entry, replacement->supervisor, involved));
    EACH (const struct stopping_worker, stopping, entry->assignment->stopping)
        state_mark_supervisor(state, set_involved(state, entry, stopping->supervisor, involved));
}

static void mark_orders_stale(struct state *state, const struct assignment *assignment)
{
    EACH (const struct placement, placement, assignment->placements)
        worklist_add(&state->stale_orders, placement->supervisor);
    EACH (const struct placement, replacement, assignment->replacements)
        worklist_add(&state->stale_orders, replacement->supervisor);
}

static void mark_order_if_changed(struct state *state, const struct assignment *before,
                                  const struct assignment *after, const struct placement *is)
{
    const struct placement *was = assignment_find_generation(before, is->worker, is->generation);
    if (!was || was->leaving_seq != is->leaving_seq || was->version != is->version ||
        was->lease != is->lease || assignment_defers(before, was) != assignment_defers(after, is))
        worklist_add(&state->stale_orders, is->supervisor);
}

static void mark_changed_orders_stale(struct state *state, const struct assignment *before,
                                      const struct assignment *after)
{
    if (before->seq != after->seq) {
        mark_orders_stale(state, before);
        mark_orders_stale(state, after);
        return;
    }
    EACH (const struct placement, placement, after->placements)
        mark_order_if_changed(state, before, after, placement);
    EACH (const struct placement, replacement, after->replacements)
        mark_order_if_changed(state, before, after, replacement);
}

static int64_t newest_signal(const GPtrArray *signals)
{
    const struct pending_signal *last = signals->len > 0 ? signals->pdata[signals->len - 1] : NULL;
    return last ? last->seq : 0;
}

/* A signal that was sent may stay in the orders, since a supervisor sends none twice. */
static void mark_new_signals(struct state *state, const struct assignment *before,
                             const struct assignment *after)
{
    EACH (const struct pending_signal, pending, after->signals) {
        if (pending->seq > newest_signal(before->signals))
            worklist_add(&state->stale_orders, pending->supervisor);
    }
}

/* The counts of copies change only with the placements, which marks the orders too. */
static void note_new_versions(struct state *state, struct topology_entry *entry,
                              struct wanted_numbers before)
{
    struct wanted_numbers after = fetch_wanted_numbers(entry);
    entry->revision = ++state->revision;
    entry->wants_versions = after.rolling || after.rollback;
    if (before.rolling != after.rolling || before.rollback != after.rollback)
        mark_orders_stale(state, entry->assignment);
}

static void update_index(struct state *state, const struct assignment *assignment)
{
    EACH (const struct placement, placement, assignment->placements)
        occupancy_update_index(state, state_supervisor(state, placement->supervisor));
    EACH (const struct placement, replacement, assignment->replacements)
        occupancy_update_index(state, state_supervisor(state, replacement->supervisor));
}

struct assignment *state_swap_assignment(struct state *state, const char *id,
                                         struct assignment *assignment)
{
    struct topology_entry *entry = ensure_topology(state, id);
    struct assignment *old = entry->assignment;
    EACH (const struct placement, placement, old->placements)
        occupancy_release(state, placement);
    EACH (const struct placement, replacement, old->replacements)
        occupancy_release(state, replacement);
    assignment = assignment ? assignment : assignment_new();
    set_all_involved(state, entry, assignment, false);

    entry->assignment = assignment;
    entry->revision = ++state->revision;
    EACH (const struct placement, placement, entry->assignment->placements)
        occupancy_take(state, state_ensure_supervisor(state, placement->supervisor), entry,
                       placement);
    EACH (const struct placement, replacement, entry->assignment->replacements)
        occupancy_take(state, state_ensure_supervisor(state, replacement->supervisor), entry,
                       replacement);
    set_all_involved(state, entry, old, true);
    update_index(state, old);
    update_index(state, entry->assignment);

    mark_changed_orders_stale(state, old, entry->assignment);
    mark_new_signals(state, old, entry->assignment);
    state_mark_topology(state, entry);
    return old;
}

struct topology *state_swap_topology(struct state *state, const char *id, struct topology *record)
{
    struct topology_entry *entry = ensure_topology(state, id);
    struct topology *old = entry->record;
    struct wanted_numbers wanted = fetch_wanted_numbers(entry);
    if (!record)
        uses_remove_user(state, entry);
    entry->record = record;
    state->workers += topology_most_workers(record) - topology_most_workers(old);
    if (!old)
        uses_add_user(state, entry);
    else if (!record)
        uses_note_change(state, old->name);
    if (record)
        g_hash_table_insert(state->names, (char *)shared_text_of(record->name), entry);
    else if (old && state_named(state, old->name) == entry)
        g_hash_table_remove(state->names, old->name);

    if (record && record->each)
        g_hash_table_insert(state->each_topologies, entry->id, entry);
    else
        g_hash_table_remove(state->each_topologies, entry->id);

    if (!old || !record || old->status != record->status)
        mark_orders_stale(state, entry->assignment);
    note_new_versions(state, entry, wanted);
    state_mark_topology(state, entry);
    return old;
}

struct errors *state_swap_errors(struct state *state, const char *id, struct errors *errors)
{
    struct topology_entry *entry = ensure_topology(state, id);
    struct errors *old = entry->errors;
    entry->errors = errors ? errors : errors_new();
    state_mark_topology(state, entry);
    return old;
}

struct spec *state_swap_spec(struct state *state, const char *id, int source, struct spec *spec)
{
    struct topology_entry *entry = ensure_topology(state, id);
    struct wanted_numbers wanted = fetch_wanted_numbers(entry);
    struct spec *old = NULL;
    uses_remove_user(state, entry);
    for (guint i = 0; i < entry->specs->len && !old; i++) {
        struct stored_spec *stored = entry->specs->pdata[i];
        if (stored->source == source) {
            old = g_steal_pointer(&stored->spec);
            g_ptr_array_remove_index(entry->specs, i);
        }
    }
    if (spec)
        g_ptr_array_add(entry->specs, g_memdup2(&(struct stored_spec){ source, spec },
                                                sizeof(struct stored_spec)));
    uses_add_user(state, entry);
    note_new_versions(state, entry, wanted);
    state_mark_topology(state, entry);
    return old;
}

void state_set_format(struct state *state, int format)
{
    g_assert(format >= FORMAT_1 && format <= FORMAT_NEWEST);
    if (format == state->format)
        return;
    state->format = format;
    EACH_VALUE (struct supervisor_entry, supervisor, state->supervisors) {
        occupancy_recount(state, supervisor);
        state_mark_supervisor(state, supervisor);
        worklist_add(&state->stale_orders, supervisor->id);
    }
}

/* A topology may wait for a folder on a host where it has no worker. */
static void mark_owners(struct state *state, const struct supervisor *record)
{
    if (!record)
        return;
    EACH (const struct data_folder, folder, record->folders) {
        const struct topology_entry *entry = state_named(state, folder->topology);
        if (entry)
            state_mark_topology(state, entry);
    }
}

static bool changes_orders(const struct supervisor *old, const struct supervisor *record)
{
    return !old || old->lost != record->lost || old->resume_seq != record->resume_seq ||
           old->format != record->format || !data_folders_equal(old->folders, record->folders);
}

struct supervisor *state_swap_supervisor(struct state *state, const char *id,
                                         struct supervisor *record)
{
    struct supervisor_entry *supervisor = state_ensure_supervisor(state, id);
    struct supervisor *old = supervisor->record;
    claims_remove(state, supervisor);
    supervisor->record = record;
    supervisor->revision = ++state->revision;
    claims_add(state, supervisor);
    supervisor->offered = (struct room){ 0 };
    /* The leader's decision that it is lost or back overrides what this mount has heard. */
    if (old && record && old->lost != record->lost)
        supervisor->silent = record->lost;

    if (record && changes_orders(old, record))
        worklist_add(&state->stale_orders, id);
    occupancy_recount(state, supervisor);
    state_mark_involved(state, supervisor);
    mark_owners(state, old);
    mark_owners(state, record);
    EACH_VALUE (const struct topology_entry, entry, state->each_topologies)
        state_mark_topology(state, entry);
    return old;
}
