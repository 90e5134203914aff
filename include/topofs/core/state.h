/*
 * The scheduler's state: the records, the supervisors' reports and when they came, and the work
 * that follows from both. Every mount keeps one up to date, so a standby is ready to take over. One
 * thread owns it. Pure: the caller passes in the time.
 */
#pragma once

#include "topofs/base/worklist.h"
#include "topofs/model/backend.h"
#include "topofs/records/records.h"

struct policy {
    msec heartbeat_timeout;
    msec launch_timeout;
    msec avoid_period;
    bool is_private; /* the cluster has only this mount, and its own supervisor */
};

/* The events of a topology's state machine: every enum verb, followed by these internal ones. */
enum trigger {
    ON_MONITOR = VERB_COUNT,
    ON_REMOVE,
    ON_DO_REBALANCE,
    ON_STARTUP,
    TRIGGER_COUNT
};

/*
 * A record stores only a wait's length, and the seq of the event that began it. Each mount times
 * the wait on its own clock, from when it first saw that seq.
 */
struct deadline {
    int64_t seq; /* 0 if nothing waits */
    msec began;
    msec due;
    bool armed; /* a delayed event has been requested for `due` */
};

/* A request to call core_fire once `due` has come. */
struct delayed_event {
    char *topology_id;
    enum trigger trigger;
    msec due;
};

void delayed_event_free(struct delayed_event *delayed_event);

/* What this mount has seen of one placement. It is never stored. */
struct observation {
    int64_t generation;
    bool deferred;
    bool fetching; /* as its supervisor's last report says */
    bool reported; /* its supervisor's last report lists it */
    bool ran;      /* it has been reported in a state other than starting */
    msec since;    /* when it was placed, was last deferred or fetching, or went missing */

    int ready_pid;    /* of the last process that was seen running */
    int starting_pid; /* of a process that is not running yet, or 0 */
    msec starting_since;
};

/* All that the state knows of one topology. Its assignment and errors are never NULL. */
struct topology_entry {
    char *id;
    const char *name;        /* a shared_text */
    int64_t revision;        /* the state's, when a record of it was last swapped */
    bool wants_versions;     /* fetch_wanted_numbers gives one */
    struct topology *record; /* NULL only until state_after_commit drops the entry */
    struct assignment *assignment;
    struct errors *errors;
    GPtrArray *specs; /* the topology files of its versions: see state_spec */

    struct deadline pending;     /* of remove or do-rebalance */
    struct deadline drain_pause; /* of the worker that a drain has paused */
    GArray *observations;        /* of the placements, by worker */
    GArray *replacement_observations;
    msec next_due;        /* wall: see due_times_next */
    bool only_lacks_room; /* so the tick has nothing to do for it, unless a host has changed */
    bool published;
};

struct assigned_slot {
    int port;
    int worker;
    const struct topology_entry *topology;
    const struct placement *placement;
    /* What the last report says of it, so that a full host is published without reading that. */
    enum worker_state reported_state; /* WORKER_LOST if it says nothing */
    int reported_pid;
};

/* What is left of a host for new workers. */
struct room {
    int slots;
    struct resources resources; /* less than nothing, if the host has just shrunk */
};

/* What the leader has read of a lost supervisor's nodes: see leases.c. */
struct fence {
    int64_t seq; /* it can renew no lease on orders older than this */
    msec since;  /* and it sent each renewal on such orders before then */
};

/* There is one for every supervisor that has a record or a session, or that an assignment names. */
struct supervisor_entry {
    char *id;
    struct supervisor *record; /* NULL until the leader has registered it */
    struct report *report;     /* the last one, or NULL */
    msec clock_offset;         /* add it to a time in that report to get our time */
    msec heard;                /* when its last report came, or UNKNOWN */
    msec heard_clock;          /* that report's own clock, even if it was a repeat */
    bool present;              /* it has a ZooKeeper session */
    bool silent;               /* it has sent no report for heartbeat-timeout */
    bool too_old;              /* its report says that it cannot read the cluster's format */

    GArray *assigned_slots; /* of struct assigned_slot, by port: one for each worker */
    GArray *further_slots;  /* the same, for the workers' named ports */
    int64_t revision; /* the state's, when something last changed that any of its orders may show */
    struct resources reserved;
    int leases; /* its exclusive workers */
    struct fence fence;
    struct room offered;  /* its room, when the topologies that wait were last told of it */
    GHashTable *involved; /* the topologies whose assignments name it in any way */
    int free_slots;       /* slots that can take a new worker now */
    int indexed_slots;    /* what `hosts_with_room` has it under */
    GArray *avoid_until;  /* of struct deadline */
    bool published;
};

struct state {
    struct policy policy;
    int64_t seq;
    int64_t term_seq; /* what `seq` was when this mount last took over */
    int64_t revision; /* rises with each swap, also with one that undoes another */
    int format;       /* changed only by state_set_format */
    /* Silence before this time counts against nobody: this mount may not have been listening. */
    msec trusted_since;
    msec loaded; /* when this mount read the records afresh, as it does after a wipe or a restore */
    msec tick_at; /* when something is due that should not wait for the monitor tick, or NEVER */
    bool hosts_changed; /* since the last tick */

