/*
 * What a mount knows of a Storm cluster. It is fed nodes and the time, and gives updates. One
 * thread owns it, and it has no I/O and no clock.
 *
 * A time is on this host's steady clock, or on ZooKeeper's if its comment says "server".
 */
#pragma once

#include "../wire/leader.h"
#include "../wire/rpc.h"
#include "topofs/model/backend.h"

#include <stdatomic.h>

/* Which content of a node was last taken in, and what was wrong with it. */
struct storm_stamp {
    enum zk_result result;
    int64_t created;
    int version;
    msec modified; /* server */
    char *damage;  /* or NULL */
};

struct storm_worker {
    struct storm_topology *topology;
    int number;
    struct storm_placement *placement;
    msec placed;         /* server */
    msec reports_from;   /* server: an earlier report in this slot is a past worker's */
    msec silent_since;   /* until its first report, even through other slots */
    bool follows_launch; /* another was still starting when it was placed, perhaps in its slot */

    struct storm_stamp stamp;
    msec heard; /* UNKNOWN before its first report, as the next two are */
    msec uptime;
    msec started; /* on its own host's clock */

    enum worker_state state;
    bool failed; /* and not yet recovered */
    int64_t restarts;
};

struct storm_kept_error {
    msec time; /* wall, on its worker's host */
    char *component;
    char *slot; /* "host:port", which tells apart two workers that fail alike */
    int64_t worker;
    char *supervisor;
    char *trace;
    char *cause;
};

/* A command of this mount's on its way, so that the change it makes bears its sender's name. */
struct storm_sender {
    struct command *command;
    atomic_bool sent; /* set by the thread that sends it */
    bool recorded;
};

struct storm_topology {
    char *id;         /* Storm's own */
    char *storm_name; /* the same */
    char *name;       /* escaped, and no other topology's */
    struct storm_stamp base_stamp;
    struct storm_base *base; /* the last that was sound, or NULL */
    enum status status;
    msec due;
    struct storm_sender *sender; /* or NULL */

    struct storm_stamp assignment_stamp;
    GPtrArray *workers; /* by number */
    int64_t wanted;
    GArray *task_runs; /* NULL until Nimbus has told them */

    msec appeared;
    msec polled; /* when its reports were last read: silence is judged as of then */
    enum health health;
    char *reason;

    GHashTable *error_stamps; /* of each component's last error, by path */
    GPtrArray *errors;        /* of struct storm_kept_error, oldest first */
};

struct storm_supervisor {
    char *id;   /* Storm's own */
    char *name; /* escaped */
    bool present;
    struct storm_stamp stamp;
    struct storm_machine *machine; /* the last that was sound, or NULL */
    msec heard;
    GPtrArray *workers; /* borrowed from their topologies */
};

struct storm_mirror {
    const struct settings *settings;
    const char *source; /* for messages */
    struct moment now;
    msec server_ahead; /* of our wall clock */
    msec resynced;     /* when the last outage ended, or UNKNOWN */

    GHashTable *topologies;  /* by id */
    GHashTable *by_name;     /* the same, by escaped name */
    GHashTable *supervisors; /* by id */
    struct storm_leader *leader;

    bool shown; /* the mount has had its reset, so changes are events */
    int64_t seq;
    bool resync_pending;   /* its event is in the update */
    struct update *update; /* being gathered */
    GHashTable *changed_topologies;
    GHashTable *changed_supervisors;

    GPtrArray *complaints; /* about nodes, for the owner to log and clear */
    bool decoded_any;
    char *foreign; /* the complaint about the last node in an encoding that we do not read */
};

/* ---- mirror.c ---- */

struct storm_mirror *storm_mirror_new(const struct settings *settings, const char *source);
void storm_mirror_free(struct storm_mirror *mirror);
DEFINE_SCOPED(storm_mirror)

