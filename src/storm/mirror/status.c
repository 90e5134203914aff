#include "status.h"

#include "topofs/base/each.h"
#include "topofs/base/text.h"

/* The verb that leads to each status. The end of a rebalance is the one change with no verb. */
static const enum verb verbs_towards[STATUS_COUNT] = {
    [STATUS_ACTIVE] = VERB_ACTIVATE,
    [STATUS_INACTIVE] = VERB_DEACTIVATE,
    [STATUS_REBALANCING] = VERB_REBALANCE,
    [STATUS_KILLED] = VERB_KILL,
};

static enum status status_after(enum verb verb)
{
    enum status status = 0;
    while (status < STATUS_COUNT && verbs_towards[status] != verb)
        status++;
    g_assert(status < STATUS_COUNT);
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

static void add_author(struct event *event, const struct command *command)
{
    event_add(event, "user", command ? command->user : NULL);
    event_add(event, "host", command ? command->host : NULL);
    if (command && command->reason)
        event_add(event, "reason", command->reason);
}

static struct event *record_step(struct storm_mirror *mirror, const struct storm_topology *topology,
                                 const char *kind, enum status from, enum status to)
{
    struct event *event = storm_mirror_add_event(mirror, kind, topology);
    event_add(event, "from", status_names[from]);
    event_add(event, "to", status_names[to]);
    return event;
}

/* Returns this mount's submit or apply of that name, if it has begun to change the cluster. */
static const struct command *deployment_of(const struct storm_mirror *mirror,
                                           const struct storm_topology *topology)
{
    const struct storm_own_command *own = g_hash_table_lookup(mirror->deployments, topology->name);
    return own && own->sent ? own->command : NULL;
}

/* `own_command` is NULL for a command that came from elsewhere. */
static void record_verb(struct storm_mirror *mirror, const struct storm_topology *topology,
                        enum status from, enum status to, msec wait,
                        struct storm_own_command *own_command)
{
    struct event *event = record_step(mirror, topology, verb_name(verbs_towards[to]), from, to);
    if (status_pending_event(to))
        event_add(event, "wait", wait == UNKNOWN ? NULL : text_seconds(wait).text);
    if (!own_command) {
        add_author(event, to == STATUS_KILLED ? deployment_of(mirror, topology) : NULL);
        return;
    }
    add_counts(event, own_command->command);
    add_author(event, own_command->command);
    own_command->recorded = true;
}

/* Returns this mount's running command if it explains a change to this status, or else NULL. */
static struct storm_own_command *own_command_causing(const struct storm_topology *topology,
                                                     enum status to, msec wait)
{
    struct storm_own_command *own_command = topology->own_command;
    if (!own_command || !own_command->sent || own_command->recorded ||
        own_command->command->verb != verbs_towards[to])
        return NULL;
    msec asked = nimbus_wait_of(own_command->command);
    return asked == UNKNOWN || wait == UNKNOWN || asked == wait ? own_command : NULL;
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
        record_verb(mirror, topology, from, to, base->wait,
                    own_command_causing(topology, to, base->wait));
}

void storm_status_record_command(struct storm_mirror *mirror, struct storm_own_command *own_command,
                                 enum status from)
{
    if (own_command->recorded)
        return;
    const struct command *command = own_command->command;
    const struct storm_topology named = { .id = command->id, .name = command->name };
    const struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, command->id);
    enum status to = status_after(command->verb);
    msec wait = nimbus_wait_of(command);
    if (wait == UNKNOWN && topology && topology->base && topology->status == to)
        wait = topology->base->wait;

    record_verb(mirror, &named, from, to, wait, own_command);
    /* A rebalance with no wait can be over before we read the topology. */
    if (to == STATUS_REBALANCING && topology && !status_pending_event(topology->status))
        record_step(mirror, topology, status_pending_event(to), to, topology->status);
}

/* Nimbus never cancels a timer, so after a second kill the earlier deadline still applies. */
static void set_status(struct storm_topology *topology, enum status status, msec due)
{
    if (status != topology->status || topology->due == UNKNOWN ||
        (due != UNKNOWN && due < topology->due))
        topology->due = due;
    topology->status = status;
}

void storm_status_assume_command(struct storm_mirror *mirror, struct storm_own_command *own_command,
                                 enum status from)
{
    const struct command *command = own_command->command;
    struct storm_topology *topology = g_hash_table_lookup(mirror->topologies, command->id);
    if (topology && topology->base && !own_command->recorded) {
        msec wait = nimbus_wait_of(command);
        topology->base->wait = wait;
        set_status(topology, status_after(command->verb),
                   wait == UNKNOWN ? UNKNOWN : mirror->now.steady + wait);
        /* Spoil the stamp, so that the next load decodes the node even if it has not changed. */
        topology->base_stamp.result = ZK_AWAY;
        g_hash_table_add(mirror->changed_topologies, topology);
    }
    storm_status_record_command(mirror, own_command, from);
}

/* Storm stores a wait and no deadline, so we count from when the node was written. */
void storm_status_put_base(struct storm_mirror *mirror, struct storm_topology *topology,
                           struct storm_base *base, msec written)
{
    if (topology->base) {
        record_change(mirror, topology, base);
        storm_base_free(topology->base);
    }
    msec due =
        base->wait == UNKNOWN ? UNKNOWN : storm_mirror_steady_time(mirror, written) + base->wait;
    set_status(topology, base->status, due);
    topology->base = base;
}

void storm_status_record_submit(struct storm_mirror *mirror, const struct storm_topology *topology)
{
    struct event *event = storm_mirror_add_event(mirror, verb_name(VERB_SUBMIT), topology);
    event_add(event, "from", NULL);
    event_add(event, "to", status_names[topology->status]);
    add_author(event, deployment_of(mirror, topology));
}

void storm_status_record_removal(struct storm_mirror *mirror, struct storm_topology *topology)
{
    /* A kill with no wait can be over before we read the topology. */
    struct storm_own_command *own_kill = own_command_causing(topology, STATUS_KILLED, UNKNOWN);
    if (own_kill && topology->status != STATUS_KILLED) {
        storm_status_record_command(mirror, own_kill, topology->status);
        topology->status = STATUS_KILLED;
    }
    struct event *event =
        storm_mirror_add_event(mirror, status_pending_event(STATUS_KILLED), topology);
    event_add(event, "from", status_names[topology->status]);
    event_add(event, "to", NULL);
}

bool storm_status_follows_verb(enum verb verb)
{
    return verb != VERB_RESTART && verb != VERB_LOG_LEVEL;
}

void storm_status_record_other(struct storm_mirror *mirror, const struct command *command)
{
    const struct storm_topology named = { .id = command->id, .name = command->name };
    struct event *event = storm_mirror_add_event(mirror, verb_name(command->verb), &named);
    if (command->verb == VERB_RESTART && command->number >= 0)
        event_add_number(event, "worker", command->number);
    if (command->verb == VERB_LOG_LEVEL) {
        event_add(event, "logger", nimbus_logger_of(command));
        event_add(event, "level", command->level);
        event_add(event, "secs",
                  command->level ? text_seconds(nimbus_wait_of(command)).text : NULL);
    }
    add_author(event, command);
}

void storm_status_record_apply(struct storm_mirror *mirror, const struct command *command,
                               const char *result)
{
    const struct storm_topology *topology = g_hash_table_lookup(mirror->by_name, command->name);
    const struct storm_topology named = { .id = topology ? topology->id : NULL,
                                          .name = command->name };
    struct event *event = storm_mirror_add_event(mirror, verb_name(VERB_APPLY), &named);
    event_add(event, "result", result);
    add_author(event, command);
}
