#include "updater.h"

#include "backend_call.h"
#include "files/audit.h"
#include "files/eventlog.h"
#include "files/logs.h"
#include "files/specs.h"
#include "files/wait.h"
#include "inotify/folder_diff.h"
#include "inotify/heartbeats.h"
#include "inotify/notify.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

#define TIME_SLICE ((msec)3)

struct updater {
    struct mount *mount;
    struct heartbeats *heartbeats;

    /* The update being applied, and how far that has got. */
    struct update *update;
    size_t stage;
    unsigned item;
    struct view view;
    struct folder_diff *root_diff;
    /* Topology folders whose health a change of the link hides or shows. */
    GPtrArray *health_changed;
    GHashTable *removed_logs; /* by id: `events` of removed topologies, for their last lines */
};

static void notify_listings(struct mount *mount)
{
    for (const struct node_type *type = mount->root->type->children; type->name; type++) {
        if (type->listing)
            notify_change(mount, node_child(mount->root, type->name));
    }
}

static struct node *add_folder(struct mount *mount, struct node *parent, const char *name)
{
    return notify_add_node(mount, parent, name, parent->type->child_type);
}

static void remove_topology(struct updater *updater, void **name)
{
    struct mount *mount = updater->mount;
    struct node *folder = node_child(mount->topologies, *name);
    if (!folder)
        return;
    const struct model_topology *topology = g_steal_pointer(&folder->data);
    if (!g_hash_table_contains(updater->removed_logs, topology->id))
        g_hash_table_insert(updater->removed_logs, g_strdup(topology->id),
                            node_ref(node_child(folder, "events")));
    notify_remove_node(mount, folder);
    view_put_topology(&mount->cluster, *name, NULL);
    notify_listings(mount);
    waits_mark_topology(mount->waits, *name);
}

static void add_topology(struct updater *updater, struct model_topology *topology)
{
    struct mount *mount = updater->mount;
    struct node *folder = add_folder(mount, mount->topologies, topology->name);
    folder->data = topology;
    view_put_topology(&mount->cluster, topology->name, topology);
    notify_listings(mount);
}

static void replace_topology(struct mount *mount, struct node *folder,
                             struct model_topology *topology)
{
    /* A worker that is as it was has the same lines, so the comparison leaves it out. */
    const struct model_topology *old = folder->data;
    g_autoptr(GPtrArray) were = model_workers_not_in(old->workers, topology->workers);
    g_autoptr(GPtrArray) are = model_workers_not_in(topology->workers, old->workers);
    struct model_topology before = *old;
    struct model_topology after = *topology;
    before.workers = were;
    after.workers = are;

    struct view view = node_view(mount, folder);
    view.topology = &before;
    struct folder_diff *own_diff = folder_diff_begin(folder, &view);
    struct folder_diff *listings_diff = folder_diff_begin(mount->root, &view);
    view_put_topology(&mount->cluster, topology->name, topology);
    folder->data = topology;
    view.topology = &after;
    specs_update(mount, folder);
    folder_diff_notify(own_diff, mount, &view);
    folder_diff_notify(listings_diff, mount, &view);
    logs_update(mount, folder);
}

static void put_topology(struct updater *updater, void **record)
{
    struct mount *mount = updater->mount;
    struct model_topology *topology = g_steal_pointer(record);
    struct node *folder = node_child(mount->topologies, topology->name);
    if (folder && strcmp(((struct model_topology *)folder->data)->id, topology->id) == 0) {
        replace_topology(mount, folder, topology);
    } else {
        remove_topology(updater, (void **)&topology->name);
        add_topology(updater, topology);
    }
    waits_mark_topology(mount->waits, topology->name);
}

static void remove_supervisor(struct updater *updater, void **id)
{
    struct mount *mount = updater->mount;
    struct node *folder = node_child(mount->supervisors, *id);
    if (!folder)
        return;
    heartbeats_forget(updater->heartbeats, g_steal_pointer(&folder->data));
    notify_remove_node(mount, folder);
    view_put_supervisor(&mount->cluster, *id, NULL);
    waits_mark_supervisor(mount->waits, *id);
}

