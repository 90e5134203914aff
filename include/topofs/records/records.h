/*
 * The records that the scheduler stores, and those that it exchanges with supervisors. A record in
 * the state is never edited: a step edits a copy. Arrays are never NULL, and own their items. Pure.
 */
#pragma once

#include "topofs/base/format.h"
#include "topofs/base/scoped.h"
#include "topofs/base/shared_text.h"
#include "topofs/model/model.h"
#include "topofs/spec/named_ports.h"
#include "topofs/spec/spec.h"

struct version {
    int number;
    /* The version whose stored files it runs. That is itself, unless a rollback made it. */
    int source;
    /*
     * An earlier version whose workers need no restart to run this one, or 0. Of several such
     * versions, all name the first.
     */
    int same_as;
    char *digest;
    bool keeps_modes; /* its files were packed in format 2, so its digest covers their modes */
    msec time;        /* wall */
    char *user;
    enum rollout rollout;
};

enum {
    WORKERS_UNSET = -1
};

/* How many workers and executors there are to be. */
struct parallelism {
    int workers; /* or WORKERS_UNSET, where the whole struct is not in use */
    GPtrArray *components;
};

/* How far a running rollout is with its canaries. */
enum canary {
    CANARY_NONE,
    CANARY_TRIAL,  /* only the canaries are replaced, until they are stable */
    CANARY_PAUSED, /* until `promote` */
    CANARY_PASSED,
    CANARY_COUNT
};

struct topology {
    char *id;
    char *name;
    enum status status;
    enum health health; /* as the last `health` event said */
    char *owner;
    msec submitted; /* wall */

    struct parallelism parallelism; /* in force now */
    bool each; /* the wanted members decide the workers. Their count, or else 1, is in `parallelism`
                */
    /*
     * The counts of the last topology file that was applied to `parallelism`. A new file changes
     * only the counts that differ from these, so an operator's scale or rebalance outlasts it.
     */
    struct parallelism file_parallelism;

    /* While it is killed or rebalancing. */
    msec wait;
    int64_t wait_seq;          /* of the event that began the wait */
    enum status resume_status; /* these two take effect when a rebalance's wait ends */
    struct parallelism next_parallelism;

    GPtrArray *versions; /* oldest first; the last is the current one */
    enum rollout rollout;
    int64_t rollout_seq; /* of the event that began it */
    enum canary canary;
    bool rolled_back; /* auto-rollback made the current version, and no command has come since */

    bool is_job;
    GArray *runs;         /* of struct job_run: the last few, and the newest that was not skipped */
    bool run_waits;       /* an `apply` has asked for a run, which follows the one that is going */
    char *failure;        /* of the last run that ended, or NULL if that was done */
    msec last_success;    /* wall, or 0 */
    msec scheduled_until; /* wall: no due time up to this one is left to run */

    char *damage; /* if this is a placeholder, why the real record cannot be read; or NULL */
};

/* A run of one component's tasks, from `first` to `last` inclusive. */
struct executor {
    int component; /* an index into the assignment's components */
    int first;
    int last;
};

/* Where one worker runs. A new generation means a new process. */
struct placement {
    int worker;
    int port;
    const char *supervisor; /* these two are shared_texts */
    const char *host;
    int64_t generation; /* the seq of the event that placed it */
    GArray *executors;  /* of struct executor, sorted */
    char *ports;        /* its further ones, or NULL: see named_ports.h */
    struct resources reserved;
    msec lease; /* the longest that it may have had, or 0 unless it is exclusive */
    int version;

    int try_number; /* from 1 for a job's worker, and otherwise 0 */
    char *instance; /* of a try: the start of its supervisor's, which has the record of it */

    bool has_data;       /* it starts only once its supervisor's record has a folder for it */
    bool restart_due;    /* a rolling restart has yet to reach it */
    bool overdue;        /* it replaces one that missed launch-timeout, and has not run yet */
    bool unready;        /* as the last `worker-unready` or `worker-ready` event said */
    bool for_rollout;    /* it is a replacement that the running rollout has made */
    bool for_move;       /* it is a replacement that the verb move has made */
    int64_t leaving_seq; /* the seq of the event in which a drain paused it, or 0 */
    char *drained_from;  /* the supervisor whose drain waits for it to run, or NULL */
    char *failed_on;     /* the supervisor that it left after failing there, or NULL */
    int failed_port;
    char *moved_from; /* the last other supervisor that it ran on, which has its log, or NULL */
};

