/* Looks up the state's entries, and answers questions about them. It changes nothing. */
#include "entries.h"

#include "topofs/base/each.h"

enum {
    AVOIDED_SLOTS_TO_AVOID_HOST = 2
};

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

bool state_has_placeholder(const struct state *state)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        if (entry->assignment->is_placeholder)
            return true;
    }
    return false;
}

const struct spec *state_spec(const struct topology_entry *entry, const struct version *version)
{
    EACH (const struct stored_spec, stored, entry->specs) {
        if (version && stored->source == version->source)
            return stored->spec;
    }
    return NULL;
}

const struct version *topology_last_done(const struct topology *topology, int limit)
{
    const struct version *found = NULL;
    EACH (const struct version, version, topology->versions) {
        if (version->rollout == ROLLOUT_DONE && version->number < limit)
            found = version;
    }
    return found;
}

bool state_has_waited(const struct state *state, msec since, msec timeout, msec now)
{
    return now - MAX(since, state->trusted_since) > timeout;
}

static const struct spec *spec_or_cautious(const struct topology_entry *entry,
                                           const struct version *version)
{
    static const struct spec cautious = { .message_timeout = 30 * SECOND, .max_unavailable = 1 };
    const struct spec *spec = state_spec(entry, version);
    return spec ? spec : &cautious;
}

const struct spec *entry_current_spec(const struct topology_entry *entry)
{
    return spec_or_cautious(entry, topology_current(entry->record));
}

const struct spec *entry_placement_spec(const struct topology_entry *entry,
                                        const struct placement *placement)
{
    return spec_or_cautious(entry, topology_version(entry->record, placement->version));
}

msec entry_launch_timeout(const struct state *state, const struct topology_entry *entry,
                          const struct placement *placement)
{
    msec own = entry_placement_spec(entry, placement)->launch_timeout;
    return own ? own : state->policy.launch_timeout;
}

const struct data_folder *entry_bound_folder(const struct state *state,
                                             const struct topology_entry *entry,
                                             const struct placement *placement)
{
    const struct supervisor *record =
        placement->has_data ? state_supervisor(state, placement->supervisor)->record : NULL;
    const struct data_folder *folder =
        record ? data_folders_find(record->folders, entry->record->name, placement->worker) : NULL;
    return folder && folder->state == DATA_BOUND ? folder : NULL;
}

bool entry_defers(const struct state *state, const struct topology_entry *entry,
                  const struct placement *placement)
{
    return assignment_defers(entry->assignment, placement) ||
           (placement->has_data && !entry_bound_folder(state, entry, placement));
}

int entry_wanted_workers(const struct topology_entry *entry)
{
    return entry->record->is_job ? assignment_count_job_workers(entry->assignment, RUN_RUNNING)
                                 : parallelism_workers(&entry->record->parallelism);
}

bool entry_lacks_workers(const struct topology_entry *entry)
{
    return (int)entry->assignment->placements->len < entry_wanted_workers(entry);
}

bool entry_has_unknown_key(const struct topology_entry *entry)
{
    return entry_current_spec(entry)->keys & KEY_UNKNOWN;
}

msec entry_drain_wait(const struct topology_entry *entry, const struct supervisor_entry *draining)
{
    bool given = draining->record && draining->record->drain_wait != UNKNOWN;
    return given ? draining->record->drain_wait : entry_current_spec(entry)->message_timeout;
}

bool supervisor_is_lost(const struct supervisor_entry *supervisor)
{
    return supervisor->record ? supervisor->record->lost : supervisor->silent;
}

/* A drained host is expected to go away, so it is not shown as lost. */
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

int supervisor_format(const struct supervisor_entry *supervisor)
{
    return supervisor->report ? supervisor->report->format : supervisor->record->format;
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

guint supervisor_slot_position(const GArray *assigned_slots, int port)
{
    if (assigned_slots->len == 0)
        return 0;
    const struct assigned_slot *slots = (void *)assigned_slots->data;
    struct index_range range = ports_narrow_search(
        slots[0].port, slots[assigned_slots->len - 1].port, assigned_slots->len, port);
    guint low = range.low;
    guint high = range.high;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (slots[middle].port < port)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct assigned_slot *find_slot(const GArray *slots, int port)
{
    guint at = supervisor_slot_position(slots, port);
    if (at == slots->len)
        return NULL;
    const struct assigned_slot *assigned = &g_array_index(slots, struct assigned_slot, at);
    return assigned->port == port ? assigned : NULL;
}

const struct assigned_slot *supervisor_assigned_slot(const struct supervisor_entry *supervisor,
                                                     int port)
{
    return find_slot(supervisor->assigned_slots, port);
}

const struct assigned_slot *supervisor_port_owner(const struct supervisor_entry *supervisor,
                                                  int port)
{
    const struct assigned_slot *assigned = find_slot(supervisor->assigned_slots, port);
    return assigned ? assigned : find_slot(supervisor->further_slots, port);
}

const struct worker_report *supervisor_report_of(const struct supervisor_entry *supervisor,
                                                 const struct topology_entry *entry,
                                                 const struct placement *placement)
{
    const struct worker_report *report =
        supervisor->report ? report_find(supervisor->report, placement->port) : NULL;
    bool is_its = report && report->generation == placement->generation &&
                  strcmp(report->topology_id, entry->id) == 0;
    return is_its ? report : NULL;
}
