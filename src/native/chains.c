#include "chains.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/store/chain.h"
#include "topofs/store/compressed.h"
#include "topofs/store/quota.h"

enum {
    /* Patches must not grow an assignment past what can be written whole. */
    MOST_PATCHED_BYTES = 640 * KIB
};

struct written_chain {
    GQueue parts; /* their paths */
    struct chain_position at;
    size_t spare;
    struct orders_summary *orders; /* as the chain has them now, or NULL */
    int64_t revision;              /* of the state that those are from */
};

static void written_chain_free(struct written_chain *chain)
{
    g_queue_clear_full(&chain->parts, g_free);
    orders_summary_free(chain->orders);
    g_free(chain);
}

static struct written_chain *find(const struct chains *chains, const char *folder, const char *name)
{
    g_autofree char *path = layout_path(folder, name);
    return chains->by_record ? g_hash_table_lookup(chains->by_record, path) : NULL;
}

static struct written_chain *find_or_add(struct chains *chains, const char *record_path)
{
    struct written_chain *chain = g_hash_table_lookup(chains->by_record, record_path);
    if (!chain) {
        chain = g_new0(struct written_chain, 1);
        g_hash_table_insert(chains->by_record, g_strdup(record_path), chain);
    }
    return chain;
}

static bool is_in_use(const struct state *state, const char *record_path, struct chain_position at)
{
    const char *name = strchr(record_path, '/') + 1;
    if (g_str_has_prefix(record_path, FOLDER_ORDERS "/")) {
        const struct supervisor_entry *supervisor = state_supervisor(state, name);
        return supervisor && supervisor->record;
    }
    /* An operator may still mend a damaged record, and then needs its parts. */
    const struct topology_entry *entry = state_topology(state, name);
    return entry && (entry->assignment->chain.id == at.id || entry->assignment->is_placeholder);
}

static bool load_folder(struct chains *chains, struct session *session, const struct state *state,
                        const char *folder)
{
    g_autoptr(GPtrArray) names = session_list(session, folder, false);
    if (!names)
        return false;
    EACH (const char, name, names) {
        char *path = layout_path(folder, name);
        struct chain_position at = { 0 };
        g_autofree char *record_path = chain_parse_path(path, &at);
        bool is_live = record_path && is_in_use(state, record_path, at);
        g_queue_push_tail(is_live ? &find_or_add(chains, record_path)->parts : &chains->dead_parts,
                          path);
    }
    return true;
}

void chains_check_quota(struct chains *chains, struct zk *zk, struct state *state)
{
    if (quota_is_set(zk) == chains->has_quota)
        return;
    chains->has_quota = !chains->has_quota;
    EACH_VALUE (const struct supervisor_entry, supervisor, state->supervisors)
        worklist_add(&state->stale_orders, supervisor->id);
}

bool chains_load(struct chains *chains, struct session *session, struct state *state)
{
    int least_workers = session->config->least_chained_workers;
    *chains = (struct chains){
        .by_record = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                           (GDestroyNotify)written_chain_free),
        .has_quota = chains->has_quota,
        .least_workers = least_workers ? (guint)least_workers : CHAIN_LEAST_WORKERS,
    };
    chains_check_quota(chains, session->zk, state);
    if (load_folder(chains, session, state, FOLDER_ASSIGNMENT_PARTS) &&
        load_folder(chains, session, state, FOLDER_ORDER_PARTS))
        return true;
    chains_clear(chains);
    return false;
}

void chains_clear(struct chains *chains)
{
    g_clear_pointer(&chains->by_record, g_hash_table_unref);
    g_queue_clear_full(&chains->dead_parts, g_free);
}

static bool are_allowed(const struct chains *chains, const struct state *state)
{
    return chains->by_record && !chains->has_quota && state->format >= FORMAT_2;
}

static GBytes *shrink(const struct state *state, GBytes *json)
{
    return state->format >= FORMAT_2 ? compressed_if_large(json) : json;
}

static bool may_chain_orders(const struct chains *chains, const struct orders_source *source)
{
    return are_allowed(chains, source->state) && !source->supervisor->too_old &&
           source->supervisor->record->format >= FORMAT_2;
}

