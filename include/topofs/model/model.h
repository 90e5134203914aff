/*
 * The records that a mount shows, whichever back end it has. A back end builds them and hands them
 * to the mount. After that nothing changes them, except for a supervisor's `heard`.
 *
 * Only a name, an id and a status are always known. An unknown text is NULL and an unknown number
 * is UNKNOWN, which is how the constructors leave them. Arrays are never NULL, and own their items.
 * A time is on this host's steady clock, unless its comment says "wall".
 */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/shared_text.h"

#include <glib.h>
#include <stdbool.h>

enum status {
    STATUS_ACTIVE,
    STATUS_INACTIVE,
    STATUS_REBALANCING,
    STATUS_KILLED,
    STATUS_COUNT
};

enum health {
    HEALTH_UNKNOWN,
    HEALTH_HEALTHY,
    HEALTH_STARTING,
    HEALTH_DEGRADED,
    HEALTH_DOWN,
    HEALTH_COUNT
};

enum worker_state {
    WORKER_STARTING,
    WORKER_RUNNING,
    WORKER_RESTARTING,
    WORKER_STOPPING,
    WORKER_UNREADY, /* it has passed its check, but now misses it */
    WORKER_DONE,    /* these two are how a try of a job's worker has ended */
    WORKER_FAILED,
    WORKER_UNKNOWN, /* a state that only a later release has */
    WORKER_LOST,
    WORKER_STATE_COUNT
};

enum rollout {
    ROLLOUT_UNKNOWN,
    ROLLOUT_NONE,
    ROLLOUT_RUNNING,
    ROLLOUT_DONE,
    ROLLOUT_FAILED,
    ROLLOUT_PAUSED, /* only shown: the records have it as running, with CANARY_PAUSED */
    ROLLOUT_COUNT
};

/* The conditions `deployed` and `canary`, for the current version. */
enum deployment {
    DEPLOYMENT_PENDING,
    DEPLOYMENT_DONE,
    DEPLOYMENT_FAILED,
};

/* Of a job's run, or of one of its workers. */
enum run_result {
    RUN_RUNNING,
    RUN_DONE,
    RUN_FAILED,
    RUN_SKIPPED,
    RUN_RESULT_COUNT
};

enum supervisor_status {
    SUPERVISOR_UP,
    SUPERVISOR_DRAINING,
    SUPERVISOR_DRAINED,
    SUPERVISOR_LOST,
    SUPERVISOR_STATUS_COUNT
};

enum role {
    ROLE_STANDBY,
    ROLE_LEADER,
    ROLE_OBSERVER,
    ROLE_COUNT
};

/* How files and records spell those values. The name of ROLLOUT_UNKNOWN is NULL. */
extern const char *const status_names[STATUS_COUNT];
extern const char *const health_names[HEALTH_COUNT];
extern const char *const worker_state_names[WORKER_STATE_COUNT];
extern const char *const rollout_names[ROLLOUT_COUNT];
extern const char *const run_result_names[RUN_RESULT_COUNT];
extern const char *const supervisor_status_names[SUPERVISOR_STATUS_COUNT];
extern const char *const role_names[ROLE_COUNT];

/* Returns the internal event that a topology in this status waits for, or NULL. */
const char *status_pending_event(enum status status);

static inline bool worker_has_ended(enum worker_state state)
{
    return state == WORKER_DONE || state == WORKER_FAILED;
}

struct model_worker {
    int64_t number;
    int64_t port;
    const char *supervisor; /* these three are shared_texts */
    const char *host;
    const char *executors; /* "count:0-3,split:2-2" */
    char *ports;           /* its further ones, as "admin:7701,metrics:7702" */
    int64_t generation;
    char *previous_supervisor; /* the last other one that it ran on */
    char *stopping_on;         /* the supervisor on which its earlier process may still run */

    int64_t version;

    int64_t pid;
    enum worker_state state;
    bool has_no_slot;           /* it is a job's, and between or after its tries */
    bool is_listed;             /* in `endpoints` */
    bool beats_with_supervisor; /* its last heartbeat is its supervisor's `heard` */
    msec heard;                 /* its last heartbeat, if not */
    msec started; /* when its running process started; the uptime is counted from then */
    msec uptime;  /* as last reported; used only if `started` is UNKNOWN */
    int64_t restarts;
    char *message;
};

struct model_error {
    msec time; /* wall */
    int64_t worker;
    char *supervisor;
    int64_t version;
    char *exit; /* a code, or a word such as SIGKILL or watchdog */
    char *output;
    char *component; /* these two are shown only when known */
    char *cause;
};

/* A spout or a bolt. Its figures are of the last ten minutes. */
struct model_component {
    char *name;
    const char *kind; /* "spout" or "bolt" */
    int64_t executors;
    int64_t emitted;
    int64_t acked;
    int64_t failed;
    int64_t latency;  /* microseconds */
    int64_t capacity; /* thousandths */
};

struct model_version {
    int64_t number;
    msec time; /* wall */
    char *user;
    enum rollout rollout;
    const char *spec; /* its topology file, as a shared_text */
};

/* The records use it too. Its times are wall, or UNKNOWN. */
struct job_run {
    int64_t number;
    int version;
    msec due; /* if the schedule began it */
    msec started;
    msec ended;
    enum run_result result;
};

