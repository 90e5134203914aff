/* The leader's round: gather what waits, let the core decide each, and commit them as one. */
#include "batch.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/quota.h"

/* How long reviews may keep a command or an alarm that comes meanwhile waiting. */
enum {
    REVIEWS_PER_COMMIT = 200
};

static void request_free(struct request *request)
{
    g_free(request->name);
    g_clear_pointer(&request->command, command_free);
    g_clear_error(&request->error);
    g_free(request);
}

void stored_ids_clear(struct stored_ids *stored_ids)
{
    g_clear_pointer(&stored_ids->topologies, g_hash_table_unref);
    g_clear_pointer(&stored_ids->assignments, g_hash_table_unref);
    g_clear_pointer(&stored_ids->supervisors, g_hash_table_unref);
}

void backlog_clear(struct backlog *backlog)
{
    g_queue_clear_full(&backlog->requests, (GDestroyNotify)request_free);
    g_queue_clear_full(&backlog->delayed_events, (GDestroyNotify)delayed_event_free);
    g_queue_clear_full(&backlog->repairs, (GDestroyNotify)repair_free);
    stored_ids_clear(&backlog->stored_ids);
    g_queue_clear_full(&backlog->unchecked, g_free);
    g_queue_clear_full(&backlog->unchecked_supervisors, g_free);
    g_clear_pointer(&backlog->no_room, g_free);
}

static int compare_ages(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    int64_t left = ((const struct request *)a)->created;
    int64_t right = ((const struct request *)b)->created;
    return (left > right) - (left < right);
}

static bool read_requests(struct engine *engine)
{
    struct backlog *backlog = &engine->backlog;
    g_autoptr(GPtrArray) names = engine_list(engine, FOLDER_REQUESTS, true);
    if (!names)
        return false;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(FOLDER_REQUESTS, name));
    g_autoptr(GArray) nodes = engine_get_many(engine, paths, false);
    if (!nodes)
        return false;

    backlog->requests_changed = false;
    for (guint i = 0; i < nodes->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        if (!node->data)
            continue;
        struct request *request = g_new0(struct request, 1);
        request->name = g_strdup(names->pdata[i]);
        request->created = node->created;
        request->command = request_decode(node->data, &request->error);
        g_queue_push_tail(&backlog->requests, request);
    }
    g_queue_sort(&backlog->requests, compare_ages, NULL);
    return true;
}

/* False if it must wait for the next commit. */
static bool add_internal(struct batch *batch, struct change *change)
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

/* A wait of 0 ends in its command's commit, or at its alarm if that commit is full. */
static void add_end_of_wait(struct engine *engine, struct batch *batch,
                            const struct command *command)
{
    const struct state *state = engine->replica.state;
    const struct topology_entry *entry = state_named(state, command->name);
    enum trigger end = command->verb == VERB_KILL ? ON_REMOVE : ON_DO_REBALANCE;
    add_internal(batch, core_fire(state, entry->id, end, clock_moment()));
}

static void add_refusal(struct batch *batch, const char *name, const GError *error)
{
    batch_add_answer(batch,
                     &(struct answer){ (char *)name, fault_of(error), error->message, NULL });
}

/* False if it must wait for the next commit. A refusal is committed too, and so fenced. */
static bool add_command(struct engine *engine, struct batch *batch, const char *name,
                        const struct command *command)
{
    g_autoptr(GError) error = NULL;
    bool alone = batch_is_empty(batch);
    struct change *change = core_command(engine->replica.state, command, clock_moment(), &error);
    if (change && change->spec && engine->backlog.no_room) {
        g_clear_pointer(&change, change_free);
        fail(&error, FAULT_NO_ROOM, "%s, or kill a topology", engine->backlog.no_room);
    }
    g_autofree char *outcome = change ? g_strdup(change->outcome) : NULL;
    g_autofree char *warning = change ? g_strdup(change->warning) : NULL;
    if (change && !batch_add_change(batch, change, command->files)) {
        if (!alone)
            return false;
        fail(&error, FAULT_TOO_BIG,
             "together its records are over the limit of %d KiB, to stay under ZooKeeper's 1 MB: "
             "use fewer workers, shorter names or smaller files",
             BATCH_MOST_BYTES / KIB);
    }
    if (error)
        add_refusal(batch, name, error);
    else
        batch_add_answer(batch, &(struct answer){ (char *)name, FAULT_NONE, outcome, warning });
    if (!error && (command->verb == VERB_KILL || command->verb == VERB_REBALANCE))
        add_end_of_wait(engine, batch, command);
    return true;
}

