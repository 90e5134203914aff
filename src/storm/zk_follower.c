#include "zk_follower.h"

#include "mirror/errors.h"
#include "mirror/health.h"
#include "mirror/restarts.h"
#include "mirror/supervisors.h"
#include "mirror/topologies.h"
#include "mirror/workers.h"
#include "nimbus/leader_lock.h"
#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"

#define BASES "storms"
#define ASSIGNMENTS "assignments"
#define SUPERVISORS "supervisors"
#define PROFILER_REQUESTS "profilerconfigs"
#define LAST_ERROR "-last-error"

enum {
    /*
     * On a reconnect the client sends all its watches in one packet. If that is over 1 MB, it never
     * gets back in.
     */
    WATCH_BYTES = 768 * KIB,
    WATCH_OVERHEAD = sizeof "/" ASSIGNMENTS "/" + 4,
    /* How many topologies one step polls. It is few, so that a notice never waits long. */
    POLL_BATCH = 8,
};

enum storm_folder {
    FOLDER_LEADER,
    FOLDER_SUPERVISORS,
    FOLDER_BASES,
    FOLDER_ASSIGNMENTS,
    FOLDER_PROFILER_REQUESTS,
    FOLDER_COUNT
};

#define ALL_FOLDERS ((1U << FOLDER_COUNT) - 1)

