#include "damage_search.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/chain_reader.h"

/* A watch on each record would not scale. So each run reads this many, and the next continues. */
enum {
    RECORDS_PER_RUN = 200,
    PLACEMENTS_PER_RUN = 2000,
};

void damaged_record_free(struct damaged_record *record)
{
    g_free(record->id);
    g_free(record);
}

void damage_search_clear(struct damage_search *search)
{
    g_queue_clear_full(&search->found, (GDestroyNotify)damaged_record_free);
    g_queue_clear_full(&search->unchecked_topologies, g_free);
    g_queue_clear_full(&search->unchecked_supervisors, g_free);
}

static void note_damage(struct damage_search *search, const char *id, struct record_damage damage)
{
    if (!damage.deleted && !damage.overwritten)
        return;
    log_warning("a record of %s was %s ZooKeeper", id,
                damage.deleted ? "deleted from" : "overwritten in");
    struct damaged_record *record = g_new(struct damaged_record, 1);
    *record = (struct damaged_record){ g_strdup(id), damage };
    g_queue_push_tail(&search->found, record);
}

/* A record may be newer than the list, so we read it. No other mount can be writing it now. */
static bool check_missing(struct session *session, const char *folder, const char *id,
                          bool *missing)
{
    g_autofree char *path = layout_path(folder, id);
    ZK_NODE node;
    *missing = zk_get(session->zk, path, false, &node) == ZK_NO_NODE;
    return session_check(session, node.result);
}

/*
 * The two folders were listed at different moments, so a delete of both records may show in only
 * one list. We therefore read both records if either list lacks the id.
 */
static bool find_deleted_parts(struct session *session, const struct stored_ids *stored_ids,
                               const char *id, unsigned *parts)
{
    if (g_hash_table_contains(stored_ids->topologies, id) &&
        g_hash_table_contains(stored_ids->assignments, id))
        return true;
    bool topology = false;
    bool assignment = false;
    if (!check_missing(session, FOLDER_TOPOLOGIES, id, &topology) ||
        !check_missing(session, FOLDER_ASSIGNMENTS, id, &assignment))
        return false;
    *parts = (topology ? PART_TOPOLOGY : 0U) | (assignment ? PART_ASSIGNMENT : 0U);
    return true;
}

static bool find_deleted(struct damage_search *search, struct session *session,
                         const struct state *state, const struct stored_ids *stored_ids)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        unsigned parts = 0;
        if (!find_deleted_parts(session, stored_ids, entry->id, &parts))
            return false;
        note_damage(search, entry->id, (struct record_damage){ .deleted = parts });
    }
    EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors) {
        bool missing = false;
        if (supervisor->record && !g_hash_table_contains(stored_ids->supervisors, supervisor->id) &&
            !check_missing(session, FOLDER_SUPERVISORS, supervisor->id, &missing))
            return false;
        note_damage(search, supervisor->id,
                    (struct record_damage){ .deleted = missing ? PART_SUPERVISOR : 0U });
    }
    return true;
}

/* One record to compare. */
struct comparison {
    const char *id;
    enum part part;
    GBytes *ours;
    struct chain_position chain; /* of an assignment */
};

/* The records that one run compares. */
struct record_sample {
    GPtrArray *paths;
    GArray *comparisons; /* one for each path */
    guint placements;
};

static void comparison_clear(struct comparison *comparison)
{
    g_bytes_unref(comparison->ours);
}

/* Takes the comparison's bytes. */
static void add_comparison(struct record_sample *sample, const char *folder,
                           struct comparison comparison)
{
    g_ptr_array_add(sample->paths, layout_path(folder, comparison.id));
    g_array_append_val(sample->comparisons, comparison);
}

/* A placeholder must not overwrite the damaged record, which an operator may still fix. */
static void add_topology(struct record_sample *sample, const struct topology_entry *entry)
{
    if (!entry || !entry->record || entry->record->damage || entry->assignment->is_placeholder)
        return;
    const char *id = entry->id;
    add_comparison(
        sample, FOLDER_TOPOLOGIES,
        (struct comparison){ id, PART_TOPOLOGY, .ours = topology_encode(entry->record) });
    add_comparison(sample, FOLDER_ASSIGNMENTS,
                   (struct comparison){ id, PART_ASSIGNMENT, assignment_encode(entry->assignment),
                                        entry->assignment->chain });
    if (entry->errors->entries->len > 0)
        add_comparison(
            sample, FOLDER_ERRORS,
            (struct comparison){ id, PART_ERRORS, .ours = errors_encode(entry->errors) });
    sample->placements += entry->assignment->placements->len;
}