static void add_tickets(struct engine *engine, struct batch *batch)
{
    for (const GList *link = engine->tickets.head; link && !batch_is_full(batch);
         link = link->next) {
        struct ticket *ticket = link->data;
        if (ticket->stage != TICKET_QUEUED)
            continue;
        ticket_name(engine, ticket);
        if (!add_command(engine, batch, ticket->request, ticket->command))
            return;
        ticket->stage = TICKET_COMMITTING;
        ticket->commit = engine->replica.head.commit + 1;
    }
}

/* Its sender may withdraw a request until the commit, which then fails on this delete. */
static void add_requests(struct engine *engine, struct batch *batch)
{
    GQueue *requests = &engine->backlog.requests;
    while (requests->head && !batch_is_full(batch)) {
        const struct request *request = requests->head->data;
        if (request->error)
            add_refusal(batch, request->name, request->error);
        else if (!add_command(engine, batch, request->name, request->command))
            return;
        g_autofree char *path = layout_path(FOLDER_REQUESTS, request->name);
        batch_require(batch, ZK_DELETE, path, NULL, ZK_ANY_VERSION);
        request_free(g_queue_pop_head(requests));
    }
}

static void add_repairs(struct engine *engine, struct batch *batch)
{
    GQueue *repairs = &engine->backlog.repairs;
    const struct state *state = engine->replica.state;
    while (repairs->head && !batch_is_full(batch)) {
        const struct repair *repair = repairs->head->data;
        if (!add_internal(batch, core_repair(state, repair->id, repair->damage, clock_moment())))
            return;
        repair_free(g_queue_pop_head(repairs));
    }
}

/* Gives how many it has dealt with. They stay queued until the commit has worked. */
static guint add_delayed_events(struct engine *engine, struct batch *batch)
{
    guint count = 0;
    for (const GList *link = engine->backlog.delayed_events.head; link && !batch_is_full(batch);
         link = link->next, count++) {
        const struct delayed_event *delayed_event = link->data;
        if (!add_internal(batch, core_fire(engine->replica.state, delayed_event->topology_id,
                                           delayed_event->trigger, clock_moment())))
            break;
    }
    return count;
}

static void add_reviews(struct engine *engine, struct batch *batch)
{
    struct state *state = engine->replica.state;
    for (int i = 0; i < REVIEWS_PER_COMMIT && core_has_work(state) && !batch_is_full(batch); i++) {
        struct change *change = core_next(state, clock_moment());
        g_autofree char *topology_id = change ? g_strdup(change->topology_id) : NULL;
        g_autofree char *supervisor_id = change ? g_strdup(change->supervisor_id) : NULL;
        if (add_internal(batch, change))
            continue;
        if (topology_id)
            worklist_add(&state->dirty_topologies, topology_id);
        else
            worklist_add(&state->dirty_supervisors, supervisor_id);
        return;
    }
}