/* A worker that has lost its placement, but whose process may still be running. */
struct stopping_worker {
    int worker;
    char *supervisor;
    int port;
    int64_t generation;
    int64_t stop_seq; /* of the event that took its placement away */
    msec lease;       /* as its placement had it */
};

/* With `workers = each`: a host, and the number that it keeps until it is forgotten. */
struct each_member {
    int worker;
    char *supervisor;
    bool wanted; /* it should have that worker now */
};

/* One worker of a job's newest run. It has a placement only during a try. */
struct job_worker {
    int worker;
    int tries;              /* that have been placed */
    enum run_result result; /* it is running until it is done, or has no try left */
    char *supervisor;       /* of its last try, or NULL */
    char *exit;             /* how it last failed, or NULL */
};

/* The supervisor that has the log of a worker that waits for a slot. */
struct former_host {
    int worker;
    char *supervisor;
};

/* A signal for one run of one worker, whose supervisor has not confirmed it yet. */
struct pending_signal {
    int64_t seq; /* of the command's event */
    int number;
    char *supervisor; /* NULL in the orders */
    int port;
    int pid; /* these two are the run's, as it was reported */
    msec started;
};

/* How far a record has come in its chain of stored patches: see store/chain.h. */
struct chain_position {
    int64_t id; /* 0 if the record is stored whole */
    int part;
};

struct assignment {
    int64_t seq; /* of the last change of the placements */
    GPtrArray *components;
    GPtrArray *placements; /* by worker */
    /*
     * Of struct placement, by worker. Each has a slot, and starts beside the placement of the same
     * worker, whose place it takes once it is running.
     */
    GPtrArray *replacements;
    GPtrArray *stopping;
    GPtrArray *former_hosts;
    GPtrArray *members;     /* by worker */
    GPtrArray *signals;     /* of struct pending_signal, oldest first */
    GPtrArray *job_workers; /* by worker */
    int64_t run;            /* the `number` and `due` of their run, for their variables */
    msec due;
    char *lost;          /* a lost supervisor whose workers do not all run again yet, or NULL */
    bool is_placeholder; /* for a record that is missing or cannot be read; never stored */
    struct chain_position chain; /* whoever stores or reads the record sets it */
};

/* An exit of a worker's process that nobody asked for, or a failure to start it. */
struct worker_exit {
    int64_t stamp; /* its wall time, adjusted so that it rises strictly within one placement */
    char *how;     /* "1", "SIGSEGV", "watchdog" */
    char *output;  /* its last lines */
};

struct error_entry {
    int worker;
    char *supervisor;
    int version;
    struct worker_exit exit;
};

/* The newest exit of a placement that is already in `errors`. */
struct exit_mark {
    int worker;
    int64_t generation;
    int64_t stamp;
};

struct errors {
    GPtrArray *entries; /* oldest first */
    GArray *marks;      /* of struct exit_mark */
};

/* A slot where a worker failed that then ran well elsewhere. It is used only as a last resort. */
struct avoidance {
    int port;
    int64_t seq;
};

enum data_state {
    DATA_BOUND,     /* it is its worker's, and is never made again */
    DATA_PLANNED,   /* its supervisor is to make it. No worker has run in it */
    DATA_ABANDONED, /* `move --without-data` has left it behind */
    DATA_DISCARDED, /* its supervisor is to delete it */
    DATA_STATE_COUNT
};

/* The lasting folder of a worker on one host. A list has each topology and worker once. */
struct data_folder {
    char *topology; /* its name */
    int worker;
    char *id;              /* random, and kept with the folder */
    enum data_state state; /* a report has only bound ones */
    int64_t seq;           /* of the `discard`, or of the `move` that abandoned it while planned */
};

