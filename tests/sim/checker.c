/* Checks the invariants after every commit, using only ZooKeeper's bytes and the true time. */
#include "world.h"

#include "topofs/store/journal.h"

#include "topofs/base/text.h"

#include <inttypes.h>
#include <jansson.h>

/* What the events so far say about a topology. */
struct tracked_topology {
    enum status status;
    enum status resumes;
    msec not_before; /* for the end of its wait */
    struct assignment *assignment;
    bool rolled;   /* a rollout has replaced a worker since that assignment */
    bool shuffled; /* but it has had none in between, or a `move`: their hosts then prove nothing */
};

static struct {
    struct head head;
    GHashTable *topologies; /* by id */
    GPtrArray *events;      /* all of them: the first has seq 1 */
} committed;

static void tracked_free(struct tracked_topology *tracked)
{
    g_clear_pointer(&tracked->assignment, assignment_free);
    g_free(tracked);
}

static int status_in(const struct event *event, const char *key)
{
    const char *name = event_field(event, key);
    return name ? text_find(name, TEXT_TABLE(status_names)) : -1;
}

static msec end_of_wait(const struct event *event)
{
    return sim.now + (msec)(g_ascii_strtod(event_field(event, "wait"), NULL) * SECOND);
}

static bool is(const struct event *event, const char *kind)
{
    return strcmp(event->kind, kind) == 0;
}

/*
 * The manual's transition table, written independently of the core. Returns the status that the
 * event must lead to, -1 if the topology must be gone, or -2 if the event is not allowed.
 */
static int status_after(const struct tracked_topology *tracked, const struct event *event)
{
    if (is(event, "kill"))
        return STATUS_KILLED;
    if (tracked->status == STATUS_KILLED)
        return is(event, "remove") ? -1 : -2;
    if (tracked->status == STATUS_REBALANCING)
        return is(event, "do-rebalance") ? (int)tracked->resumes : -2;
    if (is(event, "remove") || is(event, "do-rebalance") || is(event, "submit"))
        return -2;
    if (is(event, "rebalance"))
        return STATUS_REBALANCING;
    if (is(event, "activate") || is(event, "deactivate"))
        return is(event, "activate") ? STATUS_ACTIVE : STATUS_INACTIVE;
    return (int)tracked->status;
}

static void check_transition(struct tracked_topology *tracked, const struct event *event)
{
    int to = status_in(event, "to");
    bool by_hand = is(event, "remove") && event_field(event, "reason");
    MUST(by_hand || (status_in(event, "from") == (int)tracked->status &&
                     to == status_after(tracked, event)),
         "event %" PRId64 ", %s, is no transition of a topology that is %s", event->seq,
         event->kind, status_names[tracked->status]);
    if (!by_hand && (is(event, "remove") || is(event, "do-rebalance")))
        MUST(sim.now >= tracked->not_before, "event %" PRId64 ", %s, comes %" PRId64 " ms early",
             event->seq, event->kind, tracked->not_before - sim.now);

    if (is(event, "kill") && tracked->status == STATUS_KILLED)
        tracked->not_before = MIN(tracked->not_before, end_of_wait(event));
    else if (is(event, "kill") || is(event, "rebalance"))
        tracked->not_before = end_of_wait(event);
    tracked->resumes = tracked->status;
    if (to < 0 && tracked->assignment)
        rollouts_note_dismissals(event->topology_id, tracked->assignment, NULL);
    if (to < 0)
        g_hash_table_remove(committed.topologies, event->topology_id);
    else
        tracked->status = (enum status)to;
}

static void track_event(const struct event *event)
{
    struct tracked_topology *tracked =
        g_hash_table_lookup(committed.topologies, event->topology_id);
    if (!tracked) {
        MUST((is(event, "submit") || is(event, "apply")) && status_in(event, "from") < 0,
             "event %" PRId64 ", %s, is of a topology that does not exist", event->seq,
             event->kind);
        tracked = g_new0(struct tracked_topology, 1);
        tracked->status =
            status_in(event, "to") == STATUS_INACTIVE ? STATUS_INACTIVE : STATUS_ACTIVE;
        g_hash_table_insert(committed.topologies, g_strdup(event->topology_id), tracked);
    } else if (event_field(event, "user") || is(event, "remove") || is(event, "do-rebalance")) {
        check_transition(tracked, event);
    } else if (is(event, "assign")) {
        tracked->rolled |= strcmp(event_field(event, "cause"), "rollout") == 0;
        tracked->shuffled |= strcmp(event_field(event, "workers"), "0") == 0 ||
                             strcmp(event_field(event, "cause"), "move") == 0;
    }
}