static void notify_supervisor_changes(struct mount *mount, struct node *folder,
                                      const struct model_supervisor *supervisor)
{
    const struct model_supervisor *old = folder->data;
    g_autoptr(GArray) were = model_slots_not_in(old->used_slots, supervisor->used_slots);
    g_autoptr(GArray) are = model_slots_not_in(supervisor->used_slots, old->used_slots);
    struct model_supervisor before = *old;
    struct model_supervisor after = *supervisor;
    before.used_slots = were;
    after.used_slots = are;
    /* A heartbeat alone is no change of `info`. */
    before.heard = after.heard;

    struct view view = node_view(mount, folder);
    view.supervisor = &before;
    struct folder_diff *diff = folder_diff_begin(folder, &view);
    view.supervisor = &after;
    folder_diff_notify(diff, mount, &view);
}

static void put_supervisor(struct updater *updater, void **record)
{
    struct mount *mount = updater->mount;
    struct model_supervisor *supervisor = g_steal_pointer(record);
    struct node *folder = node_child(mount->supervisors, supervisor->id);
    if (folder) {
        heartbeats_forget(updater->heartbeats, folder->data);
        notify_supervisor_changes(mount, folder, supervisor);
    } else {
        folder = add_folder(mount, mount->supervisors, supervisor->id);
    }
    folder->data = supervisor;
    view_put_supervisor(&mount->cluster, supervisor->id, supervisor);
    waits_mark_supervisor(mount->waits, supervisor->id);
}

/*
 * The `events` file of the event's topology, or NULL if an earlier update removed the topology. The
 * id must match, because an earlier topology may have had the same name.
 */
static struct node *log_of_topology(const struct updater *updater, const struct event *event)
{
    if (!event->topology || !event->topology_id)
        return NULL;
    const struct node *folder = node_child(updater->mount->topologies, event->topology);
    if (folder && strcmp(((struct model_topology *)folder->data)->id, event->topology_id) == 0)
        return node_child(folder, "events");
    return g_hash_table_lookup(updater->removed_logs, event->topology_id);
}

static void add_event(struct updater *updater, void **event)
{
    struct mount *mount = updater->mount;
    g_autoptr(GString) line = g_string_new(NULL);
    view_event(line, *event);
    eventlog_append(mount, node_child(mount->root, "events"), line);
    audit_add(mount, *event, line);
    struct node *own_log = log_of_topology(updater, *event);
    if (own_log)
        eventlog_append(mount, own_log, line);
    waits_mark_event(mount->waits, *event);
}

static void add_heartbeat(struct updater *updater, void **id)
{
    const struct node *folder = node_child(updater->mount->supervisors, *id);
    if (folder)
        heartbeats_add(updater->heartbeats, folder->data, updater->update->heard);
}

static void notify_health(struct updater *updater, void **item)
{
    struct node *folder = *item;
    if (((struct model_topology *)folder->data)->health == HEALTH_UNKNOWN)
        return;
    for (const struct node_type *type = folder->type->children; type->name; type++) {
        if (type->shows_health)
            notify_row_change(updater->mount, folder, type);
    }
    notify_listings(updater->mount);
}

static void note_stale_reason(struct mount *mount, const struct update *update)
{
    char **reason = &mount->cluster.stale_reason;
    if (update->link.connected) {
        g_clear_pointer(reason, g_free);
    } else if (update->message && g_strcmp0(update->message, *reason) != 0) {
        g_free(*reason);
        *reason = g_strdup(update->message);
        if (mount->initialized)
            log_warning("stale: %s", *reason);
    }
}

static void apply_link(struct updater *updater, struct update *update)
{
    struct mount *mount = updater->mount;
    struct link *link = &mount->cluster.link;
    if (link->connected != update->link.connected) {
        mount->cluster.stale_since = clock_steady();
        g_ptr_array_extend_and_steal(updater->health_changed, node_children(mount->topologies));
        if (mount->initialized && update->link.connected)
            log_info("connected again");
    }
    note_stale_reason(mount, update);
    g_free(link->leader);
    *link = update->link;
    update->link.leader = NULL;
}

/*
 * A reset does not list removals, so this adds to `gone` each child of the folder that has no
 * record. Both kinds of record have their name as their first member.
 */