static void add_supervisor(struct record_sample *sample, const struct supervisor_entry *supervisor)
{
    if (supervisor && supervisor->record)
        add_comparison(sample, FOLDER_SUPERVISORS,
                       (struct comparison){ supervisor->id, PART_SUPERVISOR,
                                            .ours = supervisor_encode(supervisor->record) });
}

static void choose_records(struct damage_search *search, const struct state *state,
                           struct record_sample *sample)
{
    GQueue *topologies = &search->unchecked_topologies;
    GQueue *supervisors = &search->unchecked_supervisors;
    if (!topologies->head && !supervisors->head) {
        EACH_VALUE (const struct topology_entry, entry, state->topologies)
            g_queue_push_tail(topologies, g_strdup(entry->id));
        EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors)
            g_queue_push_tail(supervisors, g_strdup(supervisor->id));
    }
    while (sample->paths->len < RECORDS_PER_RUN && sample->placements < PLACEMENTS_PER_RUN &&
           (topologies->head || supervisors->head)) {
        bool is_topology = topologies->head != NULL;
        g_autofree char *id = g_queue_pop_head(is_topology ? topologies : supervisors);
        if (is_topology)
            add_topology(sample, state_topology(state, id));
        else
            add_supervisor(sample, state_supervisor(state, id));
    }
}

static GBytes *recode_chain(struct zk *zk, const struct comparison *comparison, GBytes *stored)
{
    SCOPED(assignment) *assignment = assignment_decode(stored, NULL);
    g_autoptr(GError) damage = NULL;
    if (!assignment)
        return NULL;
    enum zk_result result = assignment_catch_up(assignment, zk, comparison->id, &damage);
    if (!zk_result_is_answer(result))
        return g_bytes_ref(comparison->ours);
    bool is_whole = result == ZK_OK && !damage && assignment->chain.part == comparison->chain.part;
    return is_whole ? assignment_encode(assignment) : NULL;
}

/* Returns a stored record as this release would write it, or NULL if it cannot be decoded. */
static GBytes *recode(struct zk *zk, const struct comparison *comparison, GBytes *stored)
{
    enum part part = comparison->part;
    if (part == PART_TOPOLOGY) {
        SCOPED(topology) *topology = topology_decode(stored, NULL);
        return topology ? topology_encode(topology) : NULL;
    }
    if (part == PART_ASSIGNMENT)
        return recode_chain(zk, comparison, stored);
    if (part == PART_ERRORS) {
        SCOPED(errors) *errors = errors_decode(stored, NULL);
        return errors ? errors_encode(errors) : NULL;
    }
    SCOPED(supervisor) *supervisor = supervisor_decode(stored, NULL);
    return supervisor ? supervisor_encode(supervisor) : NULL;
}

/* Another release may have written the same record with keys of its own. */
static bool was_overwritten(struct zk *zk, const struct comparison *comparison, GBytes *stored)
{
    if (!stored || (comparison->chain.id == 0 && g_bytes_equal(stored, comparison->ours)))
        return false;
    g_autoptr(GBytes) recoded = recode(zk, comparison, stored);
    return !recoded || !g_bytes_equal(recoded, comparison->ours);
}

/* A record that cannot be read now is left to a later run. */
static void find_overwritten(struct damage_search *search, struct zk *zk, const struct state *state)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) comparisons = g_array_new(false, false, sizeof(struct comparison));
    g_array_set_clear_func(comparisons, (GDestroyNotify)comparison_clear);
    choose_records(search, state,
                   &(struct record_sample){ .paths = paths, .comparisons = comparisons });
    g_autoptr(GArray) nodes = NULL;
    zk_get_many(zk, paths, false, &nodes);

    struct record_damage damage = { 0 };
    for (guint i = 0; i < comparisons->len; i++) {
        const struct comparison *comparison = &g_array_index(comparisons, struct comparison, i);
        if (was_overwritten(zk, comparison, g_array_index(nodes, struct zk_node, i).data))
            damage.overwritten |= comparison->part;
        if (i + 1 == comparisons->len || comparison[1].id != comparison->id) {
            note_damage(search, comparison->id, damage);
            damage = (struct record_damage){ 0 };
        }
    }
}

bool damage_search_run(struct damage_search *search, struct session *session,
                       const struct state *state, const struct stored_ids *stored_ids)
{
    g_assert(!search->found.head);
    if (!find_deleted(search, session, state, stored_ids))
        return false;
    /* A repair writes both of a topology's records, so one for each topology is enough. */
    if (!search->found.head)
        find_overwritten(search, session->zk, state);
    return true;
}
