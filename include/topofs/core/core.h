/*
 * The leader's decisions. Each is a pure function from the state, an event and the time to a
 * change, which the caller owns and must store.
 *
 * A change touches at most one topology and one supervisor, and carries no plan for later. Whatever
 * is left to do, core_next works out again from the records and the reports. So the leader may
 * crash after any change, and its successor carries on.
 */
#pragma once

#include "topofs/core/state.h"
#include "topofs/spec/command.h"

enum part {
    PART_TOPOLOGY = 1,
    PART_ASSIGNMENT = 2,
    PART_ERRORS = 4,
    PART_SUPERVISOR = 8,
    PART_SPEC = 16,
};

struct change {
    /* A mask of enum part: the records that it replaces. If one of them is NULL, it is deleted. */
    unsigned parts;
    char *topology_id;
    struct topology *topology;
    struct assignment *assignment;
    struct errors *errors;
    char *supervisor_id;
    struct supervisor *supervisor;

    /* A version's topology file. If a command brings it, the caller stores its files too. */
    int source;
    struct spec *spec;

    int64_t seq; /* the state's seq once the change is swapped in */
    int format;  /* and its format */
    GPtrArray *events;
    bool audited;  /* its first event also goes into the audit, which outlasts the journal */
    bool rearms;   /* the topology's waits need their delayed events again */
    char *outcome; /* what a command's sender reads */
    char *warning; /* lines that are shown after the outcome, or NULL */
};

void change_free(struct change *change);
DEFINE_SCOPED(change)

/* Exchanges the change's records for the state's. A second call undoes the first. */
void change_swap(struct change *change, struct state *state);

/* Runs a command. If it is refused, returns NULL and sets `error`. */
struct change *core_command(const struct state *state, const struct command *command,
                            struct moment now, GError **error);
/*
 * Runs an internal event. Returns NULL if there is nothing to do, as when the wait that it would
 * end was dropped or is not over.
 */
struct change *core_fire(const struct state *state, const char *topology_id, enum trigger trigger,
                         struct moment now);

bool core_has_work(const struct state *state);
/*
 * Takes the most urgent supervisor or topology off the state's work lists, and reconciles it.
 * Returns NULL if that one needs no change: core_has_work says whether others are left.
 */
struct change *core_next(struct state *state, struct moment now);

/*
 * In format 2: stores again, now resolved, a topology file that is stored only as text. Returns
 * NULL once the topology has no such file left.
 */
struct change *core_resolve_spec(const struct state *state, const char *topology_id,
                                 struct moment now);

/* A new leader's first change. */
struct change *core_announce_leader(const struct state *state, const char *host, int64_t term,
                                    struct moment now);

/* The parts of one topology or supervisor that ZooKeeper no longer has as they were written. */
struct record_damage {
    unsigned deleted;
    unsigned overwritten;
};

/*
 * Writes those parts again. If both the topology and its assignment were deleted, it removes the
 * topology instead. Returns NULL if the state no longer has `id`.
 */
struct change *core_repair(const struct state *state, const char *id, struct record_damage damage,
                           struct moment now);
/*
 * Makes a placeholder for a topology record that cannot be read, so that the topology can be shown
 * and killed. The caller owns it. Returns NULL if `id` is not a topology's id.
 */
struct topology *core_placeholder(const char *id, const char *damage);
