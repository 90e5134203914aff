#include "drain_check.h"

#include "no_host.h"

#include "topofs/base/each.h"

enum {
    WORKERS_NAMED = 8
};

/* Also true of a replacement itself, since a drain only gives that up. */
static bool has_replacement_elsewhere(const struct assigned_slot *assigned)
{
    const struct placement *placement = assigned->placement;
    const struct placement *replacement =
        assignment_find_replacement(assigned->topology->assignment, placement->worker);
    return replacement && (replacement == placement ||
                           strcmp(replacement->supervisor, placement->supervisor) != 0);
}

static int compare_sizes(const void *a, const void *b)
{
    struct room one = ((const struct worker_needs *)a)->room;
    struct room other = ((const struct worker_needs *)b)->room;
    if (one.resources.memory != other.resources.memory)
        return one.resources.memory > other.resources.memory ? -1 : 1;
    if (one.resources.cpu != other.resources.cpu)
        return one.resources.cpu > other.resources.cpu ? -1 : 1;
    return other.slots - one.slots;
}

/* The needs of each worker that is to run elsewhere, largest first. */
static GArray *workers_to_move(const struct state *state, const struct supervisor_entry *supervisor)
{
    GArray *workers = g_array_new(false, false, sizeof(struct worker_needs));
    for (guint i = 0; i < supervisor->assigned_slots->len; i++) {
        const struct assigned_slot *assigned =
            &g_array_index(supervisor->assigned_slots, struct assigned_slot, i);
        const struct topology *topology = assigned->topology->record;
        if (topology->status == STATUS_KILLED || topology->each || topology->is_job ||
            assigned->placement->has_data || has_replacement_elsewhere(assigned))
            continue;
        struct worker_needs needs = needs_of_slot(state, assigned);
        needs.not_on = supervisor->id;
        g_array_append_val(workers, needs);
    }
    g_array_sort(workers, compare_sizes);
    return workers;
}

int drain_check_count(const struct state *state, const struct supervisor_entry *supervisor)
{
    g_autoptr(GArray) workers = workers_to_move(state, supervisor);
    return (int)workers->len;
}

struct spare_host {
    const struct supervisor_entry *supervisor;
    struct room room;
};

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct spare_host *)a)->supervisor->id,
                  ((const struct spare_host *)b)->supervisor->id);
}

/* Sorted, so that every mount gives the same answer. */
static GArray *list_spare_hosts(const struct state *state, const struct supervisor_entry *leaving)
{
    GArray *hosts = g_array_new(false, false, sizeof(struct spare_host));
    EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors) {
        struct spare_host host = { supervisor, host_fit_room(supervisor) };
        if (supervisor != leaving && supervisor->free_slots > 0)
            g_array_append_val(hosts, host);
    }
    g_array_sort(hosts, compare_ids);
    return hosts;
}

static bool take_room(GArray *hosts, const struct worker_needs *needs)
{
    for (guint i = 0; i < hosts->len; i++) {
        struct spare_host *host = &g_array_index(hosts, struct spare_host, i);
        if (host->room.slots > 0 && host_fit_check(host->supervisor, needs, host->room) == FIT_OK) {
            host->room = room_subtract(host->room, needs->room);
            return true;
        }
    }
    return false;
}

static void take_room_for_other_drains(const struct state *state, GArray *hosts,
                                       const struct supervisor_entry *leaving)
{
    EACH_VALUE (const struct supervisor_entry, other, state->supervisors) {
        if (other == leaving || !supervisor_is_draining(other))
            continue;
        g_autoptr(GArray) workers = workers_to_move(state, other);
        for (guint i = 0; i < workers->len; i++)
            take_room(hosts, &g_array_index(workers, struct worker_needs, i));
    }
}

static bool check_room(const struct state *state, const struct supervisor_entry *supervisor,
                       GError **error)
{
    g_autoptr(GArray) hosts = list_spare_hosts(state, supervisor);
    take_room_for_other_drains(state, hosts, supervisor);
    g_autoptr(GArray) workers = workers_to_move(state, supervisor);
    int needed = (int)workers->len;
    int spare = 0;
    const struct worker_needs *unplaced = NULL;
    for (guint i = 0; i < workers->len; i++) {
        const struct worker_needs *needs = &g_array_index(workers, struct worker_needs, i);
        bool fits = take_room(hosts, needs);
        spare += fits;
        unplaced = fits || unplaced ? unplaced : needs;
    }
    if (!unplaced)
        return true;
    const struct spec *spec = unplaced->spec;
    if (!spec || !(spec->where || spec->ports || spec->reserves.memory || spec->reserves.cpu))
        return fail(error, FAULT_NO_ROOM,
                    "%s has %d worker%s, and the others have %d spare slot%s: add slots, or use "
                    "--force to squeeze",
                    supervisor->id, needed, plural(needed), spare, plural(spare));
    g_autofree char *cause = no_host_explain(state, unplaced);
    return fail(error, FAULT_NO_ROOM,
                "%s has %d worker%s, and the others have room for %d, and not for worker %d of "
                "%s%s%s: add a supervisor, or use --force to squeeze",
                supervisor->id, needed, plural(needed), spare, unplaced->worker,
                unplaced->topology->name, cause ? "; " : "", cause ? cause : "");
}

static bool check_no_data(const struct supervisor_entry *supervisor, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    int count = 0;
    for (guint i = 0; i < supervisor->assigned_slots->len; i++) {
        const struct assigned_slot *assigned =
            &g_array_index(supervisor->assigned_slots, struct assigned_slot, i);
        const struct topology *topology = assigned->topology->record;
        if (assigned->placement->has_data && topology->status != STATUS_KILLED &&
            !topology->is_job && ++count <= WORKERS_NAMED)
            g_string_append_printf(names, "%sworker %d of %s", count > 1 ? ", " : "",
                                   assigned->placement->worker, topology->name);
    }
    if (count > WORKERS_NAMED)
        g_string_append_printf(names, " and %d more", count - WORKERS_NAMED);
    return count == 0 ||
           fail(error, FAULT_BUSY,
                "%s has the data of %s, which cannot move: use --force to stop %s until \"resume\"",
                supervisor->id, names->str, count == 1 ? "it" : "them");
}

bool drain_check(const struct state *state, const struct supervisor_entry *supervisor,
                 GError **error)
{
    return check_no_data(supervisor, error) && check_room(state, supervisor, error);
}
