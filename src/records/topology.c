/* The records of a topology: itself and its errors. */
#include "topofs/records/records.h"

#include "topofs/base/each.h"

void parallelism_set(struct parallelism *parallelism, int workers, const GPtrArray *components)
{
    /* Copy first, since `components` may be the array that is freed next. */
    GPtrArray *copy = components_copy(components);
    g_clear_pointer(&parallelism->components, g_ptr_array_unref);
    *parallelism = (struct parallelism){ workers, copy };
}

int parallelism_workers(const struct parallelism *parallelism)
{
    int executors = 0;
    EACH (const struct component, component, parallelism->components)
        executors += component->executors;
    int workers = MAX(parallelism->workers, 0);
    return parallelism->components->len == 0 ? workers : MIN(workers, executors);
}

static void *copy_version(const void *item, G_GNUC_UNUSED void *unused)
{
    struct version *copy = g_memdup2(item, sizeof *copy);
    copy->digest = g_strdup(copy->digest);
    copy->user = g_strdup(copy->user);
    return copy;
}

static void free_version(void *item)
{
    struct version *version = item;
    g_free(version->digest);
    g_free(version->user);
    g_free(version);
}

struct topology *topology_new(void)
{
    struct topology *topology = g_new0(struct topology, 1);
    topology->parallelism.components = components_new();
    topology->file_parallelism.components = components_new();
    topology->next_parallelism = (struct parallelism){ WORKERS_UNSET, components_new() };
    topology->versions = g_ptr_array_new_with_free_func(free_version);
    topology->runs = g_array_new(false, false, sizeof(struct job_run));
    return topology;
}

struct topology *topology_copy(const struct topology *topology)
{
    struct topology *copy = g_memdup2(topology, sizeof *copy);
    copy->id = g_strdup(topology->id);
    copy->name = g_strdup(topology->name);
    copy->owner = g_strdup(topology->owner);
    copy->parallelism.components = components_copy(topology->parallelism.components);
    copy->file_parallelism.components = components_copy(topology->file_parallelism.components);
    copy->next_parallelism.components = components_copy(topology->next_parallelism.components);
    copy->versions = g_ptr_array_copy(topology->versions, copy_version, NULL);
    copy->runs = g_array_copy(topology->runs);
    copy->failure = g_strdup(topology->failure);
    copy->damage = g_strdup(topology->damage);
    return copy;
}

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    g_free(topology->id);
    g_free(topology->name);
    g_free(topology->owner);
    g_ptr_array_unref(topology->parallelism.components);
    g_ptr_array_unref(topology->file_parallelism.components);
    g_ptr_array_unref(topology->next_parallelism.components);
    g_ptr_array_unref(topology->versions);
    g_array_unref(topology->runs);
    g_free(topology->failure);
    g_free(topology->damage);
    g_free(topology);
}

struct version *topology_add_version(struct topology *topology)
{
    struct version *version = g_new0(struct version, 1);
    g_ptr_array_add(topology->versions, version);
    return version;
}

struct version *topology_version(const struct topology *topology, int number)
{
    EACH (struct version, version, topology->versions) {
        if (version->number == number)
            return version;
    }
    return NULL;
}

struct version *topology_current(const struct topology *topology)
{
    const GPtrArray *versions = topology->versions;
    return versions->len > 0 ? versions->pdata[versions->len - 1] : NULL;
}

struct job_run *topology_current_run(const struct topology *topology)
{
    struct job_run *run = job_runs_newest(topology->runs);
    return run && run->result == RUN_RUNNING ? run : NULL;
}

int64_t topology_next_run_number(const struct topology *topology)
{
    const GArray *runs = topology->runs;
    return runs->len > 0 ? g_array_index(runs, struct job_run, runs->len - 1).number + 1 : 1;
}

int version_first_same(const struct version *version)
{
    return version->same_as ? version->same_as : version->number;
}

/* Cuts "-NUMBER" off the end of `text`. */
static bool cut_number(char *text)
{
    enum {
        MOST_DIGITS = 19
    };
    char *dash = strrchr(text, '-');
    size_t digits = dash ? strspn(dash + 1, "0123456789") : 0;
    if (digits == 0 || digits > MOST_DIGITS || dash[1 + digits])
        return false;
    *dash = '\0';
    return true;
}

char *topology_name_of(const char *id)
{
    g_autofree char *name = g_strdup(id);
    bool had_time = cut_number(name);
    if (!had_time || !cut_number(name) || !topology_name_check(name, NULL))
        return NULL;
    return g_steal_pointer(&name);
}

static void *copy_error_entry(const void *item, G_GNUC_UNUSED void *unused)
{
    struct error_entry *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    copy->exit.how = g_strdup(copy->exit.how);
    copy->exit.output = g_strdup(copy->exit.output);
    return copy;
}

static void free_error_entry(void *item)
{
    struct error_entry *entry = item;
    g_free(entry->supervisor);
    g_free(entry->exit.how);
    g_free(entry->exit.output);
    g_free(entry);
}

struct errors *errors_new(void)
{
    struct errors *errors = g_new0(struct errors, 1);
    errors->entries = g_ptr_array_new_with_free_func(free_error_entry);
    errors->marks = g_array_new(false, false, sizeof(struct exit_mark));
    return errors;
}

struct errors *errors_copy(const struct errors *errors)
{
    struct errors *copy = g_memdup2(errors, sizeof *copy);
    copy->entries = g_ptr_array_copy(errors->entries, copy_error_entry, NULL);
    copy->marks = g_array_copy(errors->marks);
    return copy;
}

void errors_free(struct errors *errors)
{
    if (!errors)
        return;
    g_ptr_array_unref(errors->entries);
    g_array_unref(errors->marks);
    g_free(errors);
}

struct error_entry *errors_add(struct errors *errors)
{
    struct error_entry *entry = g_new0(struct error_entry, 1);
    g_ptr_array_add(errors->entries, entry);
    return entry;
}

int topology_most_workers(const struct topology *topology)
{
    if (!topology || topology->damage)
        return 0;
    int next = topology->status == STATUS_REBALANCING
                   ? parallelism_workers(&topology->next_parallelism)
                   : 0;
    return MAX(parallelism_workers(&topology->parallelism), next);
}
