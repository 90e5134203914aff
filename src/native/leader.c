#include "leader.h"

#include "batch.h"
#include "cleanup.h"
#include "cluster_root.h"
#include "command_runner.h"
#include "damage_search.h"
#include "fences.h"
#include "migration.h"
#include "object_claim.h"
#include "orders_check.h"
#include "requests.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/store/quota.h"

/* This bounds how long a command or a delayed event can wait behind reconciling. */
enum {
    RECONCILES_PER_COMMIT = 200
};

/*
 * A long write, or the loss of many hosts, takes many commits, each of which may change a little on
 * every host. So the orders wait for the next of those, and each host hears of many at once.
 */
#define WAIT_FOR_NEXT_LINES (SECOND / 4)
#define LONGEST_WAIT_OF_ORDERS SECOND

struct leader {
    struct session *session;
    const struct election *election;
    struct replica *replica;
    struct pending_commands *commands;
    struct mailbox *cleanup_requests;
    int term_version;
    msec leading_since;

    /* What waits for a commit, besides this mount's commands and the core's dirty records. */
    GQueue requests; /* of struct forwarded_request */
    bool requests_changed;
    GQueue delayed_events;
    struct damage_search damage_search;
    struct worklist unmigrated; /* topologies that may have a spec as format 1 stores it */
    struct worklist unchecked;  /* supervisors whose orders an earlier leader wrote */
    msec next_lines_due;        /* until then, the rest of a write is expected */
    msec orders_due;            /* when the stale orders can wait no longer, or NEVER */
    guint overdue_orders;       /* how many of those have yet to be written, since that time */

    /*
     * Says why, if the last commit was over the quota, and is otherwise NULL. The next commit then
     * has only what may free room: it neither reconciles nor repairs, and refuses new versions.
     */
    char *no_room;

    msec next_cleanup;
    int64_t first_kept;           /* the oldest journal entry that the next cleanup keeps */
    struct stored_ids stored_ids; /* from the last cleanup, until we have searched for damage */
};

/*
 * We choose now what the next cleanup keeps. Each entry thus lasts for at least one interval, which
 * lets another mount load or catch up however fast we commit.
 */
static void plan_cleanup(struct leader *leader)
{
    const struct replica *replica = leader->replica;
    leader->first_kept = replica->head.commit + 1 - MAX(replica->entry_sizes.length, 1);
    leader->next_cleanup = clock_steady() + leader->session->config->settings->cleanup_interval;
}

static void take_over_state(struct state *state)
{
    struct moment now = clock_moment();
    state_take_over(state, now.steady);
    EACH_VALUE (const struct topology_entry, entry, state->topologies) {
        SCOPED(change) *change = core_fire(state, entry->id, ON_STARTUP, now);
        if (change)
            change_swap(change, state);
    }
}

struct leader *leader_new(const struct election *election, struct replica *replica,
                          struct pending_commands *commands, struct mailbox *cleanup_requests,
                          int term_version)
{
    struct leader *leader = g_new(struct leader, 1);
    *leader = (struct leader){
        .session = election->session,
        .election = election,
        .replica = replica,
        .commands = commands,
        .cleanup_requests = cleanup_requests,
        .term_version = term_version,
        .leading_since = clock_steady(),
        .requests_changed = true,
        .orders_due = NEVER,
    };
    plan_cleanup(leader);
    take_over_state(replica->state);
    worklist_init(&leader->unchecked);
    EACH_VALUE (const struct supervisor_entry, supervisor, replica->state->supervisors)
        worklist_add(&leader->unchecked, supervisor->id);
    worklist_init(&leader->unmigrated);
    if (replica->head.format >= FORMAT_2)
        migration_queue_all(&leader->unmigrated, leader->replica->state);
    return leader;
}

