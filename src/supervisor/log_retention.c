#include "log_retention.h"

#include "main_loop.h"
#include "slot.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/keeper/log_reader.h"
#include "topofs/keeper/worker_log.h"
#include "topofs/store/layout.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define RETIRED_FOLDER "logs"
#define RETENTION HOUR
/* Long enough for a follower to get the last lines. */
#define RETENTION_OF_REMOVED (4 * SECOND)
/* Logs that are retired together share a cleanup. */
#define CLEANUP_DELAY SECOND

enum {
    MOST_RETIRED_BYTES = 256 * MIB,
    MOST_RETIRED_FILES = 4 * LIMIT_SLOTS,
};

struct log_retention {
    const struct state_dir *state_dir;
    GHashTable *live;      /* the paths of the logs that are not retired */
    GHashTable *unchecked; /* the ids of topologies that have retired logs, and may be removed */
    struct loop_timer cleanup;
};

struct retired_file {
    char *path;
    msec retired; /* wall */
    int64_t size;
};

/* A log has two files, and a reader must find both in one place. */
static pthread_mutex_t moving = PTHREAD_MUTEX_INITIALIZER;

/* For topologies/ID/0.log, that is supervisor/logs/ID.0.log. */
static char *retired_path(const struct state_dir *state_dir, const char *live)
{
    g_autofree char *folder = state_dir_private_path(state_dir, RETIRED_FOLDER);
    g_autofree char *topology = g_path_get_dirname(live);
    return g_strdup_printf("%s%s.%s", folder, strrchr(topology, '/'), strrchr(live, '/') + 1);
}

struct fetch_answer *log_retention_read(const struct state_dir *state_dir,
                                        const struct fetch_request *request)
{
    g_autofree char *path = state_dir_log_path(state_dir, request->topology_id, request->worker);
    g_autofree char *other = retired_path(state_dir, path);
    pthread_mutex_lock(&moving);
    LOG_READER retired = log_reader_open(other);
    LOG_READER live = log_reader_open(path);
    pthread_mutex_unlock(&moving);
    return log_reader_answer(&retired, &live, request);
}

/* The mtime then says when it was retired, to a later supervisor too. A failure loses the file. */
static void move_file(const char *from, const char *to)
{
    unlink(to);
    if (rename(from, to) == 0)
        utimensat(AT_FDCWD, to, NULL, AT_SYMLINK_NOFOLLOW);
    else
        unlink(from);
}

static void retire(struct log_retention *retention, const char *path)
{
    g_autofree char *folder = state_dir_private_path(retention->state_dir, RETIRED_FOLDER);
    g_autofree char *retired = retired_path(retention->state_dir, path);
    g_autofree char *older = worker_log_older_path(path);
    g_autofree char *older_retired = worker_log_older_path(retired);
    if (access(path, F_OK) != 0 && access(older, F_OK) != 0)
        return;
    files_make_folder(folder, 0700, NULL);
    pthread_mutex_lock(&moving);
    move_file(older, older_retired);
    move_file(path, retired);
    pthread_mutex_unlock(&moving);
    g_autofree char *topology = g_path_get_dirname(path);
    g_hash_table_add(retention->unchecked, g_path_get_basename(topology));
    loop_timer_fire_within(&retention->cleanup, CLEANUP_DELAY);
}

static void clear_file(void *file)
{
    g_free(((struct retired_file *)file)->path);
}

static int compare_newest_first(const void *a, const void *b)
{
    msec first = ((const struct retired_file *)a)->retired;
    msec second = ((const struct retired_file *)b)->retired;
    return (first < second) - (first > second);
}

static GArray *list_retired(const struct state_dir *state_dir)
{
    GArray *files = g_array_new(false, false, sizeof(struct retired_file));
    g_array_set_clear_func(files, clear_file);
    g_autofree char *path = state_dir_private_path(state_dir, RETIRED_FOLDER);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        struct retired_file file = { .path = g_build_filename(path, name, NULL) };
        struct stat status;
        if (lstat(file.path, &status) == 0) {
            file.retired = status.st_mtime * SECOND;
            file.size = status.st_size;
        }
        g_array_append_val(files, file);
    }
    g_array_sort(files, compare_newest_first);
    return files;
}