static void count_run(const struct event *event)
{
    struct outcome *outcome =
        world.outcomes->pdata[g_ascii_strtoull(event_field(event, "reason"), NULL, 10)];
    MUST(++outcome->times_run == 1, "command %" PRIu64 " ran twice", outcome->call_id);
    MUST(!outcome->previous || outcome->previous->times_run == 1,
         "command %" PRIu64 " ran without the line before it", outcome->call_id);
    MUST(!outcome->answered || outcome->fault == FAULT_IN_DOUBT,
         "command %" PRIu64 " ran after it was refused", outcome->call_id);
    MUST(g_strcmp0(event_field(event, "host"), outcome->mount->name) == 0,
         "command %" PRIu64 " has lost its sender", outcome->call_id);
}

static void trace_event(const struct event *event)
{
    g_autoptr(GString) fields = g_string_new(NULL);
    for (guint i = 0; i < event->fields->len; i += 2) {
        const char *value = event->fields->pdata[i + 1];
        g_string_append_printf(fields, " %s=%s", (char *)event->fields->pdata[i],
                               value ? value : "-");
    }
    trace("    %" PRId64 " %s %s%s", event->seq, event->topology ? event->topology : "-",
          event->kind, fields->str);
}

static void check_event(const struct event *event)
{
    if (sim.tracing)
        trace_event(event);
    MUST(event->seq == committed.events->len + 1, "event %" PRId64 " follows event %u", event->seq,
         committed.events->len);
    g_ptr_array_add(committed.events, event_copy(event));
    if (event_field(event, "user"))
        count_run(event);
    placements_note_event(event);
    if (!event->topology_id)
        return;
    track_event(event);
    rollouts_note_event(event);
    jobs_note_event(event);
}

/* A worker may run twice only after its supervisor has been declared lost. */
static void note_lost_supervisor(const struct stored_record *record)
{
    SCOPED(supervisor) *supervisor = record->data ? supervisor_decode(record->data, NULL) : NULL;
    EACH (struct node, node, world.nodes) {
        if (strcmp(node->id, strchr(record->path, '/') + 1) == 0 &&
            (!supervisor || supervisor->lost))
            node->given_up_at = committed.head.seq;
    }
}

static void check_executor_split(const char *id, const struct assignment *assignment)
{
    guint fewest = G_MAXUINT;
    guint most = 0;
    int tasks = 0;
    EACH (const struct component, component, assignment->components)
        tasks += component->tasks;
    EACH (const struct placement, placement, assignment->placements) {
        fewest = MIN(fewest, placement->executors->len);
        most = MAX(most, placement->executors->len);
        for (guint i = 0; i < placement->executors->len; i++) {
            const struct executor *run = &g_array_index(placement->executors, struct executor, i);
            tasks -= run->last - run->first + 1;
        }
    }
    MUST(tasks == 0, "%s has %d tasks without a worker", id, tasks);
    MUST(most - fewest <= 1, "the workers of %s have from %u to %u executors", id, fewest, most);
}

static bool overlap(const GArray *ours, const GArray *theirs)
{
    for (guint i = 0; i < ours->len; i++) {
        const struct executor *a = &g_array_index(ours, struct executor, i);
        for (guint k = 0; k < theirs->len; k++) {
            const struct executor *b = &g_array_index(theirs, struct executor, k);
            if (a->component == b->component && a->first <= b->last && b->first <= a->last)
                return true;
        }
    }
    return false;
}

/*
 * One commit may also move workers, so this asks only of the hosts whose worker stayed. The rollout
 * need not wait for a host that lacks a key, nor, for a worker that is down, for one that holds.
 */
