#include "migration.h"

#include "batch.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/quota.h"

void migration_queue_all(struct worklist *queue, const struct state *state)
{
    EACH_VALUE (const struct topology_entry, entry, state->topologies)
        worklist_add(queue, entry->id);
}

static void fill(struct batch *batch, struct worklist *queue, const struct state *state)
{
    while (!batch_is_full(batch) && !worklist_is_empty(queue)) {
        g_autofree char *id = worklist_take(queue);
        struct change *change = core_resolve_spec(state, id, clock_moment());
        if (!change)
            continue;
        /* The topology may have further specs. */
        worklist_add(queue, id);
        if (batch_add_change(batch, change, NULL))
            continue;
        /* Even the largest spec fits in a commit of its own, which the next call makes. */
        g_assert(!batch_is_empty(batch));
        return;
    }
}

void migration_commit(struct worklist *queue, struct replica *replica, struct session *session)
{
    SCOPED(batch) *batch = batch_new(replica, &replica->head);
    fill(batch, queue, replica->state);
    const char *culprit = NULL;
    enum zk_result result =
        batch_is_empty(batch) ? ZK_OK : batch_commit(batch, session->zk, &culprit);
    if (result == ZK_OVER_QUOTA) {
        g_autofree char *cause = quota_explain(session->zk);
        log_warning("some topology files stay in format 1 until the next leader: %s", cause);
        worklist_clear(queue);
    } else if (result != ZK_OK) {
        session_detach(session, result);
    }
}