/* A load needs a new head from the journal. An old value of one only makes its check less strict.
 */
static void plan_head(const char *id, struct chain_position last, GPtrArray *writes)
{
    bool is_new = last.part == 0;
    if (is_new)
        node_writes_add_folder(writes, FOLDER_ASSIGNMENT_PARTS);
    node_writes_add(writes, chain_assignment_head_path(id, last.id),
                    chain_head_encode(&(struct chain_head){ .last = last }), !is_new, is_new);
}

void chains_plan_assignment(const struct chains *chains, const struct state *state, const char *id,
                            struct assignment *assignment, GPtrArray *writes)
{
    g_autofree char *path = layout_path(FOLDER_ASSIGNMENTS, id);
    const struct topology_entry *entry = state_topology(state, id);
    const struct written_chain *chain = find(chains, FOLDER_ASSIGNMENTS, id);
    bool is_chained =
        are_allowed(chains, state) && assignment->placements->len >= chains->least_workers;
    assignment->chain = entry ? entry->assignment->chain : (struct chain_position){ 0 };
    g_autoptr(GBytes) patch = is_chained && entry && chain && chain->spare > 0
                                  ? shrink(state, assignment_diff(entry->assignment, assignment))
                                  : NULL;
    if (patch && chain_has_room(assignment->chain, chain->spare, patch)) {
        assignment->chain.part++;
        node_writes_add(writes, chain_part_path(path, assignment->chain), g_steal_pointer(&patch),
                        false, true);
    } else {
        assignment->chain = is_chained ? chain_begin() : (struct chain_position){ 0 };
        node_writes_add(writes, g_steal_pointer(&path),
                        shrink(state, assignment_encode(assignment)), entry, true);
    }
    if (is_chained)
        plan_head(id, assignment->chain, writes);
}

/* A supervisor that follows no orders may have found a part missing, or damaged. */
static bool may_lack_parts(const struct supervisor_entry *supervisor)
{
    return supervisor->report && supervisor->report->orders_seq == 0;
}

struct orders *chains_make_orders(const struct chains *chains, const struct orders_source *source,
                                  int64_t since)
{
    struct orders *orders = state_orders(source->state, source->supervisor, since);
    orders->cluster = g_strdup(source->cluster);
    orders->term = source->term;
    orders->writer = g_strdup(source->writer);
    orders->allows_chains = may_chain_orders(chains, source);
    return orders;
}

/* Sets `*patch`, which is NULL if nothing has changed. */
static struct orders_summary *patch_orders(const struct chains *chains,
                                           const struct orders_source *source,
                                           const struct written_chain *chain, GBytes **patch)
{
    SCOPED(orders) *changed = chains_make_orders(chains, source, chain->revision);
    chain_strip_orders(changed);
    const GArray *slots = source->supervisor->assigned_slots;
    g_autoptr(GArray) ports = g_array_sized_new(false, false, sizeof(int), slots->len);
    g_array_set_size(ports, slots->len);
    for (guint i = 0; i < slots->len; i++)
        g_array_index(ports, int, i) = g_array_index(slots, struct assigned_slot, i).port;
    return orders_summary_next(chain->orders, ports, changed, patch);
}

struct orders_summary *chains_plan_orders(const struct chains *chains,
                                          const struct orders_source *source, bool existed,
                                          GPtrArray *writes)
{
    const struct supervisor_entry *supervisor = source->supervisor;
    g_autofree char *path = layout_path(FOLDER_ORDERS, supervisor->id);
    if (!may_chain_orders(chains, source) ||
        supervisor->assigned_slots->len < chains->least_workers) {
        SCOPED(orders) *orders = chains_make_orders(chains, source, 0);
        node_writes_add(writes, g_steal_pointer(&path),
                        shrink(source->state, orders_encode(orders)), existed, false);
        return NULL;
    }
    const struct written_chain *chain = find(chains, FOLDER_ORDERS, supervisor->id);
    bool goes_on = chain && chain->orders && !may_lack_parts(supervisor);
    g_autoptr(GBytes) part = NULL;
    struct orders_summary *summary = goes_on ? patch_orders(chains, source, chain, &part) : NULL;
    struct chain_head head = { .beat.orders_seq = source->state->seq };
    if (goes_on && (!part || chain_has_room(chain->at, chain->spare, part))) {
        head.last = (struct chain_position){ chain->at.id, chain->at.part + (part != NULL) };
    } else {
        SCOPED(orders) *orders = chains_make_orders(chains, source, 0);
        chain_strip_orders(orders);
        summary = summary ? summary : orders_summary_new(orders);
        head.last = chain_begin();
        g_bytes_unref(part);
        part = shrink(source->state, orders_encode(orders));
        node_writes_add_folder(writes, FOLDER_ORDER_PARTS);
    }
    if (part)
        node_writes_add(writes, chain_part_path(path, head.last), g_steal_pointer(&part), false,
                        false);
    node_writes_add(writes, g_steal_pointer(&path), chain_head_encode(&head), existed, false);
    return summary;
}