static void check_hosts_have_files(const char *id, const struct assignment *before,
                                   const struct assignment *after, int number)
{
    SCOPED(topology) *topology = stored_topology(id);
    SCOPED(spec) *spec = stored_spec(id, topology_version(topology, number)->source);
    if (!(spec->keys & KEYS_FETCHED))
        return;
    EACH (const struct placement, was, before->placements) {
        const struct placement *is = assignment_find(after, was->worker);
        const struct node *node = node_named(was->supervisor);
        const struct placement *replacement = assignment_find_replacement(before, was->worker);
        if (was->version == number || (replacement && replacement->version == number) || !is ||
            strcmp(is->supervisor, node->id) != 0 || spec->keys & ~node->keys || node->holding ||
            rollouts_stopped_otherwise(id, was->worker) || files_has_fetched(node, id, number))
            continue;
        MUST(!files_has_failed(node, id, number),
             "a worker is stopped although a fetch failed: %s, on %s", id, node->id);
        violation("a worker is stopped before a host has the files: %s, on %s", id, node->id);
    }
}

static void check_upgrades(const char *id, const struct assignment *before,
                           const struct assignment *after)
{
    EACH (const struct placement, was, before->placements) {
        const struct placement *is = assignment_find_replacement(after, was->worker);
        is = is ? is : assignment_find(after, was->worker);
        if (is && is->version > was->version &&
            !assignment_find_generation(before, is->worker, is->generation))
            check_hosts_have_files(id, before, after, is->version);
    }
}

static bool has_signal(const struct assignment *assignment, const struct pending_signal *wanted)
{
    EACH (const struct pending_signal, pending, assignment->signals) {
        if (pending->seq == wanted->seq && pending->pid == wanted->pid)
            return true;
    }
    return false;
}

static void check_signals(const struct assignment *before, const struct assignment *after)
{
    EACH (const struct pending_signal, pending, before->signals) {
        const struct node *node = node_named(pending->supervisor);
        MUST(has_signal(after, pending) ||
                 MAX(node->last_signal, node->given_up_at) >= pending->seq,
             "signal %" PRId64 " is dropped before %s has it", pending->seq, node->id);
    }
}

/* The id of the assignment that a record of the journal is, or is a patch for; or NULL. */
static char *assignment_id_of(const struct stored_record *record, struct chain_position *at)
{
    g_autofree char *owner = chain_parse_path(record->path, at);
    const char *path = owner ? owner : record->path;
    return g_str_has_prefix(path, FOLDER_ASSIGNMENTS "/") ? g_strdup(strchr(path, '/') + 1) : NULL;
}

/* What the entry makes of the assignment. NULL if it is deleted, or cannot be read back. */
static struct assignment *replay_assignment(const char *id, const struct assignment *before,
                                            const GPtrArray *records)
{
    struct assignment *assignment = before ? assignment_copy(before) : NULL;
    EACH (const struct stored_record, record, records) {
        struct chain_position at = { 0 };
        g_autofree char *of = assignment_id_of(record, &at);
        if (g_strcmp0(of, id) != 0)
            continue;
        if (!at.id) {
            assignment_free(assignment);
            assignment = record->data ? assignment_decode(record->data, NULL) : NULL;
        } else if (record->data && at.part > 0 && assignment && assignment->chain.id == at.id &&
                   (++assignment->chain.part != at.part ||
                    !assignment_patch(assignment, record->data, NULL))) {
            g_clear_pointer(&assignment, assignment_free);
        }
    }
    return assignment;
}

