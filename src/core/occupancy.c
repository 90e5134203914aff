#include "occupancy.h"

#include "host_fit.h"

static bool is_offered(const struct supervisor_entry *supervisor, int port)
{
    return host_fit_status(supervisor) == FIT_OK && supervisor_offers_port(supervisor, port);
}

static void add_free_slots(struct state *state, struct supervisor_entry *supervisor, int count)
{
    supervisor->free_slots += count;
    state->free_slots += count;
    g_assert(supervisor->free_slots >= 0 && supervisor->free_slots <= state->free_slots);
}

static int compare_room(const void *one, const void *other)
{
    const struct supervisor_entry *a = one;
    const struct supervisor_entry *b = other;
    return a->indexed_slots != b->indexed_slots ? b->indexed_slots - a->indexed_slots
                                                : strcmp(a->id, b->id);
}

GTree *occupancy_new_index(void)
{
    return g_tree_new(compare_room);
}

void occupancy_update_index(struct state *state, struct supervisor_entry *supervisor)
{
    if (supervisor->indexed_slots == supervisor->free_slots)
        return;
    g_tree_remove(state->hosts_with_room, supervisor);
    supervisor->indexed_slots = supervisor->free_slots;
    if (supervisor->free_slots > 0)
        g_tree_insert(state->hosts_with_room, supervisor, NULL);
}

static int count_free_slots(const struct supervisor_entry *supervisor)
{
    if (!supervisor->report || host_fit_status(supervisor) != FIT_OK)
        return 0;
    int count = 0;
    for (guint i = 0; i < supervisor->report->slots->len; i++) {
        int port = g_array_index(supervisor->report->slots, int, i);
        count +=
            supervisor_offers_port(supervisor, port) && !supervisor_port_owner(supervisor, port);
    }
    return count;
}

void occupancy_recount(struct state *state, struct supervisor_entry *supervisor)
{
    if (supervisor->report)
        supervisor->too_old = supervisor->report->format < state->format;
    add_free_slots(state, supervisor, count_free_slots(supervisor) - supervisor->free_slots);
    occupancy_update_index(state, supervisor);
}

static void free_port(struct state *state, struct supervisor_entry *supervisor, int port)
{
    const struct assigned_slot *assigned = supervisor_assigned_slot(supervisor, port);
    GArray *slots = assigned ? supervisor->assigned_slots : supervisor->further_slots;
    if (assigned) {
        supervisor->reserved =
            resources_subtract(supervisor->reserved, assigned->placement->reserved);
        supervisor->leases -= assigned->placement->lease > 0;
    }
    g_array_remove_index(slots, supervisor_slot_position(slots, port));
    add_free_slots(state, supervisor, is_offered(supervisor, port));
}

/*
 * A standby may read the record that puts a worker in a slot before the record that takes the
 * previous worker out. So the slot may be in use, and the newer placement wins.
 */
static void take_port(struct state *state, struct supervisor_entry *supervisor, GArray *slots,
                      struct assigned_slot assigned)
{
    if (supervisor_port_owner(supervisor, assigned.port)) {
        free_port(state, supervisor, assigned.port);
        supervisor->revision = ++state->revision;
    }
    g_array_insert_val(slots, supervisor_slot_position(slots, assigned.port), assigned);
    add_free_slots(state, supervisor, -is_offered(supervisor, assigned.port));
}

void occupancy_note_report(struct supervisor_entry *supervisor, int port)
{
    struct assigned_slot *assigned =
        (struct assigned_slot *)supervisor_assigned_slot(supervisor, port);
    if (!assigned)
        return;
    const struct worker_report *report =
        supervisor_report_of(supervisor, assigned->topology, assigned->placement);
    assigned->reported_state = report ? report->state : WORKER_LOST;
    assigned->reported_pid = report ? report->pid : 0;
}

void occupancy_take(struct state *state, struct supervisor_entry *supervisor,
                    const struct topology_entry *entry, const struct placement *placement)
{
    struct port_numbers further = named_ports_numbers(placement->ports);
    for (int i = 0; i < further.count; i++)
        take_port(
            state, supervisor, supervisor->further_slots,
            (struct assigned_slot){ further.at[i], .topology = entry, .placement = placement });
    take_port(state, supervisor, supervisor->assigned_slots,
              (struct assigned_slot){ placement->port, placement->worker, .topology = entry,
                                      .placement = placement });
    occupancy_note_report(supervisor, placement->port);
    supervisor->reserved = resources_add(supervisor->reserved, placement->reserved);
    supervisor->leases += placement->lease > 0;
}

static void release_port(struct state *state, const struct placement *placement, int port)
{
    struct supervisor_entry *supervisor = state_supervisor(state, placement->supervisor);
    const struct assigned_slot *owner = supervisor_port_owner(supervisor, port);
    if (owner && owner->placement == placement)
        free_port(state, supervisor, port);
}

void occupancy_release(struct state *state, const struct placement *placement)
{
    struct port_numbers further = named_ports_numbers(placement->ports);
    for (int i = 0; i < further.count; i++)
        release_port(state, placement, further.at[i]);
    release_port(state, placement, placement->port);
}
