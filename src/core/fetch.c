#include "fetch.h"

#include "host_fit.h"

#include "topofs/base/each.h"

static int number_if_fetched(const struct topology_entry *entry, const struct version *version)
{
    const struct spec *spec = state_spec(entry, version);
    return spec && spec->keys & KEYS_FETCHED ? version->number : 0;
}

struct wanted_numbers fetch_wanted_numbers(const struct topology_entry *entry)
{
    const struct version *current = entry->record ? topology_current(entry->record) : NULL;
    if (!current || entry->record->is_job)
        return (struct wanted_numbers){ 0 };
    return (struct wanted_numbers){
        .rolling = current->rollout == ROLLOUT_RUNNING ? number_if_fetched(entry, current) : 0,
        .rollback = number_if_fetched(entry, topology_last_done(entry->record, current->number)),
    };
}

/* A replacement fetches for itself, wherever it starts. */
static bool needs_copy(const struct topology_entry *entry, const struct placement *placement,
                       int rolling)
{
    const struct placement *replacement =
        assignment_find_replacement(entry->assignment, placement->worker);
    return placement->version != rolling && (!replacement || replacement->version != rolling);
}

static struct wanted_version *add_wanted(struct orders *orders, const struct topology_entry *entry,
                                         int number)
{
    if (number == 0)
        return NULL;
    struct wanted_version *wanted = orders_add_version(orders);
    *wanted = (struct wanted_version){
        .topology_id = g_strdup(entry->id),
        .version = number,
        .source = topology_version(entry->record, number)->source,
    };
    return wanted;
}

void fetch_add_to_orders(struct orders *orders, const struct supervisor_entry *supervisor)
{
    /* For each topology that is listed, the version that is being rolled out, or NULL. */
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < supervisor->assigned_slots->len; i++) {
        const struct assigned_slot *assigned =
            &g_array_index(supervisor->assigned_slots, struct assigned_slot, i);
        const struct topology_entry *entry = assigned->topology;
        if (!entry->wants_versions)
            continue;
        if (!g_hash_table_contains(listed, entry->id)) {
            struct wanted_numbers numbers = fetch_wanted_numbers(entry);
            add_wanted(orders, entry, numbers.rollback);
            g_hash_table_insert(listed, entry->id, add_wanted(orders, entry, numbers.rolling));
        }
        struct wanted_version *rolling = g_hash_table_lookup(listed, entry->id);
        if (rolling && needs_copy(entry, assigned->placement, rolling->version))
            rolling->copies++;
    }
}

const struct fetch_result *fetch_find_result(const struct report *report, const char *topology_id,
                                             int version)
{
    EACH (const struct fetch_result, result, report->fetches) {
        if (result->version == version && strcmp(result->topology_id, topology_id) == 0)
            return result;
    }
    return NULL;
}

/* Every rollout of files has a new version number, so a result is never an earlier rollout's. */
static void note_host(struct fetch_progress *progress, const struct supervisor_entry *host,
                      const struct placement *placement, const struct worker_needs *needs)
{
    const struct fetch_result *result =
        host->report ? fetch_find_result(host->report, needs->topology->id, needs->version) : NULL;
    if (supervisor_is_holding(host)) {
        progress->held = placement;
    } else if (!result) {
        progress->awaited = placement;
    } else if (result->failure) {
        progress->failed = placement;
        progress->failure = result->failure;
    }
}

struct fetch_progress fetch_progress_of(const struct state *state,
                                        const struct topology_entry *entry)
{
    struct fetch_progress progress = { 0 };
    int rolling = fetch_wanted_numbers(entry).rolling;
    if (rolling == 0)
        return progress;
    struct worker_needs needs = needs_of(state, entry, 0, rolling);
    /* Backwards, so that the first worker of each kind is noted last. */
    for (guint i = entry->assignment->placements->len; i-- > 0;) {
        const struct placement *placement = entry->assignment->placements->pdata[i];
        const struct supervisor_entry *host = state_supervisor(state, placement->supervisor);
        if (needs_copy(entry, placement, rolling) && !host_fit_missing_keys(host, &needs))
            note_host(&progress, host, placement, &needs);
    }
    return progress;
}

char *fetch_explain_wait(const struct state *state, const struct topology_entry *entry)
{
    struct fetch_progress progress = fetch_progress_of(state, entry);
    int version = fetch_wanted_numbers(entry).rolling;
    if (progress.held)
        return g_strdup_printf("the rollout of version %d waits for %s, which is holding and "
                               "fetches nothing: see its info",
                               version, progress.held->supervisor);
    if (progress.awaited)
        return g_strdup_printf("the rollout of version %d waits for %s to fetch its files", version,
                               progress.awaited->supervisor);
    return NULL;
}
