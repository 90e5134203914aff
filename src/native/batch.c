#include "batch.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"
#include "topofs/store/quota.h"

enum {
    FULL_BYTES = 256 * KIB,
    SHARED_BYTES = 512 * KIB,
    /* JSON may need six bytes to escape one byte of text. */
    ESCAPED = 6,
    EVENT_OVERHEAD = 384,
    DEAD_PARTS_PER_COMMIT = 500,
};

struct batch {
    struct replica *replica;
    struct journal_entry *entry;
    GPtrArray *changes; /* already swapped into the state: each has the records that it replaced */
    GPtrArray *writes;
    GHashTable *by_path;
    GArray *required; /* of struct zk_op, which own their paths and data */
    size_t bytes;
    bool stores_version;
    bool is_trial; /* it will not be committed */
};

static void op_clear(struct zk_op *op)
{
    g_free((char *)op->path);
    g_bytes_unref(op->data);
}

struct batch *batch_new(struct replica *replica, const struct head *head)
{
    struct batch *batch = g_new(struct batch, 1);
    *batch = (struct batch){
        .replica = replica,
        .entry = journal_entry_new(),
        .changes = g_ptr_array_new_with_free_func((GDestroyNotify)change_free),
        .writes = node_writes_new(),
        .by_path = g_hash_table_new(g_str_hash, g_str_equal),
        .required = g_array_new(false, false, sizeof(struct zk_op)),
    };
    g_array_set_clear_func(batch->required, (GDestroyNotify)op_clear);
    batch->entry->head = *head;
    batch->entry->head.commit++;
    batch->entry->previous = replica->head.writer;
    return batch;
}

void batch_free(struct batch *batch)
{
    journal_entry_free(batch->entry);
    g_ptr_array_unref(batch->changes);
    g_hash_table_unref(batch->by_path);
    g_ptr_array_unref(batch->writes);
    g_array_unref(batch->required);
    g_free(batch);
}

bool batch_is_empty(const struct batch *batch)
{
    return batch->bytes == 0;
}

bool batch_is_full(const struct batch *batch)
{
    return batch->bytes >= FULL_BYTES;
}

static bool uses_source(const struct topology *topology, int source)
{
    EACH (const struct version, version, topology->versions) {
        if (version->source == source)
            return true;
    }
    return false;
}

static void plan_versions(GPtrArray *writes, const struct change *change, GBytes *files,
                          const struct topology *old)
{
    const char *id = change->topology_id;
    if (change->spec)
        node_writes_add(writes, layout_version_path(FOLDER_SPECS, id, change->source),
                        spec_encode(change->spec), !files, true);
    if (change->spec && files)
        node_writes_add(writes, layout_version_path(FOLDER_FILES, id, change->source),
                        g_bytes_ref(files), false, false);
    /* The cleanup deletes the versions of a topology that is removed. */
    if (!old || !change->topology)
        return;
    EACH (const struct version, version, old->versions) {
        if (uses_source(change->topology, version->source))
            continue;
        node_writes_add(writes, layout_version_path(FOLDER_SPECS, id, version->source), NULL, true,
                        true);
        node_writes_add(writes, layout_version_path(FOLDER_FILES, id, version->source), NULL, true,
                        false);
    }
}

static void plan_topology(GPtrArray *writes, const struct replica *replica,
                          const struct change *change, GBytes *files)
{
    const struct state *state = replica->state;
    const char *id = change->topology_id;
    const struct topology_entry *entry = state_topology(state, id);
    if (change->parts & PART_TOPOLOGY)
        node_writes_add(writes, layout_path(FOLDER_TOPOLOGIES, id),
                        change->topology ? topology_encode(change->topology) : NULL, entry, true);
    if (change->assignment)
        chains_plan_assignment(&replica->chains, state, id, change->assignment, writes);
    else if (change->parts & PART_ASSIGNMENT)
        node_writes_add(writes, layout_path(FOLDER_ASSIGNMENTS, id), NULL, entry, true);
    if (change->parts & PART_ERRORS)
        node_writes_add(writes, layout_path(FOLDER_ERRORS, id), errors_encode(change->errors),
                        entry->errors->entries->len > 0, true);
    plan_versions(writes, change, files, entry ? entry->record : NULL);
}