/* The moment on our steady clock, and never in the future, of a time on ZooKeeper's. */
msec storm_mirror_when(const struct storm_mirror *mirror, msec server_time);
/* Takes `leader`, which may be NULL. True if that is a change. */
bool storm_mirror_set_leader(struct storm_mirror *mirror, struct storm_leader *leader);
/* Marks the end of an outage, during which changes were missed and workers could not report. */
void storm_mirror_resync(struct storm_mirror *mirror);
/* A new event, which the mirror owns. `topology` may be NULL. */
struct event *storm_mirror_event(struct storm_mirror *mirror, const char *kind,
                                 const struct storm_topology *topology);

/* Whether `node` differs from the one last stamped. If so, it is stamped as sound. */
bool storm_stamp_advance(struct storm_stamp *stamp, const struct zk_node *node);
/* Fails for a node that exists but was not given to us. */
bool storm_node_check(const struct zk_node *node, GError **error);
/* Whether a read was refused for a cause that passes by itself, and so tells nothing of the node.
 */
bool storm_read_may_pass(enum zk_result result);
/* Keeps the cause of `error`, if there is one, and complains of it. */
void storm_mirror_judge(struct storm_mirror *mirror, struct storm_stamp *stamp, const char *path,
                        const GError *error);

/* ---- topologies.c ---- */

/* Takes in both of a topology's nodes. Without the first, the topology is gone. */
void storm_put_topology(struct storm_mirror *mirror, const char *id, const struct zk_node *base,
                        const struct zk_node *assignment);
void storm_remove_topology(struct storm_mirror *mirror, struct storm_topology *topology);
void storm_topology_free(struct storm_topology *topology);
/* Starts the wait of a kill or a rebalance afresh, as a new leader does. */
void storm_restart_wait(struct storm_mirror *mirror, struct storm_topology *topology);
bool storm_lacks_components(const struct storm_topology *topology);
void storm_put_components(struct storm_mirror *mirror, struct storm_topology *topology,
                          GArray *task_runs);
/* Gives an accepted command its event, unless its change has. `from` is the status that it met. */
void storm_record_command(struct storm_mirror *mirror, struct storm_sender *sender,
                          enum status from);
/* The same when its result cannot be read back: the mirror shows it on Nimbus's word. */
void storm_assume_command(struct storm_mirror *mirror, struct storm_sender *sender,
                          enum status from);

/* ---- workers.c ---- */

/* Takes the placements. A worker with the same slot and executors goes on as it was. */
bool storm_place_workers(struct storm_mirror *mirror, struct storm_topology *topology,
                         GPtrArray *placements, msec written);
void storm_worker_free(struct storm_worker *worker);
/* The caller frees it. */
char *storm_report_path(const struct storm_worker *worker);
void storm_put_report(struct storm_mirror *mirror, struct storm_worker *worker,
                      const struct zk_node *node);

/* ---- health.c ---- */

/* Brings the workers' states, the health and the reason up to date. */
void storm_assess(struct storm_mirror *mirror, struct storm_topology *topology);
int64_t storm_workers_running(const struct storm_topology *topology);

/* ---- errors.c ---- */

GHashTable *storm_error_stamps_new(void);
/* Whether a component's last error has changed, so that its recent ones are worth reading. */
bool storm_error_is_news(struct storm_topology *topology, const char *path,
                         const struct zk_node *node);
/* `folder` is the component's node under errors/ID. An error that is known already is ignored. */
void storm_put_error(struct storm_mirror *mirror, struct storm_topology *topology,
                     const char *folder, const char *path, const struct zk_node *node);
void storm_kept_error_free(struct storm_kept_error *kept);

/* ---- supervisors.c ---- */

/* Takes in the whole folder: `nodes` holds a struct zk_node for each of `ids`. */
void storm_put_supervisors(struct storm_mirror *mirror, const GPtrArray *ids, const GArray *nodes);
void storm_supervisor_free(struct storm_supervisor *supervisor);
struct storm_supervisor *storm_supervisor_of(const struct storm_mirror *mirror,
                                             const struct storm_worker *worker);
void storm_occupy(struct storm_mirror *mirror, struct storm_worker *worker);
void storm_vacate(struct storm_mirror *mirror, struct storm_worker *worker);

/* ---- publish.c ---- */

/* The reset the first time, and then a delta of all that has changed, or NULL if nothing has. */
struct update *storm_take_update(struct storm_mirror *mirror);