static void check_assignment(const char *id, const GPtrArray *records)
{
    struct tracked_topology *tracked = g_hash_table_lookup(committed.topologies, id);
    if (!tracked) {
        SCOPED(assignment) *orphan = replay_assignment(id, NULL, records);
        MUST(!orphan, "%s and its assignment do not come and go together", id);
        return;
    }
    SCOPED(assignment) *before = tracked->assignment;
    tracked->assignment = replay_assignment(id, before, records);
    if (!tracked->assignment) {
        violation("the assignment of %s is gone, or cannot be read back", id);
        return;
    }
    if (before && tracked->rolled && !tracked->shuffled)
        check_upgrades(id, before, tracked->assignment);
    tracked->rolled = tracked->shuffled = false;
    if (before) {
        rollouts_check_assignment(id, before, tracked->assignment);
        check_signals(before, tracked->assignment);
    }
    const GPtrArray *placements = tracked->assignment->placements;
    EACH (const struct placement, a, placements) {
        for (const struct placement *const *b = a_at + 1;
             b < (const struct placement **)placements->pdata + placements->len; b++)
            MUST(!overlap(a->executors, (*b)->executors), "a task of %s is placed twice", id);
    }
    if (placements->len > 0 && !status_pending_event(tracked->status) && !tracked->assignment->run)
        check_executor_split(id, tracked->assignment);
}

static void take_slots(GHashTable *taken, const GPtrArray *placements)
{
    EACH (const struct placement, placement, placements) {
        struct port_numbers further = named_ports_numbers(placement->ports);
        for (int i = 0; i <= further.count; i++) {
            char *slot = g_strdup_printf("%s:%d", placement->supervisor,
                                         i < further.count ? further.at[i] : placement->port);
            MUST(g_hash_table_add(taken, slot), "slot %s has two workers", slot);
        }
    }
}

void check_slots(bool is_at_rest)
{
    g_autoptr(GPtrArray) assignments = g_ptr_array_new();
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH_VALUE (const struct tracked_topology, tracked, committed.topologies) {
        if (!tracked->assignment)
            continue;
        take_slots(taken, tracked->assignment->placements);
        take_slots(taken, tracked->assignment->replacements);
        g_ptr_array_add(assignments, tracked->assignment);
    }
    placements_check_reservations(assignments, is_at_rest);
}

static json_t *stored_json(const char *path)
{
    const struct revision *node = ensemble_get(path, LATEST);
    return node ? json_loadb(g_bytes_get_data(node->data, NULL), g_bytes_get_size(node->data), 0,
                             NULL)
                : NULL;
}

/* Only upgrade-format changes the format, and the root has it from that very commit. */
static void check_format(const struct journal_entry *entry)
{
    int format = committed.head.commit > 0 ? committed.head.format : entry->head.format;
    EACH (const struct event, event, entry->events)
        format = is(event, "upgrade-format")
                     ? (int)g_ascii_strtoll(event_field(event, "to"), NULL, 10)
                     : format;
    MUST(entry->head.format == format, "commit %" PRId64 " is in format %d", entry->head.commit,
         entry->head.format);
    json_auto_t *root = stored_json(NODE_ROOT);
    MUST(json_integer_value(json_object_get(root, "format")) == format,
         "the root is not in the head's format");

    if (committed.head.format != FORMAT_1 || format == FORMAT_1)
        return;
    MUST(ensemble_get(NODE_FENCE, LATEST), "release 1 could still lead");
    EACH (const struct node, node, world.nodes) {
        g_autofree char *path = layout_path(FOLDER_SUPERVISORS, node->id);
        json_auto_t *record = stored_json(path);
        MUST(node->format >= format || !record || json_object_get(record, "forgotten"),
             "the format is upgraded beside %s, which cannot read it", node->id);
    }
}

static void check_entry(const struct journal_entry *entry)
{
    MUST(entry->head.commit == committed.head.commit + 1,
         "commit %" PRId64 " follows commit %" PRId64, entry->head.commit, committed.head.commit);
    MUST(entry->head.term > committed.head.term ||
             strcmp(entry->head.writer.text, committed.head.writer.text) == 0,
         "a deposed leader wrote commit %" PRId64, entry->head.commit);
    check_format(entry);
    committed.head = entry->head;
    trace("  commit %" PRId64 ", in term %" PRId64, entry->head.commit, entry->head.term);
    EACH (const struct event, event, entry->events)
        check_event(event);

    EACH (const struct stored_record, record, entry->records) {
        if (g_str_has_prefix(record->path, FOLDER_SUPERVISORS "/"))
            note_lost_supervisor(record);
    }
    g_autoptr(GHashTable) placed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (const struct stored_record, record, entry->records) {
        g_autofree char *id = assignment_id_of(record, &(struct chain_position){ 0 });
        if (id && g_hash_table_add(placed, g_strdup(id)))
            check_assignment(id, entry->records);
    }
    if (g_hash_table_size(placed) > 0)
        check_slots(false);
}

