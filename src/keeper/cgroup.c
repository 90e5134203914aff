#include "topofs/keeper/cgroup.h"

#include "topofs/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEEPERS "keepers"

enum {
    WEIGHT_OF_CORE = 100,
    MOST_WEIGHT = 10000,
    /* A small share, so that many workers that reserve nothing cannot crowd out one that does. */
    UNRESERVED_CPU = CORE / 10,
};

static bool write_file(const char *folder, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && files_write_all(fd, text, strlen(text))) ||
           fail_errno(error, "cannot write \"%s\" to %s", text, path);
}

static bool write_number(const char *folder, const char *name, int64_t number, GError **error)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    return write_file(folder, name, text, error);
}

static char *read_file(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return files_read_trimmed(path);
}

/* Reads a file of "KEY NUMBER" lines. */
static int64_t read_counter(const char *folder, const char *name, const char *key)
{
    g_autofree char *text = read_file(folder, name);
    g_auto(GStrv) words = g_strsplit_set(text, " \n", 0);
    for (char **word = words; word[0] && word[1]; word += 2) {
        if (strcmp(word[0], key) == 0)
            return g_ascii_strtoll(word[1], NULL, 10);
    }
    return 0;
}

static bool make_cgroup(const char *path, GError **error)
{
    return mkdir(path, 0755) == 0 || errno == EEXIST ||
           fail_errno(error, "cannot make the cgroup %s", path);
}

bool cgroup_prepare_root(const char *root, GError **error)
{
    g_autofree char *keepers = g_build_filename(root, KEEPERS, NULL);
    return write_file(root, "cgroup.subtree_control", "+cpu +memory", error) &&
           make_cgroup(keepers, error);
}

bool cgroup_enter_keepers(const struct worker_config *config, GError **error)
{
    return !config->cgroup || write_file(config->cgroup, KEEPERS "/cgroup.procs", "0", error);
}

static char *worker_cgroup(const struct worker_config *config)
{
    const struct worker_report *worker = config->report;
    return config->cgroup ? g_strdup_printf("%s/%s.%d.%" PRId64, config->cgroup,
                                            worker->topology_id, worker->worker, worker->generation)
                          : NULL;
}

static bool limit_memory(const char *path, int64_t memory, GError **error)
{
    /* A kernel that does not count swap has no such file. */
    write_number(path, "memory.swap.max", 0, NULL);
    return write_number(path, "memory.max", memory, error) &&
           write_number(path, "memory.oom.group", 1, error);
}

bool cgroup_prepare(const struct worker_config *config, GError **error)
{
    g_autofree char *path = worker_cgroup(config);
    struct resources reserves = config->spec->reserves;
    int64_t weight = (reserves.cpu ? reserves.cpu : UNRESERVED_CPU) * WEIGHT_OF_CORE / CORE;
    return !path || (make_cgroup(path, error) &&
                     write_number(path, "cpu.weight", CLAMP(weight, 1, MOST_WEIGHT), error) &&
                     (!reserves.memory || limit_memory(path, reserves.memory, error)));
}

bool cgroup_enter(const struct worker_config *config, GError **error)
{
    g_autofree char *path = worker_cgroup(config);
    return !path || write_file(path, "cgroup.procs", "0", error);
}

void cgroup_remove(const struct worker_config *config)
{
    g_autofree char *path = worker_cgroup(config);
    if (path && rmdir(path) != 0 && errno == EBUSY && write_file(path, "cgroup.kill", "1", NULL))
        rmdir(path);
}

int64_t cgroup_oom_kills(const struct worker_config *config)
{
    g_autofree char *path = worker_cgroup(config);
    return path ? read_counter(path, "memory.events", "oom_kill") : 0;
}

bool cgroup_measure(const struct worker_config *config, struct worker_usage *usage)
{
    g_autofree char *path = worker_cgroup(config);
    if (!path || access(path, F_OK) != 0)
        return false;
    g_autofree char *memory = read_file(path, "memory.current");
    g_autofree char *pids = read_file(path, "cgroup.procs");
    g_auto(GStrv) lines = g_strsplit(pids, "\n", 0);
    usage->cpu_time = read_counter(path, "cpu.stat", "usage_usec") / G_TIME_SPAN_MILLISECOND;
    usage->memory = g_ascii_strtoll(memory, NULL, 10);
    usage->processes = g_strv_length(lines);
    return true;
}
