#include "component_lookup.h"

#include "mirror/topologies.h"
#include "topofs/base/log.h"

void component_lookup_init(struct component_lookup *lookup, struct storm_follower *follower)
{
    *lookup =
        (struct component_lookup){ .follower = follower, .finished_calls = mailbox_new(NULL) };
}

void component_lookup_clear(struct component_lookup *lookup)
{
    while (lookup->call) {
        nimbus_call_cancel(lookup->call);
        mailbox_wait(lookup->finished_calls, NEVER);
        component_lookup_collect(lookup);
    }
    mailbox_free(lookup->finished_calls);
    g_free(lookup->logged_failure);
}

void component_lookup_start_next(struct component_lookup *lookup)
{
    struct storm_follower *follower = lookup->follower;
    const struct storm_mirror *mirror = follower->mirror;
    if (!mirror->leader || follower->lookups_paused)
        return;
    while (!lookup->call && !worklist_is_empty(&follower->lacking_components)) {
        g_autofree char *id = worklist_take(&follower->lacking_components);
        const struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, id);
        if (topology && storm_topology_lacks_components(topology))
            lookup->call = nimbus_call_start(follower->zk, id, NULL,
                                             clock_steady() + mirror->settings->command_timeout,
                                             lookup->finished_calls);
    }
}

static void note_failure(struct component_lookup *lookup, const struct nimbus_call *call)
{
    /*
     * Nimbus may fail for the other topologies too, so we pause. They keep their places in the
     * list, in case it fails only for this one.
     */
    lookup->follower->lookups_paused = true;
    if (call->canceled || g_strcmp0(call->error->message, lookup->logged_failure) == 0)
        return;
    g_free(lookup->logged_failure);
    lookup->logged_failure = g_strdup(call->error->message);
    log_warning("some components have no names: %s", lookup->logged_failure);
}

void component_lookup_collect(struct component_lookup *lookup)
{
    SCOPED(nimbus_call) *call = mailbox_take(lookup->finished_calls);
    if (!call)
        return;
    g_assert(call == lookup->call);
    lookup->call = NULL;
    nimbus_call_join(call);

    struct storm_mirror *mirror = lookup->follower->mirror;
    struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, call->id);
    if (topology && call->task_ranges)
        storm_topology_put_components(mirror, topology, call->task_ranges);
    if (call->error)
        note_failure(lookup, call);
}
