/* Who leads: whoever makes the ephemeral node `leader`, in the commit that begins a term. */
#include "batch.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

#include <inttypes.h>

void election_resign(struct engine *engine)
{
    if (!engine->election.leading)
        return;
    log_info("no longer leading");
    engine->election.leading = false;
    engine->election.in_question = true;
    engine->replica.behind = true;
    g_clear_pointer(&engine->election.leader_host, g_free);
    backlog_clear(&engine->backlog);
}

static void start_leading(struct engine *engine)
{
    struct state *state = engine->replica.state;
    struct moment now = clock_moment();
    log_info("leading, in term %" PRId64, engine->replica.head.term);
    engine->election.leading = true;
    engine->election.leader_host = g_strdup(engine->config.host);
    backlog_clear(&engine->backlog);
    engine->backlog.requests_changed = true;
    lead_plan_cleanup(engine);

    state_take_over(state, now.steady);
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        SCOPED(change) *change = core_fire(state, entry->id, ON_STARTUP, now);
        if (change)
            change_swap(change, state);
    }
    engine_publish(engine);
}

/* `incumbent` is a node of our own, from this session or an earlier one, or NULL. */
static bool take_over(struct engine *engine, const struct zk_node *incumbent)
{
    ZK_NODE term = { 0 };
    if (!replica_follow(engine) ||
        !engine_reached(engine, zk_get(engine->config.zk, NODE_TERM, false, &term)))
        return false;
    engine_publish(engine);

    struct head head = engine->replica.head;
    head.term++;
    head.writer = token_new();
    struct leader us = { (char *)engine->config.host,
                         (char *)engine->config.backend.mount_identity };
    g_autoptr(GBytes) identity = leader_encode(&us);
    SCOPED(batch) *batch = batch_new(engine, &head);
    if (incumbent)
        batch_require(batch, ZK_DELETE, NODE_LEADER, NULL, incumbent->version);
    batch_require(batch, ZK_CREATE_EPHEMERAL, NODE_LEADER, identity, 0);
    batch_require(batch, ZK_SET, NODE_TERM, identity, term.version);
    batch_add_change(
        batch,
        core_announce_leader(engine->replica.state, engine->config.host, head.term, clock_moment()),
        NULL);

    const char *culprit = NULL;
    enum zk_result result = batch_commit(batch, &culprit);
    if (result == ZK_OK || result == ZK_LOST)
        engine->election.own_session = engine->session;
    engine->election.in_question = true;
    if (result == ZK_OK) {
        engine->election.term_version = zk_next_version(term.version);
        start_leading(engine);
        return true;
    }
    bool outrun = result == ZK_BAD_VERSION || (strcmp(culprit, NODE_LEADER) == 0 &&
                                               (result == ZK_EXISTS || result == ZK_NO_NODE));
    return outrun || engine_detach(engine, result);
}

/*
 * A mountpoint has one daemon, so a node from our seat is a dead one's, and we need not wait for
 * its session to end. Only once: two hosts that were cloned must not take turns for ever.
 */
static bool is_ours(struct engine *engine, const struct zk_node *node, const struct leader *leader)
{
    bool first_look = !engine->election.checked_predecessor;
    engine->election.checked_predecessor = true;
    return node->session == 0 || node->session == engine->session ||
           node->session == engine->election.own_session ||
           (first_look && leader &&
            g_strcmp0(leader->mount_identity, engine->config.backend.mount_identity) == 0);
}

bool election_review(struct engine *engine)
{
    struct election *election = &engine->election;
    ZK_NODE node;
    if (!engine_reached(engine, zk_get(engine->config.zk, NODE_LEADER, true, &node)))
        return false;
    SCOPED(leader) *leader = node.data ? leader_decode(node.data, NULL) : NULL;
    if (election->leading && leader && node.session == engine->session) {
        election->in_question = false;
        return true;
    }
    election_resign(engine);
    election->in_question = false;
    g_clear_pointer(&election->leader_host, g_free);

    if (engine_may_lead(engine) && (is_ours(engine, &node, leader) || !node.data))
        return take_over(engine, node.data ? &node : NULL);
    if (leader)
        election->leader_host = g_strdup(leader->host);
    return true;
}

bool election_check_term(struct engine *engine)
{
    ZK_NODE term;
    if (!engine_reached(engine, zk_get(engine->config.zk, NODE_TERM, false, &term)))
        return false;
    return term.version == engine->election.term_version || engine_detach(engine, ZK_BAD_VERSION);
}
