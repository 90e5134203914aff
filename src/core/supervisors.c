/*
 * Keeps a supervisor's record: it runs the verbs of the supervisor's control file, and notes when
 * the supervisor joins, is lost or has drained.
 */
#include "supervisors.h"

#include "data.h"
#include "drain_check.h"

#include "topofs/base/text.h"

static struct event *supervisor_event(struct step *step, const char *kind, const char *id)
{
    struct event *event = step_event(step, kind);
    event_add(event, "supervisor", id);
    return event;
}

static const char *status_name(const struct supervisor *record)
{
    if (!record || record->forgotten)
        return NULL;
    return supervisor_status_names[supervisor_status_of(record, record->lost)];
}

static bool drain(struct step *step, const struct supervisor_entry *supervisor)
{
    const struct command *command = step->command;
    if (supervisor->record->drain == SUPERVISOR_DRAINED)
        return step_answer(step, "already drained");
    if (!command->force && !drain_check(step->state, supervisor, step->error))
        return false;

    int needed = drain_check_count(step->state, supervisor);
    struct supervisor *record = step_edit_supervisor(step, supervisor);
    record->drain = SUPERVISOR_DRAINING;
    record->drain_wait = command->wait;
    record->drain_forced = command->force;
    event_add(step->event, "wait",
              command->wait == UNKNOWN ? NULL : text_seconds(command->wait).text);
    if (command->force)
        event_add(step->event, "force", "yes");
    return step_answer(step, "moving %d worker%s", needed, plural(needed));
}

static bool resume(struct step *step, const struct supervisor_entry *supervisor)
{
    struct supervisor *record = step_edit_supervisor(step, supervisor);
    record->drain = SUPERVISOR_UP;
    record->resume_seq = step->event->seq;
    g_array_set_size(record->avoided, 0);
    return step_answer(
        step, "%s", supervisor->present ? "it takes workers" : "it takes workers once it is back");
}

static bool forget(struct step *step, const struct supervisor_entry *supervisor)
{
    if (supervisor->present && !supervisor->record->lost)
        return fail(step->error, FAULT_BUSY, "%s is still reporting: stop its supervisor first",
                    supervisor->id);
    struct supervisor *record = step_edit_supervisor(step, supervisor);
    record->lost = true;
    record->forgotten = true;
    record->drain = SUPERVISOR_UP;
    return step_answer(step, "forgotten");
}

bool supervisors_command(struct step *step)
{
    static bool (*const verbs[VERB_COUNT])(struct step *, const struct supervisor_entry *) = {
        [VERB_DRAIN] = drain,
        [VERB_RESUME] = resume,
        [VERB_FORGET] = forget,
        [VERB_DISCARD] = data_discard,
    };
    const struct command *command = step->command;
    const struct supervisor_entry *supervisor = state_supervisor(step->state, command->name);
    /* A forgotten supervisor still claims its folders. */
    if (!supervisor || !supervisor->record ||
        (supervisor->record->forgotten && command->verb != VERB_DISCARD))
        return fail(step->error, FAULT_NOT_FOUND, "no supervisor is named %s: see supervisors/",
                    command->name);
    step->event = supervisor_event(step, verb_name(command->verb), supervisor->id);
    g_assert(verbs[command->verb]);
    if (!verbs[command->verb](step, supervisor))
        return false;
    const struct supervisor *edited = step->change->supervisor;
    step_add_statuses(step, STATUSES_LAST, status_name(supervisor->record),
                      status_name(edited ? edited : supervisor->record));
    return true;
}

static void copy_offer(struct supervisor *record, const struct report *report)
{
    g_free(record->labels);
    record->labels = g_strdup(report->labels);
    record->capacity = report->capacity;
}

/* Records a new supervisor, a lost one that is back, or a changed address or set of slots. */
static bool record_arrival(struct step *step, const struct supervisor_entry *supervisor)
{
    const struct supervisor *known = supervisor->record;
    const struct report *report = supervisor->report;
    if (!supervisor->present || supervisor->silent ||
        (known && !known->lost && strcmp(known->host, report->host) == 0 &&
         slots_equal(known->slots, report->slots)))
        return false;

    struct supervisor *record = step_edit_supervisor(step, supervisor);
    record->lost = false;
    record->forgotten = false;
    record->format = report->format;
    g_free(record->host);
    record->host = g_strdup(report->host);
    g_array_unref(record->slots);
    record->slots = g_array_copy(report->slots);
    copy_offer(record, report);

    struct event *event = supervisor_event(step, "supervisor-up", supervisor->id);
    event_add(event, "host", record->host);
    event_add_number(event, "slots", record->slots->len);
    return true;
}

