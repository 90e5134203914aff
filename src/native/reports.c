#include "reports.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/chain.h"

/*
 * A round trip for each heartbeat would keep a large cluster's mounts busy. So a mount pauses after
 * each read, and then reads all that changed: no pause below 20 supervisors, 50 ms at 1,000.
 */
enum {
    SUPERVISORS_PER_MSEC_OF_PAUSE = 20
};

/* A mount that loads reads this many at a time, so that it never holds all of them as text. */
enum {
    MOST_NEW_REPORTS = 100
};

#define LONGEST_PAUSE SECOND

/* A later release may write what we never can decode, and its host must not keep rejoining. */
#define DELETION_INTERVAL (10 * MINUTE)

struct last_report {
    GBytes *node;
    struct chain_position at; /* of the report in the state */
    int64_t incomplete;       /* a chain of which a part was found missing, or 0 */
    int64_t unreadable;       /* one of which a part could not be decoded, or 0 */
};

static void last_report_free(struct last_report *last)
{
    g_bytes_unref(last->node);
    g_free(last);
}

void reports_init(struct reports *reports)
{
    reports->last =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)last_report_free);
    reports->deleted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    worklist_init(&reports->changed);
}

void reports_destroy(struct reports *reports)
{
    g_hash_table_unref(reports->last);
    g_hash_table_unref(reports->deleted);
    worklist_destroy(&reports->changed);
}

void reports_mark_all_changed(struct reports *reports)
{
    g_autofree const char **ids =
        (const char **)g_hash_table_get_keys_as_array(reports->last, NULL);
    for (const char **id = ids; *id; id++)
        worklist_add(&reports->changed, *id);
    reports->list_changed = true;
}

void reports_forget(struct reports *reports)
{
    g_hash_table_remove_all(reports->last);
    reports->list_changed = true;
}

static bool find_new(struct reports *reports, struct session *session)
{
    g_autoptr(GPtrArray) ids = session_list(session, FOLDER_REPORTS, true);
    if (!ids)
        return false;
    reports->list_changed = false;
    EACH (const char, id, ids) {
        if (supervisor_id_is_valid(id) && !g_hash_table_contains(reports->last, id))
            worklist_add(&reports->changed, id);
    }
    return true;
}

/* One round of reading: first the reports' nodes, and then the parts that those name. */
struct report_round {
    struct reports *reports;
    struct session *session;
    struct state *state;
    struct update *beats;
    GPtrArray *part_paths;
    GArray *parts;
};

struct read_report {
    const char *path;
    const char *id;
    const struct zk_node *node;
    struct last_report *last;
    struct chain_head head; /* zero, if the node has the whole report */
    guint first_part;
    guint end_part;
};

static void put_news(struct report_round *round, const char *id, struct report *report,
                     const GError *damage)
{
    if (report) {
        round->reports->are_ahead |= report->orders_seq > round->state->seq;
        state_put_report(round->state, id, report, round->beats->heard);
        return;
    }
    log_warning("the report of %s is damaged: %s", id, damage->message);
    state_end_session(round->state, id);
}

static void put_beat(struct report_round *round, const struct read_report *read, struct beat beat)
{
    const struct supervisor_entry *supervisor = state_supervisor(round->state, read->id);
    if (!supervisor || !supervisor->present || g_bytes_equal(read->last->node, read->node->data))
        return;
    state_put_repeat(round->state, read->id, beat, round->beats->heard);
    g_ptr_array_add(round->beats->beats, g_strdup(read->id));
}

static void put_whole(struct report_round *round, const struct read_report *read)
{
    struct beat beat = { 0 };
    g_autoptr(GError) damage = NULL;
    read->last->at = (struct chain_position){ 0 };
    if (read->last->node && report_is_repeat(read->last->node, read->node->data, &beat)) {
        put_beat(round, read, beat);
        return;
    }
    struct report *report = report_decode(read->node->data, &damage);
    put_news(round, read->id, report, damage);
}

/* A missing part gives FAULT_NOT_FOUND. */
static struct report *join_parts(const struct report_round *round, const struct read_report *read,
                                 GError **damage)
{
    SCOPED(report) *report =
        chain_continues(read->last->at, read->head.last)
            ? report_copy_to_patch(state_supervisor(round->state, read->id)->report)
            : NULL;
    for (guint i = read->first_part; i < read->end_part; i++) {
        GBytes *part = g_array_index(round->parts, struct zk_node, i).data;
        if (!part) {
            fail(damage, FAULT_NOT_FOUND, "%s is missing", (char *)round->part_paths->pdata[i]);
            return NULL;
        }
        if (report ? !report_patch(report, part, damage) : !(report = report_decode(part, damage)))
            return NULL;
    }
    g_assert(report);
    report->clock = read->head.beat.clock;
    report->orders_seq = read->head.beat.orders_seq;
    return g_steal_pointer(&report);
}

static bool may_delete(const struct reports *reports, const char *id)
{
    const msec *deleted = g_hash_table_lookup(reports->deleted, id);
    return !deleted || clock_steady() - *deleted >= DELETION_INTERVAL;
}

