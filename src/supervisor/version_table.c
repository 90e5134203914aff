#include "version_table.h"

#include "local_version.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

enum {
    /* Each takes round trips to ZooKeeper, for which a report or a stop must wait. */
    ATTEMPTS_PER_PASS = 8
};

/* A wanted version. Its result stays as it is for as long as the leader asks for copies. */
struct version_request {
    struct wanted_version wanted;
    bool has_result;
    char *failure;
};

struct version_table {
    struct preparation_context context;
    GHashTable *versions; /* of struct local_version, by "ID.SOURCE" */
    GPtrArray *requests;
    bool results_changed;
    msec needs_known_since; /* without a break, or NEVER */
};

static void request_free(void *item)
{
    struct version_request *request = item;
    g_free(request->wanted.topology_id);
    g_free(request->failure);
    g_free(request);
}

struct version_table *version_table_new(const struct slot_context *context)
{
    const struct state_dir *state_dir = context->state_dir;
    struct version_table *table = g_new(struct version_table, 1);
    *table = (struct version_table){
        .context = { .state_dir = state_dir, .pool = { state_dir->settings, context->reconcile } },
        .versions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                          (GDestroyNotify)local_version_free),
        .requests = g_ptr_array_new_with_free_func(request_free),
        .needs_known_since = NEVER,
    };
    table->context.parts = part_cache_new(state_dir, &table->context.pool);
    state_dir_clear_scratch(state_dir);
    return table;
}

void version_table_free(struct version_table *table)
{
    g_hash_table_unref(table->versions);
    g_ptr_array_unref(table->requests);
    part_cache_free(table->context.parts);
    g_free(table);
}

static char *version_key(const char *topology_id, int source)
{
    return g_strdup_printf("%s.%d", topology_id, source);
}

static struct local_version *find_version(const struct version_table *table,
                                          const char *topology_id, int source)
{
    g_autofree char *key = topology_id ? version_key(topology_id, source) : NULL;
    return key ? g_hash_table_lookup(table->versions, key) : NULL;
}

static struct local_version *version_of_slot(const struct version_table *table,
                                             const struct slot *slot)
{
    return find_version(table, slot->order.topology_id, slot->order.source);
}

static struct local_version *version_of_request(const struct version_table *table,
                                                const struct version_request *request)
{
    return find_version(table, request->wanted.topology_id, request->wanted.source);
}

/* Requests. */

static bool is_pending(const struct version_request *request)
{
    return request->wanted.copies > 0 && !request->has_result;
}

static void set_result(struct version_table *table, struct version_request *request,
                       const char *failure)
{
    if (failure)
        log_warning("cannot fetch version %d of %s: %s", request->wanted.version,
                    request->wanted.topology_id, failure);
    request->has_result = true;
    request->failure = g_strdup(failure);
    table->results_changed = true;
    /* After a failure, the next pass removes the copies that were made. */
    loop_timer_fire_soon(table->context.pool.on_news);
}

static void inherit_result(struct version_request *request, const GPtrArray *earlier)
{
    EACH (const struct version_request, old, earlier) {
        if (old->wanted.version == request->wanted.version &&
            strcmp(old->wanted.topology_id, request->wanted.topology_id) == 0) {
            request->has_result = old->has_result;
            request->failure = g_strdup(old->failure);
            return;
        }
    }
}

/* New orders are reported in any case, so a result that goes with them is no change. */
void version_table_set_wanted(struct version_table *table, const GPtrArray *wanted)
{
    g_autoptr(GPtrArray) earlier = table->requests;
    table->requests = g_ptr_array_new_with_free_func(request_free);
    for (guint i = 0; wanted && i < wanted->len; i++) {
        struct version_request *request = g_new0(struct version_request, 1);
        request->wanted = *(const struct wanted_version *)wanted->pdata[i];
        request->wanted.topology_id = g_strdup(request->wanted.topology_id);
        if (request->wanted.copies > 0)
            inherit_result(request, earlier);
        g_ptr_array_add(table->requests, request);
    }
}

bool version_table_take_change(struct version_table *table)
{
    bool changed = table->results_changed;
    table->results_changed = false;
    return changed;
}

