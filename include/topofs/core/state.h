/*
 * The scheduler's state: the records, what this host has heard and when, and the work that follows
 * from both. Every mount keeps one, so a standby can take over as it stands. Pure: time is given.
 */
#pragma once

#include "topofs/base/worklist.h"
#include "topofs/model/backend.h"
#include "topofs/records/records.h"

struct policy {
    msec heartbeat_timeout;
    msec launch_timeout;
    msec avoid_period;
};

/* What drives a topology's transitions: an enum verb, or one of these. */
enum trigger {
    ON_MONITOR = VERB_COUNT,
    ON_REMOVE,
    ON_DO_REBALANCE,
    ON_STARTUP,
    TRIGGER_COUNT
};

/* A stored wait, as this host times it: from when it first saw the event that began it. */
struct deadline {
    int64_t seq; /* 0 if nothing waits */
    msec began;
    msec due;
    bool armed;
};

/* A request to call core_fire once `due` has come. */
struct delayed_event {
    char *topology_id;
    enum trigger trigger;
    msec due;
};

void delayed_event_free(struct delayed_event *delayed_event);

/* What this host has seen of one placement. */
struct observation {
    int64_t generation;
    bool deferred;
    bool reported; /* by its supervisor's last report */
    bool ran;      /* it has been past its first start */
    msec since;    /* its release, or the report that stopped naming it */

    int ready_pid;   /* of the last process that was seen running */
    int unready_pid; /* of a process that is not running yet, or 0 */
    msec unready_since;
};

struct topology_entry {
    char *id;
    struct topology *record; /* NULL only until state_settle drops the entry */
    struct assignment *assignment;
    struct errors *errors;
    GPtrArray *specs;

    struct deadline pending;     /* of remove or do-rebalance */
    struct deadline drain_pause; /* of the worker that a drain has paused */
    GArray *observations;        /* by worker */
    bool published;
};

struct assigned_slot {
    int port;
    const struct topology_entry *topology;
    const struct placement *placement;
};

struct supervisor_entry {
    char *id;
    struct supervisor *record; /* NULL until the leader has registered it */
    struct report *report;     /* the last one, or NULL */
    msec clock_offset;         /* turns that report's times into ours */
    msec heard;                /* or UNKNOWN */
    bool present;              /* its session lives */
    bool silent;               /* for longer than heartbeat-timeout */

    GArray *assigned_slots; /* by port */
    GHashTable *involved;   /* the topologies whose assignments name it in any way */
    int free_slots;         /* that can take a new worker now */
    GArray *avoid_until;    /* of struct deadline */
    bool published;
};

struct state {
    struct policy policy;
    int64_t seq;
    msec trusted_since; /* silence before this is ours, and counts against nobody */

    GHashTable *topologies; /* by id */
    GHashTable *names;      /* the same, by name */
    GHashTable *supervisors;
    int free_slots;

    /* For the leader, by id. */
    struct worklist dirty_supervisors;
    struct worklist dirty_topologies;
    struct worklist waiting_for_slots; /* topologies that would take any free slot */
    struct worklist tick_topologies;   /* the monitor tick's, which yields to the others */
    GHashTable *due_at_next_tick;      /* what the next tick will sweep */
    struct worklist stale_orders;
    GPtrArray *delayed_events;

    /* For state_settle. */
    struct worklist changed_topologies;
    struct worklist changed_supervisors;
};

struct state *state_new(const struct policy *policy, msec now);
void state_free(struct state *state);
DEFINE_SCOPED(state)

/* NULL if there is none. */
struct topology_entry *state_topology(const struct state *state, const char *id);
struct topology_entry *state_named(const struct state *state, const char *name);
struct supervisor_entry *state_supervisor(const struct state *state, const char *id);
/* The topology file of a version, or NULL if its stored copy is damaged. */
const struct spec *state_spec(const struct topology_entry *entry, const struct version *version);

/* Each takes a record, or NULL for none, and returns the one it replaces, which may be NULL. */
struct topology *state_swap_topology(struct state *state, const char *id, struct topology *record);
struct assignment *state_swap_assignment(struct state *state, const char *id,
                                         struct assignment *assignment);
struct errors *state_swap_errors(struct state *state, const char *id, struct errors *errors);
struct supervisor *state_swap_supervisor(struct state *state, const char *id,
                                         struct supervisor *record);
/* Takes the spec, and keeps it for as long as a version needs it. */
void state_put_spec(struct state *state, const char *id, int source, struct spec *spec);

/* A report with news, which it takes; one that repeats the last; and the end of a session. */
void state_put_report(struct state *state, const char *id, struct report *report, msec now);
void state_put_repeat(struct state *state, const char *id, int64_t orders_seq, msec now);
void state_end_session(struct state *state, const char *id);

/* The monitor tick: notes who has been silent for too long, and queues what time may change. */
void state_tick(struct state *state, msec now);
/* For any other mount: drops the leader's work, which state_take_over derives again. */
void state_stand_by(struct state *state);
/* For a new leader: gives everyone a fresh timeout, arms each wait, and queues everything. */
void state_take_over(struct state *state, msec now);

/*
 * Call once what was swapped in is known to be stored, or has been swapped back. Starts the clocks
 * of new waits and placements, and adds all that changed for the mount to `update`.
 */
void state_after_commit(struct state *state, msec now, struct update *update);

/* What a supervisor is to run. The caller adds the cluster, term and writer. */
struct orders *state_orders(const struct state *state, const struct supervisor_entry *supervisor);