void leader_free(struct leader *leader)
{
    g_queue_clear_full(&leader->requests, (GDestroyNotify)forwarded_request_free);
    g_queue_clear_full(&leader->delayed_events, (GDestroyNotify)delayed_event_free);
    damage_search_clear(&leader->damage_search);
    worklist_destroy(&leader->unmigrated);
    worklist_destroy(&leader->unchecked);
    stored_ids_clear(&leader->stored_ids);
    chains_clear(&leader->replica->chains);
    g_free(leader->no_room);
    g_free(leader);
}

void leader_add_delayed_event(struct leader *leader, struct delayed_event *delayed_event)
{
    g_queue_push_tail(&leader->delayed_events, delayed_event);
}

void leader_take_stored_ids(struct leader *leader, struct stored_ids *stored_ids)
{
    stored_ids_clear(&leader->stored_ids);
    leader->stored_ids = *stored_ids;
    *stored_ids = (struct stored_ids){ 0 };
}

void leader_mark_requests_changed(struct leader *leader)
{
    leader->requests_changed = true;
}

static msec next_orders(const struct leader *leader)
{
    bool are_stale = !worklist_is_empty(&leader->replica->state->stale_orders);
    if (leader->overdue_orders > 0)
        return 0;
    return are_stale ? MIN(leader->next_lines_due, leader->orders_due) : NEVER;
}

msec leader_next_work(const struct leader *leader)
{
    return MIN(leader->next_cleanup, next_orders(leader));
}

static void request_cleanup(struct leader *leader)
{
    struct cleanup_request *request = g_new(struct cleanup_request, 1);
    *request = (struct cleanup_request){
        .kind = CLEANUP_RUN,
        .term_version = leader->term_version,
        .leading_since = leader->leading_since,
        .first_kept = leader->first_kept,
        .audit_retention = leader->session->config->settings->audit_retention,
    };
    mailbox_post(leader->cleanup_requests, request);
    plan_cleanup(leader);
}

/* A write to `term` by hand fences off our own cleanup. We then detach, to begin a new term. */
static bool check_term(const struct leader *leader)
{
    int version = 0;
    return election_read_term(leader->session, &version) &&
           (version == leader->term_version || session_detach(leader->session, ZK_BAD_VERSION));
}

static bool search_for_damage(struct leader *leader)
{
    bool searched = damage_search_run(&leader->damage_search, leader->session,
                                      leader->replica->state, &leader->stored_ids);
    chains_check_quota(&leader->replica->chains, leader->session->zk, leader->replica->state);
    state_check_lists(leader->replica->state, leader->stored_ids.endpoints);
    stored_ids_clear(&leader->stored_ids);
    return searched && cluster_root_restore_folders(leader->session) && check_term(leader);
}

bool leader_gather(struct leader *leader)
{
    if (clock_steady() >= leader->next_cleanup)
        request_cleanup(leader);
    struct chains *chains = &leader->replica->chains;
    if (!chains->by_record && !chains_load(chains, leader->session, leader->replica->state))
        return false;
    if (!orders_check_some(&leader->unchecked, leader->session, leader->replica) ||
        !fences_read(leader->session, leader->replica->state))
        return false;
    if (leader->requests_changed && !leader->requests.head) {
        if (!requests_read(leader->session, &leader->requests))
            return false;
        leader->requests_changed = false;
    }
    if (leader->stored_ids.topologies && !leader->damage_search.found.head)
        return search_for_damage(leader);
    return true;
}

static bool has_urgent_work(const struct leader *leader)
{
    const struct state *state = leader->replica->state;
    return leader->requests_changed || leader->requests.head || leader->delayed_events.head ||
           leader->damage_search.found.head || pending_commands_first_queued(leader->commands) ||
           core_has_work(state) || clock_steady() >= next_orders(leader) ||
           !worklist_is_empty(&state->stale_lists) || !worklist_is_empty(&state->unfenced) ||
           leader->replica->chains.dead_parts.head;
}

bool leader_has_work(const struct leader *leader)
{
    return has_urgent_work(leader) || !worklist_is_empty(&leader->unchecked) ||
           !worklist_is_empty(&leader->unmigrated);
}

