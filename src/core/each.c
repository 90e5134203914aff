#include "each.h"

#include "claims.h"
#include "rollout_progress.h"
#include "schedule.h"
#include "versions.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"
#include "topofs/base/text.h"

/* The file that decides which hosts get a worker, or NULL. */
static const struct spec *deciding_spec(const struct step *step)
{
    const struct version *current = topology_current(step->topology);
    return step_spec(step, current->rollout == ROLLOUT_FAILED ? versions_known_good(step->topology)
                                                              : current->number);
}

/* A worker that runs is wanted until a drain or its own `where` stops it, or a rollout drops it. */
static bool is_wanted(const struct step *step, const struct spec *spec,
                      const struct supervisor_entry *host, const struct placement *placement)
{
    if (!host || !host->record || host->record->lost)
        return false;
    bool matches = spec && selector_matches(spec->where, host->record->labels);
    if (!placement)
        return matches && !supervisor_is_draining(host);
    return matches || !spec || !rollout_is_outdated(step->topology, placement) ||
           rollout_is_on_trial(step->topology);
}

/* A host's number must be that of its data, and of any worker that has it now. */
static bool may_have(const struct step *step, const struct spec *spec,
                     const struct supervisor_entry *host, int worker)
{
    const struct placement *placement = assignment_find(step->assignment, worker);
    if (placement)
        return strcmp(placement->supervisor, host->id) == 0;
    if (!spec || !spec->data)
        return true;
    struct binding binding = claims_find(step->state, step->topology->name, worker);
    return !binding.host || binding.host == host || binding.rival == host;
}

static void update_known_members(struct step *step, const struct spec *spec)
{
    for (guint i = step->assignment->members->len; i-- > 0;) {
        const struct each_member *member = step->assignment->members->pdata[i];
        const struct supervisor_entry *host = state_supervisor(step->state, member->supervisor);
        const struct placement *placement = assignment_find(step->assignment, member->worker);
        bool is_known = host && (host->record ? !host->record->forgotten : placement != NULL);
        bool wanted = is_known && (!host->record || is_wanted(step, spec, host, placement));
        if (!is_known || !may_have(step, spec, host, member->worker))
            g_ptr_array_remove_index(step_edit_assignment(step)->members, i);
        else if (wanted != member->wanted)
            ((struct each_member *)step_edit_assignment(step)->members->pdata[i])->wanted = wanted;
    }
}

static bool is_free_for(const struct step *step, const struct spec *spec,
                        const struct supervisor_entry *host, int worker)
{
    return !assignment_find_member(step->assignment, worker) && may_have(step, spec, host, worker);
}

/* Returns -1 if every number is taken. */
static int pick_number(const struct step *step, const struct spec *spec,
                       const struct supervisor_entry *host)
{
    EACH (const struct data_folder, folder, host->record->folders) {
        if (spec->data && claims_worker(folder) &&
            strcmp(folder->topology, step->topology->name) == 0 &&
            is_free_for(step, spec, host, folder->worker))
            return folder->worker;
    }
    EACH (const struct placement, placement, step->assignment->placements) {
        if (strcmp(placement->supervisor, host->id) == 0 &&
            is_free_for(step, spec, host, placement->worker))
            return placement->worker;
    }
    for (int worker = 0; worker < LIMIT_WORKERS; worker++) {
        if (is_free_for(step, spec, host, worker))
            return worker;
    }
    return -1;
}

static void add_new_members(struct step *step, const struct spec *spec)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct each_member, member, step->assignment->members)
        g_hash_table_add(known, member->supervisor);
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    EACH_VALUE (const struct supervisor_entry, host, step->state->supervisors) {
        if (!g_hash_table_contains(known, host->id) && is_wanted(step, spec, host, NULL))
            g_ptr_array_add(ids, host->id);
    }
    g_ptr_array_sort(ids, text_compare_indirect);
    EACH (const char, id, ids) {
        int worker = step->assignment->members->len < LIMIT_WORKERS
                         ? pick_number(step, spec, state_supervisor(step->state, id))
                         : -1;
        if (worker >= 0)
            assignment_add_member(step_edit_assignment(step), worker, id);
    }
}

bool each_update_members(struct step *step)
{
    if (!step->topology->each)
        return false;
    const struct spec *spec = deciding_spec(step);
    update_known_members(step, spec);
    if (spec)
        add_new_members(step, spec);
    int wanted = 0;
    EACH (const struct each_member, member, step->assignment->members)
        wanted += member->wanted;
    /* With no host that matches, it is not healthy: one worker is wanted, and fits nowhere. */
    if (step->topology->parallelism.workers != MAX(wanted, 1))
        step_edit_topology(step)->parallelism.workers = MAX(wanted, 1);
    return step->change->assignment || step->change->topology;
}

bool each_follow_hosts(struct step *step)
{
    if (entry_has_unknown_key(step->entry) || !each_update_members(step))
        return false;
    schedule_workers(step, &(struct plan){ .cause = "each" });
    return true;
}