/* The newest run that was not skipped, or NULL. */
struct job_run *job_runs_newest(const GArray *runs);

struct model_job {
    GArray *runs;           /* of struct job_run, oldest first */
    int64_t awaited_run;    /* `finished` is of the first run from this on that is not skipped */
    bool run_waits;         /* that run is the current version's, and has yet to start */
    msec next_run;          /* wall */
    msec last_success;      /* wall */
    int64_t workers_queued; /* these three are of the newest run */
    int64_t workers_done;
    int64_t workers_failed;
};

struct model_topology {
    char *name;
    char *id;
    enum status status;
    enum health health;
    char *reason;
    int64_t workers_wanted;
    int64_t workers_running;
    char *owner;
    msec submitted; /* wall */
    msec pending_due;
    bool pending_is_estimate; /* if so, its countdown may go below zero */
    int64_t version;
    enum rollout rollout;
    int64_t workers_updated;
    int64_t workers_surging; /* processes beyond one for each worker */
    int64_t workers_unready;
    int64_t workers_listed;
    int64_t rolled_back; /* the version that auto-rollback gave up, until the next command */
    enum deployment deployment;
    enum deployment canary;
    const char *spec; /* the current version's */
    int64_t log_size;
    const char *kind;      /* "service" or "job" */
    struct model_job *job; /* NULL unless it is one */
    GPtrArray *workers;    /* by number */
    GPtrArray *errors;     /* oldest first */
    GPtrArray *versions;   /* oldest first */
    GArray *components;    /* of struct model_component, by name; NULL without FEATURE_JARS */
};

/* A line of a supervisor's `workers`. */
struct model_slot {
    int64_t port;
    int64_t worker;
    const char *topology; /* its name, as a shared_text */
    enum worker_state state;
    int64_t pid;
};

/* A line of a supervisor's `data`. */
struct model_folder {
    char *topology; /* its name */
    int64_t worker;
    const char *state;
    char *id;
    char *path;
};

struct model_supervisor {
    char *id;
    enum supervisor_status status;
    char *host;
    int64_t slots;
    int64_t slots_free; /* those that can take a new worker now */
    char *ports;        /* "7700-7715" */
    char *blocked;      /* ports that another program is using */
    char *avoided;      /* ports on which workers failed, or "host" for all of them */
    char *reason;       /* what an operator should know, such as why it is "holding" */
    char *release;      /* the version of its program */
    int64_t format;     /* the newest that it reads */
    msec heard;
    char *labels;
    int64_t memory; /* bytes that workers may reserve */
    int64_t memory_free;
    int64_t cpu; /* the same, in thousandths of a core */
    int64_t cpu_free;
    const char *limits; /* "on" or "off" */
    const char *tls;    /* the same, for its connection to ZooKeeper */
    msec cert_expires;  /* wall */
    GArray *used_slots; /* of struct model_slot, by port */
    GPtrArray *folders; /* by topology and worker */
};

struct event {
    int64_t seq;
    msec time; /* wall */
    char *topology;
    char *topology_id;
    char *kind;
    GPtrArray *fields; /* key, value, key, value...; a NULL value is unknown */
};

struct link {
    bool connected;
    enum role role;
    char *leader;           /* its host */
    const char *limitation; /* what this mount cannot show, or NULL; it is never freed */
    bool tls;
    msec cert_expires;        /* wall; 0 if this mount has no certificate */
    msec server_cert_expires; /* the same, for its ZooKeeper server */
    bool loading; /* not connected yet, but ZooKeeper answers and the first load is under way */
};

struct model_worker *model_add_worker(GPtrArray *workers);
GPtrArray *model_workers_new(void);

struct model_topology *model_topology_new(const char *name, const char *id, enum status status);
void model_topology_free(struct model_topology *topology);
struct model_error *model_add_error(struct model_topology *topology);
struct model_version *model_add_version(struct model_topology *topology);
GArray *model_components_new(void);

struct model_supervisor *model_supervisor_new(const char *id, enum supervisor_status status);
void model_supervisor_free(struct model_supervisor *supervisor);
/* The pointer lasts until the next one is added. */
struct model_slot *model_add_slot(struct model_supervisor *supervisor);
struct model_folder *model_add_folder(struct model_supervisor *supervisor);

/* The items of `ours` that `theirs` lacks, or has with other values. The array owns none of them.
 */
GPtrArray *model_workers_not_in(const GPtrArray *ours, const GPtrArray *theirs);
GArray *model_slots_not_in(const GArray *ours, const GArray *theirs);

/* `topology` and `topology_id` are NULL for an event of a supervisor or of the cluster. */
struct event *event_new(int64_t seq, msec time, const char *kind, const char *topology,
                        const char *topology_id);
struct event *event_copy(const struct event *event);
void event_free(struct event *event);
GPtrArray *events_new(void);
void event_add(struct event *event, const char *key, const char *value);
void event_add_number(struct event *event, const char *key, int64_t value);
/* Whether the audit keeps events of this kind: a command, a removal or a repair. */
bool event_is_audited(const struct event *event);
/* Returns the value of a field, or NULL. */
const char *event_field(const struct event *event, const char *key);