static void plan_supervisor(GPtrArray *writes, const struct state *state,
                            const struct change *change)
{
    const char *id = change->supervisor_id;
    node_writes_add(writes, layout_path(FOLDER_SUPERVISORS, id),
                    change->supervisor ? supervisor_encode(change->supervisor) : NULL,
                    state_supervisor(state, id)->record, true);
    if (change->supervisor)
        return;
    node_writes_add(writes, layout_path(FOLDER_ORDERS, id), NULL, true, false);
    node_writes_add(writes, layout_path(FOLDER_FETCHES, id), NULL, true, false);
    node_writes_add(writes, layout_path(FOLDER_LEASES, id), NULL, true, false);
}

static size_t size_of(const struct node_write *write, bool with_journal)
{
    size_t size = strlen(write->path) + (write->data ? g_bytes_get_size(write->data) : 0);
    return ZK_OP_OVERHEAD + (with_journal && write->journaled ? 2 * size : size);
}

/* At most. An event may list a thousand workers, whose names need no escapes. */
static size_t escaped_length(const char *text)
{
    size_t length = strlen("\"\":,");
    for (; text && *text; text++)
        length += g_ascii_isprint(*text) && *text != '"' && *text != '\\' ? 1 : ESCAPED;
    return length;
}

static size_t size_of_all(const GPtrArray *writes, const GPtrArray *events, bool with_journal)
{
    size_t size = 0;
    EACH (const struct node_write, write, writes)
        size += size_of(write, with_journal);
    EACH (const struct event, event, events) {
        size += EVENT_OVERHEAD;
        for (guint i = 0; i < event->fields->len; i++)
            size += escaped_length(event->fields->pdata[i]);
    }
    return size;
}

/* Takes the writes. A node is written once, with the last of its values. */
static void merge(struct batch *batch, GPtrArray *writes)
{
    if (!batch->is_trial)
        chains_note_writes(&batch->replica->chains, writes);
    g_ptr_array_set_free_func(writes, NULL);
    EACH (struct node_write, write, writes) {
        struct node_write *earlier = g_hash_table_lookup(batch->by_path, write->path);
        if (earlier) {
            g_bytes_unref(earlier->data);
            earlier->data = g_steal_pointer(&write->data);
            node_write_free(write);
        } else {
            g_ptr_array_add(batch->writes, write);
            g_hash_table_insert(batch->by_path, write->path, write);
        }
    }
}

static GPtrArray *plan_change(const struct replica *replica, const struct change *change,
                              GBytes *files)
{
    GPtrArray *writes = node_writes_new();
    if (change->topology_id)
        plan_topology(writes, replica, change, files);
    if (change->supervisor_id)
        plan_supervisor(writes, replica->state, change);
    if (change->audited) {
        const struct event *event = change->events->pdata[0];
        node_writes_add(writes, numbered_path(FOLDER_AUDIT, event->seq), event_encode(event), false,
                        false);
    }
    return writes;
}

/* Leaves out of the change what it can do without, if it is too large with that. */
static GPtrArray *plan_change_to_fit(const struct replica *replica, struct change *change,
                                     GBytes *files)
{
    GPtrArray *writes = plan_change(replica, change, files);
    /*
     * What fits in format 1 must fit in format 2. The leader resolves the spec in a later commit.
     * That parses the text, which does not say that the files are a package.
     */
    if (files && change->spec && !(change->spec->keys & KEY_PACKAGE) &&
        size_of_all(writes, change->events, false) > BATCH_MOST_BYTES) {
        change->spec->is_resolved = false;
        g_ptr_array_unref(writes);
        writes = plan_change(replica, change, files);
    }
    /* Where the workers ran before is not worth refusing a move for. */
    if (change->assignment && size_of_all(writes, change->events, false) > BATCH_MOST_BYTES) {
        assignment_forget_moves(change->assignment);
        g_ptr_array_unref(writes);
        writes = plan_change(replica, change, files);
    }
    return writes;
}

