#include "updater.h"

#include "backend_call.h"
#include "files/audit.h"
#include "files/eventlog.h"
#include "files/logs.h"
#include "files/tree.h"
#include "files/wait.h"
#include "inotify/folder_diff.h"
#include "inotify/heartbeats.h"
#include "inotify/touch_queue.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

#define SLICE ((msec)3)

struct follower {
    struct mount *mount;
    struct beats *beats;

    /* The update under way. */
    struct update *update;
    size_t stage;
    unsigned item;
    struct view view;
    struct changes *root_changes;
    GPtrArray *clouded;   /* folders whose health is hidden or shown by a change of the link */
    GHashTable *departed; /* the logs of topologies that it removed, by id, for their last events */
};

static void change_listings(struct mount *mount)
{
    for (const struct node_type *type = mount->root->type->children; type->name; type++) {
        if (type->listing)
            node_changed(mount, node_child(mount->root, type->name));
    }
}

static struct node *add_folder(struct mount *mount, struct node *parent, const char *name,
                               const struct node_type *type)
{
    struct node *folder = node_add(mount, parent, name, type);
    pokes_add(mount->pokes, POKE_CREATE, folder);
    return folder;
}

static void remove_topology(struct follower *follower, void **name)
{
    struct mount *mount = follower->mount;
    struct node *folder = node_child(mount->topologies, *name);
    if (!folder)
        return;
    const struct model_topology *topology = g_steal_pointer(&folder->data);
    if (!g_hash_table_contains(follower->departed, topology->id))
        g_hash_table_insert(follower->departed, g_strdup(topology->id),
                            node_ref(node_child(folder, "events")));
    node_remove(mount, folder, true);
    view_put_topology(&mount->cluster, *name, NULL);
    change_listings(mount);
    waits_note_topology(mount->waits, *name);
}

static void add_topology(struct follower *follower, struct model_topology *topology)
{
    struct mount *mount = follower->mount;
    struct node *folder = add_folder(mount, mount->topologies, topology->name, &topology_folder);
    folder->data = topology;
    view_put_topology(&mount->cluster, topology->name, topology);
    logs_follow(mount, folder);
    change_listings(mount);
}

static void replace_topology(struct mount *mount, struct node *folder,
                             struct model_topology *topology)
{
    struct view view = tree_view(mount, folder);
    struct changes *own = changes_begin(folder, &view);
    struct changes *listings = changes_begin(mount->root, &view);
    view_put_topology(&mount->cluster, topology->name, topology);
    view.topology = folder->data = topology;
    changes_publish(own, mount, &view);
    changes_publish(listings, mount, &view);
    logs_follow(mount, folder);
}

static void put_topology(struct follower *follower, void **record)
{
    struct mount *mount = follower->mount;
    struct model_topology *topology = g_steal_pointer(record);
    struct node *folder = node_child(mount->topologies, topology->name);
    if (folder && strcmp(((struct model_topology *)folder->data)->id, topology->id) == 0) {
        replace_topology(mount, folder, topology);
    } else {
        remove_topology(follower, (void **)&topology->name);
        add_topology(follower, topology);
    }
    waits_note_topology(mount->waits, topology->name);
}

static void remove_supervisor(struct follower *follower, void **id)
{
    struct mount *mount = follower->mount;
    struct node *folder = node_child(mount->supervisors, *id);
    if (!folder)
        return;
    beats_forget(follower->beats, g_steal_pointer(&folder->data));
    node_remove(mount, folder, true);
    view_put_supervisor(&mount->cluster, *id, NULL);
    waits_note_supervisor(mount->waits, *id);
}

static void put_supervisor(struct follower *follower, void **record)
{
    struct mount *mount = follower->mount;
    struct model_supervisor *supervisor = g_steal_pointer(record);
    struct node *folder = node_child(mount->supervisors, supervisor->id);
    if (folder) {
        /* A beat is no change of `info`, any more than the ticking of its `age` is. */
        ((struct model_supervisor *)folder->data)->heard = supervisor->heard;
        beats_forget(follower->beats, folder->data);
        struct view view = tree_view(mount, folder);
        struct changes *changes = changes_begin(folder, &view);
        view.supervisor = supervisor;
        changes_publish(changes, mount, &view);
    } else {
        folder = add_folder(mount, mount->supervisors, supervisor->id, &supervisor_folder);
    }
    folder->data = supervisor;
    view_put_supervisor(&mount->cluster, supervisor->id, supervisor);
    waits_note_supervisor(mount->waits, supervisor->id);
}

/* By id, since an earlier topology may have had the same name. NULL if it is long gone. */
static struct node *log_of_topology(const struct follower *follower, const struct event *event)
{
    if (!event->topology || !event->topology_id)
        return NULL;
    const struct node *folder = node_child(follower->mount->topologies, event->topology);
    if (folder && strcmp(((struct model_topology *)folder->data)->id, event->topology_id) == 0)
        return node_child(folder, "events");
    return g_hash_table_lookup(follower->departed, event->topology_id);
}

static void add_event(struct follower *follower, void **event)
{
    struct mount *mount = follower->mount;
    g_autoptr(GString) line = g_string_new(NULL);
    view_event(line, *event);
    eventlog_append(mount, node_child(mount->root, "events"), line);
    audit_add(mount, *event, line);
    struct node *own_log = log_of_topology(follower, *event);
    if (own_log)
        eventlog_append(mount, own_log, line);
    waits_note_event(mount->waits, *event);
}