struct supervisor {
    char *id;
    char *host;
    GArray *slots; /* of int, rising */
    int format;    /* the newest that it reads, as it last reported */
    char *labels;  /* likewise, or NULL from a release that has none */
    struct resources capacity;
    GPtrArray *folders; /* of struct data_folder. These bind workers to it */
    bool lost;
    bool forgotten;
    enum supervisor_status drain; /* up, draining or drained */
    msec drain_wait;              /* UNKNOWN for each topology's message-timeout */
    bool drain_forced;
    int64_t resume_seq; /* of the last `resume` */
    GArray *avoided;    /* of struct avoidance, by port */
};

/* One worker that a supervisor is to run. */
struct order {
    int port;
    char *topology_id;
    int worker;
    int64_t generation;
    int version;
    int source;
    enum status status;     /* for the worker's status file; it is paused unless this is active */
    bool deferred;          /* it must not start yet: an earlier owner of its tasks may still run */
    int64_t assignment_seq; /* the assignment record is at least this new */
    char *ports;            /* these three are as in its placement */
    struct resources reserved;
    msec lease;
    char *data_id;  /* of its folder, or NULL */
    int try_number; /* these two are as in its placement */
    char *instance;
};

/* A version whose files a supervisor is to have, because they must be fetched: see KEYS_FETCHED. */
struct wanted_version {
    char *topology_id;
    int version;
    int source;
    /*
     * How many of this host's workers a rollout has yet to move to it. The supervisor unpacks a
     * copy for each, and reports on that. With 0, it only keeps the version for a rollback.
     */
    int copies;
};

struct orders {
    char *cluster;
    int64_t seq;
    int64_t term; /* rises with each new leader */
    /* Random for each term, which tells a restored ZooKeeper's term 7 from the original one. */
    char *writer;
    int64_t term_seq; /* of the event that began the term; 0 from release 1 */
    int64_t resume_seq;
    GPtrArray *workers;  /* of struct order, by port */
    GPtrArray *versions; /* of struct wanted_version */
    GPtrArray *signals;  /* of struct pending_signal; each worker's are oldest first */
    GPtrArray *folders;  /* of struct data_folder: those to make, and those to delete */
    bool is_only_host;   /* the cluster is private, so no other host can hold a lease */
    bool allows_chains;  /* the supervisor may store its report as a chain */
};

struct endpoint {
    char *host;
    int port;
    bool unheard; /* the leader has yet to hear from its supervisor, so cannot tell if it serves */
};

/* A topology's `endpoints`, for the workers that name it in `uses`. */
struct endpoint_list {
    GPtrArray *endpoints; /* by worker */
};

struct worker_report {
    int port;
    int worker;
    const char *topology_id; /* a shared_text */
    int64_t generation;
    enum worker_state state; /* `restarting` from a failure until ready again; never `lost` */
    int pid;                 /* 0 between runs */
    msec started;            /* of that process, on the report's clock */
    int restarts;            /* all its failures */
    int failures;            /* those since it last ran for stable-after */
    bool stable;             /* this run has lasted for stable-after */
    bool unready_early;      /* some run has turned unready before it was stable */
    bool unlisted;           /* it is running, but should get no traffic: it is paused or reloads */
    bool fetching;           /* it waits for its files or its turn: launch-timeout does not run */
    int sharers;             /* how many reports have it, beside the first */
    msec extended_until;     /* this run has asked for until then to become ready, or 0 */
    char *message;           /* or NULL */
    char *trouble;           /* a fault of its host that the supervisor keeps retrying, or NULL */
    GPtrArray *exits;        /* the newest few, oldest first */
};

/* How the fetch of a wanted_version with `copies` has ended. One that is under way is not listed.
 */
struct fetch_result {
    char *topology_id;
    int version;
    char *failure; /* the cause, or NULL if every copy is ready */
};

/* Why a supervisor is holding: that is, following no orders and leaving its workers alone. */
enum hold {
    HOLD_NONE,
    HOLD_NO_ORDERS,    /* missing or damaged: the leader writes them again */
    HOLD_OLDER_ORDERS, /* these two last until `resume` */
    HOLD_OTHER_CLUSTER,
    HOLD_UNKNOWN, /* for a cause that only a later release has */
    HOLD_COUNT
};

extern const char *const hold_names[HOLD_COUNT];

