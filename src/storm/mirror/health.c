#include "health.h"

#include "components.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

#include <inttypes.h>

#define RUNNING_AFTER (30 * SECOND)
#define RECOVERED_AFTER (180 * SECOND)
/* Nimbus places a new topology at its next tick, which by default is at most 10 s away. */
#define PLACED_WITHIN (30 * SECOND)

/*
 * No worker can write a heartbeat while ZooKeeper is down, so each gets a new timeout afterwards.
 */
static bool is_silent(const struct storm_mirror *mirror, const struct storm_worker *worker,
                      msec since, msec timeout)
{
    if (worker->state != WORKER_LOST)
        since = MAX(since, mirror->resynced);
    return worker->topology->polled - since > timeout;
}

static enum worker_state state_of(const struct storm_mirror *mirror,
                                  const struct storm_worker *worker)
{
    if (worker->heard == UNKNOWN)
        return WORKER_STARTING;
    if (is_silent(mirror, worker, worker->heard, mirror->settings->heartbeat_timeout))
        return WORKER_LOST;
    if (worker->failed)
        return WORKER_RESTARTING;
    return worker->uptime < RUNNING_AFTER ? WORKER_STARTING : WORKER_RUNNING;
}

static void update_state(struct storm_mirror *mirror, struct storm_worker *worker)
{
    if (worker->uptime >= RECOVERED_AFTER)
        worker->failed = false;
    enum worker_state state = state_of(mirror, worker);
    if (state == worker->state)
        return;
    worker->state = state;
    g_hash_table_add(mirror->changed_topologies, worker->topology);
    g_hash_table_add(mirror->changed_supervisors, storm_mirror_supervisor_of(mirror, worker));
}

/* Returns NULL for a worker that is running, or that is on its first start and not yet late. */
static char *describe_problem(const struct storm_mirror *mirror, const struct storm_worker *worker)
{
    const struct settings *settings = mirror->settings;
    const struct storm_supervisor *supervisor = storm_mirror_supervisor_of(mirror, worker);
    if (worker->state == WORKER_RUNNING)
        return NULL;
    if (!supervisor->present)
        return g_strdup_printf("supervisor-lost: worker %d is on %s, which has left ZooKeeper",
                               worker->number, supervisor->name);
    if (worker->state == WORKER_RESTARTING)
        return g_strdup_printf("crash-loop: worker %d has restarted, and not yet stayed up for %s",
                               worker->number, text_duration(RECOVERED_AFTER).text);
    if (worker->state == WORKER_LOST)
        return g_strdup_printf("launch-timeout: worker %d has not reported again within %s",
                               worker->number, text_duration(settings->heartbeat_timeout).text);
    if (worker->heard == UNKNOWN &&
        is_silent(mirror, worker, worker->silent_since, settings->launch_timeout))
        return g_strdup_printf(
            "launch-timeout: worker %d has not reported within %s of being placed", worker->number,
            text_duration(settings->launch_timeout).text);
    return NULL;
}

static const char *damage_of(const struct storm_topology *topology)
{
    if (topology->base_stamp.damage)
        return topology->base_stamp.damage;
    EACH (const struct storm_worker, worker, topology->workers) {
        if (worker->stamp.damage)
            return worker->stamp.damage;
    }
    return topology->assignment_stamp.damage;
}

bool storm_health_is_between_slots(const struct storm_mirror *mirror,
                                   const struct storm_topology *topology)
{
    return topology->unplaced != UNKNOWN && mirror->now.steady - topology->unplaced < PLACED_WITHIN;
}

static char *describe_shortage(const struct storm_mirror *mirror,
                               const struct storm_topology *topology)
{
    msec timeout = mirror->settings->launch_timeout;
    if (storm_health_is_between_slots(mirror, topology) &&
        topology->polled - MAX(topology->unplaced_silent_since, mirror->resynced) > timeout)
        return g_strdup_printf("launch-timeout: a worker has not reported within %s of being "
                               "placed, and Nimbus is placing it again",
                               text_duration(timeout).text);
    GString *reason = g_string_new("no-slots: Nimbus has placed ");
    if (mirror->from_nimbus_alone)
        g_string_append(reason, "no worker");
    else
        g_string_append_printf(reason, "%u of %" PRId64 " workers", topology->workers->len,
                               topology->wanted);
    if (topology->scheduler_status)
        g_string_append_printf(reason, ", and says: %s", topology->scheduler_status);
    return g_string_free(reason, false);
}

static bool awaits_first_tick(const struct storm_topology *topology)
{
    return topology->assignment_stamp.result == ZK_NO_NODE && topology->workers->len == 0 &&
           !topology->scheduler_status && topology->polled - topology->appeared < PLACED_WITHIN;
}

int64_t storm_health_count_running(const struct storm_topology *topology)
{
    int64_t running = 0;
    EACH (const struct storm_worker, worker, topology->workers)
        running += worker->state == WORKER_RUNNING;
    return running;
}

static enum health compute_health(const struct storm_mirror *mirror,
                                  const struct storm_topology *topology, char **reason)
{
    if (damage_of(topology)) {
        *reason = g_strconcat("damaged: ", damage_of(topology), NULL);
        return HEALTH_UNKNOWN;
    }
    if (topology->denial) {
        *reason = g_strconcat("denied: ", topology->denial, NULL);
        return HEALTH_UNKNOWN;
    }
    if (awaits_first_tick(topology))
        return HEALTH_STARTING;

    guint placed = topology->workers->len;
    for (guint i = 0; i < placed && !*reason; i++)
        *reason = describe_problem(mirror, topology->workers->pdata[i]);
    if (!*reason && placed < topology->wanted)
        *reason = describe_shortage(mirror, topology);

    int64_t running = storm_health_count_running(topology);
    /* A JVM is slow at first, and tuples fail while any worker starts. */
    if (!*reason && running == placed && topology->status == STATUS_ACTIVE)
        *reason = storm_components_describe_trouble(topology);
    if (*reason)
        return running == 0 ? HEALTH_DOWN : HEALTH_DEGRADED;
    return running == placed ? HEALTH_HEALTHY : HEALTH_STARTING;
}

void storm_health_update(struct storm_mirror *mirror, struct storm_topology *topology)
{
    EACH (struct storm_worker, worker, topology->workers)
        update_state(mirror, worker);

    g_autofree char *old_reason = g_steal_pointer(&topology->reason);
    enum health old_health = topology->health;
    topology->health = compute_health(mirror, topology, &topology->reason);
    if (topology->health != old_health || g_strcmp0(topology->reason, old_reason) != 0)
        g_hash_table_add(mirror->changed_topologies, topology);
    if (topology->health == old_health)
        return;

    struct event *event = storm_mirror_add_event(mirror, "health", topology);
    event_add(event, "from", health_names[old_health]);
    event_add(event, "to", health_names[topology->health]);
    if (topology->reason)
        event_add(event, "reason", topology->reason);
}