void version_table_describe(const struct version_table *table, struct report *report)
{
    EACH (const struct version_request, request, table->requests) {
        if (!request->has_result)
            continue;
        struct fetch_result *result = report_add_fetch(report);
        result->topology_id = g_strdup(request->wanted.topology_id);
        result->version = request->wanted.version;
        result->failure = g_strdup(request->failure);
    }
}

/*
 * Counting. The leader lowers `copies` in the same orders that give a worker its new version, and a
 * slot stops counting as it takes its copy. So the need never differs from what is ready.
 */

static void add_need(struct version_table *table, const char *topology_id, int source,
                     struct version_need need)
{
    struct local_version *version = find_version(table, topology_id, source);
    if (!version) {
        version = local_version_new(&table->context, topology_id, source);
        g_hash_table_insert(table->versions, version_key(topology_id, source), version);
    }
    version->need.is_needed = true;
    version->need.copies += need.copies;
    version->need.spare += need.spare;
    version->need.urgency = MAX(version->need.urgency, need.urgency);
}

static void count_slot(struct version_table *table, const struct slot *slot)
{
    static const struct version_need needs[] = {
        [SLOT_NEEDS_PARTS] = { .urgency = URGENCY_KEPT },
        [SLOT_NEEDS_COPY_LATER] = { .spare = 1, .urgency = URGENCY_KEPT },
        [SLOT_NEEDS_COPY_SOON] = { .copies = 1, .urgency = URGENCY_SPARE },
        [SLOT_NEEDS_COPY_NOW] = { .copies = 1, .urgency = URGENCY_START },
    };
    enum slot_need need = slot_need(slot);
    /* The start reads the records anyway, and most versions need nothing more. */
    bool will_find_out = slot->state != SLOT_FETCHING && slot_should_start(slot);
    if (need != SLOT_NEEDS_NOTHING && (!will_find_out || version_of_slot(table, slot)))
        add_need(table, slot->order.topology_id, slot->order.source, needs[need]);
}

static void count_request(struct version_table *table, const struct version_request *request)
{
    struct version_need need = { .copies = request->failure ? 0 : request->wanted.copies };
    if (need.copies > 0)
        need.urgency = is_pending(request) ? URGENCY_ROLLOUT : URGENCY_SPARE;
    add_need(table, request->wanted.topology_id, request->wanted.source, need);
}

static gboolean is_unneeded(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *context)
{
    const struct local_version *version = value;
    return !version->need.is_needed;
}

static void count_needs(struct version_table *table, const GPtrArray *slots)
{
    EACH_VALUE (struct local_version, version, table->versions)
        version->need = (struct version_need){ 0 };
    EACH (const struct version_request, request, table->requests)
        count_request(table, request);
    EACH (const struct slot, slot, slots)
        count_slot(table, slot);
    EACH_VALUE (struct local_version, version, table->versions)
        local_version_discard_copies(version);
    g_hash_table_foreach_remove(table->versions, is_unneeded, NULL);
}

/* Working. */

static void report_failure(struct version_table *table, const struct local_version *version,
                           const GPtrArray *slots)
{
    EACH (struct version_request, request, table->requests) {
        if (is_pending(request) && version_of_request(table, request) == version)
            set_result(table, request, version->failure);
    }
    guint ready = version->copies->len;
    EACH (struct slot, slot, slots) {
        if (slot_need(slot) != SLOT_NEEDS_COPY_NOW || version_of_slot(table, slot) != version)
            continue;
        /* A slot that has not tried to start yet will find out by itself if a record is bad. */
        if (ready > 0)
            ready--;
        else if (version->digests || slot->state == SLOT_FETCHING)
            slot_fail_fetch(slot, version->failure);
    }
    if (version->need.urgency < URGENCY_ROLLOUT && version->failures == 1 && version->digests)
        log_info("cannot fetch version %d of %s for now: %s", version->source, version->topology_id,
                 version->failure);
}

static int compare_turns(const void *a, const void *b)
{
    const struct local_version *one = *(struct local_version *const *)a;
    const struct local_version *other = *(struct local_version *const *)b;
    if (one->need.urgency != other->need.urgency)
        return one->need.urgency > other->need.urgency ? -1 : 1;
    return (one->began > other->began) - (one->began < other->began);
}

