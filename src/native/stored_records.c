#include "stored_records.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/base/text.h"
#include "topofs/core/core.h"
#include "topofs/store/chain.h"
#include "topofs/store/journal.h"

struct record_sink {
    struct state *state;
    /*
     * By id; NULL for one that is deleted. Each goes into the state once all its patches are in. An
     * earlier value might take a slot from the topology that has it now.
     */
    GTree *assignments;
};

static void put_topology(struct record_sink *sink, const char *id, GBytes *data, GError **error)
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
    topology_free(state_swap_topology(sink->state, id, topology));
}

static struct assignment *placeholder_assignment(void)
{
    struct assignment *assignment = assignment_new();
    assignment->is_placeholder = true;
    return assignment;
}

static void put_assignment(struct record_sink *sink, const char *id, GBytes *data, GError **error)
{
    struct assignment *assignment = data ? assignment_decode(data, error) : NULL;
    if (data && !assignment)
        assignment = placeholder_assignment();
    g_tree_insert(sink->assignments, g_strdup(id), assignment);
}

/* A part of a chain that has ended may be stored for a while longer, and is passed over. */
static void put_assignment_part(struct record_sink *sink, const char *name, GBytes *data,
                                GError **error)
{
    g_autofree char *path = layout_path(FOLDER_ASSIGNMENT_PARTS, name);
    struct chain_position at = { 0 };
    g_autofree char *record_path = data ? chain_parse_path(path, &at) : NULL;
    if (!record_path || at.part == 0)
        return;
    const char *id = record_path + strlen(FOLDER_ASSIGNMENTS "/");
    const struct topology_entry *entry = state_topology(sink->state, id);
    void *pending = NULL;
    bool is_pending = g_tree_lookup_extended(sink->assignments, id, NULL, &pending);
    struct assignment *assignment = is_pending || !entry ? pending : entry->assignment;
    if (!assignment || assignment->chain.id != at.id)
        return;
    if (!is_pending) {
        assignment = assignment_copy(assignment);
        g_tree_insert(sink->assignments, g_strdup(id), assignment);
    }
    if (++assignment->chain.part != at.part)
        fail(error, FAULT_INVALID, "the part before it is missing");
    else if (assignment_patch(assignment, data, error))
        return;
    g_tree_insert(sink->assignments, g_strdup(id), placeholder_assignment());
}

static void put_errors(struct record_sink *sink, const char *id, GBytes *data, GError **error)
{
    errors_free(state_swap_errors(sink->state, id, data ? errors_decode(data, error) : NULL));
}

static void put_spec(struct record_sink *sink, const char *name, GBytes *data, GError **error)
{
    const char *dot = strrchr(name, '.');
    struct spec *spec = data && dot ? spec_decode(data, error) : NULL;
    if (!spec)
        return;
    g_autofree char *id = g_strndup(name, (size_t)(dot - name));
    spec_free(state_swap_spec(sink->state, id, (int)g_ascii_strtoll(dot + 1, NULL, 10), spec));
}

/* A supervisor whose record is damaged is registered again from its report. */
static void put_supervisor(struct record_sink *sink, const char *id, GBytes *data, GError **error)
{
    struct supervisor *supervisor = data ? supervisor_decode(data, error) : NULL;
    if (supervisor && strcmp(supervisor->id, id) != 0) {
        fail(error, FAULT_INVALID, "id: not the name of its node");
        g_clear_pointer(&supervisor, supervisor_free);
    }
    supervisor_free(state_swap_supervisor(sink->state, id, supervisor));
}

static const struct record_kind {
    const char *folder;
    void (*put)(struct record_sink *sink, const char *name, GBytes *data, GError **error);
} kinds[] = {
    { FOLDER_SUPERVISORS, put_supervisor }, { FOLDER_TOPOLOGIES, put_topology },
    { FOLDER_ASSIGNMENTS, put_assignment }, { FOLDER_ASSIGNMENT_PARTS, put_assignment_part },
    { FOLDER_ERRORS, put_errors },          { FOLDER_SPECS, put_spec },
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

static gboolean put_record(void *path, void *data, void *sink)
{
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const char *name = name_in(kinds[i].folder, path);
        if (name)
            kinds[i].put(sink, name, data, &error);
    }
    if (error)
        log_warning("%s is damaged: %s", (char *)path, error->message);
    return false;
}

static struct record_sink sink_open(struct state *state)
{
    return (struct record_sink){ state, g_tree_new_full(text_compare_keys, NULL, g_free,
                                                        (GDestroyNotify)assignment_free) };
}

static void sink_close(struct record_sink *sink)
{
    for (GTreeNode *first; (first = g_tree_node_first(sink->assignments));) {
        g_autofree char *id = g_tree_node_key(first);
        struct assignment *assignment = g_tree_node_value(first);
        g_tree_steal(sink->assignments, id);
        assignment_free(state_swap_assignment(sink->state, id, assignment));
    }
    g_tree_unref(sink->assignments);
}

void stored_records_put_changed(struct state *state, const GPtrArray *records)
{
    struct record_sink sink = sink_open(state);
    EACH (const struct stored_record, record, records)
        put_record(record->path, record->data, &sink);
    sink_close(&sink);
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

/* Without its last patches an assignment would still be valid, but out of date. */
static gboolean check_chain_end(void *id, void *value, void *records)
{
    struct assignment *assignment = value;
    if (!assignment || assignment->chain.id == 0)
        return false;
    g_autofree char *path = chain_assignment_head_path(id, assignment->chain.id);
    GBytes *stored = g_tree_lookup(records, path);
    struct chain_head head = { 0 };
    if (stored && chain_head_decode(stored, &head) && head.last.part <= assignment->chain.part)
        return false;
    log_warning("the assignment of %s is damaged: %s or a later part is missing", (char *)id, path);
    SCOPED(assignment) *outdated = placeholder_assignment();
    struct assignment placeholder = *outdated;
    *outdated = *assignment;
    *assignment = placeholder;
    return false;
}

void stored_records_put_all(struct state *state, GTree *records)
{
    struct record_sink sink = sink_open(state);
    g_tree_foreach(records, put_record, &sink);
    g_tree_foreach(sink.assignments, check_chain_end, records);
    sink_close(&sink);
    add_placeholder_topologies(state);
    add_placeholder_assignments(state, records);
}
