/* The rules for which hosts can take a worker. */
#include "host_fit.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"

enum host_fit host_fit_status(const struct supervisor_entry *host)
{
    if (!host->record)
        return FIT_UNREGISTERED;
    if (host->silent || supervisor_is_lost(host))
        return FIT_SILENT;
    if (!host->present)
        return FIT_AWAY;
    g_assert(host->report); /* only a report makes a supervisor present */
    if (host->too_old)
        return FIT_TOO_OLD;
    if (supervisor_is_holding(host))
        return FIT_HOLDING;
    return supervisor_is_draining(host) ? FIT_DRAINING : FIT_OK;
}

struct room host_fit_room(const struct supervisor_entry *host)
{
    struct resources capacity = host->record ? host->record->capacity : (struct resources){ 0 };
    return (struct room){ host->free_slots, resources_subtract(capacity, host->reserved) };
}

key_set host_fit_missing_keys(const struct supervisor_entry *host, const struct worker_needs *needs)
{
    return needs->spec && host->report ? needs->spec->keys & ~host->report->keys : 0;
}

static bool belongs_elsewhere(const struct supervisor_entry *host, const struct worker_needs *needs)
{
    return needs->rival || (needs->only_on && strcmp(needs->only_on, host->id) != 0) ||
           (needs->not_on && strcmp(needs->not_on, host->id) == 0);
}

static enum host_fit check_new_folder(const struct supervisor_entry *host,
                                      const struct worker_needs *needs)
{
    const char *name = needs->topology->name;
    const struct data_folder *known = data_folders_find(host->record->folders, name, needs->worker);
    if ((known && known->state == DATA_DISCARDED) ||
        (host->report && data_folders_find(host->report->folders, name, needs->worker)))
        return FIT_OLD_FOLDER;
    return host->record->folders->len < LIMIT_DATA_FOLDERS ? FIT_OK : FIT_MANY_FOLDERS;
}

enum host_fit host_fit_check_in_place(const struct supervisor_entry *host,
                                      const struct worker_needs *needs, struct room room)
{
    const struct supervisor *record = host->record;
    if (belongs_elsewhere(host, needs))
        return FIT_ELSEWHERE;
    enum host_fit folder = needs->needs_folder && record ? check_new_folder(host, needs) : FIT_OK;
    if (folder != FIT_OK)
        return folder;
    if (host_fit_missing_keys(host, needs))
        return FIT_LACKS_KEY;
    if (needs->spec && needs->spec->where &&
        !selector_matches(needs->spec->where, record ? record->labels : NULL))
        return FIT_LABELS;
    if (!resource_fits(needs->room.resources.memory, room.resources.memory))
        return FIT_MEMORY;
    if (!resource_fits(needs->room.resources.cpu, room.resources.cpu))
        return FIT_CPU;
    return needs->room.slots <= room.slots ? FIT_OK : FIT_SLOTS;
}

enum host_fit host_fit_check(const struct supervisor_entry *host, const struct worker_needs *needs,
                             struct room room)
{
    enum host_fit status = host_fit_status(host);
    return status != FIT_OK ? status : host_fit_check_in_place(host, needs, room);
}

static bool fits_now(const struct supervisor_entry *host, const struct worker_needs *needs)
{
    return host && host->free_slots > 0 &&
           host_fit_check(host, needs, host_fit_room(host)) == FIT_OK;
}

bool host_fit_any(const struct state *state, const struct worker_needs *needs)
{
    /* A full cluster is asked most often, and needs no search. */
    if (state->free_slots == 0)
        return false;
    if (needs->only_on)
        return fits_now(state_supervisor(state, needs->only_on), needs);
    EACH_VALUE (const struct supervisor_entry, host, state->supervisors) {
        if (fits_now(host, needs))
            return true;
    }
    return false;
}

bool host_fit_can_replace(const struct state *state, const struct placement *old,
                          const struct worker_needs *needs)
{
    const struct supervisor_entry *host = state_supervisor(state, old->supervisor);
    struct room room = room_add(host_fit_room(host), room_of_placement(old));
    return host_fit_check_in_place(host, needs, room) == FIT_OK || host_fit_any(state, needs);
}

enum eviction host_fit_eviction(const struct supervisor_entry *host, const struct spec *spec)
{
    const struct supervisor *record = host->record;
    if (record && record->labels && !spec->data && !selector_matches(spec->where, record->labels))
        return EVICT_ALWAYS;
    if (!record || !supervisor_is_draining(host))
        return EVICT_NEVER;
    return record->drain_forced ? EVICT_ALWAYS : EVICT_IF_ROOM;
}

/* One that can run elsewhere goes first, and of those the newest. */
static bool leaves_before(const struct assigned_slot *a, const struct assigned_slot *b)
{
    bool a_is_pinned = a->placement->has_data || a->topology->record->each;
    bool b_is_pinned = b->placement->has_data || b->topology->record->each;
    if (a_is_pinned != b_is_pinned)
        return b_is_pinned;
    return a->placement->generation >= b->placement->generation;
}

const struct placement *host_fit_surplus(const struct supervisor_entry *host)
{
    struct resources left = host_fit_room(host).resources;
    /* A supervisor that has no labels has not told its capacity either. */
    if ((left.memory >= 0 && left.cpu >= 0) || !host->record || !host->record->labels)
        return NULL;
    const struct assigned_slot *first = NULL;
    for (guint i = 0; i < host->assigned_slots->len; i++) {
        const struct assigned_slot *assigned =
            &g_array_index(host->assigned_slots, struct assigned_slot, i);
        struct resources own = assigned->placement->reserved;
        if (!resources_fit(own, resources_add(left, own)) &&
            (!first || leaves_before(assigned, first)))
            first = assigned;
    }
    return first ? first->placement : NULL;
}
