/* Checks the cluster once the faults have stopped and every timeout has had time to expire. */
#include "world.h"

#include <inttypes.h>

static void check_commands(void)
{
    EACH (const struct outcome, outcome, world.outcomes)
        MUST(outcome->answered || outcome->orphaned, "command %" PRIu64 " has no answer",
             outcome->call_id);
}

static enum rollout rollout_to_show(const struct topology *topology)
{
    return topology->canary == CANARY_PAUSED ? ROLLOUT_PAUSED : topology->rollout;
}

static void check_shown(const struct mount *mount, const struct topology *topology,
                        const struct assignment *assignment)
{
    const struct model_topology *shown = g_hash_table_lookup(mount->topologies, topology->name);
    if (!shown || strcmp(shown->id, topology->id) != 0 || shown->status != topology->status ||
        shown->health != topology->health || shown->rollout != rollout_to_show(topology) ||
        shown->version != topology_current(topology)->number ||
        shown->workers->len != assignment->placements->len) {
        violation("%s does not show %s as ZooKeeper has it: its health is %s, and its reason %s",
                  mount->name, topology->id, shown ? health_names[shown->health] : "-",
                  shown && shown->reason ? shown->reason : "-");
        return;
    }
    EACH (const struct model_worker, worker, shown->workers) {
        const struct placement *placement = assignment_find(assignment, (int)worker->number);
        const struct process *process = placement ? process_at(topology->id, placement) : NULL;
        MUST(process && worker->generation == placement->generation &&
                 worker->state == process->report->state &&
                 worker->is_listed ==
                     (topology->status == STATUS_ACTIVE && worker->state == WORKER_RUNNING),
             "%s does not show worker %" PRId64 " of %s as it is", mount->name, worker->number,
             topology->id);
    }
}

static int free_slots(const struct mount *mount)
{
    int64_t count = 0;
    EACH_VALUE (const struct model_supervisor, supervisor, mount->supervisors)
        count += supervisor->slots_free;
    return (int)count;
}

static bool some_worker_fits_nowhere(const char *id, int version)
{
    SCOPED(topology) *topology = stored_topology(id);
    SCOPED(assignment) *assignment = stored_assignment(id);
    g_autoptr(GArray) wanted = assignment_wanted_workers(assignment, topology);
    bool found = wanted->len == 0;
    for (guint i = 0; i < wanted->len; i++) {
        int worker = g_array_index(wanted, int, i);
        const struct placement *placed = assignment_find(assignment, worker);
        found |=
            placements_fit_nowhere(id, worker, version) ||
            (placed && placed->restart_due && placements_fit_nowhere(id, worker, placed->version));
        EACH (const struct version, kept, topology->versions)
            found |= !placed && placements_fit_nowhere(id, worker, kept->number);
    }
    return found;
}

bool rollout_is_settled(const char *id)
{
    SCOPED(topology) *topology = stored_topology(id);
    if (topology->rollout != ROLLOUT_RUNNING)
        return true;
    const struct mount *mount = world.mounts->pdata[0];
    const struct model_topology *shown = g_hash_table_lookup(mount->topologies, topology->name);
    if (!shown)
        return false;
    SCOPED(spec) *spec = stored_spec(id, topology_current(topology)->source);
    if (shown->rollout == ROLLOUT_PAUSED)
        return spec->promote == PROMOTE_MANUAL;
    const char *reason = shown->reason ? shown->reason : "";
    if (topology->status == STATUS_INACTIVE && strstr(reason, "no check until \"activate\""))
        return true;
    trace("the rollout of %s goes on, with the reason: %s", id, reason);
    bool says_why = shown->workers->len == 0 ? reason[0] != '\0'
                                             : strstr(reason, ": the rollout waits for") != NULL;
    return says_why && some_worker_fits_nowhere(id, topology_current(topology)->number);
}

/* The version that a plain rollback would restore, if hosts must fetch it, or else 0. */
static int version_to_keep(const struct topology *topology)
{
    const struct version *target = NULL;
    EACH (const struct version, version, topology->versions) {
        if (version->rollout == ROLLOUT_DONE && version != topology_current(topology))
            target = version;
    }
    SCOPED(spec) *spec = target ? stored_spec(topology->id, target->source) : NULL;
    return spec && spec->keys & KEYS_FETCHED ? target->number : 0;
}

static void check_wanted_versions(const struct topology *topology, const struct node *node)
{
    int kept = 0;
    EACH (const struct wanted_version, wanted, node->orders->versions) {
        bool is_rolling = topology_current(topology)->rollout == ROLLOUT_RUNNING &&
                          wanted->version == topology_current(topology)->number;
        if (strcmp(wanted->topology_id, topology->id) != 0 || is_rolling)
            continue;
        MUST(kept == 0 && wanted->copies == 0, "%s still fetches %s", node->id, topology->id);
        kept = wanted->version;
    }
    MUST(kept == version_to_keep(topology), "%s keeps version %d of %s", node->id, kept,
         topology->id);
}

