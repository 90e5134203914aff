#include "reports.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

/*
 * A round trip for each heartbeat would keep a large cluster's mounts busy. So a mount pauses after
 * each read, and then reads all that changed: no pause below 20 supervisors, 50 ms at 1,000.
 */
enum {
    SUPERVISORS_PER_MSEC_OF_PAUSE = 20
};

void reports_init(struct reports *reports)
{
    reports->last =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    worklist_init(&reports->changed);
}

void reports_destroy(struct reports *reports)
{
    g_hash_table_unref(reports->last);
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

static void decode_and_put(struct reports *reports, struct state *state, const char *id,
                           GBytes *data, msec now)
{
    g_autoptr(GError) error = NULL;
    struct report *report = report_decode(data, &error);
    if (report) {
        reports->are_ahead |= report->orders_seq > state->seq;
        state_put_report(state, id, report, now);
        return;
    }
    log_warning("the report of %s is damaged: %s", id, error->message);
    state_end_session(state, id);
}

static void put_report(struct reports *reports, struct state *state, const char *id, GBytes *data,
                       struct update *beats)
{
    if (!data) {
        g_hash_table_remove(reports->last, id);
        state_end_session(state, id);
        return;
    }
    GBytes *last = g_hash_table_lookup(reports->last, id);
    const struct supervisor_entry *supervisor = state_supervisor(state, id);
    struct beat beat = { 0 };
    if (!last || !report_is_repeat(last, data, &beat)) {
        decode_and_put(reports, state, id, data, beats->heard);
    } else if (supervisor && supervisor->present && !g_bytes_equal(last, data)) {
        state_put_repeat(state, id, beat, beats->heard);
        g_ptr_array_add(beats->beats, g_strdup(id));
    }
    g_hash_table_insert(reports->last, g_strdup(id), g_bytes_ref(data));
}

msec reports_due(const struct reports *reports)
{
    if (reports->list_changed)
        return 0;
    return worklist_is_empty(&reports->changed) ? NEVER : reports->next_read;
}

bool reports_read(struct reports *reports, struct session *session, struct state *state)
{
    if (reports->list_changed && !find_new(reports, session))
        return false;
    if (worklist_is_empty(&reports->changed))
        return true;

    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (char *id; (id = worklist_take(&reports->changed)); g_free(id))
        g_ptr_array_add(paths, layout_path(FOLDER_REPORTS, id));
    g_autoptr(GArray) nodes = session_get_many(session, paths, true);
    if (!nodes)
        return false;

    SCOPED(update) *beats = update_new(UPDATE_BEATS);
    beats->heard = clock_steady();
    for (guint i = 0; i < nodes->len; i++) {
        const char *id = (const char *)paths->pdata[i] + strlen(FOLDER_REPORTS "/");
        put_report(reports, state, id, g_array_index(nodes, struct zk_node, i).data, beats);
    }
    reports->next_read =
        beats->heard + g_hash_table_size(reports->last) / SUPERVISORS_PER_MSEC_OF_PAUSE;
    if (beats->beats->len > 0)
        mailbox_post(session->config->updates, g_steal_pointer(&beats));
    return true;
}
