#include "orders_check.h"

#include "topofs/store/chain_reader.h"

/* This bounds how long a command can wait behind a check. */
enum {
    MOST_HOSTS = 200,
    MOST_WORKERS = 5000,
};

static bool continue_if_current(struct replica *replica, const struct supervisor_entry *supervisor,
                                const struct orders_reader *stored)
{
    const struct orders *orders = stored->orders;
    if (!orders || orders->seq < state_least_orders_seq(supervisor) ||
        orders->seq > replica->state->seq)
        return false;
    const struct orders_source source = { replica->state, supervisor, replica->cluster,
                                          orders->term, orders->writer };
    SCOPED(orders) *wanted = chains_make_orders(&replica->chains, &source, 0);
    wanted->seq = orders->seq;
    wanted->term_seq = orders->term_seq;
    if (stored->at.id != 0)
        chain_strip_orders(wanted);
    g_autoptr(GBytes) difference = orders_diff(orders, wanted);
    if (!difference)
        chains_continue_orders(&replica->chains, &source, stored);
    return !difference;
}

static GPtrArray *take_paths(struct worklist *unchecked, const struct state *state)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (guint workers = 0;
         workers < MOST_WORKERS && paths->len < MOST_HOSTS && !worklist_is_empty(unchecked);) {
        g_autofree char *id = worklist_take(unchecked);
        const struct supervisor_entry *supervisor = state_supervisor(state, id);
        if (!supervisor || !supervisor->record)
            continue;
        workers += supervisor->assigned_slots->len;
        g_ptr_array_add(paths, layout_path(FOLDER_ORDERS, id));
    }
    return paths;
}

bool orders_check_some(struct worklist *unchecked, struct session *session, struct replica *replica)
{
    if (worklist_is_empty(unchecked))
        return true;
    g_autoptr(GPtrArray) paths = take_paths(unchecked, replica->state);
    g_autoptr(GArray) readers = NULL;
    if (!session_check(session, orders_read_many(session->zk, paths, &readers)))
        return false;
    for (guint i = 0; i < paths->len; i++) {
        const char *id = (char *)paths->pdata[i] + strlen(FOLDER_ORDERS "/");
        if (!continue_if_current(replica, state_supervisor(replica->state, id),
                                 &g_array_index(readers, struct orders_reader, i)))
            worklist_add(&replica->state->stale_orders, id);
    }
    return true;
}
