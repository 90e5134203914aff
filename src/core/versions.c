/* Adds versions to a topology, forgets old ones, and knows which ones have worked. */
#include "versions.h"

#include "fetch.h"
#include "health.h"
#include "rollout_progress.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

static int workers_on(const struct assignment *assignment, int version)
{
    int count = 0;
    EACH (const struct placement, placement, assignment->placements)
        count += placement->version == version;
    return count;
}

static bool is_in_use(const struct assignment *assignment, int version)
{
    EACH (const struct placement, replacement, assignment->replacements) {
        if (replacement->version == version)
            return true;
    }
    return workers_on(assignment, version) > 0;
}

bool versions_finish_first(struct step *step)
{
    const GPtrArray *versions = step->topology->versions;
    if (!health_first_version_is_done(step->state, step->entry, versions->pdata[0]))
        return false;
    ((struct version *)step_edit_topology(step)->versions->pdata[0])->rollout = ROLLOUT_DONE;
    return true;
}

int versions_known_good(const struct topology *topology)
{
    const struct version *known_good = topology_last_done(topology, INT_MAX);
    /* A first version that is not done yet is safer than a later one that is not done either. */
    const struct version *first = topology->versions->pdata[0];
    if (!known_good && first->rollout == ROLLOUT_NONE)
        known_good = first;
    return (known_good ? known_good : topology_current(topology))->number;
}

int versions_pick_for_new_worker(const struct topology_entry *entry,
                                 const struct topology *topology,
                                 const struct assignment *assignment)
{
    const struct version *current = topology_current(topology);
    const struct job_run *run = topology_current_run(topology);
    if (topology->is_job)
        return run ? run->version : current->number;
    bool everywhere = workers_on(assignment, current->number) == (int)assignment->placements->len;
    /* No host has fetched the new version while there is no worker, and perhaps none can. */
    if (assignment->placements->len == 0 && entry && fetch_wanted_numbers(entry).rolling)
        everywhere = false;
    if (rollout_is_on_trial(topology))
        everywhere = rollout_upgrades_left(entry, topology, assignment) > 0 &&
                     (assignment->placements->len > 0 || topology->canary == CANARY_PAUSED);
    return everywhere && current->rollout != ROLLOUT_FAILED ? current->number
                                                            : versions_known_good(topology);
}

/* Keeps the newest few versions, any that a worker or a run has, and the one to fall back on. */
static void forget_old_versions(struct topology *topology, const struct assignment *assignment)
{
    int known_good = versions_known_good(topology);
    const struct job_run *run = topology_current_run(topology);
    for (int i = (int)topology->versions->len - LIMIT_VERSIONS; i-- > 0;) {
        const struct version *version = topology->versions->pdata[i];
        if (version->number != known_good && !is_in_use(assignment, version->number) &&
            !(run && run->version == version->number))
            g_ptr_array_remove_index(topology->versions, (guint)i);
    }
}

/* The version runs the stored files of version `source`, or its own if that is 0. */
static struct version *add_version(struct step *step, int source, const char *digest)
{
    struct topology *topology = step_edit_topology(step);
    const struct version *current = topology_current(topology);
    int number = current ? current->number + 1 : 1;
    struct version *version = topology_add_version(topology);
    *version = (struct version){
        .number = number,
        .source = source ? source : number,
        .digest = g_strdup(digest),
        .time = step->now.wall,
        .user = g_strdup(step->command ? step->command->user : step->event->kind),
        .rollout = ROLLOUT_RUNNING,
    };
    forget_old_versions(topology, step->assignment);
    event_add_number(step->event, "version", number);
    return version;
}

struct version *versions_add_submitted(struct step *step, struct spec *spec)
{
    struct version *version = add_version(step, 0, step->command->digest);
    /* The mount packed the files before this step could upgrade a private cluster. */
    version->keeps_modes = step->state->format >= FORMAT_2 || step->command->is_package;
    step_store_spec(step, version->source, spec);
    return version;
}

struct version *versions_add_restored(struct step *step, const struct version *target)
{
    struct version *version = add_version(step, target->source, target->digest);
    version->keeps_modes = target->keeps_modes;
    return version;
}

/* For each count that an operator set, this marks the restored file's as already applied. */
void versions_keep_operators_counts(struct step *step, const struct spec *restored)
{
    struct topology *topology = step_edit_topology(step);
    if (topology->parallelism.workers != topology->file_parallelism.workers)
        topology->file_parallelism.workers = restored->workers;
    EACH (const struct component, in_file, restored->components) {
        const struct component *in_force =
            components_find(topology->parallelism.components, in_file->name);
        struct component *applied =
            components_find(topology->file_parallelism.components, in_file->name);
        if (in_force && applied && in_force->executors != applied->executors)
            applied->executors = in_file->executors;
    }
}

bool versions_apply_file_counts(struct step *step, const struct spec *spec)
{
    const struct parallelism *applied = &step->topology->file_parallelism;
    if (spec->each != step->topology->each)
        g_ptr_array_set_size(step_edit_assignment(step)->members, 0);
    bool changes =
        spec->each != step->topology->each || (!spec->each && spec->workers != applied->workers);
    if (changes) {
        step_edit_topology(step)->parallelism.workers = spec->workers;
        step_edit_topology(step)->each = spec->each;
    }
    EACH (const struct component, in_file, spec->components) {
        const struct component *old = components_find(applied->components, in_file->name);
        /* Only a record that was edited by hand can lack the component in either place. */
        if (!old || old->executors == in_file->executors ||
            !components_find(step->topology->parallelism.components, in_file->name))
            continue;
        components_find(step_edit_topology(step)->parallelism.components, in_file->name)
            ->executors = in_file->executors;
        changes = true;
    }
    if (changes)
        parallelism_set(&step_edit_topology(step)->file_parallelism, spec->workers,
                        spec->components);
    return changes;
}