/* `can_shrink`: it had commands or alarms, which may free room, and may have had other work. */
static bool recover(struct engine *engine, const struct batch *batch, enum zk_result result,
                    const char *culprit, bool can_shrink)
{
    for (const GList *link = engine->tickets.head; link && result != ZK_LOST; link = link->next) {
        struct ticket *ticket = link->data;
        if (ticket->stage == TICKET_COMMITTING)
            ticket->stage = TICKET_QUEUED;
    }
    if (result == ZK_OVER_QUOTA && batch_stores_version(batch))
        engine->backlog.no_room = quota_explain(engine->config.zk);
    engine->backlog.is_urgent_only = result == ZK_OVER_QUOTA && can_shrink;
    bool withdrawn = result == ZK_NO_NODE && g_str_has_prefix(culprit, FOLDER_REQUESTS "/");
    if (withdrawn || engine->backlog.no_room || engine->backlog.is_urgent_only) {
        g_queue_clear_full(&engine->backlog.requests, (GDestroyNotify)request_free);
        engine->backlog.requests_changed = true;
        return true;
    }
    if (result != ZK_AWAY && result != ZK_LOST)
        log_warning("a commit was refused at %s: %s", culprit, zk_result_text(result));
    return engine_detach(engine, result);
}

static bool commit_next(struct engine *engine)
{
    SCOPED(batch) *batch = batch_new(engine, &engine->replica.head);
    bool is_urgent_only = engine->backlog.is_urgent_only;
    engine->backlog.is_urgent_only = false;
    if (!is_urgent_only)
        add_repairs(engine, batch);
    guint delayed_events = add_delayed_events(engine, batch);
    add_requests(engine, batch);
    add_tickets(engine, batch);
    g_clear_pointer(&engine->backlog.no_room, g_free);
    bool can_shrink = !is_urgent_only && !batch_is_empty(batch);
    if (!is_urgent_only)
        add_reviews(engine, batch);
    batch_add_orders(batch);

    const char *culprit = NULL;
    enum zk_result result = batch_is_empty(batch) ? ZK_OK : batch_commit(batch, &culprit);
    for (guint i = 0; result == ZK_OK && i < delayed_events; i++)
        delayed_event_free(g_queue_pop_head(&engine->backlog.delayed_events));
    bool going_on = result == ZK_OK || recover(engine, batch, result, culprit, can_shrink);
    engine_publish(engine);
    return going_on;
}

/* An entry outlives a whole interval, so that a mount can load or catch up beside busy writers. */
void lead_plan_cleanup(struct engine *engine)
{
    const struct replica *replica = &engine->replica;
    engine->backlog.first_kept = replica->head.commit + 1 - MAX(replica->entry_sizes.length, 1);
    engine->backlog.next_cleanup = clock_steady() + engine->settings->cleanup_interval;
}

static void request_cleanup(struct engine *engine)
{
    struct cleanup_request *request = g_new(struct cleanup_request, 1);
    *request = (struct cleanup_request){
        .term_version = engine->election.term_version,
        .first_kept = engine->backlog.first_kept,
        .audit_retention = engine->settings->audit_retention,
    };
    mailbox_post(engine->config.cleanup_requests, request);
    lead_plan_cleanup(engine);
}

static bool has_queued_ticket(const struct engine *engine)
{
    for (const GList *link = engine->tickets.head; link; link = link->next) {
        if (((const struct ticket *)link->data)->stage == TICKET_QUEUED)
            return true;
    }
    return false;
}

bool lead_has_work(const struct engine *engine)
{
    const struct backlog *backlog = &engine->backlog;
    const struct state *state = engine->replica.state;
    return backlog->requests_changed || backlog->requests.head || backlog->delayed_events.head ||
           backlog->repairs.head || has_queued_ticket(engine) || core_has_work(state) ||
           !worklist_is_empty(&state->stale_orders);
}

bool lead_work(struct engine *engine)
{
    struct backlog *backlog = &engine->backlog;
    if (clock_steady() >= backlog->next_cleanup)
        request_cleanup(engine);
    if (backlog->requests_changed && !backlog->requests.head && !read_requests(engine))
        return false;
    if (backlog->stored_ids.topologies && !backlog->repairs.head && !repairs_find(engine))
        return false;
    return !lead_has_work(engine) || commit_next(engine);
}