void zk_follower_init(struct zk_follower *follower, struct zk *zk, struct storm_mirror *mirror)
{
    *follower = (struct zk_follower){
        .zk = zk,
        .mirror = mirror,
        .watched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    worklist_init(&follower->stale);
    worklist_init(&follower->unpolled);
}

void zk_follower_clear(struct zk_follower *follower)
{
    worklist_destroy(&follower->stale);
    worklist_destroy(&follower->unpolled);
    g_hash_table_unref(follower->watched);
}

static bool check(const struct zk_follower *follower, enum zk_result result, const char *path,
                  GError **error)
{
    follower->mirror->now = clock_moment();
    if (storm_node_failure_is_transient(result))
        return fail(error, FAULT_UNAVAILABLE, "%s", zk_result_text(result));
    if (storm_node_check(&(struct zk_node){ .result = result }, error))
        return true;
    g_prefix_error(error, "cannot read %s/%s: ", zk_source(follower->zk), path);
    return false;
}

static GPtrArray *texts_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

static bool get_all(const struct zk_follower *follower, const GPtrArray *paths, bool watch,
                    GArray **nodes, GError **error)
{
    /* If one node is denied to us, the code that decodes that node reports it. */
    enum zk_result result = zk_get_many(follower->zk, paths, watch, nodes);
    return check(follower, result == ZK_DENIED ? ZK_OK : result, "", error);
}

static const struct zk_node *node_at(const GArray *nodes, guint index)
{
    return &g_array_index(nodes, struct zk_node, index);
}

static GPtrArray *paths_under(const char *folder, const GPtrArray *names)
{
    GPtrArray *paths = texts_new();
    EACH (const char, name, names)
        g_ptr_array_add(paths, g_strconcat(folder, "/", name, NULL));
    return paths;
}

/* ---- What is watched ---- */

static size_t watch_cost(const struct zk_follower *follower, const char *id)
{
    return 2 * (strlen(strchr(zk_source(follower->zk), '/')) + WATCH_OVERHEAD + strlen(id));
}

/* Returns whether this topology has watches or can be given them. If not, we poll it. */
static bool reserve_watch(struct zk_follower *follower, const char *id)
{
    if (g_hash_table_contains(follower->watched, id))
        return true;
    if (follower->watch_bytes + watch_cost(follower, id) <= WATCH_BYTES) {
        follower->watch_bytes += watch_cost(follower, id);
        return g_hash_table_add(follower->watched, g_strdup(id));
    }
    if (!follower->warned_of_watches)
        log_warning("ZooKeeper can watch only %u of the topologies: the others are read every "
                    "monitor-interval",
                    g_hash_table_size(follower->watched));
    follower->warned_of_watches = true;
    return false;
}

static void release_watch(struct zk_follower *follower, const char *id)
{
    size_t cost = watch_cost(follower, id);
    if (g_hash_table_remove(follower->watched, id))
        follower->watch_bytes -= cost;
}

static bool read_topologies(struct zk_follower *follower, const GPtrArray *ids, bool watch,
                            GError **error)
{
    g_autoptr(GPtrArray) paths = texts_new();
    EACH (const char, id, ids) {
        g_ptr_array_add(paths, g_strconcat(BASES "/", id, NULL));
        g_ptr_array_add(paths, g_strconcat(ASSIGNMENTS "/", id, NULL));
    }
    g_autoptr(GArray) nodes = NULL;
    if (!get_all(follower, paths, watch, &nodes, error))
        return false;

    for (guint i = 0; i < ids->len; i++) {
        const char *id = ids->pdata[i];
        storm_topology_put(follower->mirror, id, node_at(nodes, 2 * i), node_at(nodes, 2 * i + 1));
        const struct storm_topology *topology =
            g_hash_table_lookup(follower->mirror->topologies, id);
        if (!topology)
            release_watch(follower, id);
        else if (storm_topology_needs_lookup(topology))
            worklist_add(&follower->mirror->to_look_up, id);
    }
    return true;
}

static bool read_stale_topologies(struct zk_follower *follower, GError **error)
{
    g_autoptr(GPtrArray) watched = texts_new();
    g_autoptr(GPtrArray) unwatched = texts_new();
    for (char *id; (id = worklist_take(&follower->stale));)
        g_ptr_array_add(reserve_watch(follower, id) ? watched : unwatched, id);
    return read_topologies(follower, watched, true, error) &&
           read_topologies(follower, unwatched, false, error);
}

static bool take_leader(struct zk_follower *follower, G_GNUC_UNUSED const GPtrArray *lock_nodes,
                        GError **error)
{
    struct storm_leader *leader;
    g_autoptr(GError) damage = NULL;
    enum zk_result result = storm_leader_lock_read(follower->zk, &leader, &damage);
    if (!check(follower, result, STORM_LEADER_LOCK, error))
        return false;
    if (damage)
        g_ptr_array_add(follower->mirror->warnings, g_strdup(damage->message));
    if (storm_mirror_set_leader(follower->mirror, leader))
        follower->next_poll = 0; /* the new leader may name components that the last did not */
    return true;
}

/* Each supervisor rewrites its node every 5 s, so we poll these nodes and do not watch them. */
static bool take_supervisors(struct zk_follower *follower, const GPtrArray *ids, GError **error)
{
    g_autoptr(GPtrArray) paths = paths_under(SUPERVISORS, ids);
    g_autoptr(GArray) nodes = NULL;
    if (!get_all(follower, paths, false, &nodes, error))
        return false;
    storm_supervisors_put(follower->mirror, ids, nodes);
    return true;
}

static bool take_bases(struct zk_follower *follower, const GPtrArray *ids,
                       G_GNUC_UNUSED GError **error)
{
    struct storm_mirror *mirror = follower->mirror;
    storm_topologies_keep_only(mirror, ids);
    g_autoptr(GList) watched = g_hash_table_get_keys(follower->watched);
    for (GList *link = watched; link; link = link->next) {
        if (!g_hash_table_contains(mirror->topologies, link->data))
            release_watch(follower, link->data);
    }
    EACH (const char, id, ids) {
        if (!g_hash_table_contains(mirror->topologies, id))
            worklist_add(&follower->stale, id);
    }
    return true;
}

/* A request to restart a worker, from whomever, stays here until the supervisor has acted on it. */
static bool take_profiler_requests(struct zk_follower *follower, const GPtrArray *ids,
                                   GError **error)
{
    EACH (const char, id, ids) {
        if (!g_hash_table_contains(follower->watched, id))
            continue;
        g_autofree char *folder = g_strconcat(PROFILER_REQUESTS "/", id, NULL);
        g_autoptr(GPtrArray) names = NULL;
        enum zk_result result = zk_list(follower->zk, folder, true, &names);
        if (storm_node_failure_is_transient(result))
            return check(follower, result, folder, error);
        for (guint i = 0; result == ZK_OK && i < names->len; i++)
            storm_restart_note_node(follower->mirror, id, names->pdata[i]);
    }
    return true;
}

/* zk_get_many sets no watch on an absent node, so a new assignment shows only in this folder. */
static bool take_assignments(struct zk_follower *follower, const GPtrArray *ids,
                             G_GNUC_UNUSED GError **error)
{
    EACH (const char, id, ids) {
        const struct storm_topology *topology =
            g_hash_table_lookup(follower->mirror->topologies, id);
        if (topology && topology->assignment_stamp.result == ZK_NO_NODE)
            worklist_add(&follower->stale, id);
    }
    return true;
}

static const struct folder_def {
    const char *path;
    bool (*take)(struct zk_follower *follower, const GPtrArray *names, GError **error);
    bool required;
} folders[FOLDER_COUNT] = {
    [FOLDER_LEADER] = { STORM_LEADER_LOCK, take_leader, false },
    [FOLDER_SUPERVISORS] = { SUPERVISORS, take_supervisors, false },
    [FOLDER_BASES] = { BASES, take_bases, true },
    [FOLDER_ASSIGNMENTS] = { ASSIGNMENTS, take_assignments, false },
    [FOLDER_PROFILER_REQUESTS] = { PROFILER_REQUESTS, take_profiler_requests, false },
};

/* Watches for an absent folder to appear, since the lock's folder goes whenever it is empty. */
static enum zk_result list_and_watch(struct zk *zk, const char *path, GPtrArray **names)
{
    enum zk_result result;
    while ((result = zk_list(zk, path, true, names)) == ZK_NO_NODE) {
        ZK_NODE node = { 0 };
        if (zk_get(zk, path, true, &node) != ZK_OK)
            return node.result;
    }
    return result;
}

static bool read_folder(struct zk_follower *follower, const struct folder_def *folder,
                        GError **error)
{
    g_autoptr(GPtrArray) names = NULL;
    enum zk_result result = list_and_watch(follower->zk, folder->path, &names);
    if (result == ZK_NO_NODE && folder->required)
        return fail(error, FAULT_NOT_FOUND,
                    "%s holds no Storm cluster: the source must end in its storm.zookeeper.root",
                    zk_source(follower->zk));
    if (result == ZK_NO_NODE || (result == ZK_DENIED && folder->take == take_profiler_requests)) {
        names = texts_new();
        result = ZK_OK;
    }
    return check(follower, result, folder->path, error) && folder->take(follower, names, error);
}

static bool read_stale(struct zk_follower *follower, GError **error)
{
    unsigned stale = follower->stale_folders;
    for (unsigned folder = 0; folder < FOLDER_COUNT; folder++) {
        /* The requests are about workers, so those come first. */
        if (folder == FOLDER_PROFILER_REQUESTS && !read_stale_topologies(follower, error))
            return false;
        if (stale >> folder & 1 && !read_folder(follower, &folders[folder], error))
            return false;
    }
    follower->stale_folders = 0;
    return true;
}

void zk_follower_notice(struct zk_follower *follower, const char *path)
{
    const char *slash = strchr(path, '/');
    if (g_str_has_prefix(path, PROFILER_REQUESTS "/"))
        follower->stale_folders |= 1U << FOLDER_PROFILER_REQUESTS;
    else if (slash)
        worklist_add(&follower->stale, slash + 1);
    for (unsigned folder = 0; folder < FOLDER_COUNT; folder++) {
        if (g_str_equal(path, folders[folder].path))
            follower->stale_folders |= 1U << folder;
    }
}

/* ---- What is polled ---- */

static bool read_heartbeats(struct zk_follower *follower, struct storm_topology *topology,
                            GError **error)
{
    g_autoptr(GPtrArray) paths = texts_new();
    EACH (const struct storm_worker, worker, topology->workers)
        g_ptr_array_add(paths, storm_worker_heartbeat_path(worker));
    g_autoptr(GArray) nodes = NULL;
    if (!get_all(follower, paths, false, &nodes, error))
        return false;
    for (guint i = 0; i < paths->len; i++)
        storm_worker_put_heartbeat(follower->mirror, topology->workers->pdata[i],
                                   node_at(nodes, i));
    topology->polled = follower->mirror->now.steady;
    storm_health_update(follower->mirror, topology);
    return true;
}

/* Returns the paths in a folder of errors. A folder that is absent or denied to us has none. */
static GPtrArray *list_errors(const struct zk_follower *follower, const char *folder,
                              GError **error)
{
    g_autoptr(GPtrArray) names = NULL;
    enum zk_result result = zk_list(follower->zk, folder, false, &names);
    if (result == ZK_OK)
        return paths_under(folder, names);
    return !storm_node_failure_is_transient(result) || check(follower, result, folder, error)
               ? texts_new()
               : NULL;
}

static bool read_component_errors(struct zk_follower *follower, struct storm_topology *topology,
                                  const char *last_path, const struct zk_node *last, GError **error)
{
    g_autofree char *folder = g_strndup(last_path, strlen(last_path) - strlen(LAST_ERROR));
    g_autoptr(GPtrArray) paths = list_errors(follower, folder, error);
    g_autoptr(GArray) nodes = NULL;
    if (!paths || !get_all(follower, paths, false, &nodes, error)) {
        g_hash_table_remove(topology->error_stamps, last_path);
        return false;
    }
    const char *component = strrchr(folder, '/') + 1;
    for (guint i = 0; i < paths->len; i++)
        storm_error_put(follower->mirror, topology, component, paths->pdata[i], node_at(nodes, i));
    storm_error_put(follower->mirror, topology, component, last_path, last);
    return true;
}

/* A component may itself be called "x-last-error". Its folder's node has at most a byte of data. */
static bool is_last_error(const char *path, const struct zk_node *node)
{
    return g_str_has_suffix(path, LAST_ERROR) && !(node->data && g_bytes_get_size(node->data) <= 1);
}

static bool read_errors(struct zk_follower *follower, struct storm_topology *topology,
                        GError **error)
{
    g_autofree char *folder = g_strconcat("errors/", topology->id, NULL);
    g_autoptr(GPtrArray) paths = list_errors(follower, folder, error);
    g_autoptr(GArray) nodes = NULL;
    if (!paths || !get_all(follower, paths, false, &nodes, error))
        return false;
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        const struct zk_node *node = node_at(nodes, i);
        if (is_last_error(path, node) && storm_error_is_new(topology, path, node) &&
            !read_component_errors(follower, topology, path, node, error))
            return false;
    }
    return true;
}

