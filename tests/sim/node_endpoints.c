/* A simulated worker's copies of the `endpoints` that it names in `uses`, and their checks. */
#include "world.h"

#include "topofs/model/endpoint.h"

static struct endpoint_list *read_list(const char *name, int64_t zxid)
{
    g_autofree char *path = layout_path(FOLDER_ENDPOINTS, name);
    const struct revision *stored = ensemble_get(path, zxid);
    return stored ? endpoint_list_decode(stored->data, NULL) : NULL;
}

void copies_start(const struct node *node, struct process *process, const struct spec *spec)
{
    EACH (const char, name, spec->uses) {
        SCOPED(endpoint_list) *list = read_list(name, node->zk->seen);
        MUST(list, "%s is ordered to start a worker before %s has a list", node->id, name);
        if (list)
            g_hash_table_insert(process->copies, g_strdup(name), endpoint_list_text(list, NULL));
    }
}

void copies_update(const struct node *node, struct process *process)
{
    GHashTableIter copies;
    g_hash_table_iter_init(&copies, process->copies);
    for (void *name, *text; g_hash_table_iter_next(&copies, &name, &text);) {
        SCOPED(endpoint_list) *list = read_list(name, node->zk->seen);
        if (list && world.planted != PLANTED_OLD_COPY)
            g_hash_table_iter_replace(&copies, endpoint_list_text(list, text));
    }
}

static char *shown_endpoints(const char *name)
{
    const struct mount *mount = world.mounts->pdata[0];
    const struct model_topology *topology = g_hash_table_lookup(mount->topologies, name);
    if (!topology)
        return g_strdup("");
    GString *text = g_string_new(NULL);
    EACH (const struct model_worker, worker, topology->workers) {
        if (worker->is_listed)
            endpoint_append(text, worker->host, worker->port);
    }
    return g_string_free(text, false);
}

void check_copies(const struct process *process, const struct spec *spec)
{
    EACH (const char, name, spec->uses) {
        g_autofree char *shown = shown_endpoints(name);
        MUST(g_strcmp0(g_hash_table_lookup(process->copies, name), shown) == 0,
             "a worker has the wrong endpoints of %s: worker %d of %s", name,
             process->report->worker, process->report->topology_id);
    }
}

/* A list that has lost its last user may stay as it was, until the cleanup finds it. */
static bool is_used(const char *name)
{
    g_autoptr(GPtrArray) ids = ensemble_list(FOLDER_TOPOLOGIES, LATEST);
    EACH (const char, id, ids) {
        SCOPED(topology) *topology = stored_topology(id);
        EACH (const struct version, version, topology->versions) {
            SCOPED(spec) *spec = stored_spec(id, version->source);
            if (g_ptr_array_find_with_equal_func(spec->uses, name, g_str_equal, NULL))
                return true;
        }
    }
    return false;
}

/* An unheard endpoint may be that of a successor in the same slot. */
void check_left_stored_list(const struct node *node, const struct process *process)
{
    g_autofree char *name = topology_name_of(process->report->topology_id);
    SCOPED(endpoint_list) *list = read_list(name, LATEST);
    if (!list)
        return;
    EACH (const struct endpoint, endpoint, list->endpoints) {
        MUST(endpoint->unheard || endpoint->port != process->report->port ||
                 strcmp(endpoint->host, node->id) != 0 || !is_used(name),
             "the stored list of %s has worker %d, which is being stopped", name,
             process->report->worker);
    }
}
