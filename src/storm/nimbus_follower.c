#include "nimbus_follower.h"

#include "mirror/summaries.h"
#include "mirror/topologies.h"
#include "topofs/base/each.h"

void nimbus_follower_init(struct nimbus_follower *follower, const struct storm_access *access,
                          struct mailbox *cancel, struct storm_mirror *mirror)
{
    *follower = (struct nimbus_follower){ mirror, .session = { access, .cancel = cancel } };
    worklist_init(&follower->unpolled);
    mirror->from_nimbus_alone = true;
}

void nimbus_follower_clear(struct nimbus_follower *follower)
{
    nimbus_session_close(&follower->session);
    worklist_destroy(&follower->unpolled);
}

/* Commands wait for this thread, so a silent Nimbus may take only a part of their time. */
static struct nimbus_session *session_of(struct nimbus_follower *follower)
{
    follower->session.deadline = clock_steady() + follower->mirror->settings->command_timeout / 2;
    return &follower->session;
}

static struct nimbus_reply *ask(struct nimbus_follower *follower, struct nimbus_request *request,
                                GError **error)
{
    struct nimbus_reply *reply = nimbus_ask(session_of(follower), request, error);
    follower->mirror->now = clock_moment();
    return reply;
}

/* It connects afresh, since a Nimbus that no longer leads goes on answering. */
static bool read_cluster(struct nimbus_follower *follower, GError **error)
{
    nimbus_session_close(&follower->session);
    SCOPED(nimbus_reply) *reply =
        nimbus_get(session_of(follower), nimbus_request_new(NIMBUS_GET_CLUSTER_INFO, NULL), error);
    if (!reply)
        return false;
    follower->mirror->now = clock_moment();
    storm_mirror_set_leader(follower->mirror, storm_leader_copy(follower->session.leader));
    storm_summaries_put_cluster(follower->mirror, reply->cluster);
    return true;
}

static bool read_kinds(struct nimbus_follower *follower, struct storm_topology *topology,
                       GError **error)
{
    SCOPED(nimbus_reply) *reply =
        ask(follower, nimbus_request_new(NIMBUS_GET_TOPOLOGY, topology->id), error);
    if (reply)
        storm_topology_put_kinds(follower->mirror, topology, reply->bytes);
    return reply;
}

/* Only a topology's page says which supervisor a worker is on. */
static bool read_topology(struct nimbus_follower *follower, const char *id, GError **error)
{
    struct storm_topology *topology = g_hash_table_lookup(follower->mirror->topologies, id);
    if (!topology)
        return true;
    SCOPED(nimbus_reply) *info = ask(follower, nimbus_request_topology_info(id, true), error);
    SCOPED(nimbus_reply) *page =
        info && !info->refusal ? ask(follower, nimbus_request_topology_page(id), error) : NULL;
    const struct nimbus_reply *last = info && info->refusal ? info : page;
    if (!last)
        return false;
    if (last->refusal == FAULT_DENIED)
        storm_summaries_put_denial(follower->mirror, topology, last->message);
    /* Any other refusal passes: Nimbus is removing the topology, or has yet to copy its code. */
    if (last->refusal)
        return true;
    storm_summaries_put_topology(follower->mirror, topology, info->info, page->workers);
    return topology->kinds || read_kinds(follower, topology, error);
}

static bool begin_poll(struct nimbus_follower *follower, GError **error)
{
    if (!read_cluster(follower, error))
        return false;
    EACH_VALUE (const struct storm_topology, topology, follower->mirror->topologies)
        worklist_add(&follower->unpolled, topology->id);
    return true;
}

static bool poll_next(struct nimbus_follower *follower, GError **error)
{
    g_autofree char *id = worklist_take(&follower->unpolled);
    bool is_read = !id || read_topology(follower, id, error);
    /* Counted from a poll's end, so that a large cluster's Nimbus gets a rest too. */
    follower->next_poll = clock_steady() + follower->mirror->settings->monitor_interval;
    return is_read;
}

bool nimbus_follower_load(struct nimbus_follower *follower, GError **error)
{
    if (!begin_poll(follower, error))
        return false;
    do {
        if (!poll_next(follower, error))
            return false;
    } while (!worklist_is_empty(&follower->unpolled));
    return true;
}

bool nimbus_follower_step(struct nimbus_follower *follower, GError **error)
{
    if (clock_steady() < nimbus_follower_due(follower))
        return true;
    return (!worklist_is_empty(&follower->unpolled) || begin_poll(follower, error)) &&
           poll_next(follower, error);
}

bool nimbus_follower_catch_up(struct nimbus_follower *follower, const char *id, GError **error)
{
    return read_cluster(follower, error) && (!id || read_topology(follower, id, error));
}

msec nimbus_follower_due(const struct nimbus_follower *follower)
{
    return worklist_is_empty(&follower->unpolled) ? follower->next_poll : 0;
}