/* Only a change that has a commit to itself may come near the limit. */
static bool has_room(const struct batch *batch, size_t size)
{
    return batch->bytes + size <= (batch_is_empty(batch) ? BATCH_MOST_BYTES : SHARED_BYTES);
}

/* Returns false if they do not fit. */
static bool add_writes(struct batch *batch, struct change *change, GBytes *files)
{
    g_autoptr(GPtrArray) writes = plan_change_to_fit(batch->replica, change, files);
    /* A first change that is too large for the journal is left out of it: other mounts reload. */
    bool reload =
        batch->entry->reload ||
        (batch->changes->len == 0 && size_of_all(writes, change->events, true) > BATCH_MOST_BYTES);
    size_t size = size_of_all(writes, change->events, !reload);
    if (!has_room(batch, size))
        return false;
    batch->entry->reload = reload;
    batch->stores_version |= change->spec != NULL;
    batch->bytes += size;
    merge(batch, writes);
    return true;
}

bool batch_fail_too_big(GError **error)
{
    return fail(error, FAULT_TOO_BIG,
                "together its records are over the limit of %d KiB, to stay under ZooKeeper's 1 "
                "MB: use fewer workers, shorter names or smaller files",
                BATCH_MOST_BYTES / KIB);
}

bool batch_add_change(struct batch *batch, struct change *taken, GBytes *files)
{
    SCOPED(change) *change = taken;
    if (!add_writes(batch, change, files))
        return false;
    g_ptr_array_extend_and_steal(batch->entry->events, change->events);
    change->events = events_new();
    change_swap(change, batch->replica->state);
    g_ptr_array_add(batch->changes, g_steal_pointer(&change));
    return true;
}

bool batch_add_own_change(struct batch *batch, struct change *change)
{
    if (!change)
        return true;
    g_autofree char *id = g_strdup(change->topology_id);
    bool alone = batch_is_empty(batch);
    if (batch_add_change(batch, change, NULL))
        return true;
    if (alone)
        log_error("%s cannot go on: its records would pass ZooKeeper's 1 MB. Kill it", id);
    return alone;
}

void batch_add_answer(struct batch *batch, const struct answer *answer)
{
    journal_entry_add_answer(batch->entry, answer);
    size_t length = MIN(strlen(answer->message), (size_t)4 * KIB);
    length += answer->warning ? strlen(answer->warning) : 0;
    length += answer->details ? strlen(answer->details) : 0;
    batch->bytes += EVENT_OVERHEAD + ESCAPED * length;
}

void batch_require(struct batch *batch, enum zk_op_kind kind, const char *path, GBytes *data,
                   int version)
{
    struct zk_op op = { kind, g_strdup(path), data ? g_bytes_ref(data) : NULL, version };
    g_array_append_val(batch->required, op);
    batch->bytes += ZK_OP_OVERHEAD + strlen(path) + (data ? g_bytes_get_size(data) : 0);
}

/* For writes that the journal does not repeat. */
static bool add_if_fitting(struct batch *batch, GPtrArray *writes)
{
    size_t size = 0;
    EACH (const struct node_write, write, writes)
        size += size_of(write, false);
    if (!has_room(batch, size))
        return false;
    batch->bytes += size;
    merge(batch, writes);
    return true;
}

static bool add_orders_of(struct batch *batch, const struct supervisor_entry *supervisor)
{
    g_autofree char *record_path = layout_path(FOLDER_SUPERVISORS, supervisor->id);
    const struct node_write *record = g_hash_table_lookup(batch->by_path, record_path);
    g_autoptr(GPtrArray) writes = node_writes_new();
    struct replica *replica = batch->replica;
    const struct head *head = &batch->entry->head;
    const struct orders_source source = { replica->state, supervisor, replica->cluster, head->term,
                                          head->writer.text };
    SCOPED(orders_summary) *summary =
        chains_plan_orders(&replica->chains, &source, !record || record->existed, writes);
    if (!add_if_fitting(batch, writes))
        return false;
    chains_keep_orders(&replica->chains, &source, g_steal_pointer(&summary));
    return true;
}