struct report {
    msec clock;     /* the supervisor's steady clock; a plain heartbeat changes nothing else */
    char *instance; /* random, and kept in its state-dir */
    char *release;
    int format;   /* the newest that it reads */
    key_set keys; /* those of a topology file that it supports */
    char *host;
    GArray *slots;   /* of int, rising */
    GArray *blocked; /* the slots whose ports another program is using */
    /*
     * The seq of the orders that it follows, or 0 while it is holding. It will start nothing that
     * those orders lack, and this report lists everything that runs.
     */
    int64_t orders_seq;
    enum hold hold;
    char *warning;      /* for its `info`, or NULL */
    GPtrArray *workers; /* of struct worker_report, by port: one to a port */
    GPtrArray *fetches; /* of struct fetch_result */
    char *labels;       /* or NULL */
    struct resources capacity;
    bool has_limits;    /* it enforces memory and cpu */
    bool has_tls;       /* to ZooKeeper */
    msec cert_expires;  /* wall; or 0 */
    char *data_dir;     /* or NULL */
    GPtrArray *folders; /* of struct data_folder: those that are on its disk */
};

/* All that may differ between a report and one that repeats it. */
struct beat {
    msec clock;
    int64_t orders_seq;
};

/*
 * Each `_new` returns a record with empty arrays. Each `_add` appends a zeroed item, which the
 * record owns. Each `_copy` is deep, and each `_free` accepts NULL.
 */

struct topology *topology_new(void);
struct topology *topology_copy(const struct topology *topology);
void topology_free(struct topology *topology);
DEFINE_SCOPED(topology)
struct version *topology_add_version(struct topology *topology);
/* NULL if it is not kept. */
struct version *topology_version(const struct topology *topology, int number);
/* NULL only for a damaged topology. */
struct version *topology_current(const struct topology *topology);
/* Versions with the same number here are the same to a worker: see `same_as`. */
int version_first_same(const struct version *version);
/* The job's run that is going, or NULL. */
struct job_run *topology_current_run(const struct topology *topology);
int64_t topology_next_run_number(const struct topology *topology);
/* An id is NAME-SEQ-TIME. Returns the name, which the caller frees, or NULL if `id` is no id. */
char *topology_name_of(const char *id);

void parallelism_set(struct parallelism *parallelism, int workers, const GPtrArray *components);
/* The number of workers to run, which is never more than the number of executors. */
int parallelism_workers(const struct parallelism *parallelism);

/* The same for now or for the end of a rebalance, whichever is more. 0 for NULL. */
int topology_most_workers(const struct topology *topology);

bool executors_equal(const GArray *a, const GArray *b);

struct assignment *assignment_new(void);
struct assignment *assignment_copy(const struct assignment *assignment);
void assignment_free(struct assignment *assignment);
DEFINE_SCOPED(assignment)
/* Only an assignment can free it, so the caller must add it to one. */
struct placement *placement_new(void);
struct placement *assignment_add_placement(struct assignment *assignment);
struct stopping_worker *assignment_add_stopping_worker(struct assignment *assignment);
void assignment_add_former_host(struct assignment *assignment, int worker, const char *supervisor);
void assignment_add_member(struct assignment *assignment, int worker, const char *supervisor);
/* NULL if no host has that number. */
struct each_member *assignment_find_member(const struct assignment *assignment, int worker);
struct job_worker *assignment_add_job_worker(struct assignment *assignment);
/* NULL if the run has no such worker. */
struct job_worker *assignment_find_job_worker(const struct assignment *assignment, int worker);
int assignment_count_job_workers(const struct assignment *assignment, enum run_result result);
/* The numbers of the workers that the topology is to have, as a rising array of int. */
GArray *assignment_wanted_workers(const struct assignment *assignment,
                                  const struct topology *topology);
/* Forgets where the workers ran before, which only their logs need. */
void assignment_forget_moves(struct assignment *assignment);
/* NULL if that worker has none. */
struct placement *assignment_find(const struct assignment *assignment, int worker);
struct placement *assignment_find_replacement(const struct assignment *assignment, int worker);
/* The worker's placement or its replacement, whichever has that generation, or NULL. */
struct placement *assignment_find_generation(const struct assignment *assignment, int worker,
                                             int64_t generation);
