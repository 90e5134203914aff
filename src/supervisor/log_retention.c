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
/* Longer than a month, so that it lasts until the next run of most jobs. */
#define RETENTION_OF_JOB (35 * DAY)
/* A job may be removed at any time. We ask after this long, and then half as often each time. */
#define FIRST_RECHECK (10 * SECOND)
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
    GHashTable *live;   /* by the path of each log that is not retired: NULL unless a job's */
    GArray *writers;    /* of struct log_writer_id: those that `live` was made from, or NULL */
    GHashTable *checks; /* of struct removal_check, by topology id */
    msec first_check;   /* or NEVER */
    struct loop_timer cleanup;
};

struct log_writer_id {
    char *topology_id;
    int worker;
    bool is_job;
};

/* When to ask whether a topology that has retired logs is still there. */
struct removal_check {
    msec due;
    msec next_wait; /* 0 to ask only once */
};

struct retired_file {
    char *path;
    msec retired; /* these two are wall */
    msec expires;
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

/* A file goes RETENTION after its mtime, which a later supervisor can see too. */
static void keep_for(const char *path, msec duration)
{
    const struct timespec mtime = { .tv_sec = (clock_wall() + duration - RETENTION) / SECOND };
    utimensat(AT_FDCWD, path, (struct timespec[]){ mtime, mtime }, AT_SYMLINK_NOFOLLOW);
}

/* A failure loses the file. */
static void move_file(const char *from, const char *to, bool is_of_job)
{
    unlink(to);
    if (rename(from, to) == 0)
        keep_for(to, is_of_job ? RETENTION_OF_JOB : RETENTION);
    else
        unlink(from);
}

/* Takes ownership of the id. */
static void check_soon(struct log_retention *retention, char *topology_id, bool is_job)
{
    struct removal_check check = { 0, is_job ? FIRST_RECHECK : 0 };
    g_hash_table_insert(retention->checks, topology_id, g_memdup2(&check, sizeof check));
    retention->first_check = 0;
}

static void retire(struct log_retention *retention, const char *path, bool is_of_job)
{
    g_autofree char *folder = state_dir_private_path(retention->state_dir, RETIRED_FOLDER);
    g_autofree char *retired = retired_path(retention->state_dir, path);
    g_autofree char *older = worker_log_older_path(path);
    g_autofree char *older_retired = worker_log_older_path(retired);
    if (access(path, F_OK) != 0 && access(older, F_OK) != 0)
        return;
    files_make_folder(folder, 0700, NULL);
    pthread_mutex_lock(&moving);
    move_file(older, older_retired, is_of_job);
    move_file(path, retired, is_of_job);
    pthread_mutex_unlock(&moving);
    g_autofree char *topology = g_path_get_dirname(path);
    check_soon(retention, g_path_get_basename(topology), is_of_job);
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
            file.retired = MIN(status.st_mtime, status.st_ctime) * SECOND;
            file.expires = status.st_mtime * SECOND + RETENTION;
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
        msec left = file->expires - now;
        bytes += file->size;
        if (left <= 0 || bytes > MOST_RETIRED_BYTES || i >= MOST_RETIRED_FILES)
            unlink(file->path);
        else
            loop_timer_fire_within(&retention->cleanup, MIN(left, RETENTION));
    }
}

static char *topology_id_of(const char *file_name)
{
    return g_strndup(file_name, strcspn(file_name, "."));
}

static void check_earlier_jobs(struct log_retention *retention)
{
    g_autoptr(GArray) files = list_retired(retention->state_dir);
    for (guint i = 0; i < files->len; i++) {
        const struct retired_file *file = &g_array_index(files, struct retired_file, i);
        char *id = topology_id_of(strrchr(file->path, '/') + 1);
        g_autofree char *name = topology_name_of(id);
        if (name && file->expires > clock_wall() + RETENTION)
            check_soon(retention, id, true);
        else
            g_free(id);
    }
}

static GHashTable *new_text_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void note_live(struct log_retention *retention, const char *topology_id, int worker,
                      bool is_job)
{
    g_hash_table_insert(retention->live,
                        state_dir_log_path(retention->state_dir, topology_id, worker),
                        is_job ? retention : NULL);
}

static void add_logs_of(struct log_retention *retention, const char *topology_id)
{
    g_autofree char *path = state_dir_topology_folder(retention->state_dir, topology_id);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        char *suffix = NULL;
        int worker = (int)g_ascii_strtoll(name, &suffix, 10);
        if (g_str_has_prefix(suffix, ".log"))
            note_live(retention, topology_id, worker, false);
    }
}

struct log_retention *log_retention_new(const struct state_dir *state_dir)
{
    struct log_retention *retention = g_new(struct log_retention, 1);
    *retention = (struct log_retention){
        .state_dir = state_dir,
        .live = new_text_set(),
        .checks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .first_check = NEVER,
        .cleanup = { clean_up, retention, 0, 0 },
    };
    g_autoptr(GPtrArray) ids = state_dir_list_topologies(state_dir);
    EACH (const char, id, ids)
        add_logs_of(retention, id);
    clean_up(retention);
    check_earlier_jobs(retention);
    return retention;
}

