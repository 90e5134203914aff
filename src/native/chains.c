#include "chains.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/store/chain.h"
#include "topofs/store/orders_summary.h"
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

bool chains_allowed_for(const struct chains *chains, const struct state *state,
                        const struct supervisor_entry *supervisor)
{
    return are_allowed(chains, state) && !supervisor->too_old &&
           supervisor->record->format >= FORMAT_2;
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
                                  ? assignment_diff(entry->assignment, assignment)
                                  : NULL;
    if (patch && chain_has_room(assignment->chain, chain->spare, patch)) {
        assignment->chain.part++;
        node_writes_add(writes, chain_part_path(path, assignment->chain), g_steal_pointer(&patch),
                        false, true);
    } else {
        assignment->chain = is_chained ? chain_begin() : (struct chain_position){ 0 };
        node_writes_add(writes, g_steal_pointer(&path), assignment_encode(assignment), entry, true);
    }
    if (is_chained)
        plan_head(id, assignment->chain, writes);
}

/* A supervisor that follows no orders may have found a part missing, or damaged. */
static bool may_lack_parts(const struct supervisor_entry *supervisor)
{
    return supervisor->report && supervisor->report->orders_seq == 0;
}

void chains_plan_orders(const struct chains *chains, const struct state *state,
                        const struct supervisor_entry *supervisor, struct orders *orders,
                        bool existed, GPtrArray *writes)
{
    g_autofree char *path = layout_path(FOLDER_ORDERS, supervisor->id);
    orders->allows_chains = chains_allowed_for(chains, state, supervisor);
    if (!orders->allows_chains || orders->workers->len < chains->least_workers) {
        node_writes_add(writes, g_steal_pointer(&path), orders_encode(orders), existed, false);
        return;
    }
    chain_strip_orders(orders);
    const struct written_chain *chain = find(chains, FOLDER_ORDERS, supervisor->id);
    bool goes_on = chain && chain->orders && !may_lack_parts(supervisor);
    g_autoptr(GBytes) patch = goes_on ? orders_summary_diff(chain->orders, orders) : NULL;
    struct chain_head head = { .beat.orders_seq = orders->seq };
    GBytes *part = NULL;
    if (goes_on && !patch) {
        head.last = chain->at;
    } else if (patch && chain_has_room(chain->at, chain->spare, patch)) {
        head.last = (struct chain_position){ chain->at.id, chain->at.part + 1 };
        part = g_steal_pointer(&patch);
    } else {
        head.last = chain_begin();
        part = orders_encode(orders);
    }
    if (part && head.last.part == 0)
        node_writes_add_folder(writes, FOLDER_ORDER_PARTS);
    if (part)
        node_writes_add(writes, chain_part_path(path, head.last), part, false, false);
    node_writes_add(writes, g_steal_pointer(&path), chain_head_encode(&head), existed, false);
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

void chains_keep_orders(struct chains *chains, const char *supervisor, struct orders *orders)
{
    struct written_chain *chain = find(chains, FOLDER_ORDERS, supervisor);
    if (!chain) {
        orders_free(orders);
        return;
    }
    orders_summary_free(chain->orders);
    chain->orders = orders_summary_new(orders);
}

void chains_continue_orders(struct chains *chains, const char *supervisor,
                            struct orders_reader *stored)
{
    struct written_chain *chain = find(chains, FOLDER_ORDERS, supervisor);
    if (!chain || chain->orders || stored->at.id == 0)
        return;
    chain->at = stored->at;
    chain->spare = stored->spare;
    chain->orders = orders_summary_new(g_steal_pointer(&stored->orders));
}

void chains_doubt_assignment(struct chains *chains, const char *id)
{
    struct written_chain *chain = find(chains, FOLDER_ASSIGNMENTS, id);
    if (chain)
        chain->spare = 0;
}