static bool add_list(struct batch *batch, const struct list_write *write)
{
    g_autoptr(GPtrArray) writes = node_writes_new();
    if (write->list)
        node_writes_add_folder(writes, FOLDER_ENDPOINTS);
    node_writes_add(writes, layout_path(FOLDER_ENDPOINTS, write->name),
                    write->list ? endpoint_list_encode(write->list) : NULL, write->existed, false);
    return add_if_fitting(batch, writes);
}

bool batch_add_lists(struct batch *batch)
{
    struct state *state = batch->replica->state;
    for (;;) {
        SCOPED(list_write) *write = state_take_list_write(state);
        if (!write)
            return true;
        if (!add_list(batch, write)) {
            state_doubt_list(state, write->name);
            return false;
        }
    }
}

guint batch_add_orders(struct batch *batch)
{
    struct state *state = batch->replica->state;
    g_assert(worklist_is_empty(&state->stale_lists));
    for (guint count = 0;; count++) {
        g_autofree char *id = worklist_take(&state->stale_orders);
        if (!id)
            return count;
        const struct supervisor_entry *supervisor = state_supervisor(state, id);
        if (supervisor && supervisor->record && !add_orders_of(batch, supervisor)) {
            worklist_add(&state->stale_orders, id);
            return count;
        }
    }
}

bool batch_adds_supervisor(const struct batch *batch)
{
    EACH (const struct node_write, write, batch->writes) {
        if (!write->existed && g_str_has_prefix(write->path, FOLDER_SUPERVISORS "/"))
            return true;
    }
    return false;
}

void batch_add_dead_parts(struct batch *batch)
{
    GQueue *dead = &batch->replica->chains.dead_parts;
    for (int i = 0; i < DEAD_PARTS_PER_COMMIT && dead->head; i++) {
        g_autoptr(GPtrArray) writes = node_writes_new();
        node_writes_add(writes, g_strdup(dead->head->data), NULL, true, false);
        if (!add_if_fitting(batch, writes))
            return;
        g_free(g_queue_pop_head(dead));
    }
}

/* A set at ZK_ANY_VERSION fences nobody, so we create the head again before its version wraps. */
static bool creates_head(const struct replica *replica)
{
    return replica->head_version == NO_NODE_VERSION || replica->head_version == ZK_LAST_VERSION;
}

static void require_head(struct batch *batch, GBytes *head)
{
    const struct replica *replica = batch->replica;
    if (replica->head_version == ZK_LAST_VERSION)
        batch_require(batch, ZK_DELETE, NODE_HEAD, NULL, ZK_LAST_VERSION);
    if (creates_head(replica))
        batch_require(batch, ZK_CREATE, NODE_HEAD, head, 0);
    else
        batch_require(batch, ZK_SET, NODE_HEAD, head, (int)replica->head_version);
}

/*
 * These two operations fence off a deposed leader: the head must still have the version that we
 * know, and the entry must not exist yet. Returns the size of the entry.
 */
static size_t require_journal(struct batch *batch)
{
    const struct replica *replica = batch->replica;
    struct journal_entry *entry = batch->entry;
    entry->head.seq = replica->state->seq;
    entry->head.format = replica->state->format;
    EACH (const struct node_write, write, batch->writes) {
        if (write->journaled && !entry->reload)
            journal_entry_add_record(entry, write->path, write->data);
    }
    g_autoptr(GBytes) head = head_encode(&entry->head);
    g_autoptr(GBytes) encoded = journal_entry_encode(entry);
    g_autofree char *path = numbered_path(FOLDER_JOURNAL, entry->head.commit);
    require_head(batch, head);
    batch_require(batch, ZK_CREATE, path, encoded, 0);
    return g_bytes_get_size(encoded);
}