static bool poll_topology(struct zk_follower *follower, const char *id, GError **error)
{
    struct storm_topology *topology = g_hash_table_lookup(follower->mirror->topologies, id);
    if (!topology)
        return true;
    if (!g_hash_table_contains(follower->watched, id))
        worklist_add(&follower->stale, id);
    if (storm_topology_needs_lookup(topology))
        worklist_add(&follower->mirror->to_look_up, id);
    return read_heartbeats(follower, topology, error) && read_errors(follower, topology, error);
}

static bool poll_some(struct zk_follower *follower, size_t count, GError **error)
{
    for (; count > 0 && !worklist_is_empty(&follower->unpolled); count--) {
        g_autofree char *id = worklist_take(&follower->unpolled);
        if (!poll_topology(follower, id, error))
            return false;
    }
    return true;
}

static void begin_poll(struct zk_follower *follower)
{
    EACH_VALUE (const struct storm_topology, topology, follower->mirror->topologies)
        worklist_add(&follower->unpolled, topology->id);
    follower->mirror->polls++;
    follower->next_poll = clock_steady() + follower->mirror->settings->monitor_interval;
}

/* ---- Steps ---- */

static bool sync_ensemble(const struct zk_follower *follower, GError **error)
{
    return check(follower, zk_sync(follower->zk), "", error);
}

