/* A topology's status and assignment, and the events of their changes. */
#include "mirror.h"

#include "../wire/names.h"
#include "topofs/base/each.h"
#include "topofs/base/text.h"

/* The verb that leads to each status, other than from a rebalance's end. */
static const enum verb verbs_towards[STATUS_COUNT] = {
    [STATUS_ACTIVE] = VERB_ACTIVATE,
    [STATUS_INACTIVE] = VERB_DEACTIVATE,
    [STATUS_REBALANCING] = VERB_REBALANCE,
    [STATUS_KILLED] = VERB_KILL,
};

static enum status status_after(enum verb verb)
{
    enum status status = 0;
    while (verbs_towards[status] != verb)
        status++;
    return status;
}

static void add_counts(struct event *event, const struct command *command)
{
    if (command->workers > 0)
        event_add_number(event, "workers", command->workers);
    g_autoptr(GString) executors = g_string_new(NULL);
    EACH (const struct executor_count, asked, command->executors)
        g_string_append_printf(executors, "%s%s:%d", executors->len ? "," : "", asked->component,
                               asked->count);
    if (executors->len > 0)
        event_add(event, "executors", executors->str);
}

static void add_sender(struct event *event, const struct command *command)
{
    event_add(event, "user", command ? command->user : NULL);
    event_add(event, "host", command ? command->host : NULL);
    if (command && command->reason)
        event_add(event, "reason", command->reason);
}

static struct event *record_step(struct storm_mirror *mirror, const struct storm_topology *topology,
                                 const char *kind, enum status from, enum status to)
{
    struct event *event = storm_mirror_event(mirror, kind, topology);
    event_add(event, "from", status_names[from]);
    event_add(event, "to", status_names[to]);
    return event;
}

/* `sender` is NULL for a command that came from elsewhere. */
static void record_verb(struct storm_mirror *mirror, const struct storm_topology *topology,
                        enum status from, enum status to, msec wait, struct storm_sender *sender)
{
    struct event *event = record_step(mirror, topology, verb_name(verbs_towards[to]), from, to);
    if (status_pending_event(to))
        event_add(event, "wait", wait == UNKNOWN ? NULL : text_seconds(wait).text);
    if (sender)
        add_counts(event, sender->command);
    add_sender(event, sender ? sender->command : NULL);
    if (sender)
        sender->recorded = true;
}

/* The sender of our own command, if that explains a change to this status. */
static struct storm_sender *sender_of(const struct storm_topology *topology, enum status to,
                                      msec wait)
{
    struct storm_sender *sender = topology->sender;
    if (!sender || !sender->sent || sender->recorded || sender->command->verb != verbs_towards[to])
        return NULL;
    msec asked = nimbus_wait_of(sender->command);
    return asked == UNKNOWN || wait == UNKNOWN || asked == wait ? sender : NULL;
}

static void record_change(struct storm_mirror *mirror, const struct storm_topology *topology,
                          const struct storm_base *base)
{
    enum status from = topology->status;
    enum status to = base->status;
    msec known_wait = topology->base->wait;
    bool killed_again = to == STATUS_KILLED && known_wait != UNKNOWN && known_wait != base->wait;
    if (from == STATUS_REBALANCING && !status_pending_event(to))
        record_step(mirror, topology, status_pending_event(from), from, to);
    else if (from != to || killed_again)
        record_verb(mirror, topology, from, to, base->wait, sender_of(topology, to, base->wait));
}

void storm_record_command(struct storm_mirror *mirror, struct storm_sender *sender,
                          enum status from)
{
    if (sender->recorded)
        return;
    const struct command *command = sender->command;
    const struct storm_topology named = { .id = command->id, .name = command->name };
    const struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, command->id);
    enum status to = status_after(command->verb);
    msec wait = nimbus_wait_of(command);
    if (wait == UNKNOWN && topology && topology->base && topology->status == to)
        wait = topology->base->wait;

    record_verb(mirror, &named, from, to, wait, sender);
    /* A rebalance with no wait can be over before we look. */
    if (to == STATUS_REBALANCING && topology && !status_pending_event(topology->status))
        record_step(mirror, topology, status_pending_event(to), to, topology->status);
}

/* Storm cancels no timer, so the earliest deadline holds. */
static void set_status(struct storm_topology *topology, enum status status, msec due)
{
    if (status != topology->status || topology->due == UNKNOWN ||
        (due != UNKNOWN && due < topology->due))
        topology->due = due;
    topology->status = status;
}

