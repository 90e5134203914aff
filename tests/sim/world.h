/*
 * A whole cluster in one thread: real engines, timers and cleanups over a simulated ZooKeeper,
 * with simulated supervisors that speak the real protocol. Any call to ZooKeeper may give the
 * rest of the world a turn, which is how steps interleave, stand still and are cut short.
 */
#pragma once

#include "client.h"
#include "sim.h"

#include "../../src/keeper/worker.h"
#include "../../src/native/engine.h"
#include "../../src/native/timer.h"

#include "topofs/base/each.h"
#include "topofs/store/chain_reader.h"
#include "topofs/store/report_writer.h"

struct outcome {
    uint64_t call_id;
    struct mount *mount;
    bool answered;
    bool orphaned; /* its daemon died first */
    enum fault fault;
    char *message;
    int times_run;
    int followers;                  /* they have the next call ids */
    const struct outcome *previous; /* if it is a follower */
};

struct mount {
    char *name;
    struct settings settings;
    msec skew;

    /* Its daemon, if it has one. */
    struct engine *engine;
    struct engine_config config;
    struct mailbox *messages;
    struct timer *timer;
    msec next_round;
    msec restart_at;
    bool dead; /* but perhaps still on the stack */
    bool frozen;
    bool in_engine;
    bool in_cleanup;

    /* What it shows. */
    GHashTable *topologies;
    GHashTable *supervisors;
    GPtrArray *events;
    int64_t last_seq; /* of those, or UNKNOWN after a resync */
    int64_t seq;
    bool connected;
    enum role role;
};

/* What a worker's program does, as the first word of its topology file's `command` says. */
enum program_behaviour {
    BEHAVIOUR_RUN,
    BEHAVIOUR_CRASH,
    /* The rest differ from the first only under a check, or these two under `heartbeat = notify`.
     */
    BEHAVIOUR_HANG,          /* it never answers */
    BEHAVIOUR_SLOW,          /* it is ready after TIME_TO_START */
    BEHAVIOUR_UNREADY_EARLY, /* each run passes once */
    BEHAVIOUR_UNREADY_LATE,  /* each run passes until it is stable */
    BEHAVIOUR_COUNT
};

#define TIME_TO_START SECOND
#define PAUSE_SIGNALS "pause-signal = USR1\nresume-signal = USR2\n"

/*
 * Each ends a topology file whose version hosts must fetch. They never can if the file has the word
 * "missing".
 */
#define PACKAGE "# in a package\n"
#define DOWNLOAD(name)                                                 \
    "[download]\nserver = https://builds.example.org/" name " sha256:" \
    "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\n"

struct transfer {
    msec ends_at;
    bool fails;
};

/* The commit that took away the placement of a run, which was in `endpoints` until then at most. */
struct delisting {
    int pid;
    msec time;
    int64_t seq;
};

/* A worker on a node: its keeper's state, and its simulated program. */
struct process {
    struct worker worker;
    struct spec spec; /* without its strings and arrays */
    char *text;       /* of the topology file with which it started */
    msec stop_delay;  /* as that file has it */
    struct worker_report *report;
    struct order order; /* with which it started */
    msec lease_end;
    int64_t run; /* of its job */
    int version; /* as its order has it */
    bool paused; /* as its status file says */
    GArray *executors;
    GHashTable *copies; /* the text of each `endpoints` that it uses, by name */
    enum program_behaviour behaviour;
    bool will_crash;     /* in this run */
    msec acts_at;        /* when the program next notifies or exits, or NEVER */
    msec answers_at;     /* when it answers the check that is under way, or NEVER */
    msec misses_until;   /* it misses every check before then */
    bool is_terminating; /* this run has had its stop-signal */
    bool is_dismissed;   /* its order is gone */
    bool was_unready;    /* in any run */
    bool mute;           /* it is left out of the reports */
    int ready_pid;       /* of the last run that was ready */
    struct delisting delisting;

    /* Until it has its files, it has no keeper. */
    bool lacks_files;
    bool files_are_missing;
    int source;
    struct transfer transfer; /* between two, it ends when the next is due */
};

struct node_files {
    msec fetch_time;
    msec fails_until; /* a transfer that starts before then fails */
    GPtrArray *requests;
    GHashTable *on_disk; /* by topology and source */
    /* How each fetch for a rollout has truly ended, by topology and version. */
    GHashTable *fetched;
    GHashTable *failed;
};

