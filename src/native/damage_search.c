/* The leader's search for records that someone has deleted or overwritten by hand. */
#include "internal.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/layout.h"

/* Each search reads this much, and the next goes on from there. A watch on each would not scale. */
enum {
    RECORDS_A_SEARCH = 200,
    PLACEMENTS_A_SEARCH = 2000,
};

void repair_free(struct repair *repair)
{
    g_free(repair->id);
    g_free(repair);
}

static void queue_repair(struct engine *engine, const char *id, struct record_damage damage)
{
    if (!damage.deleted && !damage.overwritten)
        return;
    log_warning("a record of %s was %s ZooKeeper", id,
                damage.deleted ? "deleted from" : "overwritten in");
    struct repair *repair = g_new(struct repair, 1);
    *repair = (struct repair){ g_strdup(id), damage };
    g_queue_push_tail(&engine->backlog.repairs, repair);
}

/* The census is from a while ago, so ask again: nobody else writes now. */
static bool note_if_missing(struct engine *engine, GHashTable *counted, const char *folder,
                            const char *id, bool *missing)
{
    if (g_hash_table_contains(counted, id))
        return true;
    g_autofree char *path = layout_path(folder, id);
    ZK_NODE node;
    *missing = zk_get(engine->config.zk, path, false, &node) == ZK_NO_NODE;
    return engine_reached(engine, node.result);
}

static bool find_deleted(struct engine *engine, const struct stored_ids *stored_ids)
{
    EACH_VALUE (const struct topology_entry, entry, engine->replica.state->topologies) {
        bool topology = false;
        bool assignment = false;
        if (!note_if_missing(engine, stored_ids->topologies, FOLDER_TOPOLOGIES, entry->id,
                             &topology) ||
            !note_if_missing(engine, stored_ids->assignments, FOLDER_ASSIGNMENTS, entry->id,
                             &assignment))
            return false;
        unsigned parts = (topology ? PART_TOPOLOGY : 0U) | (assignment ? PART_ASSIGNMENT : 0U);
        queue_repair(engine, entry->id, (struct record_damage){ .deleted = parts });
    }
    EACH_VALUE (const struct supervisor_entry, supervisor, engine->replica.state->supervisors) {
        bool missing = false;
        if (supervisor->record && !note_if_missing(engine, stored_ids->supervisors,
                                                   FOLDER_SUPERVISORS, supervisor->id, &missing))
            return false;
        queue_repair(engine, supervisor->id,
                     (struct record_damage){ .deleted = missing ? PART_SUPERVISOR : 0U });
    }
    return true;
}

/* One record to compare. */
struct comparison {
    const char *id;
    enum part part;
    GBytes *ours;
};

struct search {
    GPtrArray *paths;
    GArray *comparisons; /* one for each path */
    guint placements;
};

static void comparison_clear(struct comparison *comparison)
{
    g_bytes_unref(comparison->ours);
}

/* Takes the comparison's bytes. */
static void add_comparison(struct search *search, const char *folder, struct comparison comparison)
{
    g_ptr_array_add(search->paths, layout_path(folder, comparison.id));
    g_array_append_val(search->comparisons, comparison);
}

/* What stands in for a damaged record must not replace it, since an operator may still mend it. */
static void add_topology(struct search *search, const struct topology_entry *entry)
{
    if (!entry || !entry->record || entry->record->damage || entry->assignment->is_placeholder)
        return;
    const char *id = entry->id;
    add_comparison(search, FOLDER_TOPOLOGIES,
                   (struct comparison){ id, PART_TOPOLOGY, topology_encode(entry->record) });
    add_comparison(
        search, FOLDER_ASSIGNMENTS,
        (struct comparison){ id, PART_ASSIGNMENT, assignment_encode(entry->assignment) });
    if (entry->errors->entries->len > 0)
        add_comparison(search, FOLDER_ERRORS,
                       (struct comparison){ id, PART_ERRORS, errors_encode(entry->errors) });
    search->placements += entry->assignment->placements->len;
}

