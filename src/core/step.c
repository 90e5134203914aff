/* Builds a change through a step, and swaps a change into the state. */
#include "step.h"

#include "state_edit.h"

#include "topofs/base/limits.h"

void change_free(struct change *change)
{
    g_free(change->topology_id);
    g_clear_pointer(&change->topology, topology_free);
    g_clear_pointer(&change->assignment, assignment_free);
    g_clear_pointer(&change->errors, errors_free);
    g_free(change->supervisor_id);
    g_clear_pointer(&change->supervisor, supervisor_free);
    g_clear_pointer(&change->spec, spec_free);
    g_ptr_array_unref(change->events);
    g_free(change->outcome);
    g_free(change->warning);
    g_free(change);
}

void change_swap(struct change *change, struct state *state)
{
    const char *id = change->topology_id;
    g_assert(id || !(change->parts & ~(unsigned)PART_SUPERVISOR));
    g_assert(!change->supervisor_id == !(change->parts & PART_SUPERVISOR));
    if (change->parts & PART_SPEC)
        change->spec = state_swap_spec(state, id, change->source, change->spec);
    if (change->parts & PART_TOPOLOGY)
        change->topology = state_swap_topology(state, id, change->topology);
    if (change->parts & PART_ASSIGNMENT)
        change->assignment = state_swap_assignment(state, id, change->assignment);
    if (change->parts & PART_ERRORS)
        change->errors = state_swap_errors(state, id, change->errors);
    if (change->parts & PART_SUPERVISOR)
        change->supervisor =
            state_swap_supervisor(state, change->supervisor_id, change->supervisor);
    if (change->rearms) {
        struct topology_entry *entry = state_topology(state, id);
        entry->pending.armed = entry->drain_pause.armed = false;
        state_mark_topology(state, entry);
    }
    int format = state->format;
    state_set_format(state, change->format);
    change->format = format;
    int64_t seq = state->seq;
    state->seq = change->seq;
    change->seq = seq;
}

struct step step_begin(const struct state *state, const struct topology_entry *entry,
                       struct moment now)
{
    struct step step = { .state = state, .now = now, .entry = entry };
    step.change = g_new(struct change, 1);
    *step.change =
        (struct change){ .seq = state->seq, .format = state->format, .events = events_new() };
    if (entry) {
        step.change->topology_id = g_strdup(entry->id);
        step.topology = entry->record;
        step.assignment = entry->assignment;
    }
    return step;
}

struct change *step_end(struct step *step, bool done)
{
    /* Each event takes exactly one seq, so the journal has no gaps. */
    g_assert(step->change->seq == step->state->seq + step->change->events->len);
    if (!done)
        g_clear_pointer(&step->change, change_free);
    return step->change;
}

void step_replace_topology(struct step *step, struct topology *topology)
{
    g_clear_pointer(&step->change->topology, topology_free);
    step->change->parts |= PART_TOPOLOGY;
    step->topology = step->change->topology = topology;
}

void step_replace_assignment(struct step *step, struct assignment *assignment)
{
    g_clear_pointer(&step->change->assignment, assignment_free);
    step->change->parts |= PART_ASSIGNMENT;
    step->assignment = step->change->assignment = assignment;
}

void step_store_spec(struct step *step, int source, struct spec *spec)
{
    g_assert(step->topology && !step->change->spec);
    spec->is_resolved = step->change->format >= FORMAT_2;
    g_assert(spec->is_resolved || !(spec->keys & KEY_PACKAGE)); /* the text alone would lose it */
    step->change->parts |= PART_SPEC;
    step->change->source = source;
    step->change->spec = spec;
}

struct topology *step_edit_topology(struct step *step)
{
    g_assert(step->topology);
    if (!step->change->topology)
        step_replace_topology(step, topology_copy(step->topology));
    return step->change->topology;
}

struct assignment *step_edit_assignment(struct step *step)
{
    g_assert(step->assignment);
    if (!step->change->assignment)
        step_replace_assignment(step, assignment_copy(step->assignment));
    return step->change->assignment;
}

struct placement *step_edit_placement(struct step *step, int worker)
{
    struct placement *placement = assignment_find(step_edit_assignment(step), worker);
    g_assert(placement);
    return placement;
}

struct errors *step_edit_errors(struct step *step)
{
    step->change->parts |= PART_ERRORS;
    if (!step->change->errors)
        step->change->errors = errors_copy(step->entry->errors);
    return step->change->errors;
}

void step_add_error(struct step *step, const struct placement *placement, int version,
                    const struct worker_exit *exit)
{
    struct errors *errors = step_edit_errors(step);
    *errors_add(errors) = (struct error_entry){
        .worker = placement->worker,
        .supervisor = g_strdup(placement->supervisor),
        .version = version,
        .exit = { exit->stamp, g_strdup(exit->how), g_strdup(exit->output) },
    };
    if (errors->entries->len > LIMIT_ERRORS)
        g_ptr_array_remove_index(errors->entries, 0);
}

struct supervisor *step_edit_supervisor(struct step *step,
                                        const struct supervisor_entry *supervisor)
{
    struct change *change = step->change;
    if (!change->supervisor_id) {
        change->parts |= PART_SUPERVISOR;
        change->supervisor_id = g_strdup(supervisor->id);
        change->supervisor = supervisor->record ? supervisor_copy(supervisor->record)
                                                : supervisor_new(supervisor->id);
    }
    g_assert(strcmp(change->supervisor_id, supervisor->id) == 0);
    return change->supervisor;
}

const struct spec *step_spec(const struct step *step, int version)
{
    const struct change *change = step->change;
    const struct version *record = topology_version(step->topology, version);
    bool is_new = change->spec && record && record->source == change->source;
    g_assert(is_new || step->entry);
    return is_new ? change->spec : state_spec(step->entry, record);
}

struct worker_needs step_worker_needs(const struct step *step, int worker, int version)
{
    return needs_new(step->state, step->topology, step->assignment, step_spec(step, version),
                     worker, version);
}

struct event *step_event(struct step *step, const char *kind)
{
    const struct topology *topology = step->topology;
    struct event *event = event_new(++step->change->seq, step->now.wall, kind,
                                    topology ? topology->name : NULL, step->change->topology_id);
    g_ptr_array_add(step->change->events, event);
    return event;
}

void step_add_statuses(struct step *step, enum statuses_position position, const char *from,
                       const char *to)
{
    g_assert(step->change->events->len > 0);
    struct event *event = step->change->events->pdata[0];
    const char *const fields[] = { "from", from, "to", to };
    int at = position == STATUSES_FIRST ? 0 : (int)event->fields->len;
    for (int i = 0; i < (int)G_N_ELEMENTS(fields); i++)
        g_ptr_array_insert(event->fields, at + i, g_strdup(fields[i]));
}

bool step_answer(struct step *step, const char *format, ...)
{
    g_assert(step->command && !step->change->outcome);
    va_list arguments;
    va_start(arguments, format);
    step->change->outcome = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return true;
}

void step_warn(struct step *step, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *earlier = step->change->warning;
    step->change->warning = g_strconcat(earlier ? earlier : "", earlier ? "\n" : "", line, NULL);
}