static void add_beat(struct follower *follower, void **id)
{
    const struct node *folder = node_child(follower->mount->supervisors, *id);
    if (folder)
        beats_take(follower->beats, folder->data, follower->update->heard);
}

static void change_health(struct follower *follower, void **item)
{
    static const char *const files[] = { "health", "info", "info.json" };
    const struct node *folder = *item;
    if (((struct model_topology *)folder->data)->health == HEALTH_UNKNOWN)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        node_changed(follower->mount, node_child(folder, files[i]));
    change_listings(follower->mount);
}

static void note_stale_reason(struct mount *mount, const struct update *update)
{
    char **reason = &mount->cluster.stale_reason;
    if (update->link.connected) {
        g_clear_pointer(reason, g_free);
    } else if (update->message && g_strcmp0(update->message, *reason) != 0) {
        g_free(*reason);
        *reason = g_strdup(update->message);
        if (mount->answering)
            log_warning("stale: %s", *reason);
    }
}

static void take_link(struct follower *follower, struct update *update)
{
    struct mount *mount = follower->mount;
    struct link *link = &mount->cluster.link;
    if (link->connected != update->link.connected) {
        mount->cluster.stale_since = clock_steady();
        g_ptr_array_extend_and_steal(follower->clouded, node_children(mount->topologies));
        if (mount->answering && update->link.connected)
            log_info("connected again");
    }
    note_stale_reason(mount, update);
    g_free(link->leader);
    *link = update->link;
    update->link.leader = NULL;
}

/* A reset says what is gone by leaving it out. Each record starts with its name. */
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

static void begin_update(struct follower *follower, struct update *update)
{
    struct mount *mount = follower->mount;
    follower->update = update;
    follower->stage = follower->item = 0;
    follower->view = tree_view(mount, mount->root);
    if (update->kind != UPDATE_BEATS)
        follower->root_changes = changes_begin(mount->root, &follower->view);
    if (update->kind == UPDATE_LINK)
        take_link(follower, update);
    if (update->kind == UPDATE_RESET) {
        list_missing(mount->topologies, update->topologies, update->gone_topologies);
        list_missing(mount->supervisors, update->supervisors, update->gone_supervisors);
    }
}

static void drop_update(struct follower *follower)
{
    EACH_VALUE (struct node, log, follower->departed)
        node_unref(follower->mount, log);
    g_hash_table_remove_all(follower->departed);
    g_ptr_array_set_size(follower->clouded, 0);
    g_clear_pointer(&follower->root_changes, changes_free);
    g_clear_pointer(&follower->update, update_free);
}

static void end_update(struct follower *follower)
{
    struct mount *mount = follower->mount;
    const struct update *update = follower->update;
    if (update->kind == UPDATE_RESET || update->kind == UPDATE_DELTA) {
        if (update->seq != UNKNOWN)
            mount->cluster.seq = update->seq;
        if (update->commit_micros != UNKNOWN)
            view_count_commit(&mount->cluster, update->commit_micros);
    }
    mount->loaded |= update->kind == UPDATE_RESET;
    if (follower->root_changes)
        changes_publish(g_steal_pointer(&follower->root_changes), mount, &follower->view);
    waits_review(mount->waits);
    drop_update(follower);
}

/* Takes one item of the update, or ends it. */
static void step(struct follower *follower)
{
    const struct update *update = follower->update;
    const struct {
        GPtrArray *items;
        void (*take)(struct follower *follower, void **item);
    } stages[] = {
        { update->gone_topologies, remove_topology },
        { update->gone_supervisors, remove_supervisor },
        { update->topologies, put_topology },
        { update->supervisors, put_supervisor },
        { update->events, add_event },
        { update->beats, add_beat },
        { follower->clouded, change_health },
    };
    for (; follower->stage < G_N_ELEMENTS(stages); follower->stage++, follower->item = 0) {
        GPtrArray *items = stages[follower->stage].items;
        if (follower->item < items->len) {
            stages[follower->stage].take(follower, &items->pdata[follower->item++]);
            return;
        }
    }
    end_update(follower);
}

bool follower_work(struct follower *follower, GError **error)
{
    for (msec end = clock_steady() + SLICE; clock_steady() < end;) {
        if (follower->update) {
            step(follower);
            continue;
        }
        SCOPED(update) *update = mailbox_take(follower->mount->updates);
        if (!update)
            break;
        if (update->kind == UPDATE_FATAL)
            return fail(error, FAULT_SYSTEM, "%s", update->message);
        if (update->kind == UPDATE_DONE)
            tickets_deliver(follower->mount, update);
        else
            begin_update(follower, g_steal_pointer(&update));
    }
    return true;
}

bool follower_is_busy(const struct follower *follower)
{
    return follower->update != NULL;
}

struct follower *follower_new(struct mount *mount)
{
    struct follower *follower = g_new(struct follower, 1);
    *follower = (struct follower){
        .mount = mount,
        .beats = beats_new(mount),
        .clouded = g_ptr_array_new(),
        .departed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return follower;
}

void follower_free(struct follower *follower)
{
    drop_update(follower);
    beats_free(follower->beats);
    g_hash_table_unref(follower->departed);
    g_ptr_array_unref(follower->clouded);
    g_free(follower);
}