static void end_chain(struct chains *chains, const char *record_path)
{
    struct written_chain *chain = g_hash_table_lookup(chains->by_record, record_path);
    while (chain && chain->parts.head)
        g_queue_push_tail(&chains->dead_parts, g_queue_pop_head(&chain->parts));
    g_hash_table_remove(chains->by_record, record_path);
}

static void note_part(struct chains *chains, const char *record_path, struct chain_position at,
                      const struct node_write *write)
{
    if (at.part == 0)
        end_chain(chains, record_path);
    struct written_chain *chain = find_or_add(chains, record_path);
    chain->at = at;
    chain->spare =
        at.part == 0 ? g_bytes_get_size(write->data) : chain->spare - chain_part_cost(write->data);
    g_queue_push_tail(&chain->parts, g_strdup(write->path));
}

static void note_new_assignment_chain(struct chains *chains, const struct node_write *whole,
                                      const struct node_write *head)
{
    size_t size = MIN(g_bytes_get_size(whole->data), MOST_PATCHED_BYTES);
    struct written_chain *chain = find_or_add(chains, whole->path);
    chain->spare = MIN(size, MOST_PATCHED_BYTES - size);
    g_queue_push_tail(&chain->parts, g_strdup(head->path));
}

void chains_note_writes(struct chains *chains, const GPtrArray *writes)
{
    if (!chains->by_record)
        return;
    const struct node_write *assignment = NULL; /* it comes before the head of its new chain */
    EACH (const struct node_write, write, writes) {
        struct chain_position at = { 0 };
        g_autofree char *record_path = write->data ? chain_parse_path(write->path, &at) : NULL;
        if (g_str_has_prefix(write->path, FOLDER_ASSIGNMENTS "/")) {
            assignment = write;
            end_chain(chains, write->path);
        } else if (g_str_has_prefix(write->path, FOLDER_ORDERS "/")) {
            if (!write->data || !chain_is_head(write->data))
                end_chain(chains, write->path);
        } else if (record_path &&
                   (at.part > 0 || g_str_has_prefix(record_path, FOLDER_ORDERS "/"))) {
            note_part(chains, record_path, at, write);
        } else if (record_path && assignment) {
            note_new_assignment_chain(chains, assignment, write);
        }
    }
}

void chains_keep_orders(struct chains *chains, const struct orders_source *source,
                        struct orders_summary *summary)
{
    struct written_chain *chain = find(chains, FOLDER_ORDERS, source->supervisor->id);
    orders_summary_free(chain ? chain->orders : summary);
    if (!chain)
        return;
    chain->orders = summary;
    chain->revision = source->state->revision;
}

void chains_continue_orders(struct chains *chains, const struct orders_source *source,
                            const struct orders_reader *stored)
{
    struct written_chain *chain = find(chains, FOLDER_ORDERS, source->supervisor->id);
    if (!chain || chain->orders || stored->at.id == 0)
        return;
    chain->at = stored->at;
    chain->spare = stored->spare;
    chains_keep_orders(chains, source, orders_summary_new(stored->orders));
}

void chains_doubt_assignment(struct chains *chains, const char *id)
{
    struct written_chain *chain = find(chains, FOLDER_ASSIGNMENTS, id);
    if (chain)
        chain->spare = 0;
}