static void advance_versions(struct version_table *table, struct zk *zk, const GPtrArray *slots)
{
    g_autoptr(GPtrArray) versions = g_ptr_array_new();
    EACH_VALUE (struct local_version, version, table->versions)
        g_ptr_array_add(versions, version);
    g_ptr_array_sort(versions, compare_turns);

    int attempts = 0;
    EACH (struct local_version, version, versions) {
        bool begins = zk && local_version_is_due(version) && ++attempts <= ATTEMPTS_PER_PASS;
        if ((begins && !local_version_begin(version, zk)) || !local_version_advance(version))
            report_failure(table, version, slots);
    }
    if (attempts > ATTEMPTS_PER_PASS)
        loop_timer_fire_soon(table->context.pool.on_news);
}

/* Returns the progress of the rollouts that are still pending, by topology id. */
static GHashTable *answer_requests(struct version_table *table)
{
    GHashTable *progress = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    EACH (struct version_request, request, table->requests) {
        if (!is_pending(request))
            continue;
        const struct local_version *version = version_of_request(table, request);
        if (version->digests && !local_version_lacks_copies(version))
            set_result(table, request, NULL);
        else
            g_hash_table_insert(progress, request->wanted.topology_id,
                                local_version_describe(version, request->wanted.version));
    }
    return progress;
}

static void offer_copies(const struct version_table *table, const GPtrArray *slots,
                         enum slot_need need)
{
    EACH (struct slot, slot, slots) {
        struct local_version *version = version_of_slot(table, slot);
        if (!version || !local_version_is_fetched(version) || slot_need(slot) != need)
            continue;
        slot->has_copy = version->need.offered < (int)version->copies->len;
        version->need.offered += slot->has_copy;
        if (need == SLOT_NEEDS_COPY_NOW && !slot->has_copy)
            slot_await_copy(slot);
    }
}

static void show_progress(const struct version_table *table, struct slot *slot,
                          GHashTable *rollouts)
{
    const struct local_version *version = version_of_slot(table, slot);
    bool waits = version && (slot->state == SLOT_FETCHING || slot->lost_files) && !slot->has_copy;
    g_autofree char *own = waits ? local_version_describe(version, slot->order.version) : NULL;
    const char *rollout = slot->keeper && slot->report
                              ? g_hash_table_lookup(rollouts, slot->report->topology_id)
                              : NULL;
    slot_set_progress(slot, own ? own : rollout);
}

void version_table_update(struct version_table *table, struct zk *zk, const GPtrArray *slots)
{
    count_needs(table, slots);
    advance_versions(table, zk, slots);
    g_autoptr(GHashTable) rollouts = answer_requests(table);

    EACH (struct slot, slot, slots)
        slot->has_copy = false;
    offer_copies(table, slots, SLOT_NEEDS_COPY_NOW);
    offer_copies(table, slots, SLOT_NEEDS_COPY_SOON);
    EACH (struct slot, slot, slots)
        show_progress(table, slot, rollouts);
}

char *version_table_take_copy(struct version_table *table, struct slot *slot)
{
    struct local_version *version = version_of_slot(table, slot);
    g_assert(slot->has_copy && version && version->copies->len > 0);
    slot->has_copy = false;
    return g_ptr_array_steal_index(version->copies, 0);
}

/*
 * A part outlasts its last use by session-timeout. A host that returns from a reboot may find its
 * orders empty, until the leader has seen it and has placed its workers there again.
 */
void version_table_remove_unused(struct version_table *table, bool has_current_orders)
{
    bool needs_are_known = has_current_orders;
    EACH_VALUE (const struct local_version, version, table->versions) {
        /* A version with a damaged record can use no part, and must not keep all of them. */
        needs_are_known &= version->digests || version->failure;
        for (guint i = 0; version->digests && i < version->digests->len; i++)
            part_cache_mark_needed(table->context.parts, version->digests->pdata[i]);
    }
    msec now = clock_steady();
    table->needs_known_since = needs_are_known ? MIN(table->needs_known_since, now) : NEVER;
    msec since = now - table->context.state_dir->settings->session_timeout;
    if (table->needs_known_since <= since)
        part_cache_remove_unneeded(table->context.parts, since);
}