void log_retention_free(struct log_retention *retention)
{
    loop_timer_stop(&retention->cleanup);
    g_hash_table_unref(retention->live);
    g_hash_table_unref(retention->checks);
    g_clear_pointer(&retention->writers, g_array_unref);
    g_free(retention);
}

static void expire_soon(struct log_retention *retention, GHashTable *topology_ids)
{
    g_autofree char *path = state_dir_private_path(retention->state_dir, RETIRED_FOLDER);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *id = topology_id_of(name);
        g_autofree char *file = g_build_filename(path, name, NULL);
        if (g_hash_table_contains(topology_ids, id))
            keep_for(file, RETENTION_OF_REMOVED);
    }
    loop_timer_fire_within(&retention->cleanup, CLEANUP_DELAY);
}

/* Returns the paths of the topologies' records. */
static GPtrArray *take_due_checks(struct log_retention *retention)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    msec now = clock_steady();
    retention->first_check = NEVER;
    GHashTableIter checks;
    g_hash_table_iter_init(&checks, retention->checks);
    for (void *id, *value; g_hash_table_iter_next(&checks, &id, &value);) {
        struct removal_check *check = value;
        if (now >= check->due) {
            g_ptr_array_add(paths, layout_path(FOLDER_TOPOLOGIES, id));
            *check = (struct removal_check){ now + check->next_wait, 2 * check->next_wait };
        }
        if (check->next_wait == 0 || check->next_wait > 2 * RETENTION_OF_JOB)
            g_hash_table_iter_remove(&checks);
        else
            retention->first_check = MIN(retention->first_check, check->due);
    }
    return paths;
}

/* Nobody can open a removed topology's logs. If we cannot tell, they go when their time is up. */
static void expire_logs_of_removed(struct log_retention *retention, struct zk *zk)
{
    g_autoptr(GPtrArray) paths = take_due_checks(retention);
    g_autoptr(GHashTable) removed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) nodes = NULL;
    if (paths->len > 0)
        zk_get_many(zk, paths, false, &nodes);
    for (guint i = 0; i < paths->len; i++) {
        char *id = strchr(paths->pdata[i], '/') + 1;
        if (g_array_index(nodes, struct zk_node, i).result != ZK_NO_NODE)
            continue;
        g_hash_table_add(removed, id);
        g_hash_table_remove(retention->checks, id);
    }
    if (g_hash_table_size(removed) > 0)
        expire_soon(retention, removed);
}

/* They borrow their texts. */
static GArray *list_writers(const GPtrArray *slots)
{
    GArray *writers = g_array_new(false, false, sizeof(struct log_writer_id));
    EACH (const struct slot, slot, slots) {
        const struct order *order = &slot->order;
        const struct worker_report *report = slot->report;
        if (report && (report->worker != order->worker ||
                       g_strcmp0(report->topology_id, order->topology_id) != 0)) {
            struct log_writer_id running = { (char *)report->topology_id, report->worker,
                                             slot->config && spec_is_job(slot->config->spec) };
            g_array_append_val(writers, running);
        }
        struct log_writer_id ordered = { order->topology_id, order->worker, order->try_number > 0 };
        if (order->topology_id)
            g_array_append_val(writers, ordered);
    }
    return writers;
}

static bool are_same_writers(const GArray *some, const GArray *others)
{
    bool are_same = some && some->len == others->len;
    for (guint i = 0; are_same && i < some->len; i++) {
        const struct log_writer_id *a = &g_array_index(some, struct log_writer_id, i);
        const struct log_writer_id *b = &g_array_index(others, struct log_writer_id, i);
        are_same = a->worker == b->worker && a->is_job == b->is_job &&
                   strcmp(a->topology_id, b->topology_id) == 0;
    }
    return are_same;
}

static void clear_writer(void *writer)
{
    g_free(((struct log_writer_id *)writer)->topology_id);
}

/* Keeps the array, with texts of its own. */
static void retire_all_but(struct log_retention *retention, GArray *writers)
{
    g_autoptr(GHashTable) before = retention->live;
    retention->live = new_text_set();
    for (guint i = 0; i < writers->len; i++) {
        struct log_writer_id *writer = &g_array_index(writers, struct log_writer_id, i);
        writer->topology_id = g_strdup(writer->topology_id);
        note_live(retention, writer->topology_id, writer->worker, writer->is_job);
    }
    g_array_set_clear_func(writers, clear_writer);
    g_clear_pointer(&retention->writers, g_array_unref);
    retention->writers = g_array_ref(writers);

    GHashTableIter paths;
    g_hash_table_iter_init(&paths, before);
    for (void *path, *is_of_job; g_hash_table_iter_next(&paths, &path, &is_of_job);) {
        if (!g_hash_table_contains(retention->live, path))
            retire(retention, path, is_of_job != NULL);
    }
}

void log_retention_update(struct log_retention *retention, const GPtrArray *slots, struct zk *zk)
{
    g_autoptr(GArray) writers = list_writers(slots);
    if (!are_same_writers(retention->writers, writers))
        retire_all_but(retention, writers);
    if (zk && clock_steady() >= retention->first_check)
        expire_logs_of_removed(retention, zk);
}
