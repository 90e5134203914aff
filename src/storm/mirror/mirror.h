/*
 * A copy in memory of a Storm cluster's state. The follower feeds it nodes and the time, and it
 * yields updates for the mount. Nothing in this folder does I/O or reads a clock, and only the back
 * end's thread uses it. This file has the records, and the others here bring them up to date.
 *
 * A time is on this host's steady clock, unless its comment names another clock.
 */
#pragma once

#include "../wire/commands.h"
#include "node.h"
#include "topofs/base/worklist.h"
#include "topofs/model/backend.h"

#include <stdatomic.h>

/* How far a restart that an operator has asked for has got. */
enum restart_step {
    RESTART_NONE,
    RESTART_QUEUED, /* it waits for the workers before it */
    RESTART_ASKED,  /* its next start is no failure */
    RESTART_STARTED,
};

struct storm_worker {
    struct storm_topology *topology;
    int number;
    struct storm_placement *placement;
    msec placed;          /* on ZooKeeper's clock */
    msec heartbeats_from; /* on ZooKeeper's clock: an older heartbeat is a previous worker's */
    msec silent_since;    /* before its first heartbeat; a move to another slot keeps this */
    bool follows_launch;  /* another worker, perhaps in its slot, was starting when it was placed */

    struct storm_stamp stamp; /* of its heartbeat's node */
    msec heard;               /* this and the next two are UNKNOWN before its first heartbeat */
    msec uptime;
    msec started; /* on its own host's clock */

    enum worker_state state;
    bool failed; /* it has restarted, and has not yet stayed up for long */
    int64_t restarts;
    enum restart_step restart_step;
    msec restart_asked;

    /* Of struct storm_statistics, from its last two heartbeats. Either may be NULL. */
    GArray *statistics;
    GArray *earlier_statistics;
};

struct storm_error {
    msec time; /* on the wall clock of its worker's host */
    char *component;
    char *slot; /* "host:port", which tells apart two workers that fail alike */
    int64_t worker;
    char *supervisor;
    char *trace;
    char *cause;
};

/* A command that this mount is sending to Nimbus. With it, the change's event can name the user. */
struct storm_own_command {
    struct command *command;
    atomic_bool sent; /* set by the thread that sends it */
    bool recorded;    /* it has its event */
};

struct storm_topology {
    char *id;         /* as Storm spells it */
    char *storm_name; /* as Storm spells it */
    char *name;       /* escaped, and unique in the mirror */
    struct storm_stamp base_stamp;
    struct storm_base *base; /* the last one that could be decoded, or NULL */
    enum status status;
    msec due; /* when its kill or rebalance should take effect, or UNKNOWN */
    struct storm_own_command *own_command; /* borrowed from the command queue, or NULL */

    struct storm_stamp assignment_stamp;
    GPtrArray *workers;     /* by number */
    int64_t wanted;         /* how many workers it should have */
    GArray *task_ranges;    /* NULL until Nimbus has named its components */
    GHashTable *kinds;      /* from storm_component_kinds_read; NULL until Nimbus has told them */
    char *scheduler_status; /* Storm's own words, or NULL */
    char *denial; /* why Nimbus will not describe it to a mount that needs that, or NULL */

    /* Of the last worker that Nimbus took away before its first heartbeat. */
    msec unplaced; /* or UNKNOWN */
    msec unplaced_silent_since;

    msec appeared;
    msec polled; /* when we last read its heartbeats: silence is measured up to then */
    enum health health;
    char *reason;

    GHashTable *error_stamps; /* of each component's last error, by path */
    GPtrArray *errors;        /* of struct storm_error, oldest first */
};

struct storm_supervisor {
    char *id;     /* as Storm spells it */
    char *name;   /* escaped */
    bool present; /* it has a node in ZooKeeper */
    bool is_blacklisted;
    struct storm_stamp stamp;
    struct storm_supervisor_info *info; /* the last one that could be decoded, or NULL */
    msec heard;
    GPtrArray *workers; /* borrowed from their topologies */
};

struct storm_mirror {
    const struct settings *settings;
    const char *source;     /* for messages */
    bool from_nimbus_alone; /* it is fed summaries, and no nodes */
    struct moment now;
    msec server_ahead; /* how far ZooKeeper's clock is ahead of our wall clock */
    msec resynced;     /* when the last outage ended, or UNKNOWN */

    GHashTable *topologies;  /* by id */
    GHashTable *by_name;     /* the same topologies, by escaped name */
    GHashTable *name_counts; /* how many topologies have each storm_name */
    GHashTable *supervisors; /* by id */
    struct storm_leader *leader;
    GHashTable *deployments;    /* the struct storm_own_command of each submit or apply, by name */
    struct worklist to_look_up; /* ids of the topologies to ask Nimbus about */
    int64_t polls;              /* how many have begun */
    GHashTable *restarting;     /* the topologies that have a restart under way */

    bool published; /* the mount has had its first update, so changes now make events */
    int64_t seq;
    bool resync_pending;   /* `update` already has a resync event */
    struct update *update; /* the next one for the mount */
    GHashTable *changed_topologies;
    GHashTable *changed_supervisors;

    GPtrArray *warnings; /* about unreadable nodes: the follower logs and clears them */
    bool decoded_any;
    char *unreadable; /* the last warning about an unsupported encoding or denied access */
};

struct storm_mirror *storm_mirror_new(const struct settings *settings, const char *source);
void storm_mirror_free(struct storm_mirror *mirror);
DEFINE_SCOPED(storm_mirror)
void storm_worker_free(struct storm_worker *worker);
void storm_error_free(struct storm_error *kept);

/* Converts a time on ZooKeeper's clock to our steady clock. The result is never in the future. */
msec storm_mirror_steady_time(const struct storm_mirror *mirror, msec server_time);
/* Never returns NULL: the mirror keeps a supervisor for as long as a worker is placed on it. */
struct storm_supervisor *storm_mirror_supervisor_of(const struct storm_mirror *mirror,
                                                    const struct storm_worker *worker);
/* Takes ownership of `leader`, which may be NULL. Returns whether the leader has changed. */
bool storm_mirror_set_leader(struct storm_mirror *mirror, struct storm_leader *leader);
/* Marks the end of an outage, in which we missed changes and workers could write no heartbeats. */
void storm_mirror_resync(struct storm_mirror *mirror);
/* Adds an event to the next update, which owns it. `topology` may be NULL. */
struct event *storm_mirror_add_event(struct storm_mirror *mirror, const char *kind,
                                     const struct storm_topology *topology);
/* Records how the decoding of a node went. An `error` becomes the stamp's damage, and a warning. */
void storm_mirror_note_decoding(struct storm_mirror *mirror, struct storm_stamp *stamp,
                                const char *path, const GError *error);