void storm_assume_command(struct storm_mirror *mirror, struct storm_sender *sender,
                          enum status from)
{
    const struct command *command = sender->command;
    struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, command->id);
    if (topology && topology->base && !sender->recorded) {
        msec wait = nimbus_wait_of(command);
        topology->base->wait = wait;
        set_status(topology, status_after(command->verb),
                   wait == UNKNOWN ? UNKNOWN : mirror->now.steady + wait);
        /* So that the next load believes ZooKeeper, even if the node has not changed. */
        topology->base_stamp.result = ZK_AWAY;
        g_hash_table_add(mirror->changed_topologies, topology);
    }
    storm_record_command(mirror, sender, from);
}

static struct storm_topology *topology_new(struct storm_mirror *mirror, const char *id,
                                           const struct storm_base *base)
{
    char *name = base ? g_strdup(base->name) : storm_name_of_id(id);
    struct storm_topology *topology = g_new(struct storm_topology, 1);
    *topology = (struct storm_topology){
        .id = g_strdup(id),
        .storm_name = name,
        .name = storm_name_escape(name),
        /* Its workers cannot read a damaged record either, and so emit nothing. */
        .status = base ? base->status : STATUS_INACTIVE,
        .due = UNKNOWN,
        .workers = g_ptr_array_new_with_free_func((GDestroyNotify)storm_worker_free),
        .wanted = UNKNOWN,
        .polled = mirror->now.steady,
        .health = HEALTH_STARTING,
        .error_stamps = storm_error_stamps_new(),
        .errors = g_ptr_array_new_with_free_func((GDestroyNotify)storm_kept_error_free),
    };
    /* Only a damaged cluster has two of a name. No escaped name holds "@". */
    if (g_hash_table_contains(mirror->by_name, topology->name)) {
        g_autofree char *escaped_id = storm_name_escape(id);
        g_free(topology->name);
        topology->name = g_strdup_printf("@%s", escaped_id + (strlen(escaped_id) == NAME_MAX));
    }
    g_hash_table_insert(mirror->topologies, topology->id, topology);
    g_hash_table_insert(mirror->by_name, topology->name, topology);

    struct event *event = storm_mirror_event(mirror, verb_name(VERB_SUBMIT), topology);
    event_add(event, "from", NULL);
    event_add(event, "to", status_names[topology->status]);
    add_sender(event, NULL);
    return topology;
}

void storm_topology_free(struct storm_topology *topology)
{
    g_free(topology->id);
    g_free(topology->storm_name);
    g_free(topology->name);
    g_free(topology->base_stamp.damage);
    g_clear_pointer(&topology->base, storm_base_free);
    g_free(topology->assignment_stamp.damage);
    g_ptr_array_unref(topology->workers);
    g_clear_pointer(&topology->task_runs, g_array_unref);
    g_free(topology->reason);
    g_hash_table_unref(topology->error_stamps);
    g_ptr_array_unref(topology->errors);
    g_free(topology);
}

void storm_remove_topology(struct storm_mirror *mirror, struct storm_topology *topology)
{
    /* A kill with no wait can be over before we look. */
    struct storm_sender *killer = sender_of(topology, STATUS_KILLED, UNKNOWN);
    if (killer && topology->status != STATUS_KILLED) {
        storm_record_command(mirror, killer, topology->status);
        topology->status = STATUS_KILLED;
    }
    struct event *event = storm_mirror_event(mirror, status_pending_event(STATUS_KILLED), topology);
    event_add(event, "from", status_names[topology->status]);
    event_add(event, "to", NULL);

    EACH (struct storm_worker, worker, topology->workers)
        storm_vacate(mirror, worker);
    g_ptr_array_add(mirror->update->gone_topologies, g_strdup(topology->name));
    g_hash_table_remove(mirror->changed_topologies, topology);
    g_hash_table_remove(mirror->by_name, topology->name);
    g_hash_table_remove(mirror->topologies, topology->id);
}

void storm_restart_wait(struct storm_mirror *mirror, struct storm_topology *topology)
{
    if (topology->due == UNKNOWN || topology->base->wait == UNKNOWN)
        return;
    topology->due = mirror->now.steady + topology->base->wait;
    g_hash_table_add(mirror->changed_topologies, topology);
}

