/* The files that a simulated supervisor fetches: for a rollout, and for a worker that lacks them.
 */
#include "world.h"

#include "topofs/keeper/failure.h"

#define CAUSE "the server answered 404"

/* A version of which the orders want copies. */
struct request {
    char *topology_id;
    int version;
    int source;
    struct transfer transfer;
    bool ended;
};

static void request_free(struct request *request)
{
    g_free(request->topology_id);
    g_free(request);
}

static GHashTable *names_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static char *name_of(const char *topology_id, int number)
{
    return g_strdup_printf("%s.%d", topology_id, number);
}

static bool contains(GHashTable *names, const char *topology_id, int number)
{
    g_autofree char *name = name_of(topology_id, number);
    return g_hash_table_contains(names, name);
}

void files_init(struct node_files *files)
{
    *files = (struct node_files){
        .requests = g_ptr_array_new_with_free_func((GDestroyNotify)request_free),
        .on_disk = names_new(),
        .fetched = names_new(),
        .failed = names_new(),
    };
}

void files_destroy(struct node_files *files)
{
    g_ptr_array_unref(files->requests);
    g_hash_table_unref(files->on_disk);
    g_hash_table_unref(files->fetched);
    g_hash_table_unref(files->failed);
}

bool files_are_missing(const struct spec *spec)
{
    return strstr(spec->text, "missing");
}

bool files_has_fetched(const struct node *node, const char *topology_id, int version)
{
    return contains(node->files.fetched, topology_id, version);
}

bool files_has_failed(const struct node *node, const char *topology_id, int version)
{
    return contains(node->files.failed, topology_id, version);
}

static struct transfer start_transfer(const struct node *node, bool is_missing)
{
    return (struct transfer){ sim.now + node->files.fetch_time,
                              is_missing || sim.now < node->files.fails_until };
}

static struct request *find_request(const struct node *node, const struct wanted_version *wanted)
{
    EACH (struct request, request, node->files.requests) {
        if (request->version == wanted->version &&
            strcmp(request->topology_id, wanted->topology_id) == 0)
            return request;
    }
    return NULL;
}

static void add_request(struct node *node, const struct wanted_version *wanted)
{
    SCOPED(spec) *spec = stored_spec(wanted->topology_id, wanted->source);
    struct request request = {
        .topology_id = g_strdup(wanted->topology_id),
        .version = wanted->version,
        .source = wanted->source,
        .transfer = contains(node->files.on_disk, wanted->topology_id, wanted->source)
                        ? (struct transfer){ .ends_at = sim.now }
                        : start_transfer(node, !spec || files_are_missing(spec)),
    };
    g_ptr_array_add(node->files.requests, g_memdup2(&request, sizeof request));
}

static void drop_unwanted_files(struct node *node)
{
    g_autoptr(GHashTable) wanted = names_new();
    EACH (const struct order, order, node->orders->workers)
        g_hash_table_add(wanted, name_of(order->topology_id, order->source));
    EACH (const struct wanted_version, version, node->orders->versions)
        g_hash_table_add(wanted, name_of(version->topology_id, version->source));
    GHashTableIter names;
    g_hash_table_iter_init(&names, node->files.on_disk);
    for (void *name; g_hash_table_iter_next(&names, &name, NULL);) {
        if (!g_hash_table_contains(wanted, name))
            g_hash_table_iter_remove(&names);
    }
}

void files_follow_orders(struct node *node)
{
    drop_unwanted_files(node);
    g_autoptr(GPtrArray) asked = g_ptr_array_new();
    EACH (const struct wanted_version, wanted, node->orders->versions) {
        if (wanted->copies == 0)
            continue;
        if (!find_request(node, wanted))
            add_request(node, wanted);
        g_ptr_array_add(asked, find_request(node, wanted));
    }
    for (guint i = node->files.requests->len; i-- > 0;) {
        if (!g_ptr_array_find(asked, node->files.requests->pdata[i], NULL))
            g_ptr_array_remove_index(node->files.requests, i);
    }
}

static void end_request(struct node *node, struct request *request)
{
    bool fails = request->transfer.fails;
    trace("%s %s version %d of %s", node->id, fails ? "cannot fetch" : "has fetched",
          request->version, request->topology_id);
    request->ended = node->report_changed = true;
    g_hash_table_add(fails ? node->files.failed : node->files.fetched,
                     name_of(request->topology_id, request->version));
    if (!fails)
        g_hash_table_add(node->files.on_disk, name_of(request->topology_id, request->source));
}

msec files_advance(struct node *node)
{
    msec next = NEVER;
    EACH (struct request, request, node->files.requests) {
        if (!request->ended && sim.now >= request->transfer.ends_at)
            end_request(node, request);
        else if (!request->ended)
            next = MIN(next, request->transfer.ends_at);
    }
    return next;
}

void files_report(const struct node *node, struct report *report)
{
    EACH (const struct request, request, node->files.requests) {
        if (world.planted == PLANTED_NO_RESULT ||
            (!request->ended && world.planted != PLANTED_EARLY_RESULT))
            continue;
        bool fails =
            request->ended && request->transfer.fails && world.planted != PLANTED_HIDDEN_FAILURE;
        *report_add_fetch(report) =
            (struct fetch_result){ g_strdup(request->topology_id), request->version,
                                   fails ? g_strdup(CAUSE) : NULL };
    }
}

msec files_advance_process(struct node *node, struct process *process)
{
    struct worker_report *report = process->report;
    if (contains(node->files.on_disk, report->topology_id, process->source)) {
        process->lacks_files = report->fetching = false;
        node->report_changed = true;
        return NEVER;
    }
    if (sim.now < process->transfer.ends_at)
        return process->transfer.ends_at;

    node->report_changed = true;
    if (!report->fetching) {
        report->fetching = true;
        process->transfer = start_transfer(node, process->files_are_missing);
    } else if (process->transfer.fails) {
        report->fetching = false;
        process->transfer.ends_at = sim.now + failure_record(report, sim.now, "fetch", CAUSE);
    } else {
        g_hash_table_add(node->files.on_disk, name_of(report->topology_id, process->source));
    }
    return files_advance_process(node, process);
}
