/* One decision in the making. It reads the state, and edits copies that become its change. */
#pragma once

#include "liveness.h"

#include "topofs/base/text.h"
#include "topofs/core/core.h"

struct step {
    const struct state *state;
    struct moment now;
    struct change *change;

    const struct topology_entry *entry; /* as it was; NULL for a submit or a supervisor's step */
    const struct topology *topology;    /* these two show the step's edits */
    const struct assignment *assignment;

    const struct command *command; /* NULL for an internal event */
    struct event *event;           /* the command's own */
    GError **error;
};

/* A cell of the transition table, or a stage of a review. False is a refusal, or nothing to do. */
typedef bool (*step_fn)(struct step *step);

struct step step_begin(const struct state *state, const struct topology_entry *entry,
                       struct moment now);
/* The change, or NULL if `done` is false. */
struct change *step_end(struct step *step, bool done);

struct topology *edit_topology(struct step *step);
struct assignment *edit_assignment(struct step *step);
struct placement *edit_placement(struct step *step, int worker);
struct errors *edit_errors(struct step *step);
/* Makes the record if the supervisor has none. */
struct supervisor *edit_supervisor(struct step *step, const struct supervisor_entry *supervisor);
/* These take the record. NULL deletes it. */
void replace_topology(struct step *step, struct topology *topology);
void replace_assignment(struct step *step, struct assignment *assignment);

/* A new event, of the step's topology if it has one. */
struct event *step_event(struct step *step, const char *kind);
/* Sets a command's outcome, and returns true. */
bool step_answer(struct step *step, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

/* lifecycle.c */
bool submit_topology(struct step *step);
bool activate_topology(struct step *step);
bool deactivate_topology(struct step *step);
bool change_nothing(struct step *step);
bool begin_kill(struct step *step);
bool hasten_kill(struct step *step);
bool remove_topology(struct step *step);
bool begin_rebalance(struct step *step);
bool do_rebalance(struct step *step);
bool scale_topology(struct step *step);
bool arm_waits(struct step *step);
/* What is left of a kill's or a rebalance's wait, rounded up for people. */
struct short_text wait_left_text(const struct step *step);

/* versions.c */
bool apply_version(struct step *step);
bool roll_back(struct step *step);
bool restart_workers(struct step *step);
/* Adds the command's topology file, which it takes, and its files as the current version. */
struct version *store_version(struct step *step, struct spec *spec);
/* Marks a first version as done once it is. False if there is none to mark. */
bool finish_first_version(struct step *step);
/* The version that a worker with no predecessor starts on. */
int version_for_new_workers(const struct topology *topology, const struct assignment *assignment);

/* rollout.c */
bool advance_rollout(struct step *step);
/* Does nothing unless a rollout runs. */
void fail_rollout(struct step *step, const char *reason);

/* monitor.c */
bool monitor_and_reassign(struct step *step);
bool monitor_only(struct step *step);

/* drain.c */
bool advance_drain(struct step *step);

/* hosts.c */
bool command_supervisor(struct step *step);
bool repair_supervisor(struct step *step, const struct supervisor_entry *supervisor,
                       const char *reason);
bool review_supervisor(struct step *step, const struct supervisor_entry *supervisor);