static void add_own_commands(struct leader *leader, struct command_runner *runner)
{
    while (!batch_is_full(runner->batch)) {
        struct pending_command *pending = pending_commands_first_queued(leader->commands);
        if (!pending)
            return;
        pending_command_begin_attempt(pending, leader->session);
        if (!command_runner_add(runner, pending->request, pending->command))
            return;
        pending_command_set_committing(pending, leader->replica->head.commit + 1);
    }
}

/* The sender may withdraw a request until we commit. The delete here then fails the commit. */
static void add_requests(struct leader *leader, struct command_runner *runner)
{
    struct batch *batch = runner->batch;
    GQueue *requests = &leader->requests;
    while (requests->head && !batch_is_full(batch)) {
        const struct forwarded_request *request = requests->head->data;
        if (request->error)
            command_runner_refuse(runner, request->name, request->error);
        else if (!command_runner_add(runner, request->name, request->command))
            return;
        g_autofree char *path = layout_path(FOLDER_REQUESTS, request->name);
        batch_require(batch, ZK_DELETE, path, NULL, ZK_ANY_VERSION);
        forwarded_request_free(g_queue_pop_head(requests));
    }
}

static void add_commands(struct leader *leader, struct batch *batch)
{
    g_autofree char *no_room = g_steal_pointer(&leader->no_room);
    struct command_runner runner = { batch, leader->replica, leader->session->zk, no_room,
                                     .unmigrated = &leader->unmigrated };
    add_requests(leader, &runner);
    add_own_commands(leader, &runner);
    if (runner.has_ended_write)
        leader->next_lines_due = leader->orders_due = 0;
    else if (runner.has_cut_write)
        leader->next_lines_due = clock_steady() + WAIT_FOR_NEXT_LINES;
}

static bool orders_may_wait(const struct leader *leader, const struct batch *batch, msec now)
{
    const struct state *state = leader->replica->state;
    bool more_follows =
        now < leader->next_lines_due || (batch_is_full(batch) && core_has_work(state));
    return more_follows && leader->overdue_orders == 0 && now < leader->orders_due &&
           !batch_adds_supervisor(batch) && !state_needs_orders_now(state);
}

static void add_orders(struct leader *leader, struct batch *batch)
{
    msec now = clock_steady();
    bool may_wait = orders_may_wait(leader, batch, now);
    guint written = batch_add_lists(batch) && !may_wait ? batch_add_orders(batch) : 0;
    if (worklist_is_empty(&leader->replica->state->stale_orders)) {
        leader->overdue_orders = 0;
        leader->orders_due = NEVER;
    } else if (leader->overdue_orders > 0) {
        /* What has gone stale meanwhile waits for its own turn, so that reconciling gets one. */
        leader->overdue_orders -= MIN(written, leader->overdue_orders);
        leader->orders_due = now + LONGEST_WAIT_OF_ORDERS;
    } else {
        leader->orders_due = may_wait ? MIN(leader->orders_due, now + LONGEST_WAIT_OF_ORDERS) : now;
    }
}

static void add_repairs(struct leader *leader, struct batch *batch)
{
    GQueue *found = &leader->damage_search.found;
    const struct state *state = leader->replica->state;
    while (found->head && !batch_is_full(batch)) {
        const struct damaged_record *record = found->head->data;
        chains_doubt_assignment(&leader->replica->chains, record->id);
        if (!batch_add_own_change(batch,
                                  core_repair(state, record->id, record->damage, clock_moment())))
            return;
        damaged_record_free(g_queue_pop_head(found));
    }
}

/* Returns how many events it has handled. They stay queued until the commit has succeeded. */
static guint add_delayed_events(struct leader *leader, struct batch *batch)
{
    guint count = 0;
    for (const GList *link = leader->delayed_events.head; link && !batch_is_full(batch);
         link = link->next, count++) {
        const struct delayed_event *delayed_event = link->data;
        if (!batch_add_own_change(batch,
                                  core_fire(leader->replica->state, delayed_event->topology_id,
                                            delayed_event->trigger, clock_moment())))
            break;
    }
    return count;
}

