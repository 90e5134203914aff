/* A topology's assignment: where its workers are placed. */
#include "topofs/records/records.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"

static void *copy_placement(const void *item, G_GNUC_UNUSED void *unused)
{
    struct placement *copy = g_memdup2(item, sizeof *copy);
    shared_text_ref(copy->supervisor);
    shared_text_ref(copy->host);
    copy->executors = g_array_copy(copy->executors);
    copy->ports = g_strdup(copy->ports);
    copy->instance = g_strdup(copy->instance);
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
    shared_text_unref(placement->supervisor);
    shared_text_unref(placement->host);
    g_array_unref(placement->executors);
    g_free(placement->ports);
    g_free(placement->instance);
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

static void *copy_member(const void *item, G_GNUC_UNUSED void *unused)
{
    struct each_member *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    return copy;
}

static void free_member(void *item)
{
    struct each_member *member = item;
    g_free(member->supervisor);
    g_free(member);
}

static void *copy_job_worker(const void *item, G_GNUC_UNUSED void *unused)
{
    struct job_worker *copy = g_memdup2(item, sizeof *copy);
    copy->supervisor = g_strdup(copy->supervisor);
    copy->exit = g_strdup(copy->exit);
    return copy;
}

static void free_job_worker(void *item)
{
    struct job_worker *worker = item;
    g_free(worker->supervisor);
    g_free(worker->exit);
    g_free(worker);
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
    assignment->members = g_ptr_array_new_with_free_func(free_member);
    assignment->signals = pending_signals_new();
    assignment->job_workers = g_ptr_array_new_with_free_func(free_job_worker);
    assignment->due = UNKNOWN;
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
    copy->members = g_ptr_array_copy(assignment->members, copy_member, NULL);
    copy->signals = g_ptr_array_copy(assignment->signals, copy_pending_signal, NULL);
    copy->job_workers = g_ptr_array_copy(assignment->job_workers, copy_job_worker, NULL);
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
    g_ptr_array_unref(assignment->members);
    g_ptr_array_unref(assignment->signals);
    g_ptr_array_unref(assignment->job_workers);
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

/* The index of the first member whose number is not below `worker`. */
static guint member_position(const GPtrArray *members, int worker)
{
    guint at = MIN((guint)worker, members->len);
    while (at > 0 && ((const struct each_member *)members->pdata[at - 1])->worker >= worker)
        at--;
    return at;
}

void assignment_add_member(struct assignment *assignment, int worker, const char *supervisor)
{
    g_assert(!assignment_find_member(assignment, worker));
    g_ptr_array_insert(
        assignment->members, (int)member_position(assignment->members, worker),
        copy_member(&(struct each_member){ worker, (char *)supervisor, true }, NULL));
}

struct each_member *assignment_find_member(const struct assignment *assignment, int worker)
{
    guint at = member_position(assignment->members, worker);
    struct each_member *member =
        at < assignment->members->len ? assignment->members->pdata[at] : NULL;
    return member && member->worker == worker ? member : NULL;
}

struct job_worker *assignment_add_job_worker(struct assignment *assignment)
{
    struct job_worker *worker = g_new0(struct job_worker, 1);
    g_ptr_array_add(assignment->job_workers, worker);
    return worker;
}

/* The numbers rise, and only under `each` do they have gaps. */
struct job_worker *assignment_find_job_worker(const struct assignment *assignment, int worker)
{
    for (guint i = MIN((guint)worker + 1, assignment->job_workers->len); i-- > 0;) {
        struct job_worker *found = assignment->job_workers->pdata[i];
        if (found->worker == worker)
            return found;
    }
    return NULL;
}

int assignment_count_job_workers(const struct assignment *assignment, enum run_result result)
{
    int count = 0;
    EACH (const struct job_worker, worker, assignment->job_workers)
        count += worker->result == result;
    return count;
}

GArray *assignment_wanted_workers(const struct assignment *assignment,
                                  const struct topology *topology)
{
    GArray *workers = g_array_new(false, false, sizeof(int));
    EACH (const struct job_worker, worker, assignment->job_workers) {
        if (topology->is_job && worker->result == RUN_RUNNING)
            g_array_append_val(workers, worker->worker);
    }
    if (topology->is_job)
        return workers;
    int count = topology->each ? 0 : parallelism_workers(&topology->parallelism);
    for (int i = 0; i < count; i++)
        g_array_append_val(workers, i);
    EACH (const struct each_member, member, assignment->members) {
        if (topology->each && member->wanted)
            g_array_append_val(workers, member->worker);
    }
    return workers;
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

bool executors_equal(const GArray *a, const GArray *b)
{
    return a->len == b->len &&
           (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(struct executor)) == 0);
}

static const char *format_executors(const GPtrArray *components, const GArray *executors)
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
    return shared_text_of(out->str);
}

GPtrArray *assignment_to_model(const struct assignment *assignment)
{
    GPtrArray *workers = model_workers_new();
    EACH (const struct placement, placement, assignment->placements) {
        struct model_worker *worker = model_add_worker(workers);
        worker->number = placement->worker;
        worker->supervisor = shared_text_ref(placement->supervisor);
        worker->host = shared_text_ref(placement->host);
        worker->port = placement->port;
        worker->ports = g_strdup(placement->ports);
        worker->executors = format_executors(assignment->components, placement->executors);
        worker->version = placement->version;
        worker->generation = placement->generation;
        worker->previous_supervisor = g_strdup(placement->moved_from);
    }
    return workers;
}
