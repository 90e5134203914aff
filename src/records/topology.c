/* The records of a topology: itself, its assignment and its errors. */
#include "topofs/records/records.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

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

static void *copy_placement(const void *item, G_GNUC_UNUSED void *unused)
{
    struct placement *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    copy->host = g_strdup(copy->host);
    copy->executors = g_array_copy(copy->executors);
    copy->drained_from = g_strdup(copy->drained_from);
    copy->failed_on = g_strdup(copy->failed_on);
    copy->moved_from = g_strdup(copy->moved_from);
    return copy;
}

static void free_placement(void *item)
{
    struct placement *placement = item;
    if (!placement)
        return;
    g_free(placement->supervisor);
    g_free(placement->host);
    g_array_unref(placement->executors);
    g_free(placement->drained_from);
    g_free(placement->failed_on);
    g_free(placement->moved_from);
    g_free(placement);
}

static void *copy_stopping_worker(const void *item, G_GNUC_UNUSED void *unused)
{
    struct stopping_worker *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    return copy;
}

static void free_stopping_worker(void *item)
{
    struct stopping_worker *stopping = item;
    g_free(stopping->supervisor);
    g_free(stopping);
}

static void *copy_former_host(const void *item, G_GNUC_UNUSED void *unused)
{
    struct former_host *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    return copy;
}

static void free_former_host(void *item)
{
    struct former_host *host = item;
    g_free(host->supervisor);
    g_free(host);
}

static void *copy_pending_signal(const void *item, G_GNUC_UNUSED void *unused)
{
    struct pending_signal *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    return copy;
}

static void free_pending_signal(void *item)
{
    struct pending_signal *pending = item;
    g_free(pending->supervisor);
    g_free(pending);
}

GPtrArray *pending_signals_new(void)
{
    return g_ptr_array_new_with_free_func(free_pending_signal);
}

void pending_signals_add(GPtrArray *signals, const struct pending_signal *pending)
{
    g_ptr_array_add(signals, copy_pending_signal(pending, NULL));
}

struct assignment *assignment_new(void)
{
    struct assignment *assignment = g_new0(struct assignment, 1);
    assignment->components = components_new();
    assignment->placements = g_ptr_array_new_with_free_func(free_placement);
    assignment->replacements = g_ptr_array_new_with_free_func(free_placement);
    assignment->stopping = g_ptr_array_new_with_free_func(free_stopping_worker);
    assignment->former_hosts = g_ptr_array_new_with_free_func(free_former_host);
    assignment->signals = pending_signals_new();
    return assignment;
}

struct assignment *assignment_copy(const struct assignment *assignment)
{
    struct assignment *copy = g_memdup2(assignment, sizeof *copy);
    copy->components = components_copy(assignment->components);
    copy->placements = g_ptr_array_copy(assignment->placements, copy_placement, NULL);
    copy->replacements = g_ptr_array_copy(assignment->replacements, copy_placement, NULL);
    copy->stopping = g_ptr_array_copy(assignment->stopping, copy_stopping_worker, NULL);
    copy->former_hosts = g_ptr_array_copy(assignment->former_hosts, copy_former_host, NULL);
    copy->signals = g_ptr_array_copy(assignment->signals, copy_pending_signal, NULL);
    copy->lost = g_strdup(assignment->lost);
    return copy;
}

void assignment_free(struct assignment *assignment)
{
    if (!assignment)
        return;
    g_ptr_array_unref(assignment->components);
    g_ptr_array_unref(assignment->placements);
    g_ptr_array_unref(assignment->replacements);
    g_ptr_array_unref(assignment->stopping);
    g_ptr_array_unref(assignment->former_hosts);
    g_ptr_array_unref(assignment->signals);
    g_free(assignment->lost);
    g_free(assignment);
}

struct placement *placement_new(void)
{
    struct placement *placement = g_new0(struct placement, 1);
    placement->executors = g_array_new(false, false, sizeof(struct executor));
    return placement;
}

struct placement *assignment_add_placement(struct assignment *assignment)
{
    struct placement *placement = placement_new();
    g_ptr_array_add(assignment->placements, placement);
    return placement;
}

