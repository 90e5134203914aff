/* Checks what placement promises, against the hosts as they truly are. */
#include "world.h"

#include "topofs/base/labels.h"

/* By "NAME/WORKER". */
static GHashTable *last_folders;

void placements_start(void)
{
    last_folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void placements_stop(void)
{
    g_hash_table_unref(last_folders);
}

/* The supervisor and the folder in which a worker last ran. */
struct last_folder {
    int64_t released_at; /* the seq of a command that let the worker start afresh, or 0 */
    int64_t generation;
    char place[128];
};

static struct last_folder *last_folder_of(const char *name, int worker)
{
    g_autofree char *key = g_strdup_printf("%s/%d", name, worker);
    if (!g_hash_table_contains(last_folders, key))
        g_hash_table_insert(last_folders, g_strdup(key), g_new0(struct last_folder, 1));
    return g_hash_table_lookup(last_folders, key);
}

void placements_note_event(const struct event *event)
{
    bool discards = strcmp(event->kind, "discard") == 0;
    if (!discards && !event_field(event, "without-data"))
        return;
    int worker = (int)g_ascii_strtoll(event_field(event, "worker"), NULL, 10);
    last_folder_of(discards ? event_field(event, "name") : event->topology, worker)->released_at =
        event->seq;
}

static void check_same_folder(const struct node *node, const struct order *order, const char *name)
{
    struct last_folder *last = last_folder_of(name, order->worker);
    const struct data_folder *folder = data_folders_find(node->folders, name, order->worker);
    /* A host that is cut off may restart a worker that has been replaced. */
    if (order->generation < last->generation)
        return;
    g_autofree char *place = g_strdup_printf("%s %s", node->id, folder ? folder->id : "(empty)");
    MUST(!last->place[0] || last->released_at > last->generation || strcmp(place, last->place) == 0,
         "a bound worker has lost its data: worker %d of %s ran in %s, and now in %s",
         order->worker, name, last->place, place);
    g_strlcpy(last->place, place, sizeof last->place);
    last->generation = order->generation;
}

static void check_only_copy(const struct node *node, const struct process *process,
                            const char *name)
{
    EACH (const struct node, host, world.nodes) {
        EACH (const struct process, other, host->processes) {
            bool must_be_alone = (process->spec.exclusive && other->spec.exclusive) ||
                                 (process->spec.data && host == node);
            if (other == process || other->report->pid == 0 || !must_be_alone ||
                other->order.worker != process->order.worker)
                continue;
            g_autofree char *other_name = topology_name_of(other->order.topology_id);
            MUST(strcmp(name, other_name) != 0,
                 "two copies run at once: worker %d of %s, on %s and %s", process->order.worker,
                 name, host->id, node->id);
        }
    }
}

void placements_check_launch(const struct node *node, const struct process *process)
{
    g_autofree char *name = topology_name_of(process->order.topology_id);
    check_only_copy(node, process, name);
    if (process->spec.data)
        check_same_folder(node, &process->order, name);
    /* A later run has had its room all along, even if the host has shrunk since. */
    struct resources left = node->capacity;
    EACH (const struct process, other, node->processes) {
        if (other != process)
            left = resources_subtract(left, other->spec.reserves);
    }
    MUST(process->report->started || node->has_shrunk ||
             resources_fit(process->spec.reserves, left),
         "the processes of a host have more than it has: %s", node->id);
}

static struct resources reserved_on(const struct node *node, const GPtrArray *placements)
{
    struct resources sum = { 0 };
    EACH (const struct placement, placement, placements) {
        if (strcmp(placement->supervisor, node->id) == 0)
            sum = resources_add(sum, placement->reserved);
    }
    return sum;
}

/* The leader may not have heard yet that a host has shrunk. */
void placements_check_reservations(const GPtrArray *assignments, bool is_at_rest)
{
    EACH (const struct node, node, world.nodes) {
        struct resources sum = { 0 };
        EACH (const struct assignment, assignment, assignments) {
            sum = resources_add(sum, reserved_on(node, assignment->placements));
            sum = resources_add(sum, reserved_on(node, assignment->replacements));
        }
        MUST(resources_fit(sum,
                           node->has_shrunk && !is_at_rest ? node->first_capacity : node->capacity),
             "a host is overcommitted: %s", node->id);
    }
}

/* NULL if none claims it. */
static const struct node *host_of_data(const char *name, int worker)
{
    const struct mount *mount = world.mounts->pdata[0];
    EACH_VALUE (const struct model_supervisor, supervisor, mount->supervisors) {
        EACH (const struct model_folder, folder, supervisor->folders) {
            if (folder->worker == worker && strcmp(folder->topology, name) == 0 &&
                strcmp(folder->state, "abandoned") != 0)
                return node_named(supervisor->id);
        }
    }
    return NULL;
}

static bool matches(const struct node *node, const struct spec *spec)
{
    g_autofree char *labels = labels_add_builtin(node->labels, node->id, "sim");
    return selector_matches(spec->where, labels);
}

static const struct model_supervisor *shown_host(const struct node *node)
{
    return g_hash_table_lookup(((const struct mount *)world.mounts->pdata[0])->supervisors,
                               node->id);
}

bool placements_fit_nowhere(const char *id, int worker, int version)
{
    g_autofree char *name = topology_name_of(id);
    SCOPED(spec) *spec = stored_version_spec(id, version);
    SCOPED(assignment) *assignment = stored_assignment(id);
    const struct each_member *member = assignment_find_member(assignment, worker);
    const struct node *bound = spec->data ? host_of_data(name, worker) : NULL;
    const struct node *only = !bound && member ? node_named(member->supervisor) : bound;
    EACH (const struct node, node, world.nodes) {
        const struct model_supervisor *shown = shown_host(node);
        if (shown && (!only || only == node) && matches(node, spec) &&
            (!spec->data || bound || !data_folders_find(node->folders, name, worker)) &&
            shown->slots_free > port_names_count(spec->ports) &&
            resources_fit(spec->reserves,
                          (struct resources){ shown->memory_free, shown->cpu_free }))
            return false;
    }
    return true;
}

static void check_each(const struct topology *topology, const struct assignment *assignment)
{
    SCOPED(spec) *spec = stored_version_spec(topology->id, topology_current(topology)->number);
    EACH (const struct node, node, world.nodes) {
        int workers = 0;
        bool is_wanted = false;
        EACH (const struct placement, placement, assignment->placements)
            workers += strcmp(placement->supervisor, node->id) == 0;
        EACH (const struct each_member, member, assignment->members)
            is_wanted |= member->wanted && strcmp(member->supervisor, node->id) == 0;
        bool is_due = topology_current(topology)->rollout == ROLLOUT_DONE && matches(node, spec) &&
                      shown_host(node)->status == SUPERVISOR_UP;
        MUST(workers <= is_wanted && (is_wanted || !is_due), "%s has %d workers on %s",
             topology->id, workers, node->id);
    }
}

void placements_check_topology(const struct topology *topology, const struct assignment *assignment)
{
    g_autoptr(GArray) wanted = assignment_wanted_workers(assignment, topology);
    for (guint i = 0; i < wanted->len; i++) {
        int worker = g_array_index(wanted, int, i);
        bool is_excused = assignment_find(assignment, worker);
        EACH (const struct version, version, topology->versions)
            is_excused =
                is_excused || placements_fit_nowhere(topology->id, worker, version->number);
        MUST(is_excused, "worker %d of %s fits somewhere, and is not placed", worker, topology->id);
    }
    EACH (const struct placement, placement, assignment->placements) {
        SCOPED(spec) *spec = stored_version_spec(topology->id, placement->version);
        const struct node *node = node_named(placement->supervisor);
        MUST(spec->data || matches(node, spec), "%s stays on %s, which does not match",
             topology->id, node->id);
        MUST(resources_equal(placement->reserved, spec->reserves),
             "worker %d of %s has the wrong reservation", placement->worker, topology->id);
    }
    if (topology->each)
        check_each(topology, assignment);
}
