#include "wait.h"

#include "../fs/attributes.h"
#include "../timeout.h"

#include "topofs/base/each.h"

#include <errno.h>

/* A check returns 0 if the condition is met, an errno if it never will be, or this. */
enum {
    NOT_YET = -1
};

enum {
    /* A flood of look-ups leaves at most twice this many folders. */
    FOLDERS_BETWEEN_SWEEPS = 512
};

struct waits {
    struct mount *mount;
    struct node *topologies;
    struct node *supervisors;
    GHashTable *dirty;    /* the handles that waits_evaluate will check */
    struct timeout sweep; /* removes unused folders whose names are not in the cluster */
    unsigned added_since_sweep;
};

struct wait {
    char *id; /* of the topology waited for; NULL until one with the name has been seen */
    int64_t version;
    int64_t run;                /* see awaited_run in model.h */
    bool run_waited;            /* at open, so only a run of `version` will do */
    enum run_result run_result; /* as an event showed it */
    bool seen_in_event;         /* an event showed that the condition was met */
    bool health_seen;           /* an event showed that it was met in the leader's view */
};

static const struct node_ops condition_file;

#define READABLE (S_IFREG | 0444)

/* clang-format off */
static const struct node_type topology_conditions[] = {
    { "active",      READABLE, &condition_file, .feature = 0 },
    { "inactive",    READABLE, &condition_file, .feature = 0 },
    { "rebalancing", READABLE, &condition_file, .feature = 0 },
    { "killed",      READABLE, &condition_file, .feature = 0 },
    { "healthy",     READABLE, &condition_file, .feature = 0 },
    { "removed",     READABLE, &condition_file, .feature = 0 },
    { "canary",      READABLE, &condition_file, .feature = FEATURE_VERSIONS },
    { "deployed",    READABLE, &condition_file, .feature = FEATURE_VERSIONS },
    { "finished",    READABLE, &condition_file, .feature = FEATURE_JOBS },
    { 0 },
};

static const struct node_type supervisor_conditions[] = {
    { "up",       READABLE, &condition_file, .feature = 0 },
    { "lost",     READABLE, &condition_file, .feature = 0 },
    { "draining", READABLE, &condition_file, .feature = FEATURE_DRAIN },
    { "drained",  READABLE, &condition_file, .feature = FEATURE_DRAIN },
    { 0 },
};
/* clang-format on */

static bool waits_for(const struct handle *handle, const char *word)
{
    return strcmp(handle->node->name, word) == 0;
}

static bool is_of_topology(const struct handle *handle)
{
    return handle->node->parent->type->children == topology_conditions;
}

/* The record of the topology or supervisor that a folder under wait/ is named for, or NULL. */
static const void *record_of(const struct waits *waits, const struct node *folder)
{
    const struct mount *mount = waits->mount;
    const struct node *record = node_child(
        folder->parent == waits->topologies ? mount->topologies : mount->supervisors, folder->name);
    return record ? record->data : NULL;
}

static void bind_topology(struct wait *wait, const struct model_topology *topology)
{
    if (wait->id || !topology)
        return;
    wait->id = g_strdup(topology->id);
    wait->version = topology->version;
    wait->run = topology->job ? topology->job->awaited_run : 0;
    wait->run_waited = topology->job && topology->job->run_waits;
}

static int check_deployment(const struct wait *wait, int64_t version, enum deployment deployment)
{
    if (version != wait->version || deployment == DEPLOYMENT_FAILED)
        return ECANCELED;
    return deployment == DEPLOYMENT_DONE ? 0 : NOT_YET;
}

static int check_result(enum run_result result)
{
    if (result == RUN_RUNNING)
        return NOT_YET;
    return result == RUN_DONE ? 0 : ECANCELED;
}

static int check_run(struct wait *wait, const struct model_topology *topology)
{
    const struct model_job *job = topology->job;
    for (guint i = 0; i < job->runs->len; i++) {
        const struct job_run *run = &g_array_index(job->runs, struct job_run, i);
        /* A mount that has missed the events of many runs cannot tell how an early one ended. */
        if (run->number > wait->run)
            return ECANCELED;
        if (run->number == wait->run && run->result != RUN_SKIPPED)
            return wait->run_waited && run->version != wait->version ? ECANCELED
                                                                     : check_result(run->result);
        wait->run += run->number == wait->run;
    }
    bool is_dropped = wait->run_waited && (!job->run_waits || topology->version != wait->version);
    return is_dropped ? ECANCELED : NOT_YET;
}

static int check_topology(const struct handle *handle, const struct model_topology *topology)
{
    struct wait *wait = handle->data;
    bind_topology(wait, topology);
    if (wait->run_result != RUN_RUNNING)
        return check_result(wait->run_result);
    if (!topology || strcmp(topology->id, wait->id) != 0)
        return waits_for(handle, "removed") || wait->health_seen ? 0 : ENOENT;
    if (waits_for(handle, "deployed"))
        return check_deployment(wait, topology->version, topology->deployment);
    if (waits_for(handle, "finished"))
        return topology->job ? check_run(wait, topology) : EINVAL;
    if (waits_for(handle, "canary"))
        return check_deployment(wait, topology->version, topology->canary);
    bool is_met = waits_for(handle, status_names[topology->status]) ||
                  waits_for(handle, health_names[topology->health]);
    return is_met ? 0 : NOT_YET;
}

