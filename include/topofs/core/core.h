/*
 * The leader's decisions: functions from the state, an event and the time to a change. A change
 * touches at most one topology and one supervisor, and what it leaves undone comes up again in
 * core_next. So any change may be the last before a crash. Pure.
 */
#pragma once

#include "topofs/core/state.h"
#include "topofs/spec/command.h"

enum part {
    PART_TOPOLOGY = 1,
    PART_ASSIGNMENT = 2,
    PART_ERRORS = 4,
    PART_SUPERVISOR = 8,
};

struct change {
    unsigned parts; /* the records that it replaces; a NULL one among them is deleted */
    char *topology_id;
    struct topology *topology;
    struct assignment *assignment;
    struct errors *errors;
    char *supervisor_id;
    struct supervisor *supervisor;

    /* The topology file of a version to store, or NULL. The caller stores the files with it. */
    int source;
    struct spec *spec;

    int64_t seq;
    GPtrArray *events;
    bool audited;  /* its first event is to outlast the journal */
    bool rearms;   /* the topology's waits need new alarms */
    char *outcome; /* of a command */
    char *warning; /* that follows it, or NULL */
};

void change_free(struct change *change);
DEFINE_SCOPED(change)

/* Exchanges the change's records for the state's. A second call undoes the first. */
void change_swap(struct change *change, struct state *state);

/* NULL is a refusal. */
struct change *core_command(const struct state *state, const struct command *command,
                            struct moment now, GError **error);
/* An internal event. NULL if there is nothing to do, as when its wait was dropped or is not over.
 */
struct change *core_fire(const struct state *state, const char *topology_id, enum trigger trigger,
                         struct moment now);

bool core_has_work(const struct state *state);
/* Takes the most urgent item off the state's lists and reviews it. NULL if it needs nothing. */
struct change *core_next(struct state *state, struct moment now);

/* A new leader's first change. */
struct change *core_announce_leader(const struct state *state, const char *host, int64_t term,
                                    struct moment now);

/* The parts of one topology or supervisor that ZooKeeper no longer has as they were written. */
struct record_damage {
    unsigned deleted;
    unsigned overwritten;
};

/* Writes them again, or removes a topology that was deleted whole. */
struct change *core_repair(const struct state *state, const char *id, struct record_damage damage,
                           struct moment now);
/* What stands in for a record that cannot be read, or NULL if `id` is no topology's. */
struct topology *core_placeholder(const char *id, const char *damage);