static void list_missing(const struct node *folder, const GPtrArray *records, GPtrArray *gone)
{
    G_STATIC_ASSERT(offsetof(struct model_topology, name) == 0);
    G_STATIC_ASSERT(offsetof(struct model_supervisor, id) == 0);
    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < records->len; i++)
        g_hash_table_add(present, *(char **)records->pdata[i]);
    g_autoptr(GPtrArray) children = node_children(folder);
    EACH (const struct node, child, children) {
        if (!g_hash_table_contains(present, child->name))
            g_ptr_array_add(gone, g_strdup(child->name));
    }
}

static void begin_update(struct updater *updater, struct update *update)
{
    struct mount *mount = updater->mount;
    g_assert(!updater->update);
    updater->update = update;
    updater->stage = updater->item = 0;
    updater->view = node_view(mount, mount->root);
    if (update->kind != UPDATE_BEATS)
        updater->root_diff = folder_diff_begin(mount->root, &updater->view);
    if (update->kind == UPDATE_LINK)
        apply_link(updater, update);
    if (update->kind == UPDATE_RESET) {
        list_missing(mount->topologies, update->topologies, update->gone_topologies);
        list_missing(mount->supervisors, update->supervisors, update->gone_supervisors);
    }
}

static void clear_update(struct updater *updater)
{
    EACH_VALUE (struct node, log, updater->removed_logs)
        node_unref(updater->mount, log);
    g_hash_table_remove_all(updater->removed_logs);
    g_ptr_array_set_size(updater->health_changed, 0);
    g_clear_pointer(&updater->root_diff, folder_diff_free);
    g_clear_pointer(&updater->update, update_free);
}

static void end_update(struct updater *updater)
{
    struct mount *mount = updater->mount;
    const struct update *update = updater->update;
    if (update->kind == UPDATE_RESET || update->kind == UPDATE_DELTA) {
        if (update->seq != UNKNOWN)
            mount->cluster.seq = update->seq;
        if (update->format != UNKNOWN)
            mount->cluster.format = update->format;
        if (update->commit_micros != UNKNOWN)
            view_count_commit(&mount->cluster, update->commit_micros);
    }
    mount->loaded |= update->kind == UPDATE_RESET;
    if (updater->root_diff)
        folder_diff_notify(g_steal_pointer(&updater->root_diff), mount, &updater->view);
    waits_evaluate(mount->waits);
    clear_update(updater);
}

/* Applies the next item of the update, or ends the update if none is left. */
static void apply_next_item(struct updater *updater)
{
    const struct update *update = updater->update;
    const struct {
        GPtrArray *items;
        void (*apply)(struct updater *updater, void **item);
    } stages[] = {
        { update->gone_topologies, remove_topology },
        { update->gone_supervisors, remove_supervisor },
        { update->topologies, put_topology },
        { update->supervisors, put_supervisor },
        { update->events, add_event },
        { update->beats, add_heartbeat },
        { updater->health_changed, notify_health },
    };
    for (; updater->stage < G_N_ELEMENTS(stages); updater->stage++, updater->item = 0) {
        GPtrArray *items = stages[updater->stage].items;
        if (updater->item < items->len) {
            stages[updater->stage].apply(updater, &items->pdata[updater->item++]);
            return;
        }
    }
    end_update(updater);
}

bool updater_work(struct updater *updater, GError **error)
{
    for (msec end = clock_steady() + TIME_SLICE; clock_steady() < end;) {
        if (updater->update) {
            apply_next_item(updater);
            continue;
        }
        SCOPED(update) *update = mailbox_take(updater->mount->updates);
        if (!update)
            break;
        if (update->kind == UPDATE_FATAL)
            return fail(error, FAULT_SYSTEM, "%s", update->message);
        if (update->kind == UPDATE_DONE)
            backend_call_deliver(updater->mount, update);
        else
            begin_update(updater, g_steal_pointer(&update));
    }
    return true;
}

bool updater_is_busy(const struct updater *updater)
{
    return updater->update != NULL;
}

struct updater *updater_new(struct mount *mount)
{
    struct updater *updater = g_new(struct updater, 1);
    *updater = (struct updater){
        .mount = mount,
        .heartbeats = heartbeats_new(mount),
        .health_changed = g_ptr_array_new(),
        .removed_logs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return updater;
}

void updater_free(struct updater *updater)
{
    clear_update(updater);
    heartbeats_free(updater->heartbeats);
    g_hash_table_unref(updater->removed_logs);
    g_ptr_array_unref(updater->health_changed);
    g_free(updater);
}
