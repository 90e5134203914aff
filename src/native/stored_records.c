#include "stored_records.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/core/core.h"
#include "topofs/store/layout.h"

static void put_topology(struct state *state, const char *id, GBytes *data, GError **error)
{
    struct topology *topology = data ? topology_decode(data, error) : NULL;
    if (topology && strcmp(topology->id, id) != 0) {
        fail(error, FAULT_INVALID, "id: not the name of its node");
        g_clear_pointer(&topology, topology_free);
    }
    if (data && !topology) {
        g_autofree char *damage =
            g_strconcat("its record cannot be read: ", (*error)->message, NULL);
        topology = core_placeholder(id, damage);
    }
    topology_free(state_swap_topology(state, id, topology));
}

static struct assignment *placeholder_assignment(void)
{
    struct assignment *assignment = assignment_new();
    assignment->is_placeholder = true;
    return assignment;
}

static void put_assignment(struct state *state, const char *id, GBytes *data, GError **error)
{
    struct assignment *assignment = data ? assignment_decode(data, error) : NULL;
    if (data && !assignment)
        assignment = placeholder_assignment();
    assignment_free(state_swap_assignment(state, id, assignment));
}

static void put_errors(struct state *state, const char *id, GBytes *data, GError **error)
{
    errors_free(state_swap_errors(state, id, data ? errors_decode(data, error) : NULL));
}

static void put_spec(struct state *state, const char *name, GBytes *data, GError **error)
{
    const char *dot = strrchr(name, '.');
    struct spec *spec = data && dot ? spec_decode(data, error) : NULL;
    if (!spec)
        return;
    g_autofree char *id = g_strndup(name, (size_t)(dot - name));
    spec_free(state_swap_spec(state, id, (int)g_ascii_strtoll(dot + 1, NULL, 10), spec));
}

/* A supervisor whose record is damaged is registered again from its report. */
static void put_supervisor(struct state *state, const char *id, GBytes *data, GError **error)
{
    struct supervisor *supervisor = data ? supervisor_decode(data, error) : NULL;
    if (supervisor && strcmp(supervisor->id, id) != 0) {
        fail(error, FAULT_INVALID, "id: not the name of its node");
        g_clear_pointer(&supervisor, supervisor_free);
    }
    supervisor_free(state_swap_supervisor(state, id, supervisor));
}

static const struct record_kind {
    const char *folder;
    void (*put)(struct state *state, const char *name, GBytes *data, GError **error);
} kinds[] = {
    { FOLDER_SUPERVISORS, put_supervisor },
    { FOLDER_TOPOLOGIES, put_topology },
    { FOLDER_ASSIGNMENTS, put_assignment },
    { FOLDER_ERRORS, put_errors },
    { FOLDER_SPECS, put_spec },
};

const char *stored_records_folder(size_t index)
{
    return index < G_N_ELEMENTS(kinds) ? kinds[index].folder : NULL;
}

/* Returns what follows "FOLDER/" in the path, or NULL. */
static const char *name_in(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

void stored_records_put(struct state *state, const char *path, GBytes *data)
{
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const char *name = name_in(kinds[i].folder, path);
        if (name)
            kinds[i].put(state, name, data, &error);
    }
    if (error)
        log_warning("%s is damaged: %s", path, error->message);
}

static gboolean put_record(void *path, void *data, void *state)
{
    stored_records_put(state, path, data);
    return false;
}

/* The workers of a topology whose record was deleted keep running, until an operator decides. */
static void add_placeholder_topologies(struct state *state)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        if (entry->record || entry->assignment->seq == 0)
            continue;
        SCOPED(topology) *placeholder = core_placeholder(entry->id, "its record was deleted");
        if (placeholder && !state_named(state, placeholder->name))
            state_swap_topology(state, entry->id, g_steal_pointer(&placeholder));
    }
}

static void add_placeholder_assignments(struct state *state, GTree *records)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        g_autofree char *path = layout_path(FOLDER_ASSIGNMENTS, entry->id);
        if (entry->record && !g_tree_lookup(records, path))
            assignment_free(state_swap_assignment(state, entry->id, placeholder_assignment()));
    }
}

void stored_records_put_all(struct state *state, GTree *records)
{
    g_tree_foreach(records, put_record, state);
    add_placeholder_topologies(state);
    add_placeholder_assignments(state, records);
}
