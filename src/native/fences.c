#include "fences.h"

#include "topofs/store/chain_reader.h"

/* The leader writes no orders for a supervisor that has no record, so it deletes the old ones. */
static bool delete_orders(struct session *session, const char *path)
{
    struct zk_op op = { ZK_DELETE, path, NULL, ZK_ANY_VERSION };
    enum zk_result result = zk_commit(session->zk, &op, 1, NULL);
    return zk_result_is_answer(result) || session_detach(session, result);
}

static bool read_fence(struct session *session, struct state *state,
                       const struct supervisor_entry *supervisor)
{
    g_autofree char *orders_path = layout_path(FOLDER_ORDERS, supervisor->id);
    g_autofree char *lease_path = layout_path(FOLDER_LEASES, supervisor->id);
    ZK_NODE stored = { 0 };
    ZK_NODE renewal = { 0 };
    if ((!supervisor->record && !delete_orders(session, orders_path)) ||
        !session_check(session, zk_get(session->zk, orders_path, false, &stored)) ||
        !session_check(session, zk_get(session->zk, lease_path, false, &renewal)))
        return false;
    /* Nothing is renewed on orders that are missing or damaged. */
    int64_t seq = stored.data ? orders_node_seq(stored.data) : UNKNOWN;
    state_put_fence(state, supervisor->id, seq == UNKNOWN ? state->seq : seq,
                    renewal.data ? renewal_decode(renewal.data) : UNKNOWN, clock_steady());
    return true;
}

bool fences_read(struct session *session, struct state *state)
{
    /* The orders that take the workers away come first. */
    while (worklist_is_empty(&state->stale_orders)) {
        g_autofree char *id = worklist_take(&state->unfenced);
        if (!id)
            break;
        const struct supervisor_entry *supervisor = state_supervisor(state, id);
        if (supervisor && !read_fence(session, state, supervisor))
            return false;
    }
    return true;
}
