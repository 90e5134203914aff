#include "lookups.h"

#include "mirror/supervisors.h"
#include "mirror/topologies.h"
#include "topofs/base/log.h"

enum {
    /* The cluster's summary takes Nimbus half a second at 200 topologies. */
    POLLS_FOR_BLACKLIST = 6
};

struct storm_lookup {
    struct storm_call call;
    struct storm_lookups *lookups;
    char *id; /* of the topology; NULL to ask for the blacklist */
    bool wants_kinds;

    struct nimbus_reply *reply;
    struct nimbus_reply *kinds;
};

void storm_lookups_init(struct storm_lookups *lookups, const struct storm_access *access,
                        struct storm_follower *follower)
{
    *lookups = (struct storm_lookups){ .follower = follower };
    storm_calls_init(&lookups->calls, access, 1);
}

void storm_lookups_clear(struct storm_lookups *lookups)
{
    storm_calls_clear(&lookups->calls);
    g_free(lookups->logged_failure);
}

static void run(struct storm_call *call)
{
    struct storm_lookup *lookup = (struct storm_lookup *)call;
    if (!lookup->id) {
        lookup->reply =
            nimbus_ask(&call->session, nimbus_request_new(NIMBUS_GET_CLUSTER_INFO, NULL), NULL);
        return;
    }
    lookup->reply =
        nimbus_ask(&call->session, nimbus_request_topology_info(lookup->id, false), &call->error);
    if (lookup->reply && lookup->reply->refusal == FAULT_DENIED)
        fail(&call->error, FAULT_DENIED, "Nimbus denies them (%s)", lookup->reply->message);
    if (lookup->reply && lookup->reply->info && lookup->wants_kinds)
        lookup->kinds =
            nimbus_ask(&call->session, nimbus_request_new(NIMBUS_GET_TOPOLOGY, lookup->id), NULL);
    if (nimbus_session_is_canceled(&call->session))
        g_clear_error(&call->error);
}

static void note_failure(struct storm_lookups *lookups, const GError *error)
{
    /*
     * Nimbus may fail for the other topologies too, so we pause. They keep their places in the
     * list, in case it fails only for this one.
     */
    lookups->paused_until = lookups->follower->mirror->polls + 1;
    if (g_strcmp0(error->message, lookups->logged_failure) == 0)
        return;
    g_free(lookups->logged_failure);
    lookups->logged_failure = g_strdup(error->message);
    log_warning("some components have no names: %s", lookups->logged_failure);
}

static void take_replies(struct storm_mirror *mirror, const struct storm_lookup *lookup)
{
    if (lookup->reply->cluster)
        storm_supervisors_put_blacklist(mirror, lookup->reply->cluster->supervisors);
    struct storm_topology *topology =
        lookup->reply->info ? g_hash_table_lookup(mirror->topologies, lookup->id) : NULL;
    if (!topology)
        return;
    /* If Nimbus has not given the kinds, the workers' reports will. */
    if (lookup->wants_kinds)
        storm_topology_put_kinds(mirror, topology, lookup->kinds ? lookup->kinds->bytes : NULL);
    storm_topology_put_info(mirror, topology, lookup->reply->info);
}

static void finish(struct storm_call *call)
{
    struct storm_lookup *lookup = (struct storm_lookup *)call;
    if (lookup->reply)
        take_replies(lookup->lookups->follower->mirror, lookup);
    if (call->error)
        note_failure(lookup->lookups, call->error);
    g_clear_pointer(&lookup->reply, nimbus_reply_free);
    g_clear_pointer(&lookup->kinds, nimbus_reply_free);
    g_clear_error(&call->error);
    g_free(lookup->id);
    g_free(lookup);
}

static void start(struct storm_lookups *lookups, const struct storm_topology *topology)
{
    struct storm_lookup *lookup = g_new(struct storm_lookup, 1);
    *lookup = (struct storm_lookup){ .call = { run, .finish = finish },
                                     .lookups = lookups,
                                     .id = topology ? g_strdup(topology->id) : NULL,
                                     .wants_kinds = topology && !topology->kinds };
    storm_calls_start(&lookups->calls, &lookup->call,
                      clock_steady() + lookups->follower->mirror->settings->command_timeout);
}

void storm_lookups_start_next(struct storm_lookups *lookups)
{
    struct storm_mirror *mirror = lookups->follower->mirror;
    if (mirror->from_nimbus_alone || !mirror->leader || mirror->polls < lookups->paused_until ||
        lookups->calls.running.length > 0)
        return;
    while (!worklist_is_empty(&mirror->to_look_up)) {
        g_autofree char *id = worklist_take(&mirror->to_look_up);
        const struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, id);
        if (topology && storm_topology_needs_lookup(topology)) {
            start(lookups, topology);
            return;
        }
    }
    if (mirror->polls >= lookups->next_blacklist) {
        lookups->next_blacklist = mirror->polls + POLLS_FOR_BLACKLIST;
        start(lookups, NULL);
    }
}