/* Returns the number of its workers. */
static guint check_topology(const char *id)
{
    SCOPED(topology) *topology = stored_topology(id);
    SCOPED(assignment) *assignment = stored_assignment(id);
    if (!topology || !assignment) {
        violation("the records of %s cannot be read", id);
        return 0;
    }
    int placed = (int)assignment->placements->len;
    int wanted = parallelism_workers(&topology->parallelism);
    MUST(!status_pending_event(topology->status), "%s is still %s", id,
         status_names[topology->status]);
    MUST(rollout_is_settled(id), "a rollout never ends, and does not say why: %s", id);
    MUST(assignment->replacements->len == 0, "%s still has a replacement", id);
    MUST(assignment->signals->len == 0, "%s still has a signal to send", id);
    MUST(assignment->stopping->len == 0, "%s still waits for a worker to stop", id);
    if (topology->is_job) {
        jobs_check_topology(topology, assignment);
        return 0;
    }
    MUST(placed <= wanted, "%s has %d of %d workers", id, placed, wanted);
    placements_check_topology(topology, assignment);
    EACH (const struct placement, placement, assignment->placements) {
        const struct process *process = process_at(id, placement);
        MUST(process && process->paused == (topology->status != STATUS_ACTIVE) &&
                 process->version == placement->version,
             "worker %d of %s does not run as it is placed", placement->worker, id);
        if (!process)
            continue;
        MUST(topology->rollout != ROLLOUT_DONE ||
                 (placement->version == topology_current(topology)->number &&
                  !placement->restart_due),
             "the rollout of %s is done without worker %d", id, placement->worker);
        SCOPED(spec) *spec = stored_version_spec(id, placement->version);
        check_runs_file(process, spec);
        check_copies(process, spec);
        check_wanted_versions(topology, node_named(placement->supervisor));
    }
    EACH (const struct mount, mount, world.mounts)
        check_shown(mount, topology, assignment);
    return assignment->placements->len;
}

/* The record's own node names its chain, whether it is a head or a whole assignment. */
static void check_no_dead_parts(const char *folder)
{
    g_autoptr(GPtrArray) names = ensemble_list(folder, LATEST);
    EACH (const char, name, names) {
        g_autofree char *path = layout_path(folder, name);
        struct chain_position at = { 0 };
        g_autofree char *record_path = chain_parse_path(path, &at);
        const struct revision *record = ensemble_get(record_path, LATEST);
        struct chain_head head = { 0 };
        SCOPED(assignment) *assignment = record && !chain_head_decode(record->data, &head)
                                             ? assignment_decode(record->data, NULL)
                                             : NULL;
        MUST(at.id == (assignment ? assignment->chain.id : head.last.id), "%s is left over", path);
    }
}

static void check_no_leftovers(const char *folder)
{
    g_autoptr(GPtrArray) names = ensemble_list(folder, LATEST);
    EACH (char, name, names) {
        char *source = strchrnul(name, '.');
        int number = *source ? (int)g_ascii_strtoll(source + 1, NULL, 10) : 0;
        *source = '\0';
        SCOPED(topology) *topology = stored_topology(name);
        bool used = topology && number == 0;
        for (guint i = 0; topology && i < topology->versions->len; i++)
            used = used || ((struct version *)topology->versions->pdata[i])->source == number;
        MUST(used, "%s/%s is left over", folder, name);
    }
}

static void check_no_unused_lists(void)
{
    g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) specs = ensemble_list(FOLDER_SPECS, LATEST);
    EACH (const char, name, specs) {
        g_autofree char *path = layout_path(FOLDER_SPECS, name);
        SCOPED(spec) *spec = spec_decode(ensemble_get(path, LATEST)->data, NULL);
        EACH (const char, topology, spec->uses)
            g_hash_table_add(used, g_strdup(topology));
    }
    g_autoptr(GPtrArray) lists = ensemble_list(FOLDER_ENDPOINTS, LATEST);
    EACH (const char, name, lists)
        MUST(g_hash_table_contains(used, name), "%s/%s is left over", FOLDER_ENDPOINTS, name);
}

static void check_spec_formats(void)
{
    g_autoptr(GPtrArray) names = ensemble_list(FOLDER_SPECS, LATEST);
    EACH (const char, name, names) {
        g_autofree char *path = layout_path(FOLDER_SPECS, name);
        SCOPED(spec) *spec = spec_decode(ensemble_get(path, LATEST)->data, NULL);
        MUST(spec && spec->is_resolved == (checker_format() >= FORMAT_2),
             "%s is not stored in the cluster's format", path);
    }
}

void check_convergence(void)
{
    check_commands();
    check_spec_formats();
    check_slots(true);
    g_autoptr(GPtrArray) ids = ensemble_list(FOLDER_TOPOLOGIES, LATEST);
    guint workers = 0;
    EACH (const char, id, ids)
        workers += check_topology(id);
    EACH (const struct node, node, world.nodes)
        workers -= node->processes->len;
    MUST(workers == 0, "a worker runs that is placed nowhere");

    int leaders = 0;
    const struct mount *first = world.mounts->pdata[0];
    EACH (const struct mount, mount, world.mounts) {
        leaders += mount->role == ROLE_LEADER;
        MUST(mount->connected && mount->seq == first->seq &&
                 g_hash_table_size(mount->topologies) == ids->len &&
                 free_slots(mount) == free_slots(first),
             "%s does not agree with %s", mount->name, first->name);
    }
    MUST(leaders == 1, "%d mounts lead", leaders);

    static const char *const folders[] = { FOLDER_SPECS, FOLDER_FILES, FOLDER_ERRORS,
                                           FOLDER_ASSIGNMENTS, FOLDER_REQUESTS };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        check_no_leftovers(folders[i]);
    check_no_unused_lists();
    check_no_dead_parts(FOLDER_ASSIGNMENT_PARTS);
    check_no_dead_parts(FOLDER_ORDER_PARTS);
}