static void clean_up(void *context)
{
    struct log_retention *retention = context;
    g_autoptr(GArray) files = list_retired(retention->state_dir);
    msec now = clock_wall();
    int64_t bytes = 0;
    for (guint i = 0; i < files->len; i++) {
        const struct retired_file *file = &g_array_index(files, struct retired_file, i);
        msec left = file->retired + RETENTION - now;
        bytes += file->size;
        if (left <= 0 || bytes > MOST_RETIRED_BYTES || i >= MOST_RETIRED_FILES)
            unlink(file->path);
        else
            loop_timer_fire_within(&retention->cleanup, MIN(left, RETENTION));
    }
}

static GHashTable *new_text_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void add_logs_of(struct log_retention *retention, const char *topology_id)
{
    g_autofree char *path = state_dir_topology_folder(retention->state_dir, topology_id);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        char *suffix = NULL;
        int worker = (int)g_ascii_strtoll(name, &suffix, 10);
        if (g_str_has_prefix(suffix, ".log"))
            g_hash_table_add(retention->live,
                             state_dir_log_path(retention->state_dir, topology_id, worker));
    }
}

struct log_retention *log_retention_new(const struct state_dir *state_dir)
{
    struct log_retention *retention = g_new(struct log_retention, 1);
    *retention = (struct log_retention){
        state_dir, new_text_set(), new_text_set(), { clean_up, retention, 0, 0 }
    };
    g_autoptr(GPtrArray) ids = state_dir_list_topologies(state_dir);
    EACH (const char, id, ids)
        add_logs_of(retention, id);
    clean_up(retention);
    return retention;
}

void log_retention_free(struct log_retention *retention)
{
    loop_timer_stop(&retention->cleanup);
    g_hash_table_unref(retention->live);
    g_hash_table_unref(retention->unchecked);
    g_free(retention);
}

static void expire_soon(struct log_retention *retention, GHashTable *topology_ids)
{
    const struct timespec retired = { .tv_sec = (clock_wall() - RETENTION + RETENTION_OF_REMOVED) /
                                                SECOND };
    g_autofree char *path = state_dir_private_path(retention->state_dir, RETIRED_FOLDER);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *id = g_strndup(name, strcspn(name, "."));
        g_autofree char *file = g_build_filename(path, name, NULL);
        if (g_hash_table_contains(topology_ids, id))
            utimensat(AT_FDCWD, file, (struct timespec[]){ retired, retired }, AT_SYMLINK_NOFOLLOW);
    }
    loop_timer_fire_within(&retention->cleanup, CLEANUP_DELAY);
}

/* Nobody can open a removed topology's logs. If we cannot tell, they go after their hour. */
static void expire_logs_of_removed(struct log_retention *retention, struct zk *zk)
{
    g_autoptr(GHashTable) ids = retention->unchecked;
    retention->unchecked = new_text_set();
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH_VALUE (const char, id, ids)
        g_ptr_array_add(paths, layout_path(FOLDER_TOPOLOGIES, id));
    g_autoptr(GArray) nodes = NULL;
    zk_get_many(zk, paths, false, &nodes);
    for (guint i = 0; i < paths->len; i++) {
        if (g_array_index(nodes, struct zk_node, i).result != ZK_NO_NODE)
            g_hash_table_remove(ids, strchr(paths->pdata[i], '/') + 1);
    }
    expire_soon(retention, ids);
}

void log_retention_update(struct log_retention *retention, const GPtrArray *slots, struct zk *zk)
{
    const struct state_dir *state_dir = retention->state_dir;
    g_autoptr(GHashTable) before = retention->live;
    retention->live = new_text_set();
    EACH (const struct slot, slot, slots) {
        const struct order *order = &slot->order;
        const struct worker_report *report = slot->report;
        if (order->topology_id)
            g_hash_table_add(retention->live,
                             state_dir_log_path(state_dir, order->topology_id, order->worker));
        if (report)
            g_hash_table_add(retention->live,
                             state_dir_log_path(state_dir, report->topology_id, report->worker));
    }
    GHashTableIter paths;
    g_hash_table_iter_init(&paths, before);
    for (void *path; g_hash_table_iter_next(&paths, &path, NULL);) {
        if (!g_hash_table_contains(retention->live, path))
            retire(retention, path);
    }
    if (zk && g_hash_table_size(retention->unchecked) > 0)
        expire_logs_of_removed(retention, zk);
}