static int check_supervisor(const struct handle *handle, const struct model_supervisor *supervisor)
{
    /* A supervisor that was started a moment ago is not in the cluster yet. */
    if (!supervisor)
        return waits_for(handle, "up") ? NOT_YET : ENOENT;
    return waits_for(handle, supervisor_status_names[supervisor->status]) ? 0 : NOT_YET;
}

static void evaluate(struct handle *handle)
{
    const struct wait *wait = handle->data;
    const void *record = record_of(handle->mount->waits, handle->node->parent);
    int result = wait->seen_in_event      ? 0
                 : is_of_topology(handle) ? check_topology(handle, record)
                                          : check_supervisor(handle, record);
    if (result == NOT_YET)
        return;
    bool absent = waits_for(handle, "removed") && !wait->id;
    g_string_printf(handle->text, "%s\n", absent ? "absent" : handle->node->name);
    handle_set_result(handle, result);
}

static int open_wait(struct handle *handle)
{
    struct waits *waits = handle->mount->waits;
    handle->data = g_new0(struct wait, 1);
    handle->result_pending = true;
    if (handle->mount->cluster.link.connected) {
        evaluate(handle);
        return handle->error == ENOENT ? ENOENT : 0;
    }
    if (is_of_topology(handle))
        bind_topology(handle->data, record_of(waits, handle->node->parent));
    g_hash_table_add(waits->dirty, handle);
    return 0;
}

static void close_wait(struct handle *handle)
{
    struct wait *wait = handle->data;
    g_hash_table_remove(handle->mount->waits->dirty, handle);
    g_free(wait->id);
    g_free(wait);
}

/*
 * The size is that of what a successful read returns, so a tool that trusts it gets all the text.
 */
static void stat_condition(fuse_req_t request, struct node *node, struct handle *open)
{
    bool is_known = open && !open->result_pending;
    size_t size = is_known ? open->text->len : strlen(node->name) + strlen("\n");
    attributes_reply(request, node, &(struct stat_answer){ .size = size, .mtime = node->mtime });
}

static const struct node_ops condition_file = {
    .stat = stat_condition,
    .open = open_wait,
    .read = handle_read_result,
    .close = close_wait,
};

/* The open waits in a folder, which may be NULL. The caller frees the array. */
static GPtrArray *waits_in(const struct node *folder)
{
    GPtrArray *handles = g_ptr_array_new();
    g_autoptr(GPtrArray) conditions = folder ? node_children(folder) : g_ptr_array_new();
    EACH (const struct node, condition, conditions) {
        for (GList *link = condition->handles; link; link = link->next)
            g_ptr_array_add(handles, link->data);
    }
    return handles;
}

static void mark_dirty(struct waits *waits, const struct node *folder, const char *id,
                       const char *word)
{
    g_autoptr(GPtrArray) handles = waits_in(folder);
    EACH (struct handle, handle, handles) {
        struct wait *wait = handle->data;
        wait->seen_in_event |= word && waits_for(handle, word) && g_strcmp0(wait->id, id) == 0;
        g_hash_table_add(waits->dirty, handle);
    }
}

void waits_mark_topology(struct waits *waits, const char *name)
{
    mark_dirty(waits, node_child(waits->topologies, name), NULL, NULL);
}

void waits_mark_supervisor(struct waits *waits, const char *id)
{
    mark_dirty(waits, node_child(waits->supervisors, id), NULL, NULL);
}

/*
 * The leader may hear of a worker before this mount does, and a reader expects `heartbeat` to agree
 * with a wait that has ended. So the leader's word counts only once that health is over again.
 */
static void mark_health(struct waits *waits, const struct event *event)
{
    g_autoptr(GPtrArray) handles = waits_in(node_child(waits->topologies, event->topology));
    EACH (struct handle, handle, handles) {
        struct wait *wait = handle->data;
        if (g_strcmp0(wait->id, event->topology_id) != 0)
            continue;
        wait->seen_in_event |= wait->health_seen;
        wait->health_seen |= waits_for(handle, event_field(event, "to"));
        g_hash_table_add(waits->dirty, handle);
    }
}

static bool says_canaries_passed(const struct event *event)
{
    return event->topology && event_field(event, "version") &&
           (strcmp(event->kind, "canary-passed") == 0 ||
            strcmp(event->kind, "rollout-paused") == 0);
}

