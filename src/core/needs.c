#include "needs.h"

#include "claims.h"

/* A worker that is placed, but has no folder yet, stays too, unless its host is being drained. The
 * host's record may only be damaged. */
static void add_data(struct worker_needs *needs, const struct state *state,
                     const struct placement *placed)
{
    struct binding binding = claims_find(state, needs->topology->name, needs->worker);
    needs->needs_folder = !binding.host;
    needs->rival = binding.rival ? binding.rival->id : NULL;
    if (binding.host)
        needs->only_on = binding.host->id;
    else if (placed && placed->has_data &&
             !supervisor_is_draining(state_supervisor(state, placed->supervisor)))
        needs->only_on = placed->supervisor;
}

struct worker_needs needs_new(const struct state *state, const struct topology *topology,
                              const struct assignment *assignment, const struct spec *spec,
                              int worker, int version)
{
    struct worker_needs needs = {
        .topology = topology, .worker = worker, .version = version, .spec = spec, .room.slots = 1
    };
    const struct each_member *member =
        topology->each ? assignment_find_member(assignment, worker) : NULL;
    needs.only_on = member ? member->supervisor : NULL;
    if (spec)
        needs.room = (struct room){ 1 + port_names_count(spec->ports), spec->reserves };
    if (spec && !spec->data)
        return needs;
    const struct placement *placed = assignment_find(assignment, worker);
    needs.has_data = spec || (placed && placed->has_data);
    if (needs.has_data)
        add_data(&needs, state, placed);
    return needs;
}

struct worker_needs needs_of(const struct state *state, const struct topology_entry *entry,
                             int worker, int version)
{
    const struct spec *spec = state_spec(entry, topology_version(entry->record, version));
    return needs_new(state, entry->record, entry->assignment, spec, worker, version);
}

struct worker_needs needs_of_slot(const struct state *state, const struct assigned_slot *assigned)
{
    return needs_of(state, assigned->topology, assigned->placement->worker,
                    assigned->placement->version);
}

bool needs_differ_by_worker(const struct worker_needs *needs)
{
    return needs->has_data || needs->topology->each;
}

bool needs_are_unknown(const struct worker_needs *needs)
{
    return needs->spec && needs->spec->keys & KEY_UNKNOWN;
}

struct room room_of_placement(const struct placement *placement)
{
    return (struct room){ 1 + named_ports_numbers(placement->ports).count, placement->reserved };
}

struct room room_add(struct room a, struct room b)
{
    return (struct room){ a.slots + b.slots, resources_add(a.resources, b.resources) };
}

struct room room_subtract(struct room a, struct room b)
{
    return (struct room){ a.slots - b.slots, resources_subtract(a.resources, b.resources) };
}