/* The record keeps the format, so that upgrade-format can check a supervisor that is away. */
static bool record_format(struct step *step, const struct supervisor_entry *supervisor)
{
    if (supervisor_format(supervisor) == supervisor->record->format)
        return false;
    step_edit_supervisor(step, supervisor)->format = supervisor_format(supervisor);
    return true;
}

static bool record_offer(struct step *step, const struct supervisor_entry *supervisor)
{
    const struct supervisor *known = supervisor->record;
    const struct report *report = supervisor->report;
    if (!supervisor->present || (g_strcmp0(known->labels, report->labels) == 0 &&
                                 resources_equal(known->capacity, report->capacity)))
        return false;
    copy_offer(step_edit_supervisor(step, supervisor), report);
    /* An upgrade or a downgrade of the supervisor changes only what it can tell. */
    if (!known->labels || !report->labels)
        return true;
    struct event *event = supervisor_event(step, "supervisor-changed", supervisor->id);
    event_add(event, "labels", report->labels);
    event_add_number(event, "memory", report->capacity.memory);
    event_add(event, "cpu", resources_cores(report->capacity.cpu).text);
    return true;
}

static bool declare_lost(struct step *step, const struct supervisor_entry *supervisor)
{
    if (!supervisor->silent || supervisor->record->lost)
        return false;
    struct supervisor *record = step_edit_supervisor(step, supervisor);
    record->lost = true;
    /* We have never heard it, and it may have been downgraded while release 1 led. */
    if (!supervisor->report)
        record->format = MIN(record->format, step->state->format);
    struct event *event = supervisor_event(step, "supervisor-lost", supervisor->id);
    event_add(event, "host", supervisor->record->host);
    event_add_number(event, "workers", supervisor->assigned_slots->len);
    return true;
}

static bool finish_drain(struct step *step, const struct supervisor_entry *supervisor)
{
    const struct supervisor *record = supervisor->record;
    /* The workers of a removed topology are in no assignment, but may still be stopping. */
    bool idle = record->lost || (supervisor->report && supervisor->report->workers->len == 0);
    if (record->drain != SUPERVISOR_DRAINING || g_hash_table_size(supervisor->involved) > 0 ||
        !idle)
        return false;
    step_edit_supervisor(step, supervisor)->drain = SUPERVISOR_DRAINED;
    supervisor_event(step, "supervisor-drained", supervisor->id);
    return true;
}

static bool is_expired(const struct step *step, const struct supervisor_entry *supervisor,
                       int64_t seq)
{
    for (guint i = 0; i < supervisor->avoid_until->len; i++) {
        const struct deadline *until = &g_array_index(supervisor->avoid_until, struct deadline, i);
        if (until->seq == seq)
            return step->now.steady >= until->due;
    }
    return false;
}

static bool expire_avoidances(struct step *step, const struct supervisor_entry *supervisor)
{
    const GArray *avoided = supervisor->record->avoided;
    for (guint i = avoided->len; i-- > 0;) {
        if (is_expired(step, supervisor, g_array_index(avoided, struct avoidance, i).seq))
            g_array_remove_index(step_edit_supervisor(step, supervisor)->avoided, i);
    }
    return step->change->supervisor != NULL;
}

/* The record of a forgotten supervisor stays while an assignment names it, or it has folders. */
static bool delete_forgotten(struct step *step, const struct supervisor_entry *supervisor)
{
    if (!supervisor->record->forgotten || g_hash_table_size(supervisor->involved) > 0 ||
        supervisor->record->folders->len > 0)
        return false;
    step_edit_supervisor(step, supervisor);
    g_clear_pointer(&step->change->supervisor, supervisor_free);
    return true;
}

bool supervisors_reconcile(struct step *step, const struct supervisor_entry *supervisor)
{
    const struct supervisor *record = supervisor->record;
    if (record_arrival(step, supervisor) ||
        (record && (declare_lost(step, supervisor) || finish_drain(step, supervisor)))) {
        step_add_statuses(step, STATUSES_LAST, status_name(record),
                          status_name(step->change->supervisor));
        return true;
    }
    return record && (record_format(step, supervisor) || record_offer(step, supervisor) ||
                      data_follow_report(step, supervisor) || expire_avoidances(step, supervisor) ||
                      delete_forgotten(step, supervisor));
}
