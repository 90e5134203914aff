/* The supervisors' reports, which every mount watches for itself. */
#include "internal.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

/*
 * A round trip for each heartbeat would keep a large cluster's mounts busy, so reports are read
 * together: the rest between two readings is none below 20 supervisors, and 50 ms with 1,000.
 */
enum {
    SUPERVISORS_FOR_A_MSEC_OF_REST = 20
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

void reports_doubt(struct reports *reports)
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

static bool find_new(struct engine *engine)
{
    struct reports *reports = &engine->reports;
    g_autoptr(GPtrArray) ids = engine_list(engine, FOLDER_REPORTS, true);
    if (!ids)
        return false;
    reports->list_changed = false;
    EACH (const char, id, ids) {
        if (supervisor_id_is_valid(id) && !g_hash_table_contains(reports->last, id))
            worklist_add(&reports->changed, id);
    }
    return true;
}

static void take_news(struct state *state, const char *id, GBytes *data, msec now)
{
    g_autoptr(GError) error = NULL;
    struct report *report = report_decode(data, &error);
    if (report) {
        state_put_report(state, id, report, now);
        return;
    }
    log_warning("the report of %s is damaged: %s", id, error->message);
    state_end_session(state, id);
}

static void take_report(struct engine *engine, const char *id, GBytes *data, struct update *beats)
{
    struct state *state = engine->replica.state;
    if (!data) {
        g_hash_table_remove(engine->reports.last, id);
        state_end_session(state, id);
        return;
    }
    GBytes *last = g_hash_table_lookup(engine->reports.last, id);
    const struct supervisor_entry *supervisor = state_supervisor(state, id);
    int64_t orders_seq = 0;
    if (!last || !report_is_repeat(last, data, &orders_seq)) {
        take_news(state, id, data, beats->heard);
    } else if (supervisor && supervisor->present && !g_bytes_equal(last, data)) {
        state_put_repeat(state, id, orders_seq, beats->heard);
        g_ptr_array_add(beats->beats, g_strdup(id));
    }
    g_hash_table_insert(engine->reports.last, g_strdup(id), g_bytes_ref(data));
}

msec reports_due(const struct reports *reports)
{
    if (reports->list_changed)
        return 0;
    return worklist_is_empty(&reports->changed) ? NEVER : reports->rest_until;
}

bool reports_read(struct engine *engine)
{
    if (engine->reports.list_changed && !find_new(engine))
        return false;
    if (worklist_is_empty(&engine->reports.changed))
        return true;

    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (char *id; (id = worklist_take(&engine->reports.changed)); g_free(id))
        g_ptr_array_add(paths, layout_path(FOLDER_REPORTS, id));
    g_autoptr(GArray) nodes = engine_get_many(engine, paths, true);
    if (!nodes)
        return false;

    SCOPED(update) *beats = update_new(UPDATE_BEATS);
    beats->heard = clock_steady();
    for (guint i = 0; i < nodes->len; i++) {
        const char *id = (const char *)paths->pdata[i] + strlen(FOLDER_REPORTS "/");
        take_report(engine, id, g_array_index(nodes, struct zk_node, i).data, beats);
    }
    engine->reports.rest_until =
        beats->heard + g_hash_table_size(engine->reports.last) / SUPERVISORS_FOR_A_MSEC_OF_REST;
    if (beats->beats->len > 0)
        engine_post(engine, g_steal_pointer(&beats));
    return true;
}
