#include "election.h"

void election_init(struct election *election, struct session *session, const char *host)
{
    *election = (struct election){ .session = session, .host = host };
}

void election_destroy(struct election *election)
{
    election_forget_leader(election);
}

void election_forget_leader(struct election *election)
{
    g_clear_pointer(&election->leader, leader_node_free);
}

/*
 * Whether we may replace the node without waiting for its session to end. We may if it has no
 * session, or if it is our own. A mountpoint has only one daemon, so we also may if it has our
 * mount identity: it is then a dead predecessor's. That holds only at our first look, because two
 * hosts that were cloned from each other must not depose each other for ever.
 */
static bool is_stale(struct election *election, const struct zk_node *node,
                     const struct leader_node *leader)
{
    const struct session *session = election->session;
    bool first_look = !election->checked_predecessor;
    election->checked_predecessor = true;
    return node->session == 0 || node->session == session->id ||
           node->session == election->own_session ||
           (first_look && leader &&
            g_strcmp0(leader->mount_identity, session->config->mount_identity) == 0);
}

bool election_needs_check(const struct election *election, int format)
{
    return election->needs_check || election->format != format;
}

enum election_result election_check(struct election *election, int format, bool is_leading)
{
    struct session *session = election->session;
    ZK_NODE node;
    if (!session_check(session, zk_get(session->zk, layout_election_path(format), true, &node)))
        return ELECTION_FAILED;
    election->needs_check = false;
    election->format = format;
    SCOPED(leader_node) *leader = node.data ? leader_node_decode(node.data, NULL) : NULL;
    if (is_leading && leader && node.session == session->id)
        return ELECTION_LEADING;

    election_forget_leader(election);
    if (session_may_lead(session) && (is_stale(election, &node, leader) || !node.data)) {
        election->stale_version = node.data ? node.version : NO_NODE_VERSION;
        return ELECTION_VACANT;
    }
    election->leader = g_steal_pointer(&leader);
    return ELECTION_WAITING;
}

bool election_read_term(struct session *session, int *version)
{
    ZK_NODE term = { 0 };
    enum zk_result result = zk_get(session->zk, NODE_TERM, false, &term);
    *version = term.version;
    return session_check(session, result);
}

static struct leader_node *describe_us(const struct election *election)
{
    struct leader_node *us = g_new(struct leader_node, 1);
    *us = (struct leader_node){
        .host = g_strdup(election->host),
        .mount_identity = g_strdup(election->session->config->mount_identity),
        .keys = spec_known_keys(),
        .verbs = NATIVE_VERBS,
        .dry_run = true,
    };
    return us;
}

static struct batch *build_claim(const struct election *election, struct replica *replica,
                                 int term_version)
{
    struct head head = replica->head;
    head.term++;
    head.writer = token_new();
    SCOPED(leader_node) *us = describe_us(election);
    g_autoptr(GBytes) identity = leader_node_encode(us);
    const char *path = layout_election_path(election->format);

    struct batch *batch = batch_new(replica, &head);
    if (election->stale_version != NO_NODE_VERSION)
        batch_require(batch, ZK_DELETE, path, NULL, (int)election->stale_version);
    batch_require(batch, ZK_CREATE_EPHEMERAL, path, identity, 0);
    batch_require(batch, ZK_SET, NODE_TERM, identity, term_version);
    batch_add_change(
        batch, core_announce_leader(replica->state, election->host, head.term, clock_moment()),
        NULL);
    return batch;
}

static bool another_mount_was_first(const struct election *election, enum zk_result result,
                                    const char *culprit)
{
    return result == ZK_BAD_VERSION ||
           (strcmp(culprit, layout_election_path(election->format)) == 0 &&
            (result == ZK_EXISTS || result == ZK_NO_NODE));
}

enum election_result election_claim(struct election *election, struct replica *replica,
                                    int term_version)
{
    struct session *session = election->session;
    g_assert(session->id != 0 && !election->leader && election->format == replica->head.format);
    SCOPED(batch) *batch = build_claim(election, replica, term_version);
    const char *culprit = NULL;
    enum zk_result result = batch_commit(batch, session->zk, &culprit);
    if (result == ZK_OK || result == ZK_LOST)
        election->own_session = session->id;
    /* Whoever has won, the next check reads and watches the new node. */
    election->needs_check = true;
    if (result == ZK_OK) {
        election->leader = describe_us(election);
        return ELECTION_LEADING;
    }
    if (another_mount_was_first(election, result, culprit))
        return ELECTION_WAITING;
    session_detach(session, result);
    return ELECTION_FAILED;
}

/*
 * Release 1 reads the format only as it attaches, so a mount that attaches during the upgrade can
 * miss it. To lead, that mount must create `leader`, or delete it if it has no session. A child
 * makes both fail. The mount then attaches again, and finds the format.
 */
void election_move_to_format_2(const struct election *election, struct batch *batch)
{
    static const char purpose[] =
        "Keeps release 1 from leading. The leader is in " NODE_ELECTED ".";
    g_autoptr(GBytes) note = g_bytes_new_static(purpose, strlen(purpose));
    g_autoptr(GBytes) identity = leader_node_encode(election->leader);
    batch_require(batch, ZK_DELETE, NODE_LEADER, NULL, ZK_ANY_VERSION);
    batch_require(batch, ZK_CREATE, NODE_LEADER, note, 0);
    batch_require(batch, ZK_CREATE, NODE_FENCE, note, 0);
    batch_require(batch, ZK_CREATE_EPHEMERAL, NODE_ELECTED, identity, 0);
}