struct stopping_worker *assignment_add_stopping_worker(struct assignment *assignment)
{
    struct stopping_worker *stopping = g_new0(struct stopping_worker, 1);
    g_ptr_array_add(assignment->stopping, stopping);
    return stopping;
}

void assignment_add_former_host(struct assignment *assignment, int worker, const char *supervisor)
{
    struct former_host *host = g_new(struct former_host, 1);
    *host = (struct former_host){ worker, g_strdup(supervisor) };
    g_ptr_array_add(assignment->former_hosts, host);
}

void assignment_forget_moves(struct assignment *assignment)
{
    g_ptr_array_set_size(assignment->former_hosts, 0);
    EACH (struct placement, placement, assignment->placements)
        g_clear_pointer(&placement->moved_from, g_free);
}

struct placement *assignment_find(const struct assignment *assignment, int worker)
{
    /* Unless some worker lacks a placement, each is at its own index. */
    if ((guint)worker < assignment->placements->len) {
        struct placement *likely = assignment->placements->pdata[worker];
        if (likely->worker == worker)
            return likely;
    }
    EACH (struct placement, placement, assignment->placements) {
        if (placement->worker == worker)
            return placement;
    }
    return NULL;
}

struct placement *assignment_find_replacement(const struct assignment *assignment, int worker)
{
    EACH (struct placement, replacement, assignment->replacements) {
        if (replacement->worker == worker)
            return replacement;
    }
    return NULL;
}

struct placement *assignment_find_generation(const struct assignment *assignment, int worker,
                                             int64_t generation)
{
    struct placement *found = assignment_find(assignment, worker);
    if (found && found->generation != generation)
        found = assignment_find_replacement(assignment, worker);
    return found && found->generation == generation ? found : NULL;
}

static int compare_placements(const void *a, const void *b)
{
    return (*(struct placement *const *)a)->worker - (*(struct placement *const *)b)->worker;
}

void assignment_sort(struct assignment *assignment)
{
    g_ptr_array_sort(assignment->placements, compare_placements);
    g_ptr_array_sort(assignment->replacements, compare_placements);
}

int assignment_surging(const struct assignment *assignment)
{
    int count = (int)assignment->replacements->len;
    bool has_another[LIMIT_WORKERS] = { false };
    EACH (const struct stopping_worker, stopping, assignment->stopping) {
        const struct placement *placement = assignment_find(assignment, stopping->worker);
        count += has_another[stopping->worker] ||
                 (placement && placement->generation < stopping->stop_seq);
        has_another[stopping->worker] = true;
    }
    return count;
}

bool assignment_defers(const struct assignment *assignment, const struct placement *placement)
{
    bool shares_tasks = assignment->components->len > 0;
    EACH (const struct stopping_worker, stopping, assignment->stopping) {
        if (stopping->stop_seq <= placement->generation &&
            (shares_tasks || stopping->worker == placement->worker))
            return true;
    }
    return false;
}

static char *format_executors(const GPtrArray *components, const GArray *executors)
{
    if (executors->len == 0)
        return NULL;
    g_autoptr(GString) out = g_string_new(NULL);
    for (guint i = 0; i < executors->len; i++) {
        const struct executor *executor = &g_array_index(executors, struct executor, i);
        const struct component *component = components->pdata[executor->component];
        g_string_append_printf(out, "%s%s:%d-%d", i > 0 ? "," : "", component->name,
                               executor->first, executor->last);
    }
    /* Return a copy of the exact size, since the mount keeps one for every worker. */
    return g_strdup(out->str);
}

GPtrArray *assignment_to_model(const struct assignment *assignment)
{
    GPtrArray *workers = model_workers_new();
    EACH (const struct placement, placement, assignment->placements) {
        struct model_worker *worker = model_add_worker(workers);
        worker->number = placement->worker;
        worker->supervisor = g_strdup(placement->supervisor);
        worker->host = g_strdup(placement->host);
        worker->port = placement->port;
        worker->executors = format_executors(assignment->components, placement->executors);
        worker->version = placement->version;
        worker->generation = placement->generation;
        worker->previous_supervisor = g_strdup(placement->moved_from);
    }
    return workers;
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