/* No beat would mend it. A supervisor that finds its node gone writes a whole report. */
static void delete_damaged(struct report_round *round, const struct read_report *read,
                           const GError *damage)
{
    if (fault_of(damage) != FAULT_NOT_FOUND) {
        read->last->unreadable = read->head.last.id;
        if (!may_delete(round->reports, read->id))
            return;
    }
    struct zk_op op = { ZK_DELETE, read->path, NULL, read->node->version };
    if (zk_commit(round->session->zk, &op, 1, NULL) == ZK_OK && read->last->unreadable)
        g_hash_table_insert(round->reports->deleted, g_strdup(read->id),
                            g_memdup2(&round->beats->heard, sizeof(msec)));
}

static void put_chain(struct report_round *round, const struct read_report *read)
{
    if (read->first_part == read->end_part) {
        put_beat(round, read, read->head.beat);
        return;
    }
    g_autoptr(GError) damage = NULL;
    struct report *report = join_parts(round, read, &damage);
    read->last->at = report ? read->head.last : (struct chain_position){ 0 };
    /* A chain is deleted only once the node names another, so only a second miss is damage. */
    if (fault_of(damage) == FAULT_NOT_FOUND && read->last->incomplete != read->head.last.id) {
        read->last->incomplete = read->head.last.id;
        worklist_add(&round->reports->changed, read->id);
        return;
    }
    put_news(round, read->id, report, damage);
    if (damage)
        delete_damaged(round, read, damage);
}

static void put_report(struct report_round *round, const struct read_report *read)
{
    if (!read->node->data) {
        g_hash_table_remove(round->reports->last, read->id);
        state_end_session(round->state, read->id);
        return;
    }
    if (read->head.last.id)
        put_chain(round, read);
    else
        put_whole(round, read);
    g_bytes_unref(read->last->node);
    read->last->node = g_bytes_ref(read->node->data);
}

static struct read_report note_node(struct report_round *round, const char *path,
                                    const struct zk_node *node)
{
    const char *id = path + strlen(FOLDER_REPORTS "/");
    struct read_report read = { path, id, node, g_hash_table_lookup(round->reports->last, id),
                                .first_part = round->part_paths->len };
    if (!read.last) {
        read.last = g_new0(struct last_report, 1);
        g_hash_table_insert(round->reports->last, g_strdup(id), read.last);
    }
    const struct supervisor_entry *supervisor = state_supervisor(round->state, id);
    if (!supervisor || !supervisor->report)
        read.last->at = (struct chain_position){ 0 };
    if (node->data && chain_head_decode(node->data, &read.head) &&
        (read.head.last.id != read.last->unreadable || may_delete(round->reports, id)))
        chain_list_parts(round->part_paths, path, read.last->at, read.head.last);
    read.end_part = round->part_paths->len;
    return read;
}

static bool read_changed(struct report_round *round)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (int unknown = 0;
         unknown < MOST_NEW_REPORTS && !worklist_is_empty(&round->reports->changed);) {
        g_autofree char *id = worklist_take(&round->reports->changed);
        unknown += !g_hash_table_contains(round->reports->last, id);
        g_ptr_array_add(paths, layout_path(FOLDER_REPORTS, id));
    }
    g_autoptr(GArray) nodes = session_get_many(round->session, paths, true);
    if (!nodes)
        return false;

    g_autoptr(GPtrArray) part_paths = round->part_paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct read_report *reads = g_new(struct read_report, nodes->len);
    for (guint i = 0; i < nodes->len; i++)
        reads[i] = note_node(round, paths->pdata[i], &g_array_index(nodes, struct zk_node, i));
    g_autoptr(GArray) parts = round->parts = session_get_many(round->session, part_paths, false);
    round->beats->heard = clock_steady();
    for (guint i = 0; parts && i < nodes->len; i++)
        put_report(round, &reads[i]);
    return parts != NULL;
}

msec reports_due(const struct reports *reports)
{
    if (reports->list_changed)
        return 0;
    return worklist_is_empty(&reports->changed) ? NEVER : reports->next_read;
}

void reports_pause(struct reports *reports, msec pause)
{
    reports->next_read = MAX(reports->next_read, clock_steady() + MIN(pause, LONGEST_PAUSE));
}

bool reports_read(struct reports *reports, struct session *session, struct state *state)
{
    if (reports->list_changed && !find_new(reports, session))
        return false;
    if (worklist_is_empty(&reports->changed))
        return true;

    SCOPED(update) *beats = update_new(UPDATE_BEATS);
    struct report_round round = { reports, session, state, beats, .parts = NULL };
    while (!worklist_is_empty(&reports->changed)) {
        if (!read_changed(&round))
            return false;
    }
    reports->next_read =
        beats->heard + g_hash_table_size(reports->last) / SUPERVISORS_PER_MSEC_OF_PAUSE;
    if (beats->beats->len > 0)
        mailbox_post(session->config->updates, g_steal_pointer(&beats));
    return true;
}
