#include "restarts.h"

#include "topofs/base/each.h"
#include "topofs/base/text.h"

void storm_restart_note(struct storm_mirror *mirror, struct storm_worker *worker)
{
    worker->restart_step = RESTART_ASKED;
    worker->restart_asked = mirror->now.steady;
    g_hash_table_add(mirror->restarting, worker->topology);
}

void storm_restart_note_node(struct storm_mirror *mirror, const char *id, const char *name)
{
    const struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, id);
    if (!topology)
        return;
    EACH (struct storm_worker, worker, topology->workers) {
        const struct storm_placement *slot = worker->placement;
        g_autofree char *own =
            g_strdup_printf("%s_%d_JVM_RESTART", slot->host ? slot->host : "", slot->port);
        if (g_str_equal(own, name) && worker->restart_step != RESTART_ASKED)
            storm_restart_note(mirror, worker);
    }
}

void storm_restarts_queue_all(struct storm_mirror *mirror, struct storm_topology *topology)
{
    EACH (struct storm_worker, worker, topology->workers) {
        if (worker->restart_step != RESTART_ASKED)
            worker->restart_step = RESTART_QUEUED;
    }
    g_hash_table_add(mirror->restarting, topology);
}

void storm_restarts_abandon(struct storm_mirror *mirror, struct storm_topology *topology,
                            const char *why)
{
    int dropped = 0;
    EACH (struct storm_worker, worker, topology->workers) {
        dropped += worker->restart_step == RESTART_QUEUED;
        worker->restart_step = RESTART_NONE;
    }
    struct event *event = storm_mirror_add_event(mirror, "restart-failed", topology);
    event_add_number(event, "skipped", dropped);
    event_add(event, "reason", why);
}

/* Returns why the restart of this worker has failed, or NULL. */
static char *describe_failure(const struct storm_mirror *mirror, const struct storm_worker *worker)
{
    msec timeout = mirror->settings->launch_timeout;
    if (worker->restart_step == RESTART_ASKED &&
        worker->topology->polled - MAX(worker->restart_asked, mirror->resynced) > timeout)
        return g_strdup_printf("worker %d has not restarted within %s: see its supervisor's log",
                               worker->number, text_duration(timeout).text);
    if (worker->restart_step == RESTART_STARTED && (worker->failed || worker->state == WORKER_LOST))
        return g_strdup_printf("worker %d has not stayed up", worker->number);
    return NULL;
}

/* Returns whether the topology still has a restart under way. `*next` may be set. */
static bool advance(struct storm_mirror *mirror, struct storm_topology *topology,
                    struct storm_worker **next)
{
    struct storm_worker *queued = NULL;
    bool is_waiting = topology->own_command;
    EACH (struct storm_worker, worker, topology->workers) {
        g_autofree char *failure = describe_failure(mirror, worker);
        if (failure) {
            storm_restarts_abandon(mirror, topology, failure);
            return false;
        }
        if (worker->restart_step == RESTART_STARTED && worker->state == WORKER_RUNNING)
            worker->restart_step = RESTART_NONE;
        if (worker->restart_step == RESTART_QUEUED && !queued)
            queued = worker;
        is_waiting |=
            worker->restart_step == RESTART_ASKED || worker->restart_step == RESTART_STARTED;
    }
    if (!is_waiting)
        *next = queued;
    return is_waiting || queued;
}

struct storm_worker *storm_restarts_take_next(struct storm_mirror *mirror)
{
    struct storm_worker *next = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, mirror->restarting);
    for (void *topology; !next && g_hash_table_iter_next(&each, &topology, NULL);) {
        if (!advance(mirror, topology, &next))
            g_hash_table_iter_remove(&each);
    }
    if (next)
        storm_restart_note(mirror, next);
    return next;
}
