#include "publish.h"

#include "components.h"
#include "health.h"
#include "topofs/base/each.h"

static const char *describe_executors(const struct storm_worker *worker)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const GArray *executors = worker->placement->executors;
    for (guint i = 0; i < executors->len; i++) {
        struct storm_executor executor = g_array_index(executors, struct storm_executor, i);
        const char *component = storm_component_of(worker->topology->task_ranges, executor.first);
        g_string_append_printf(text, "%s%s:%d-%d", i ? "," : "", component ? component : "-",
                               executor.first, executor.last);
    }
    return shared_text_of(text->str);
}

static void publish_worker(const struct storm_mirror *mirror, const struct storm_worker *worker,
                           struct model_worker *model)
{
    model->number = worker->number;
    model->supervisor = shared_text_of(storm_mirror_supervisor_of(mirror, worker)->name);
    model->host = shared_text_of(worker->placement->host);
    model->port = worker->placement->port;
    model->executors = describe_executors(worker);
    model->state = worker->state;
    model->heard = worker->heard;
    model->uptime = worker->uptime;
    model->restarts = worker->restarts;
}

static void publish_error(const struct storm_error *kept, struct model_error *model)
{
    model->time = kept->time;
    model->worker = kept->worker;
    model->supervisor = g_strdup(kept->supervisor);
    model->output = g_strdup(kept->trace);
    model->component = g_strdup(kept->component);
    model->cause = g_strdup(kept->cause);
}

static struct model_topology *publish_topology(const struct storm_mirror *mirror,
                                               const struct storm_topology *topology)
{
    struct model_topology *model =
        model_topology_new(topology->name, topology->id, topology->status);
    model->health = topology->health;
    model->reason = g_strdup(topology->reason);
    model->workers_wanted = mirror->from_nimbus_alone ? UNKNOWN : topology->wanted;
    model->workers_running = storm_health_count_running(topology);
    model->pending_due = topology->due;
    model->pending_is_estimate = true;
    model->components = storm_components_list(topology);
    if (topology->base) {
        model->owner = g_strdup(topology->base->owner);
        model->submitted = topology->base->launched;
    }
    EACH (const struct storm_worker, worker, topology->workers)
        publish_worker(mirror, worker, model_add_worker(model->workers));
    EACH (const struct storm_error, kept, topology->errors)
        publish_error(kept, model_add_error(model));
    return model;
}

static int compare_ports(const void *a, const void *b)
{
    const struct storm_worker *one = *(struct storm_worker *const *)a;
    const struct storm_worker *other = *(struct storm_worker *const *)b;
    return one->placement->port - other->placement->port;
}

static void publish_info(const struct storm_supervisor *supervisor, struct model_supervisor *model)
{
    const struct storm_supervisor_info *info = supervisor->info;
    model->host = g_strdup(info->host);
    model->release = g_strdup(info->release);
    model->ports = slots_format(info->ports);
    model->slots = info->slots;
    int64_t unused = model->slots;
    EACH (const struct storm_worker, worker, supervisor->workers)
        unused -= info->ports->len == 0 || slots_contain(info->ports, worker->placement->port);
    model->slots_free = supervisor->present && !supervisor->is_blacklisted ? MAX(unused, 0) : 0;
}

static struct model_supervisor *publish_supervisor(struct storm_supervisor *supervisor)
{
    struct model_supervisor *model = model_supervisor_new(
        supervisor->name, supervisor->present ? SUPERVISOR_UP : SUPERVISOR_LOST);
    model->heard = supervisor->heard;
    model->reason = g_strdup(supervisor->stamp.damage);
    if (supervisor->is_blacklisted)
        model->avoided = g_strdup("host");
    if (supervisor->is_blacklisted && !model->reason)
        model->reason = g_strdup("blacklisted: Nimbus places no new worker here, as this "
                                 "supervisor has gone missing too often");
    if (supervisor->info)
        publish_info(supervisor, model);

    g_ptr_array_sort(supervisor->workers, compare_ports);
    EACH (const struct storm_worker, worker, supervisor->workers) {
        struct model_slot *slot = model_add_slot(model);
        slot->port = worker->placement->port;
        slot->topology = shared_text_of(worker->topology->name);
        slot->worker = worker->number;
        slot->state = worker->state;
        if (!model->host)
            model->host = g_strdup(worker->placement->host);
    }
    return model;
}

static void gather(struct storm_mirror *mirror, struct update *update)
{
    EACH_VALUE (const struct storm_topology, topology, mirror->changed_topologies)
        g_ptr_array_add(update->topologies, publish_topology(mirror, topology));
    g_hash_table_remove_all(mirror->changed_topologies);

    EACH_VALUE (struct storm_supervisor, supervisor, mirror->changed_supervisors) {
        if (supervisor->present || supervisor->workers->len > 0) {
            g_ptr_array_add(update->supervisors, publish_supervisor(supervisor));
        } else {
            g_ptr_array_add(update->gone_supervisors, g_strdup(supervisor->name));
            g_hash_table_remove(mirror->supervisors, supervisor->id);
        }
    }
    g_hash_table_remove_all(mirror->changed_supervisors);
}

struct update *storm_publish_changes(struct storm_mirror *mirror)
{
    struct update *update = mirror->update;
    if (mirror->published && update->events->len == 0 &&
        g_hash_table_size(mirror->changed_topologies) == 0 &&
        g_hash_table_size(mirror->changed_supervisors) == 0)
        return NULL;

    if (!mirror->published) {
        /* The first load finds what was already there, and that makes no events. */
        g_ptr_array_set_size(update->events, 0);
        mirror->seq = 0;
        mirror->published = true;
    }
    gather(mirror, update);
    update->seq = mirror->seq;
    mirror->resync_pending = false;
    mirror->update = update_new(UPDATE_DELTA);
    return update;
}