/* Puts the placements and the replacements in order again, after one was added. */
void assignment_sort(struct assignment *assignment);
/* The replacements, and the processes that are still stopping beside another of their worker. */
int assignment_surging(const struct assignment *assignment);
/*
 * Whether the placement must wait to start, since an earlier owner of its work may still be
 * running.
 */
bool assignment_defers(const struct assignment *assignment, const struct placement *placement);
/* A new array of struct model_worker, with the fields that an assignment knows. */
GPtrArray *assignment_to_model(const struct assignment *assignment);

GPtrArray *pending_signals_new(void);
/* Appends a copy. */
void pending_signals_add(GPtrArray *signals, const struct pending_signal *pending);

struct errors *errors_new(void);
struct errors *errors_copy(const struct errors *errors);
void errors_free(struct errors *errors);
DEFINE_SCOPED(errors)
struct error_entry *errors_add(struct errors *errors);

struct supervisor *supervisor_new(const char *id);
struct supervisor *supervisor_copy(const struct supervisor *supervisor);
void supervisor_free(struct supervisor *supervisor);
DEFINE_SCOPED(supervisor)

struct orders *orders_new(void);
struct orders *orders_copy(const struct orders *orders);
void orders_free(struct orders *orders);
DEFINE_SCOPED(orders)
struct order *orders_add(struct orders *orders);
/* For an order that is in no list. Setting it to NULL frees its texts, and leaves it zeroed. */
void order_set(struct order *order, const struct order *to);
struct wanted_version *orders_add_version(struct orders *orders);

GPtrArray *data_folders_new(void);
GPtrArray *data_folders_copy(const GPtrArray *folders);
/* Appends a copy. */
struct data_folder *data_folders_add(GPtrArray *folders, const struct data_folder *folder);
/* NULL if there is none. */
struct data_folder *data_folders_find(const GPtrArray *folders, const char *topology, int worker);
/* Whether the list has a folder for the same worker, with the same id. */
bool data_folders_contain(const GPtrArray *folders, const struct data_folder *folder);
bool data_folders_equal(const GPtrArray *a, const GPtrArray *b);
/* Where a worker finds its data. The caller frees it. */
char *data_folder_path(const char *data_dir, const char *topology, int worker);

/*
 * How long to wait until a lease of that length has ended, and its worker with it, on any host. See
 * docs/failures.md.
 */
static inline msec lease_safe_wait(msec lease)
{
    return lease + lease / 200 + SECOND / 2;
}

struct endpoint_list *endpoint_list_new(void);
void endpoint_list_free(struct endpoint_list *list);
DEFINE_SCOPED(endpoint_list)
struct endpoint *endpoint_list_add(struct endpoint_list *list);
/*
 * The text of a worker's file, which the caller frees. An unheard endpoint stays in or out, as it
 * is in the file's last text. If that is NULL, it is in.
 */
char *endpoint_list_text(const struct endpoint_list *list, const char *last_text);

/* It says what this release supports. */
struct report *report_new(void);
struct report *report_copy(const struct report *report);
/* The two share their workers, which a patch may replace but nothing may change. One thread only.
 */
struct report *report_copy_to_patch(const struct report *report);
void report_free(struct report *report);
DEFINE_SCOPED(report)
struct worker_report *report_add(struct report *report);
struct fetch_result *report_add_fetch(struct report *report);
/* NULL if the report has no worker in that slot. */
const struct worker_report *report_find(const struct report *report, int port);

struct index_range {
    guint low;
    guint high; /* one past the last */
};

/*
 * Where `port` is or belongs in a list of `count` rising ports, from `first` to `last`. A host's
 * workers mostly have ports in a row, and then that is one place.
 */
struct index_range ports_narrow_search(int first, int last, guint count, int port);

struct worker_report *worker_report_new(void);
struct worker_report *worker_report_copy(const struct worker_report *worker);
void worker_report_free(struct worker_report *worker);
DEFINE_SCOPED(worker_report)
/*
 * Of a long text it keeps the end, which names the cause. NULL clears the field. Returns whether
 * the field changed.
 */
bool worker_report_set_trouble(struct worker_report *worker, const char *trouble);
/* All workers without exits share one empty list, until this gives one a list of its own. */
void worker_exits_make_writable(GPtrArray **exits);
struct worker_exit *worker_report_add_exit(struct worker_report *worker);