static void check_commit(const struct zk_op *ops, size_t count)
{
    for (const struct zk_op *op = ops; op < ops + count; op++) {
        MUST(strcmp(op->path, NODE_HEAD) != 0 || op->version != ZK_ANY_VERSION,
             "the head is written at any version, which is no fence");
        if (op->kind != ZK_CREATE || !g_str_has_prefix(op->path, FOLDER_JOURNAL "/"))
            continue;
        SCOPED(journal_entry) *entry = journal_entry_decode(op->data, NULL);
        if (entry)
            check_entry(entry);
        else
            violation("%s cannot be read back", op->path);
    }
}

void checker_start(void)
{
    committed.head = (struct head){ 0 };
    committed.topologies =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)tracked_free);
    committed.events = events_new();
    rollouts_start();
    placements_start();
    jobs_start();
    ensemble.on_commit = check_commit;
}

void checker_stop(void)
{
    g_hash_table_unref(committed.topologies);
    g_ptr_array_unref(committed.events);
    rollouts_stop();
    placements_stop();
    jobs_stop();
}

int64_t checker_commits(void)
{
    return committed.head.commit;
}

int64_t checker_seq(void)
{
    return committed.head.seq;
}

int checker_format(void)
{
    return committed.head.format;
}

int checker_count_events(const char *kind)
{
    int count = 0;
    EACH (const struct event, event, committed.events)
        count += is(event, kind);
    return count;
}

static bool shows_command(const struct mount *mount, uint64_t call_id)
{
    g_autofree char *tag = g_strdup_printf("%" PRIu64, call_id);
    for (guint i = mount->events->len; i-- > 0;) {
        const struct event *event = mount->events->pdata[i];
        if (event_field(event, "user") && g_strcmp0(event_field(event, "reason"), tag) == 0)
            return true;
    }
    return false;
}

void check_answer(const struct outcome *outcome)
{
    if (outcome->fault == FAULT_IN_DOUBT)
        return;
    bool accepted = outcome->fault == FAULT_NONE;
    MUST(outcome->times_run == accepted, "command %" PRIu64 " gave %s, and ran %d times",
         outcome->call_id, fault_name(outcome->fault), outcome->times_run);
    MUST(!accepted || shows_command(outcome->mount, outcome->call_id),
         "command %" PRIu64 " is answered before its mount shows it", outcome->call_id);
}

void check_shown_event(struct mount *mount, const struct event *event)
{
    MUST(event->seq == mount->last_seq + 1, "%s shows event %" PRId64 " after %" PRId64,
         mount->name, event->seq, mount->last_seq);
    mount->last_seq = event->seq;
    const struct event *stored =
        event->seq <= committed.events->len ? committed.events->pdata[event->seq - 1] : NULL;
    MUST(stored && is(stored, event->kind) && stored->time == event->time,
         "%s shows an event %" PRId64 " that ZooKeeper does not have", mount->name, event->seq);
}

void check_new_process(const struct node *node, const struct process *process)
{
    const struct worker_report *ours = process->report;
    EACH (const struct node, other, world.nodes) {
        EACH (const struct process, other_process, other->processes) {
            const struct worker_report *theirs = other_process->report;
            bool same_work = process->executors->len > 0
                                 ? overlap(process->executors, other_process->executors)
                                 : ours->worker == theirs->worker;
            bool excused = other_process->mute || other_process->worker.phase >= PHASE_ENDED ||
                           worker_has_ended(ours->state) ||
                           theirs->generation <= other->given_up_at ||
                           ours->generation <= node->given_up_at;
            MUST(strcmp(ours->topology_id, theirs->topology_id) != 0 || !same_work || excused ||
                     rollouts_had_surge(ours, theirs),
                 "%s starts worker %d of %s while %s still runs its tasks", node->id, ours->worker,
                 ours->topology_id, other->id);
        }
    }
}