    GHashTable *topologies; /* by id */
    GHashTable *names;      /* the same entries, by name */
    GHashTable *supervisors;
    GHashTable *used_lists; /* by each name in any topology's `uses` */
    GHashTable *claims;     /* see claims.h */
    GHashTable *each_topologies;
    GHashTable *scheduled_jobs; /* the entries whose next_due is not NEVER */
    int free_slots;             /* the sum over all supervisors */
    int64_t workers;            /* the sum of topology_most_workers */
    GTree *hosts_with_room; /* the supervisors with a free slot: the most first, and then by id */

    /* The leader's work. The lists are of ids. */
    struct worklist dirty_supervisors;
    struct worklist dirty_topologies;
    struct worklist waiting_for_slots; /* topologies that have too few workers */
    struct worklist waiting_for_room;  /* the same, though some host has a free slot */
    struct worklist unfenced;          /* supervisors that need a state_put_fence */
    struct worklist tick_topologies;   /* queued by the monitor tick; reconciled after the others */
    GHashTable *due_at_next_tick;      /* topologies that time alone may change */
    struct worklist stale_orders;      /* supervisors whose orders must be written again */
    struct worklist stale_lists;       /* names in `used_lists` whose stored lists may be wrong */
    GPtrArray *delayed_events;

    /* What state_after_commit has yet to publish. */
    struct worklist changed_topologies;
    struct worklist changed_supervisors;
};

struct state *state_new(const struct policy *policy, msec now);
void state_free(struct state *state);
DEFINE_SCOPED(state)

/* Each returns NULL if there is no such entry. */
struct topology_entry *state_topology(const struct state *state, const char *id);
struct topology_entry *state_named(const struct state *state, const char *name);
struct supervisor_entry *state_supervisor(const struct state *state, const char *id);

/* Whether some topology's assignment is missing or cannot be read. It looks at every topology. */
bool state_has_placeholder(const struct state *state);

/* The topology file of a version, or NULL if its stored copy is damaged. */
const struct spec *state_spec(const struct topology_entry *entry, const struct version *version);

/*
 * Each takes ownership of a record, or NULL for none, and returns the record that it replaces. The
 * caller owns that one, which may be NULL.
 */
struct topology *state_swap_topology(struct state *state, const char *id, struct topology *record);
struct assignment *state_swap_assignment(struct state *state, const char *id,
                                         struct assignment *assignment);
struct errors *state_swap_errors(struct state *state, const char *id, struct errors *errors);
struct supervisor *state_swap_supervisor(struct state *state, const char *id,
                                         struct supervisor *record);
/* The state keeps a spec only for as long as a version needs it. */
struct spec *state_swap_spec(struct state *state, const char *id, int source, struct spec *spec);

void state_set_format(struct state *state, int format);

/* Takes ownership of a report that differs from the last one. */
void state_put_report(struct state *state, const char *id, struct report *report, msec now);
/* Notes a report that repeats the last one, except perhaps for its orders_seq. */
void state_put_repeat(struct state *state, const char *id, struct beat beat, msec now);
/*
 * Takes the seq of a supervisor's stored orders, and then the clock of its last renewal of leases,
 * which is UNKNOWN if there is none. They must have been read in that order, and before `now`.
 */
void state_put_fence(struct state *state, const char *id, int64_t orders_seq, msec renewal,
                     msec now);
void state_end_session(struct state *state, const char *id);
/*
 * For a mount that has replayed these events: adds to `ids` the supervisors of which the leader may
 * have had a newer report when it decided on them. Returns whether there are any.
 */
bool state_doubt_reports(const struct state *state, const GPtrArray *events, struct worklist *ids);

/*
 * The monitor tick: notes who has been silent for too long, and queues what time may change. Also
 * call it at `tick_at`.
 */
void state_tick(struct state *state, struct moment now);
/* For a standby: drops the leader's work, which state_take_over can derive again. */
void state_stand_by(struct state *state);
/*
 * For a new leader: gives every supervisor and worker a fresh timeout, and queues everything to be
 * reconciled. The caller then fires ON_STARTUP for each topology, and checks the stored orders.
 */
void state_take_over(struct state *state, msec now);

/*
 * Call it once the records that were swapped in are known to be stored, or have been swapped back.
 * It starts the clocks of new waits and placements, and adds all that changed to `update`, for the
 * mount to show.
 */
void state_after_commit(struct state *state, struct moment now, struct update *update);

/*
 * Whether a wait is about to be timed, or is being timed, on the assumption that the orders are up
 * to date. Ask before the commit.
 */
bool state_needs_orders_now(const struct state *state);

/* A write to the stored list of a topology that others name in `uses`. */
struct list_write {
    char *name;
    struct endpoint_list *list; /* NULL deletes it, since nobody uses it any more */
    bool existed;
};

void list_write_free(struct list_write *write);
DEFINE_SCOPED(list_write)

/*
 * Returns the next write that is due, or NULL. It marks the orders of the list's users as stale,
 * and those must not be stored before the list.
 */
struct list_write *state_take_list_write(struct state *state);
/* Makes a write due again, after it was not stored. */
void state_doubt_list(struct state *state, const char *name);
/* Takes the set of names that a listing found, and makes a write due for each that is wrong. */
void state_check_lists(struct state *state, GHashTable *stored);

/*
 * What a supervisor is to run. The caller owns it, and adds the cluster, term and writer. Unless
 * `since` is 0, it leaves out some topologies whose orders are as they were at that revision.
 */
struct orders *state_orders(const struct state *state, const struct supervisor_entry *supervisor,
                            int64_t since);
/* Older orders will not do even if they say the same, since the leader awaits a report on these. */
int64_t state_least_orders_seq(const struct supervisor_entry *supervisor);