static void add_supervisor(struct search *search, const struct supervisor_entry *supervisor)
{
    if (supervisor && supervisor->record)
        add_comparison(search, FOLDER_SUPERVISORS,
                       (struct comparison){ supervisor->id, PART_SUPERVISOR,
                                            supervisor_encode(supervisor->record) });
}

static void choose_records(struct engine *engine, struct search *search)
{
    const struct state *state = engine->replica.state;
    GQueue *topologies = &engine->backlog.unchecked;
    GQueue *supervisors = &engine->backlog.unchecked_supervisors;
    if (!topologies->head && !supervisors->head) {
        EACH_VALUE (const struct topology_entry, entry, state->topologies)
            g_queue_push_tail(topologies, g_strdup(entry->id));
        EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors)
            g_queue_push_tail(supervisors, g_strdup(supervisor->id));
    }
    while (search->paths->len < RECORDS_A_SEARCH && search->placements < PLACEMENTS_A_SEARCH &&
           (topologies->head || supervisors->head)) {
        bool is_topology = topologies->head != NULL;
        g_autofree char *id = g_queue_pop_head(is_topology ? topologies : supervisors);
        if (is_topology)
            add_topology(search, state_topology(state, id));
        else
            add_supervisor(search, state_supervisor(state, id));
    }
}

/* A stored record as this release would write it, or NULL if it cannot be read. */
static GBytes *recode(enum part part, GBytes *stored)
{
    if (part == PART_TOPOLOGY) {
        SCOPED(topology) *topology = topology_decode(stored, NULL);
        return topology ? topology_encode(topology) : NULL;
    }
    if (part == PART_ASSIGNMENT) {
        SCOPED(assignment) *assignment = assignment_decode(stored, NULL);
        return assignment ? assignment_encode(assignment) : NULL;
    }
    if (part == PART_ERRORS) {
        SCOPED(errors) *errors = errors_decode(stored, NULL);
        return errors ? errors_encode(errors) : NULL;
    }
    SCOPED(supervisor) *supervisor = supervisor_decode(stored, NULL);
    return supervisor ? supervisor_encode(supervisor) : NULL;
}

/* Another release may have written the same record with keys of its own. */
static bool was_overwritten(const struct comparison *comparison, GBytes *stored)
{
    if (!stored || g_bytes_equal(stored, comparison->ours))
        return false;
    g_autoptr(GBytes) recoded = recode(comparison->part, stored);
    return !recoded || !g_bytes_equal(recoded, comparison->ours);
}

/* A record that cannot be read now is left to a later search. */
static void find_overwritten(struct engine *engine)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) comparisons = g_array_new(false, false, sizeof(struct comparison));
    g_array_set_clear_func(comparisons, (GDestroyNotify)comparison_clear);
    choose_records(engine, &(struct search){ .paths = paths, .comparisons = comparisons });
    g_autoptr(GArray) nodes = NULL;
    zk_get_many(engine->config.zk, paths, false, &nodes);

    struct record_damage damage = { 0 };
    for (guint i = 0; i < comparisons->len; i++) {
        const struct comparison *comparison = &g_array_index(comparisons, struct comparison, i);
        if (was_overwritten(comparison, g_array_index(nodes, struct zk_node, i).data))
            damage.overwritten |= comparison->part;
        if (i + 1 == comparisons->len || comparison[1].id != comparison->id) {
            queue_repair(engine, comparison->id, damage);
            damage = (struct record_damage){ 0 };
        }
    }
}

bool repairs_find(struct engine *engine)
{
    __attribute__((cleanup(stored_ids_clear))) struct stored_ids stored_ids =
        engine->backlog.stored_ids;
    engine->backlog.stored_ids = (struct stored_ids){ 0 };
    if (!find_deleted(engine, &stored_ids))
        return false;
    /* A repair writes both of a topology's records, and one repair for each is enough. */
    if (!engine->backlog.repairs.head)
        find_overwritten(engine);
    return root_restore_folders(engine) && election_check_term(engine);
}