static GArray *list_ops(const struct batch *batch)
{
    GArray *ops = g_array_new(false, false, sizeof(struct zk_op));
    g_array_append_vals(ops, batch->required->data, batch->required->len);
    EACH (const struct node_write, write, batch->writes) {
        struct zk_op op = { ZK_DELETE, write->path, write->data, ZK_ANY_VERSION };
        if (write->data)
            op.kind = write->existed ? ZK_SET : ZK_CREATE;
        if (write->data || write->existed)
            g_array_append_val(ops, op);
    }
    return ops;
}

/*
 * A node that someone has created or deleted by hand must not stop the cluster. So this changes the
 * refused operation to suit what is there. Returns false if the refusal had another cause.
 */
static bool adapt(GArray *ops, size_t index, enum zk_result result)
{
    struct zk_op *op = &g_array_index(ops, struct zk_op, index);
    if (op->kind == ZK_DELETE && (result == ZK_NO_NODE || result == ZK_NOT_EMPTY))
        g_array_remove_index(ops, (guint)index);
    else if (op->kind == ZK_SET && result == ZK_NO_NODE)
        op->kind = ZK_CREATE;
    else if (op->kind == ZK_CREATE && result == ZK_EXISTS)
        op->kind = ZK_SET;
    else
        return false;
    return true;
}

static enum zk_result send_ops(const struct batch *batch, struct zk *zk, const char **culprit)
{
    g_autoptr(GArray) ops = list_ops(batch);
    enum quota_use use = batch->stores_version ? QUOTA_NEW_VERSION : QUOTA_UPKEEP;
    for (guint tries = 2 * ops->len;; tries--) {
        size_t index = 0;
        enum zk_result result =
            quota_commit(zk, use, &g_array_index(ops, struct zk_op, 0), ops->len, &index);
        *culprit = g_array_index(ops, struct zk_op, index).path;
        if (index < batch->required->len || tries == 0 || !adapt(ops, index, result))
            return result;
    }
}

static void undo(const struct batch *batch)
{
    struct state *state = batch->replica->state;
    chains_clear(&batch->replica->chains);
    for (guint i = batch->changes->len; i-- > 0;)
        change_swap(batch->changes->pdata[i], state);
    EACH (const struct node_write, write, batch->writes) {
        if (g_str_has_prefix(write->path, FOLDER_ORDERS "/"))
            worklist_add(&state->stale_orders, write->path + strlen(FOLDER_ORDERS "/"));
        if (g_str_has_prefix(write->path, FOLDER_ENDPOINTS "/"))
            state_doubt_list(state, write->path + strlen(FOLDER_ENDPOINTS "/"));
    }
}

enum zk_result batch_commit(struct batch *batch, struct zk *zk, const char **culprit)
{
    int64_t began = g_get_monotonic_time();
    size_t size = require_journal(batch);
    enum zk_result result = send_ops(batch, zk, culprit);
    if (result != ZK_OK) {
        undo(batch);
        return result;
    }
    struct replica *replica = batch->replica;
    replica->head_version = creates_head(replica) ? 0 : zk_next_version((int)replica->head_version);
    replica->update->commit_micros = g_get_monotonic_time() - began;
    replica_advance(replica, batch->entry, size);
    return ZK_OK;
}

enum zk_result batch_try_change(struct replica *replica, struct zk *zk, struct change *change,
                                GBytes *files)
{
    SCOPED(batch) *batch = batch_new(replica, &replica->head);
    batch->is_trial = true;
    if (!add_writes(batch, change, files))
        return ZK_TOO_BIG;
    if (!batch->stores_version)
        return ZK_OK;
    require_journal(batch);
    g_autoptr(GArray) ops = list_ops(batch);
    bool has_room = quota_admits_version(zk, &g_array_index(ops, struct zk_op, 0), ops->len);
    return has_room ? ZK_OK : ZK_OVER_QUOTA;
}