struct node {
    char *id;
    GArray *slots;
    GArray *blocked;
    const char *labels;
    struct resources capacity;
    bool has_shrunk; /* from this: */
    struct resources first_capacity;
    GPtrArray *folders;   /* of struct data_folder: those on its disk */
    GHashTable *tries;    /* by port: the report in the record of the slot's last try */
    msec disk_full_until; /* until then, no try is recorded */
    int format;           /* the newest that it says it reads */
    key_set keys;         /* those that it says it supports */
    bool holding;         /* it follows no orders */
    bool faulty;          /* every worker crashes here */
    msec stop_time;       /* how long a program takes to exit after its stop-signal */
    int64_t last_signal;  /* the seq of the newest `signal` that its orders have brought */
    int64_t given_up_at;  /* the seq at which it was last declared lost */

    struct zk *zk; /* NULL while it is down */
    msec restart_at;
    struct orders *orders;
    struct orders_reader reader;
    char *report_path;
    struct report_writer writer;
    int orders_version;
    msec joined;       /* or NEVER */
    msec frozen_until; /* it keeps its session, but does nothing */
    bool orders_changed;
    bool report_changed;
    int64_t reported_in; /* the session that created its report */
    msec next_beat;
    GPtrArray *processes;
    struct node_files files;
    int starts; /* runs, of all its workers */
    int stops;  /* workers that it has been ordered to stop */
};

/* A fault that the checks must catch. */
enum planted_fault {
    PLANTED_NOTHING,
    PLANTED_NO_FENCE,
    /* In what supervisors report of a fetch. */
    PLANTED_EARLY_RESULT,
    PLANTED_HIDDEN_FAILURE,
    PLANTED_NO_RESULT,
    /* In what they report of a worker. */
    PLANTED_EARLY_READY,
    PLANTED_HIDDEN_STOP,
    PLANTED_NEVER_STABLE,
    PLANTED_NO_STOP_DELAY,  /* a keeper ignores it */
    PLANTED_LOST_PAUSE,     /* a mount reads a paused rollout as promoted */
    PLANTED_OLD_COPY,       /* a supervisor writes a worker's endpoints only once */
    PLANTED_NO_LEASE,       /* a keeper lets its worker run on without one */
    PLANTED_NO_START_WAIT,  /* a supervisor does not wait for the room of a stopping worker */
    PLANTED_FALSE_CAPACITY, /* it reports more memory than it has */
    PLANTED_EMPTY_FOLDER,   /* it makes a worker's folder again after a reboot */
    PLANTED_EARLIER_DUE,    /* a mount reads a schedule as less far on than it is */
    PLANTED_LATER_DUE,      /* or as further on */
    PLANTED_NO_TRY_RECORD,  /* a keeper writes none */
    PLANTED_FALSE_SUCCESS,  /* a supervisor takes a try with no result for done */
    PLANTED_NO_REASON,      /* a mount shows none */
};

struct world {
    const char *settings; /* of every mount, as for -o */
    GPtrArray *mounts;
    GPtrArray *nodes;
    GPtrArray *outcomes;      /* by call_id */
    int calls_per_fault;      /* 0 for none */
    struct refusals refusals; /* of the mounts' calls */
    const char *archive;      /* if set, every command's files are a package with these bytes */
    enum planted_fault planted;
    int last_pid;
};

extern struct world world;

/* world.c */
void world_start(guint32 seed, const char *settings);
/* Call it before a mount starts, which would make the root in the newest format. */
void world_start_in_format_1(void);
void world_stop(void);
void world_run(msec duration);
/* How often ZooKeeper's calls are meddled with, and its replies lost. */
void world_set_faults(int calls_per_fault);
/* The records that ZooKeeper has now, or NULL. */
struct topology *stored_topology(const char *id);
struct assignment *stored_assignment(const char *id);
struct assignment *assignment_at(const char *id, int64_t when);
/* Most seeds store even the smallest records as chains. */
int least_chained_workers(void);
struct spec *stored_spec(const char *id, int source);
struct spec *stored_version_spec(const char *id, int number);

/* mount.c */
struct mount *mount_add(bool observer);
void mount_free(struct mount *mount);
msec mount_step(struct mount *mount);
void mount_crash(struct mount *mount, msec downtime);
void mount_freeze(struct mount *mount, msec duration);
/* `spec` is the topology file of a submit or an apply. */
struct outcome *mount_send(struct mount *mount, const char *line, const char *spec);
/* Sends the lines as one write. `specs` has an item for each. Returns the outcome of the first. */
struct outcome *mount_send_lines(struct mount *mount, char *const *lines, char *const *specs);
void mount_cancel(const struct outcome *outcome);

/* node.c */
struct node *node_add(int slots);
void node_free(struct node *node);
msec node_step(struct node *node);
/* Kills the supervisor alone or, `with_workers`, its whole host. */
void node_crash(struct node *node, msec downtime, bool with_workers);
void node_set_holding(struct node *node, bool holding);
/* NULL if there is none. */
struct node *node_named(const char *id);
struct process *process_at(const char *id, const struct placement *placement);