static void add_reconciles(struct leader *leader, struct batch *batch)
{
    struct state *state = leader->replica->state;
    for (int i = 0; i < RECONCILES_PER_COMMIT && core_has_work(state) && !batch_is_full(batch);
         i++) {
        struct change *change = core_next(state, clock_moment());
        g_autofree char *topology_id = change ? g_strdup(change->topology_id) : NULL;
        g_autofree char *supervisor_id = change ? g_strdup(change->supervisor_id) : NULL;
        if (batch_add_own_change(batch, change))
            continue;
        if (topology_id)
            worklist_add(&state->dirty_topologies, topology_id);
        else
            worklist_add(&state->dirty_supervisors, supervisor_id);
        return;
    }
}

/* The root's format changes in the same commit as the head's, so no crash can leave them apart. */
static void add_upgrade(struct leader *leader, struct batch *batch)
{
    const struct replica *replica = leader->replica;
    g_assert(replica->head.format == FORMAT_1 && replica->state->format == FORMAT_2);
    g_autoptr(GBytes) root = root_encode(replica->cluster, FORMAT_2);
    batch_require(batch, ZK_SET, NODE_ROOT, root, ZK_ANY_VERSION);
    election_move_to_format_2(leader->election, batch);
}

/*
 * After a failed commit, either prepares another try or detaches. `can_shrink` says that the batch
 * had commands or delayed events, which may free room, and that we could try those by themselves.
 */
static void recover(struct leader *leader, enum zk_result result, const char *culprit,
                    bool can_shrink)
{
    if (result != ZK_LOST)
        pending_commands_requeue(leader->commands);
    if (result == ZK_OVER_QUOTA && can_shrink)
        leader->no_room = quota_explain(leader->session->zk);
    bool withdrawn = (result == ZK_NO_NODE && g_str_has_prefix(culprit, FOLDER_REQUESTS "/")) ||
                     object_claim_is_lost(result, culprit);
    if (withdrawn || leader->no_room) {
        g_queue_clear_full(&leader->requests, (GDestroyNotify)forwarded_request_free);
        leader->requests_changed = true;
        return;
    }
    if (result != ZK_AWAY && result != ZK_LOST)
        log_warning("a commit was refused at %s: %s", culprit, zk_result_text(result));
    session_detach(leader->session, result);
}

static void commit_urgent_work(struct leader *leader)
{
    SCOPED(batch) *batch = batch_new(leader->replica, &leader->replica->head);
    bool has_room = !leader->no_room;
    if (leader->overdue_orders == 0 && clock_steady() >= leader->orders_due)
        leader->overdue_orders = worklist_length(&leader->replica->state->stale_orders);
    if (has_room)
        add_repairs(leader, batch);
    guint delayed_events = add_delayed_events(leader, batch);
    add_commands(leader, batch);
    bool can_shrink = has_room && !batch_is_empty(batch);
    /* Overdue orders may take several commits, which must have room for them. */
    if (has_room && leader->overdue_orders == 0)
        add_reconciles(leader, batch);
    add_orders(leader, batch);
    batch_add_dead_parts(batch);
    bool upgrades = leader->replica->state->format != leader->replica->head.format;
    if (upgrades)
        add_upgrade(leader, batch);

    const char *culprit = NULL;
    enum zk_result result =
        batch_is_empty(batch) ? ZK_OK : batch_commit(batch, leader->session->zk, &culprit);
    if (result != ZK_OK) {
        recover(leader, result, culprit, can_shrink);
        return;
    }
    if (upgrades)
        migration_queue_all(&leader->unmigrated, leader->replica->state);
    for (guint i = 0; i < delayed_events; i++)
        delayed_event_free(g_queue_pop_head(&leader->delayed_events));
}

void leader_commit(struct leader *leader)
{
    g_assert(leader->session->id != 0);
    if (has_urgent_work(leader))
        commit_urgent_work(leader);
    else if (!worklist_is_empty(&leader->unmigrated))
        migration_commit(&leader->unmigrated, leader->replica, leader->session);
}