static void mark_canary(struct waits *waits, const struct event *event)
{
    int64_t version = g_ascii_strtoll(event_field(event, "version"), NULL, 10);
    g_autoptr(GPtrArray) handles = waits_in(node_child(waits->topologies, event->topology));
    EACH (struct handle, handle, handles) {
        struct wait *wait = handle->data;
        wait->seen_in_event |= waits_for(handle, "canary") && wait->version == version &&
                               g_strcmp0(wait->id, event->topology_id) == 0;
        g_hash_table_add(waits->dirty, handle);
    }
}

static void mark_finished(struct waits *waits, const struct event *event, enum run_result result)
{
    int64_t run = g_ascii_strtoll(event_field(event, "run"), NULL, 10);
    int64_t version = g_ascii_strtoll(event_field(event, "version"), NULL, 10);
    g_autoptr(GPtrArray) handles = waits_in(node_child(waits->topologies, event->topology));
    EACH (struct handle, handle, handles) {
        struct wait *wait = handle->data;
        if (waits_for(handle, "finished") && wait->run_result == RUN_RUNNING && run == wait->run &&
            g_strcmp0(wait->id, event->topology_id) == 0)
            wait->run_result = wait->run_waited && version != wait->version ? RUN_FAILED : result;
        g_hash_table_add(waits->dirty, handle);
    }
}

/* A condition can come and go within one update, and then only its event shows it. */
void waits_mark_event(struct waits *waits, const struct event *event)
{
    const char *status = event_field(event, "to");
    const char *supervisor = event_field(event, "supervisor");
    bool is_of_run = event->topology && event_field(event, "run") && event_field(event, "version");
    if (says_canaries_passed(event))
        mark_canary(waits, event);
    else if (is_of_run && strcmp(event->kind, "run-done") == 0)
        mark_finished(waits, event, RUN_DONE);
    else if (is_of_run && strcmp(event->kind, "run-failed") == 0)
        mark_finished(waits, event, RUN_FAILED);
    else if (status && event->topology && strcmp(event->kind, "health") == 0)
        mark_health(waits, event);
    else if (status && event->topology)
        mark_dirty(waits, node_child(waits->topologies, event->topology), event->topology_id,
                   status);
    else if (status && supervisor)
        mark_dirty(waits, node_child(waits->supervisors, supervisor), NULL, status);
}

void waits_evaluate(struct waits *waits)
{
    if (!waits->mount->cluster.link.connected)
        return;
    EACH_VALUE (struct handle, handle, waits->dirty) {
        if (handle->result_pending)
            evaluate(handle);
    }
    g_hash_table_remove_all(waits->dirty);
}

static void sweep_soon(struct waits *waits)
{
    struct mount *mount = waits->mount;
    msec period = MAX(mount->settings->cleanup_interval, SECOND);
    if (!timeout_is_set(&waits->sweep))
        timeout_set(mount->timeouts, &waits->sweep, clock_steady() + period);
}

static void sweep_folder(struct waits *waits, const struct node *parent)
{
    g_autoptr(GPtrArray) folders = node_children(parent);
    EACH (struct node, folder, folders) {
        /*
         * Keep a folder that was looked up since the last sweep: an open may be about to follow,
         * and the kernel retries only once after ESTALE.
         */
        bool recent = folder->looked_up;
        folder->looked_up = false;
        if (recent || record_of(waits, folder))
            continue;
        g_autoptr(GPtrArray) handles = waits_in(folder);
        if (handles->len == 0)
            node_remove(waits->mount, folder);
    }
    if (g_tree_nnodes(parent->children) > 0)
        sweep_soon(waits);
}

static void sweep(void *context)
{
    struct waits *waits = context;
    waits->added_since_sweep = 0;
    sweep_folder(waits, waits->topologies);
    sweep_folder(waits, waits->supervisors);
}

/* These folders list nothing, so that a tool that walks the tree never blocks on a wait. */
static const struct node_ops unlisted_folder = { .hides_children = true };

static struct node *find_folder(struct mount *mount, struct node *parent, const char *name)
{
    static const struct node_type types[] = {
        { NULL, S_IFDIR | 0755, &unlisted_folder, .children = topology_conditions },
        { NULL, S_IFDIR | 0755, &unlisted_folder, .children = supervisor_conditions },
    };
    if (++mount->waits->added_since_sweep > FOLDERS_BETWEEN_SWEEPS)
        sweep(mount->waits);
    sweep_soon(mount->waits);
    return node_add(mount, parent, name, &types[parent == mount->waits->supervisors]);
}

const struct node_ops wait_folder = { .hides_children = true, .find = find_folder };

struct waits *waits_new(struct mount *mount)
{
    const struct node *folder = node_child(mount->root, "wait");
    struct waits *waits = g_new(struct waits, 1);
    *waits = (struct waits){
        .mount = mount,
        .topologies = node_child(folder, "topologies"),
        .supervisors = node_child(folder, "supervisors"),
        .dirty = g_hash_table_new(NULL, NULL),
        .sweep = { .callback = sweep, .context = waits },
    };
    return waits;
}

void waits_free(struct waits *waits)
{
    timeout_cancel(&waits->sweep);
    g_hash_table_unref(waits->dirty);
    g_free(waits);
}
