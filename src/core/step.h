/*
 * A step is one decision while it is being made. It reads the state and never writes to it: it
 * edits copies of records, and those copies become its change.
 */
#pragma once

#include "host_fit.h"

#include "topofs/core/core.h"

struct step {
    const struct state *state;
    struct moment now;
    struct change *change;

    /* The topology as it was before the step. NULL for a submit, and for a supervisor's step. */
    const struct topology_entry *entry;
    /* The topology's records, with the step's edits so far. */
    const struct topology *topology;
    const struct assignment *assignment;

    /* Only the step of a command has these. */
    const struct command *command;
    GError **error;
    struct event *event; /* the one that records the command, or an automatic rollback */
};

/*
 * A cell of the transition table. For a command it returns step_answer(), or refuses by returning
 * fail(). For an internal event it returns whether it changed anything. After false, all its edits
 * are discarded.
 */
typedef bool (*step_fn)(struct step *step);

struct step step_begin(const struct state *state, const struct topology_entry *entry,
                       struct moment now);
/* Returns the change, which the caller owns. If `done` is false, frees it and returns NULL. */
struct change *step_end(struct step *step, bool done);

/* Each returns the step's own copy of a record, which is made at the first call. */
struct topology *step_edit_topology(struct step *step);
struct assignment *step_edit_assignment(struct step *step);
struct errors *step_edit_errors(struct step *step);
/* The worker must have a placement. */
struct placement *step_edit_placement(struct step *step, int worker);
/* Makes a record if the supervisor has none. A step may edit only one supervisor. */
struct supervisor *step_edit_supervisor(struct step *step,
                                        const struct supervisor_entry *supervisor);
/* The change takes ownership of the new record. NULL deletes the stored one. */
void step_replace_topology(struct step *step, struct topology *topology);
void step_replace_assignment(struct step *step, struct assignment *assignment);
/* Takes ownership of a topology file, and stores it in the cluster's format. */
void step_store_spec(struct step *step, int source, struct spec *spec);

/* Appends a copy of the exit to `errors`, and drops the oldest entry if that is full. */
void step_add_error(struct step *step, const struct placement *placement, int version,
                    const struct worker_exit *exit);

/* Like state_spec, but it also knows the version that this very step adds. */
const struct spec *step_spec(const struct step *step, int version);
struct worker_needs step_worker_needs(const struct step *step, int worker, int version);

/* Adds an event with the next seq. It belongs to the step's topology, if the step has one. */
struct event *step_event(struct step *step, const char *kind);

/* Users see the order of an event's fields, so each kind of event keeps the order that it has. */
enum statuses_position {
    STATUSES_FIRST, /* in a topology's event */
    STATUSES_LAST,  /* in a supervisor's event */
};

/*
 * Adds the fields `from` and `to` to the step's first event. The files under wait/ read them. NULL
 * means that the topology or supervisor does not exist at that point.
 */
void step_add_statuses(struct step *step, enum statuses_position position, const char *from,
                       const char *to);
/* Sets the outcome that the command's sender reads, and returns true. */
bool step_answer(struct step *step, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds a line that the sender reads after the outcome. */
void step_warn(struct step *step, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline const char *plural(int count)
{
    return count == 1 ? "" : "s";
}