bool zk_follower_load(struct zk_follower *follower, GError **error)
{
    struct storm_mirror *mirror = follower->mirror;
    follower->stale_folders = ALL_FOLDERS;
    EACH_VALUE (const struct storm_topology, topology, mirror->topologies)
        worklist_add(&follower->stale, topology->id);
    if (!sync_ensemble(follower, error) || !read_stale(follower, error))
        return false;
    if (mirror->unreadable && !mirror->decoded_any)
        return fail(error, FAULT_UNSUPPORTED, "%s", mirror->unreadable);
    begin_poll(follower);
    return poll_some(follower, SIZE_MAX, error);
}

bool zk_follower_step(struct zk_follower *follower, GError **error)
{
    if (clock_steady() >= follower->next_poll && worklist_is_empty(&follower->unpolled)) {
        follower->stale_folders |= 1U << FOLDER_SUPERVISORS;
        begin_poll(follower);
    }
    return read_stale(follower, error) && poll_some(follower, POLL_BATCH, error);
}

bool zk_follower_catch_up(struct zk_follower *follower, const char *id, GError **error)
{
    if (id)
        worklist_add(&follower->stale, id);
    else
        follower->stale_folders |= 1U << FOLDER_BASES;
    return sync_ensemble(follower, error) && read_stale(follower, error);
}

msec zk_follower_due(const struct zk_follower *follower)
{
    bool idle = worklist_is_empty(&follower->stale) && worklist_is_empty(&follower->unpolled);
    return idle ? follower->next_poll : 0;
}