/* process.c */
enum program_behaviour behaviour_of(const struct spec *spec);
struct process *process_new(const struct order *order, const struct spec *spec,
                            const struct placement *placement);
void process_free(struct process *process);
/* Gives its keeper an event, and performs the actions. */
void process_send(struct node *node, struct process *process, struct worker_event event);
/* Does all that is due, and returns when more will be. */
msec process_advance(struct node *node, struct process *process);
/* Makes the program exit with 1, unless it is between runs or has had its stop-signal. */
void node_fail_process(struct node *node, struct process *process);

/* node_files.c */
void files_init(struct node_files *files);
void files_destroy(struct node_files *files);
void files_follow_orders(struct node *node);
/* Each does all that is due, and returns when more will be. The process must lack its files. */
msec files_advance(struct node *node);
msec files_advance_process(struct node *node, struct process *process);
void files_report(const struct node *node, struct report *report);
bool files_are_missing(const struct spec *spec);
bool files_has_fetched(const struct node *node, const char *topology_id, int version);
bool files_has_failed(const struct node *node, const char *topology_id, int version);

/* node_placement.c */
void folders_follow_orders(struct node *node);
/* Whether the worker must not start yet, though its port is free. */
bool node_must_wait(const struct node *node, const struct order *order);
/* For a report that is sent now. */
void node_renew_leases(struct node *node);

/* placement_checker.c */
void placements_start(void);
void placements_stop(void);
void placements_note_event(const struct event *event);
/* Takes all the assignments. */
void placements_check_reservations(const GPtrArray *assignments, bool is_at_rest);
void placements_check_launch(const struct node *node, const struct process *process);
/* For a world at rest: whether a worker of that version has no host with room to spare. */
bool placements_fit_nowhere(const char *id, int worker, int version);
/* For a world at rest. */
void placements_check_topology(const struct topology *topology,
                               const struct assignment *assignment);

/* node_tries.c */
/* Returns false if the disk is full. */
bool tries_record(struct node *node, const struct process *process);
/* Ends a new process at once, if its try has started before. */
void tries_recover(struct node *node, struct process *process);

/* job_checker.c */
void jobs_start(void);
void jobs_stop(void);
void jobs_note_event(const struct event *event);
void jobs_check_launch(const struct process *process);
void jobs_note_success(const struct process *process);
/* For a world without faults, whose leader's wall clock is at `now`. */
void jobs_check_none_is_due(msec now);
/* For a world at rest. */
void jobs_check_topology(const struct topology *topology, const struct assignment *assignment);

/* node_endpoints.c */
void copies_start(const struct node *node, struct process *process, const struct spec *spec);
void copies_update(const struct node *node, struct process *process);
/* For a world at rest: they must be what the first mount shows. */
void check_copies(const struct process *process, const struct spec *spec);
/* For a process that gets its stop-signal because its order is gone. */
void check_left_stored_list(const struct node *node, const struct process *process);

/* checker.c: each check raises a violation. */
void checker_start(void);
void checker_stop(void);
void check_answer(const struct outcome *outcome);
void check_shown_event(struct mount *mount, const struct event *event);
void check_new_process(const struct node *node, const struct process *process);
void check_slots(bool is_at_rest);
/* The number of the last commit. */
int64_t checker_commits(void);
/* The seq of the last event. */
int64_t checker_seq(void);
/* The format of the last commit. */
int checker_format(void);
/* How many events of that kind there have been. */
int checker_count_events(const char *kind);

/* rollout_checker.c: checker.c passes it each commit's events, and then the assignments. */
void rollouts_start(void);
void rollouts_stop(void);
void rollouts_note_event(const struct event *event);
/* Whether the commit that is being checked stops the worker for a cause other than a rollout. */
bool rollouts_stopped_otherwise(const char *id, int worker);
void rollouts_check_assignment(const char *id, const struct assignment *before,
                               const struct assignment *after);
/* The runs that lose their placements. `after` is NULL if the topology is removed. */
void rollouts_note_dismissals(const char *id, const struct assignment *before,
                              const struct assignment *after);
void rollouts_note_ready(struct process *process);
/* Whether one of two processes of a worker was the other's replacement. */
bool rollouts_had_surge(const struct worker_report *a, const struct worker_report *b);
int rollouts_count_surges(void);
void check_stop_signal(const struct node *node, const struct process *process);
/* The process must have started with that file, or with one that it cannot tell from it. */
void check_runs_file(const struct process *process, const struct spec *spec);

/* convergence.c: for a world that has had time to mend. */
void check_convergence(void);
/* Whether the topology's rollout has ended, or the first mount says truly what it waits for. */
bool rollout_is_settled(const char *id);