/* Storm stores a wait and no deadline. */
static void set_base(struct storm_mirror *mirror, struct storm_topology *topology,
                     struct storm_base *base, msec written)
{
    if (topology->base) {
        record_change(mirror, topology, base);
        storm_base_free(topology->base);
    }
    msec due = base->wait == UNKNOWN ? UNKNOWN : storm_mirror_when(mirror, written) + base->wait;
    set_status(topology, base->status, due);
    topology->base = base;
}

static struct storm_topology *put_base(struct storm_mirror *mirror, struct storm_topology *topology,
                                       const char *id, const struct zk_node *node)
{
    if (topology && !storm_stamp_advance(&topology->base_stamp, node))
        return topology;

    g_autoptr(GError) error = NULL;
    struct storm_base *base =
        storm_node_check(node, &error) ? storm_base_decode(node->data, &error) : NULL;
    if (!topology) {
        topology = topology_new(mirror, id, base);
        topology->appeared = storm_mirror_when(mirror, node->modified);
        storm_stamp_advance(&topology->base_stamp, node);
    }
    g_autofree char *path = g_strconcat("storms/", id, NULL);
    storm_mirror_judge(mirror, &topology->base_stamp, path, error);
    if (base)
        set_base(mirror, topology, base, node->modified);
    g_hash_table_add(mirror->changed_topologies, topology);
    return topology;
}

/* True if the workers have changed. */
static bool put_assignment(struct storm_mirror *mirror, struct storm_topology *topology,
                           const struct zk_node *node)
{
    if (!storm_stamp_advance(&topology->assignment_stamp, node))
        return false;
    /* Nimbus deletes an assignment only just before the topology itself. */
    if (node->result == ZK_NO_NODE && topology->status == STATUS_KILLED && topology->workers->len)
        return false;
    g_hash_table_add(mirror->changed_topologies, topology);

    g_autoptr(GError) error = NULL;
    GPtrArray *placements = NULL;
    if (node->result == ZK_NO_NODE) {
        placements = g_ptr_array_new();
    } else {
        if (storm_node_check(node, &error))
            placements = storm_assignment_decode(node->data, &error);
        g_autofree char *path = g_strconcat("assignments/", topology->id, NULL);
        storm_mirror_judge(mirror, &topology->assignment_stamp, path, error);
    }
    if (!placements || !storm_place_workers(mirror, topology, placements, node->modified))
        return false;
    event_add_number(storm_mirror_event(mirror, "assign", topology), "workers",
                     topology->workers->len);
    return true;
}

static int64_t workers_wanted(const struct storm_topology *topology)
{
    if (!topology->base)
        return UNKNOWN;
    /* The record counts executors as asked for, before they are capped by the tasks. */
    int64_t executors = topology->workers->len ? 0 : topology->base->executors;
    EACH (const struct storm_worker, worker, topology->workers)
        executors += worker->placement->executors->len;
    return CLAMP(topology->base->workers, 0, executors);
}

void storm_put_topology(struct storm_mirror *mirror, const char *id, const struct zk_node *base,
                        const struct zk_node *assignment)
{
    struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, id);
    if (base->result == ZK_NO_NODE) {
        if (topology)
            storm_remove_topology(mirror, topology);
        return;
    }
    topology = put_base(mirror, topology, id, base);
    bool moved = put_assignment(mirror, topology, assignment);
    /* A rebalance stores its count before its assignment: no worker is missing in between. */
    if (moved || topology->status != STATUS_REBALANCING || topology->wanted == UNKNOWN)
        topology->wanted = workers_wanted(topology);
    if (mirror->shown)
        storm_assess(mirror, topology);
}

bool storm_lacks_components(const struct storm_topology *topology)
{
    EACH (const struct storm_worker, worker, topology->workers) {
        const GArray *executors = worker->placement->executors;
        for (guint i = 0; i < executors->len; i++) {
            int32_t task = g_array_index(executors, struct storm_executor, i).first;
            if (!storm_component_of(topology->task_runs, task))
                return true;
        }
    }
    return false;
}

void storm_put_components(struct storm_mirror *mirror, struct storm_topology *topology,
                          GArray *task_runs)
{
    g_clear_pointer(&topology->task_runs, g_array_unref);
    topology->task_runs = g_array_ref(task_runs);
    g_hash_table_add(mirror->changed_topologies, topology);
}
